import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ToolbayError } from "../define/errors.js";

/** Whether a file's text was given in place of its path. An error that named that path would print any keys in it. */
export const isFileText = (given: unknown): boolean => typeof given === "string" && /\n|^\s*\{\s*"/.test(given);

/** An absolute path, so that a later change of directory doesn't move it. */
export function localPath(location: string | URL): string {
  if (typeof location === "string" && !/^file:/i.test(location)) return resolve(location);
  try {
    return fileURLToPath(location);
  } catch (error) {
    throw new ToolbayError("invalid_definition", `Give a path or a local file URL: ${(error as Error).message}.`);
  }
}
