// Parses and hashes JSON that a model wrote, or that an app stored.

import { createHash } from "node:crypto";
import { isObject } from "../define/fields.js";
import { boundedJson } from "./plain.js";

/** `undefined` unless the text is a JSON object. */
export function parseObject(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** A hash that ignores the order of keys, which a browser or a database may change. Throws for what isn't JSON. */
export function digestOf(values: readonly unknown[]): string {
  return createHash("sha256")
    .update(boundedJson(values, sortKeys) as string)
    .digest("base64url");
}

function sortKeys(_key: string, value: unknown): unknown {
  return isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
