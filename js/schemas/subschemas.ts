// Rewrites each subschema of a JSON Schema, and leaves its data and property names alone.

import type { Json } from "./extensions.js";

/** The keywords whose own keys are names, and those that hold data. */
const BY_NAME = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const DATA = ["const", "enum", "default", "examples"];

const isJsonObject = (value: unknown): value is Json => typeof value === "object" && value !== null;

/** A copy, in which `rewrite` has been given each subschema after those inside it. */
export function mapSubschemas(root: Json, rewrite: (schema: Json, isRoot: boolean) => Json): Json {
  const mapValues = (object: Json, map: (value: unknown, key: string) => unknown): Json =>
    Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
  const visit = (part: unknown): unknown => {
    if (Array.isArray(part)) return part.map(visit);
    if (!isJsonObject(part)) return part;
    const copy = mapValues(part, (value, keyword) => {
      if (DATA.includes(keyword)) return value;
      return BY_NAME.includes(keyword) && isJsonObject(value) ? mapValues(value, visit) : visit(value);
    });
    return rewrite(copy, part === root);
  };
  return visit(root) as Json;
}
