// `JSON.stringify`, within a limit. Each function reads getters, so it may throw what they do.

import { ALWAYS_WRITTEN_BYTES, MAX_BYTES } from "./budget.js";
import { MAX_PLAIN_DEPTH, measure } from "./measure.js";

/** Most values are small and plain, which a walk that remembers nothing can show. It gives up after this many entries. */
const QUICK_STEPS = 2 ** 15;

let steps = 0;
let chars = 0;

type Replacer = (this: Record<string, unknown>, key: string, value: unknown) => unknown;

/** `JSON.stringify`, but it throws `TooLarge`, whose code is `limit_exceeded`, before it would write too much. */
export function boundedJson(value: unknown, replacer?: Replacer, maxBytes = MAX_BYTES): string | undefined {
  isPlain(value, maxBytes);
  return JSON.stringify(value, replacer);
}

/** Whether `JSON.stringify` would keep all of a value. It throws `TooLarge` if the JSON would be too long. */
export function isPlain(value: unknown, maxBytes = MAX_BYTES): boolean {
  return isSmallAndPlain(value) || measure(value, maxBytes, false);
}

/** The JSON of a value, if that keeps all of it and Rust can read it. It throws as `isPlain` does. */
export function plainJson(value: unknown): string | undefined {
  return isPlain(value) ? readableJson(value) : undefined;
}

/** As `plainJson`, for a caller that has its own way to write, and to bound, a value that isn't plain. */
export function exactJson(value: unknown, maxBytes: number): string | undefined {
  if (isSmallAndPlain(value)) return readableJson(value);
  return isOverQuickLimits() && measure(value, maxBytes, true) ? readableJson(value) : undefined;
}

function readableJson(value: unknown): string | undefined {
  const json = JSON.stringify(value);
  // Only half of a surrogate pair is written this way.
  return json.includes("\\ud") ? undefined : json;
}

function isSmallAndPlain(value: unknown): boolean {
  steps = chars = 0;
  return walk(value, 0) && !isOverQuickLimits();
}

function isOverQuickLimits(): boolean {
  return steps > QUICK_STEPS || chars > ALWAYS_WRITTEN_BYTES;
}

function walk(value: unknown, depth: number): boolean {
  if (typeof value === "string") {
    chars += value.length;
    return true;
  }
  if (typeof value === "boolean" || value === null) return true;
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object" || depth > MAX_PLAIN_DEPTH) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Array.prototype) {
    const items = value as unknown[];
    const { length } = items;
    steps += length + 1;
    if (steps > QUICK_STEPS || "toJSON" in items) return false;
    for (let index = 0; index < length; index++) if (!walk(items[index], depth + 1)) return false;
    return true;
  }
  if (prototype !== Object.prototype && prototype !== null) return false;
  const before = steps;
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    chars += key.length;
    if (++steps > QUICK_STEPS || (field !== undefined && !walk(field, depth + 1))) return false;
  }
  return steps > before || !(Symbol.asyncIterator in value);
}
