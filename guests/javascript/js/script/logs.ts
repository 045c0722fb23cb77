// What a script writes to `console`.

import { checkNotExceeded, exceed, limits } from "./limits.js";
import { withoutEngineFrames } from "./stack.js";

/** What a line costs beyond its text, so that empty ones are limited too. */
const LINE_BYTES = 64;
/** Under a large limit a line costs more, since formatting it takes time however short it is. */
const MOST_LINES = 32_768;

let lines: string[] = [];
let bytes = 0;

export function log(text: string): void {
  checkNotExceeded();
  // No text has fewer bytes than this, and the core counts them exactly.
  bytes += Math.max(text.length + LINE_BYTES, limits.logBytes / MOST_LINES);
  if (bytes > limits.logBytes) exceed("The script logged too much", "eventBytes", limits.logBytes);
  lines.push(withoutEngineFrames(text.endsWith("\n") ? text.slice(0, -1) : text));
}

export function hasLogged(): boolean {
  return bytes > 0;
}

/** The lines since it was last called. */
export function takeLogs(): string[] {
  const taken = lines;
  lines = [];
  return taken;
}
