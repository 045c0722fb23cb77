// What the host can expect of a value that a library has parsed: the types and keys of its exported schema. The bounds
// are those of the library's input, and a default or a rewrite such as `toUpperCase` may rightly break them.

import type { Json } from "../../schemas/extensions.js";
import { mapSubschemas } from "../../schemas/subschemas.js";

const BOUND = /^(?:pattern|multipleOf|uniqueItems|(?:exclusiveM|m)(?:in|ax)(?:imum|Length|Items|Properties))$/;

export function shapeOf(exported: object | undefined): object {
  return mapSubschemas((exported ?? {}) as Json, ({ oneOf, required, ...keywords }) => {
    // A key that takes anything may hold `undefined`, which JSON leaves out.
    const isTyped = (key: string): boolean => (keywords.properties as Record<string, Json>)?.[key]?.type !== undefined;
    return {
      anyOf: oneOf,
      required: Array.isArray(required) ? required.filter(isTyped) : undefined,
      ...Object.fromEntries(Object.entries(keywords).filter(([keyword]) => !BOUND.test(keyword))),
    };
  });
}
