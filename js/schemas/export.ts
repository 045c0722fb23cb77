// Gets a JSON Schema out of each schema library. The model is sent it, and the core reads it to guide repair.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { withExactCoercion } from "./coercion.js";
import { FIRST_MATCH, type Json, PREPROCESS, REGEXP, REVIVE } from "./extensions.js";
import { markIfNotJson, refuseNotJson } from "./not-json.js";
import { peer } from "./peer.js";
import { mapSubschemas } from "./subschemas.js";

type Side = "input" | "output";
type Exporter = (schema: unknown, options: Json) => Json;

/** The schema of a Date or a BigInt as a string. For input, a keyword tells the core to have it revived. */
function stringFor(kind: "date" | "bigint", side: Side): Json {
  const shape = kind === "date" ? { format: "date-time" } : { pattern: "^-?[0-9]+$" };
  return { type: "string", ...shape, ...(side === "input" && { [REVIVE]: kind }) };
}

const isRevived = (type: unknown): type is "date" | "bigint" => type === "date" || type === "bigint";

/** A literal BigInt, or a choice of them. */
function bigintChoices(values: unknown[] | undefined, side: Side): Json | undefined {
  if (!values?.length || !values.every((value) => typeof value === "bigint")) return undefined;
  return { ...stringFor("bigint", side), const: undefined, enum: values.map(String) };
}

/** A JSON Schema pattern has no flags. Sent without its own, it would keep a model from text that the tool takes. */
function describeIfFlagged(json: Json, regex: unknown, side: Side): void {
  if (!(regex instanceof RegExp) || !/[ims]/.test(regex.flags) || json.pattern !== regex.source) return;
  delete json.pattern;
  if (side === "input") json[REGEXP] = String(regex);
  json.description = [json.description, `Must match the regular expression ${regex}.`].filter(Boolean).join(" ");
}

const notJson = (type: unknown, side: Side): Json | undefined => (side === "input" ? markIfNotJson(type) : undefined);

/** Throws, saying what to install or pass, if the schema can't be exported. */
export function exportSchema(schema: StandardSchemaV1, side: Side): Json {
  const json = libraryExport(schema, side);
  const { vendor } = schema["~standard"];
  if (side === "output") return json;
  refuseNotJson(json);
  if (vendor === "arktype") return mapSubschemas(json, openArkObject);
  if (vendor !== "zod" && vendor !== "valibot") return json;
  return mapSubschemas(json, (part) => markFirstMatch(openZodIntersection(part)));
}

/** The order of a union's branches matters where more than one may take an object. */
function markFirstMatch(json: Json): Json {
  const mayHoldKeys = ({ type }: Json): boolean => type === "object" || type === "array" || type === undefined;
  const branches = Array.isArray(json.anyOf) ? (json.anyOf as Json[]) : [];
  return branches.filter((branch) => mayHoldKeys(branch) && !branch.not).length > 1
    ? { ...json, [FIRST_MATCH]: true }
    : json;
}

/** ArkType's `object` takes any keys, but is exported as one with no properties. At the root, that means no input. */
function openArkObject(json: Json, isRoot: boolean): Json {
  const { properties, patternProperties, additionalProperties } = json;
  const isBare = isEmpty(properties) && !patternProperties && additionalProperties === undefined;
  return isBare && !isRoot ? { ...json, additionalProperties: true } : json;
}

const isEmpty = (json: unknown): boolean => typeof json === "object" && json !== null && Object.keys(json).length === 0;

/** Notes an intersection with a loose object. Zod then merges its objects into one, which no longer says so. */
const LOOSE = "x-toolbay-loose";

const branchesOf = (json: Json): Json[] => (json.anyOf ?? json.oneOf ?? [json]) as Json[];

function openZodIntersection({ [LOOSE]: isLoose, ...json }: Json): Json {
  if (isLoose) for (const branch of branchesOf(json)) if (branch.properties) branch.additionalProperties ??= {};
  return json;
}

function libraryExport(schema: StandardSchemaV1, side: Side): Json {
  const standard = schema["~standard"] as StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>;
  if (standard.jsonSchema) {
    const libraryOptions =
      standard.vendor === "zod" ? zodOptions(side) : standard.vendor === "arktype" ? arkOptions(side) : undefined;
    return standard.jsonSchema[side]({ target: "draft-2020-12", libraryOptions });
  }
  if (standard.vendor === "zod") return "_zod" in schema ? fromZodCore(schema, side) : fromZod3(schema, side);
  if (standard.vendor === "valibot") return fromValibot(schema, side);
  throw new Error(
    `this ${standard.vendor} schema can't describe itself to a model. ` +
      'Pass one that has "~standard".jsonSchema (Standard JSON Schema), or a plain JSON Schema.',
  );
}

interface ZodPart {
  _zod: {
    def: { type: string; values?: unknown[]; options?: ZodPart[]; checks?: ZodPart[]; pattern?: RegExp; in?: ZodPart };
  };
}

function zodOptions(side: Side): Json {
  return {
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }: { zodSchema: ZodPart; jsonSchema: Json }): void {
      const { type, values, options, checks = [], in: first } = zodSchema._zod.def;
      Object.assign(jsonSchema, notJson(type, side));
      if (isRevived(type)) Object.assign(jsonSchema, stringFor(type, side));
      if (type === "literal") Object.assign(jsonSchema, bigintChoices(values, side));
      for (const check of checks) describeIfFlagged(jsonSchema, check._zod.def.pattern, side);
      if (side === "input") {
        // `z.success` too is exported as what it gives, and not as what it takes.
        if (first?._zod.def.type === "transform" || type === "success") jsonSchema[PREPROCESS] = true;
        const members = type === "intersection" ? ((jsonSchema.allOf ?? []) as Json[]).flatMap(branchesOf) : [];
        if (members.some((member) => isEmpty(member.additionalProperties))) jsonSchema[LOOSE] = true;
      }
      // Zod exports `undefined` as any value, which would open the whole union.
      const { anyOf } = jsonSchema;
      if (Array.isArray(anyOf) && anyOf.length > 1 && anyOf.length === options?.length) {
        jsonSchema.anyOf = anyOf.filter((_, index) => options[index]?._zod.def.type !== "undefined");
      }
    },
  };
}

function arkOptions(side: Side): Json {
  type Gap = { code: string; domain?: string; proto?: { name: string }; unit?: unknown; base: Json };
  const fallback = ({ code, domain, proto, unit, base }: Gap): Json => {
    const type = code === "domain" ? domain : (proto?.name.toLowerCase() ?? code);
    return {
      ...base,
      ...(isRevived(type) ? stringFor(type, side) : (notJson(type, side) ?? bigintChoices([unit], side))),
    };
  };
  return { fallback: { default: fallback } };
}

/** Zod Mini, and Zod 4 before it could export by itself. */
function fromZodCore(schema: StandardSchemaV1, side: Side): Json {
  type Core = { toJSONSchema: Exporter; globalRegistry: { get(schema: unknown): unknown } };
  const core = peer<Core>("zod/v4/core", "This schema", "zod");
  // The copy of Zod that made the schema may have a registry of its own, which is where descriptions are.
  const metadata = { get: (part: { meta?(): unknown }) => part.meta?.() ?? core.globalRegistry.get(part) };
  return core.toJSONSchema(schema, { ...zodOptions(side), io: side, metadata });
}

interface Zod3Part {
  _def: {
    catchall?: Zod3Part;
    typeName: string;
    unknownKeys?: string;
    description?: string;
    value?: unknown;
    effect?: { type: string };
    checks?: { regex?: RegExp }[];
  };
}

function fromZod3(given: StandardSchemaV1, side: Side): Json {
  // Zod 3 would call a coerced field optional, as it can make `false` or "undefined" of nothing.
  const schema = side === "input" ? withExactCoercion(given) : given;
  const { zodToJsonSchema } = peer<{ zodToJsonSchema: Exporter }>("zod-to-json-schema", "Zod 3");
  let recursive = false;
  const postProcess = (json: Json | undefined, def: Zod3Part["_def"]): Json | undefined => {
    const type = def.typeName.replace(/^Zod/, "").toLowerCase();
    recursive ||= type === "lazy";
    if (notJson(type, side)) return notJson(type, side);
    // A Map is written as an object or as pairs, by its keys.
    if (type === "map") return { description: def.description };
    if (isRevived(type)) return { ...stringFor(type, side), description: def.description };
    const choices = type === "literal" && bigintChoices([def.value], side);
    if (choices) return { ...choices, description: def.description };
    if (type === "literal" && def.value === null) return { ...json, type: "null" };
    if (json && side === "input" && def.effect?.type === "preprocess") return { ...json, [PREPROCESS]: true };
    for (const { regex } of def.checks ?? []) if (json) describeIfFlagged(json, regex, side);
    // An object that strips other keys neither refuses nor welcomes them.
    const strips = def.unknownKeys === "strip" && def.catchall?._def.typeName === "ZodNever";
    return json && strips && side === "input" ? { ...json, additionalProperties: undefined } : json;
  };
  const options = { postProcess, pipeStrategy: side, effectStrategy: side === "input" ? "input" : "any" };
  const referring = zodToJsonSchema(schema, options);
  // Every reused schema becomes a `$ref` into the middle of the document, which models read badly.
  return recursive ? referring : zodToJsonSchema(schema, { ...options, $refStrategy: "none" });
}

interface ValibotPart {
  type: string;
  literal?: unknown;
  requirement?: unknown;
  description?: string;
  pipe?: ValibotPart[];
  wrapped?: ValibotPart;
  entries?: Record<string, ValibotPart>;
}

/** The exporter reads a pipe only up to its first transform, and a description usually comes last. */
function describeEntries({ entries = {} }: ValibotPart, json: Json): void {
  for (const [key, property] of Object.entries((json.properties ?? {}) as Record<string, Json>)) {
    const pipe = [entries[key]?.wrapped, entries[key]].flatMap((part) => part?.pipe ?? []);
    property.description ??= pipe.findLast((action) => action.type === "description")?.description;
  }
}

const CHANGES_TYPE =
  /transform$|^(?:find|map|reduce)_items?$|^parse_|^stringify_|^to_(?:bigint|boolean|date|number|string)$/;

function fromValibot(schema: StandardSchemaV1, side: Side): Json {
  const { toJsonSchema } = peer<{ toJsonSchema: Exporter }>("@valibot/to-json-schema", "Valibot");
  type Visit = { valibotSchema: ValibotPart; valibotAction: ValibotPart; jsonSchema: Json };
  const overrideSchema = ({ valibotSchema, jsonSchema }: Visit): Json | undefined => {
    const { type, literal } = valibotSchema;
    describeEntries(valibotSchema, jsonSchema);
    if (typeof literal === "bigint") return { ...jsonSchema, ...bigintChoices([literal], side) };
    if (notJson(type, side)) return notJson(type, side);
    if (isRevived(type)) return { ...jsonSchema, ...stringFor(type, side) };
    // A plain tuple would drop the items that it has no place for.
    if (type === "tuple" && side === "input") return { ...jsonSchema, items: false };
    return type === "loose_object" ? { ...jsonSchema, additionalProperties: true } : undefined;
  };
  const overrideAction = ({ valibotAction, jsonSchema }: Visit): Json | undefined => {
    describeIfFlagged(jsonSchema, valibotAction.requirement, side);
    // The exporter would describe what a transform takes as what it gives.
    return side === "output" && CHANGES_TYPE.test(valibotAction.type) ? {} : undefined;
  };
  const options = { target: "draft-2020-12", typeMode: side, errorMode: "ignore", overrideSchema, overrideAction };
  return toJsonSchema(schema, options);
}
