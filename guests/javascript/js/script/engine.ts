// The engine, with the script's clock, randomness and logs in place of the real ones.

import type { Toolbay } from "../main.js";
import { now } from "./clock.js";
import { log } from "./logs.js";
import { random, randomBytes } from "./random.js";

declare const __toolbay: Toolbay;

export const { register } = __toolbay;
export const engine = __toolbay.takeOver({ now, random, randomBytes, print: log });
