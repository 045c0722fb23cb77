// JSON that a model wrote, or that an app has kept.

import { createHash } from "node:crypto";
import { isObject } from "../define/fields.js";
import { boundedJson } from "./plain.js";

/** The object that the text is the JSON of, if it is one. */
export function parseObject(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The same for equal values, whatever order a browser or a database has put their keys in. It throws for what isn't JSON. */
export function digestOf(values: readonly unknown[]): string {
  return createHash("sha256")
    .update(boundedJson(values, sortKeys) as string)
    .digest("base64url");
}

function sortKeys(_key: string, value: unknown): unknown {
  return isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
