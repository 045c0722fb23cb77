// Stops a script that floods, within a step. The core limits time and memory.

import { engine } from "./engine.js";
import { explain, ScriptError } from "./errors.js";
import type { Limits } from "./protocol.js";

/** A script may catch the error and try again this often. After that, only a trap can stop it. */
const MOST_RETRIES = 100;

export const limits: Limits = { calls: 0, logBytes: 0, argumentBytes: 0 };
/** Once it is set, the script has failed, whatever it catches. */
export let exceeded: ScriptError | undefined;
let retries = 0;

export function exceed(what: string, limit: string, most: number): never {
  exceeded ??= new ScriptError("limit_exceeded", `${what}: over limits.${limit} (${most}).`);
  throw exceeded;
}

export function checkNotExceeded(): void {
  if (exceeded === undefined) return;
  if (++retries > MOST_RETRIES) engine.crash(`limit_exceeded: ${explain(exceeded).message}`);
  throw exceeded;
}
