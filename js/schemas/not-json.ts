// Refuses an input that JSON can't hold, such as a Set. Few exporters say where they are, so it is marked and then found.

import type { Json } from "./extensions.js";

const NOT_JSON = "x-toolbay-not-json";
const TYPES: readonly unknown[] = ["map", "set", "symbol", "function", "promise", "file", "blob"];

/** What to export for a type, if JSON lacks it. */
export function markIfNotJson(type: unknown): Json | undefined {
  return TYPES.includes(type) ? { [NOT_JSON]: type } : undefined;
}

/** Throws if the export has such a mark, naming the property. */
export function refuseNotJson(root: Json): void {
  const seen = new Set<unknown>();
  const visit = (schema: unknown, path: string): void => {
    if (typeof schema !== "object" || schema === null || seen.has(schema)) return;
    seen.add(schema);
    const { [NOT_JSON]: type, $ref, properties = {}, $defs, definitions, default: _data, ...others } = schema as Json;
    const child = (key: string): string => (path ? `${path}.${key}` : key);
    if (type) {
      const problem = `a model sends JSON, which has no ${type}. Take an array or an object, and transform it.`;
      throw new Error(path ? `${path}: ${problem}` : problem);
    }
    for (const [key, property] of Object.entries(properties ?? {})) visit(property, child(key));
    for (const [keyword, inner] of Object.entries(others)) {
      const isItems = keyword === "items" || keyword === "prefixItems";
      visit(inner, isItems ? `${path}[]` : keyword === "additionalProperties" ? child("*") : path);
    }
    if (typeof $ref === "string") visit(lookUp(root, $ref), path);
    visit($defs ?? definitions, path);
  };
  visit(root, "");
}

function lookUp(root: Json, reference: string): unknown {
  const steps = reference.split("/").slice(1);
  return steps.reduce<unknown>((part, step) => (part as Json | undefined)?.[step], root);
}
