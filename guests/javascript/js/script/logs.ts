// What a script writes to `console`.

import { checkNotExceeded, exceed, limits } from "./limits.js";

/** What a line costs beyond its text, so that empty ones are limited too. */
const LINE_BYTES = 64;

let lines: string[] = [];
let bytes = 0;

export function log(text: string): void {
  checkNotExceeded();
  bytes += Buffer.byteLength(text) + LINE_BYTES;
  if (bytes > limits.logBytes) exceed("The script logged too much", "eventBytes", limits.logBytes);
  lines.push(text.endsWith("\n") ? text.slice(0, -1) : text);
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
