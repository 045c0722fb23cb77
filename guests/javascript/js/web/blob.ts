import { File } from "fetch-blob/file.js";
import { Blob } from "fetch-blob/index.js";
import { defineGlobals } from "../native.js";

defineGlobals({ Blob, File });
