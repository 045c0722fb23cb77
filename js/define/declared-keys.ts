// The keys that an options schema declares, where it would drop or ignore any other silently.

import { isObject } from "./fields.js";
import type { Schema } from "./infer.js";

type Part = Record<string, unknown>;

/** With any of these, a JSON Schema decides for itself about other keys. */
const ON_OTHER_KEYS = [
  "additionalProperties",
  "unevaluatedProperties",
  "patternProperties",
  "dependentSchemas",
  "allOf",
  "anyOf",
  "oneOf",
  "if",
  "$ref",
];

/** `undefined` for a schema that takes other keys, or whose keys can't be told. Without `orStrict`, also for one that refuses them. */
export function declaredKeys(schema: Schema, { orStrict = false } = {}): string[] | undefined {
  const standard = (schema as { "~standard"?: Part })["~standard"];
  if (!standard) {
    const { additionalProperties, ...rest } = schema as Part;
    return ofJsonSchema(orStrict && additionalProperties === false ? rest : (schema as Part));
  }
  if (standard.vendor === "zod") return ofZod(schema);
  if (standard.vendor === "valibot") {
    const { type, entries } = schema as Part;
    return type === "object" ? keysOf(entries) : undefined;
  }
  try {
    const { input } = standard.jsonSchema as { input(options: object): Part };
    return ofJsonSchema(input({ target: "draft-2020-12" }));
  } catch {
    return undefined;
  }
}

function keysOf(fields: unknown): string[] | undefined {
  return isObject(fields) ? Object.keys(fields) : undefined;
}

function ofJsonSchema(schema: Part): string[] | undefined {
  const keys = ON_OTHER_KEYS.some((keyword) => keyword in schema) ? undefined : keysOf(schema.properties);
  return keys && [...new Set([...keys, ...(Array.isArray(schema.required) ? schema.required : [])])];
}

function ofZod(schema: unknown): string[] | undefined {
  const { _zod, _def } = schema as { _zod?: { def: Part }; _def?: Part };
  const def = _zod?.def ?? _def ?? {};
  if (def.type === "object") return def.catchall ? undefined : keysOf(def.shape);
  if (def.typeName === "ZodObject") {
    const strips = def.unknownKeys === "strip" && (def.catchall as { _def: Part })._def.typeName === "ZodNever";
    return strips ? keysOf((def.shape as () => unknown)()) : undefined;
  }
  // What a `preprocess` takes is up to its function.
  const inner =
    (def.effect as Part | undefined)?.type === "preprocess" ? undefined : (def.in ?? def.schema ?? def.innerType);
  return inner ? ofZod(inner) : undefined;
}
