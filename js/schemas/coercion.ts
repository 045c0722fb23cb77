// Zod's coercions take anything: an absent string becomes "undefined", and in a union `null` becomes 0 before a later
// branch is tried. Arguments have been repaired by then, so they are validated by a copy of the schema that coerces
// only where nothing is lost. What a preprocess or a pipe passes on is the app's own value, and is coerced as ever.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { holds } from "./zod-parts.js";

type Def = Record<string, unknown>;
type Constructor = new (def: Def) => Part;

/** A schema of Zod 4, which has `_zod`, or of Zod 3. */
interface Part {
  _zod?: { def: Def; constr: Constructor; run(payload: { value: unknown }, context: unknown): unknown };
  _def?: Def;
  _parse?(input: { data: unknown }): unknown;
}

const MAY_COERCE = new Set<unknown>(["coerce", "lazy", "ZodLazy"]);
/** Where a definition keeps the schemas that its input meets. A record's keys are always strings, so they are left out. */
const INNER = [
  "catchall",
  "element",
  "in",
  "innerType",
  "items",
  "left",
  "options",
  "optionsMap",
  "rest",
  "right",
  "schema",
  "type",
  "valueType",
];

const matches = (value: unknown, pattern: RegExp): boolean => typeof value === "string" && pattern.test(value);

/** For each type, whether a value of another spells one exactly. */
const IS_EXACT: Record<string, (value: unknown) => boolean> = {
  string: (value) => typeof value === "number",
  number: (value) => typeof value === "string" && String(Number(value)) === value,
  bigint: (value) => Number.isInteger(value) || matches(value, /^-?\d+$/),
  date: (value) => matches(value, /^\d{4}-\d\d-\d\d(T|$)/),
};

/** The same schema, unless it is Zod's and may coerce. */
export function withExactCoercion(schema: StandardSchemaV1): StandardSchemaV1 {
  const mayCoerce = schema["~standard"].vendor === "zod" && holds(schema, MAY_COERCE);
  return mayCoerce ? (copy(schema, new WeakMap()) as StandardSchemaV1) : schema;
}

function copy(given: unknown, copies: WeakMap<object, Part>): unknown {
  const inner = (part: unknown): unknown => copy(part, copies);
  if (Array.isArray(given)) return given.map(inner);
  if (given instanceof Map) return new Map([...given].map(([tag, option]) => [tag, inner(option)]));
  const part = given as Part;
  const def = part?._zod?.def ?? part?._def;
  if (!def || (def.effect as Def | undefined)?.type === "preprocess") return given;
  const made = copies.get(part) ?? (def.coerce ? exactly(part, def) : rebuild(part, def, changesOf(def, inner)));
  copies.set(part, made);
  return made;
}

/** An object's keys and a lazy schema are copied when they are first read, since they may lead back to it. */
function changesOf(def: Def, inner: (part: unknown) => unknown): Def {
  const changes = Object.fromEntries(
    INNER.filter((key) => def[key] && typeof def[key] === "object").map((key) => [key, inner(def[key])]),
  );
  const { shape, getter } = def;
  const shapeOf = (fields: Def): Def => {
    const field = (key: string) => [key, { enumerable: true, get: () => inner(fields[key]) }];
    return Object.defineProperties({}, Object.fromEntries(Object.keys(fields).map(field)));
  };
  if (shape) changes.shape = typeof shape === "function" ? () => shapeOf(shape()) : shapeOf(shape as Def);
  if (typeof getter === "function") Object.assign(changes, { getter: () => inner(getter()), _cachedInner: undefined });
  return changes;
}

/** By descriptors, as Zod 4 keeps a default behind a getter. */
function rebuild(part: Part, def: Def, changes: Def): Part {
  if (Object.keys(changes).length === 0) return part;
  const fields = { ...Object.getOwnPropertyDescriptors(def), ...Object.getOwnPropertyDescriptors(changes) };
  return new (part._zod?.constr ?? (part.constructor as Constructor))(Object.defineProperties({}, fields));
}

function exactly(coercing: Part, def: Def): Part {
  const isExact =
    IS_EXACT[
      String(def.typeName ?? def.type)
        .replace(/^Zod/, "")
        .toLowerCase()
    ];
  const [plain, made] = [rebuild(coercing, def, { coerce: false }), rebuild(coercing, def, { coerce: false })];
  const choose = (value: unknown): Part => (isExact?.(value) ? coercing : plain);
  if (made._zod) made._zod.run = (payload, context) => choose(payload.value)._zod?.run(payload, context);
  else made._parse = (input) => choose(input.data)._parse?.(input);
  return made;
}
