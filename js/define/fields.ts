// Checks a definition where it is written. What needs the core, such as compiling a schema, waits for a runtime.

import { branded, COMPONENT, held, UNBOUND } from "./brand.js";
import type { ComponentSpec } from "./component.js";
import { badDefinition } from "./errors.js";
import type { Schema } from "./infer.js";
import { suggest } from "./suggest.js";
import type { Annotations, Handler, ToolSpec } from "./types.js";

/** A definition that has no options or place yet. */
export type Unplaced = Omit<ToolSpec, "options" | "optionsSchema" | "environment"> & {
  readonly options: Schema | undefined;
};

export type Rule = readonly [fits: (value: unknown) => boolean, expected: string];

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** An object whose fields are all that it holds, unlike a `Map`. */
export const isRecord = (value: unknown): value is Record<string, unknown> =>
  isObject(value) && !(Symbol.iterator in value);

/** A copy without the fields that are `undefined`, which would win in a spread. */
export function definedFields<Fields extends object>(fields: Fields): Partial<Fields> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Partial<Fields>;
}

export const isFunction = (value: unknown): boolean => typeof value === "function";
const isPositive = (value: unknown): boolean => typeof value === "number" && value > 0;
const isCount = (value: unknown): boolean =>
  Number.isInteger(value) && isPositive(value) && (value as number) < 2 ** 32;
const isWait = (value: unknown): boolean => Number.isFinite(value) && (value as number) >= 0;

const fieldsAre = (keys: readonly string[], fits: Rule[0]) => (value: unknown) =>
  isObject(value) &&
  Object.entries(value).every(([key, field]) => keys.includes(key) && (field === undefined || fits(field)));

const SCHEMA: Rule = [
  (value) => (isObject(value) || isFunction(value)) && ("~standard" in (value as object) || isJsonSchema(value)),
  "a JSON Schema or a Standard Schema, such as z.object({ … })",
];
const APPROVAL: Rule = [(value) => typeof value === "boolean" || isFunction(value), "a boolean or a function"];
const HANDLER: Rule = [isFunction, "a function"];

const SHARED: Readonly<Record<string, Rule>> = {
  name: [
    (value) => typeof value === "string" && /^[\w.:-]{1,128}$/.test(value),
    "1 to 128 letters, digits and _ . : -",
  ],
  description: [(value) => typeof value === "string", "a string"],
  input: SCHEMA,
  inputSchema: SCHEMA,
  output: SCHEMA,
  annotations: [
    fieldsAre(["readOnly", "destructive", "idempotent", "openWorld"], (value) => typeof value === "boolean"),
    "an object of the booleans readOnly, destructive, idempotent and openWorld",
  ],
  needsApproval: APPROVAL,
  requiresApproval: APPROVAL,
  resultTrust: [(value) => value === "trusted" || value === "untrusted", '"trusted" or "untrusted"'],
  parallel: [(value) => typeof value === "boolean", "true or false"],
  timeoutMs: [isPositive, "a number above 0, or Infinity for no deadline"],
  results: [
    fieldsAre(["inlineBytes", "spillBytes", "keepMs"], isPositive),
    "an object of the numbers inlineBytes, spillBytes and keepMs, each above 0",
  ],
  retry: [
    (value) =>
      fieldsAre(["attempts", "backoffMs"], isWait)(value) && isCount((value as { attempts: unknown }).attempts),
    "{ attempts, backoffMs }: a whole number above 0, and milliseconds if you wish",
  ],
  concurrency: [isCount, "a whole number above 0"],
  execute: HANDLER,
};

const PLAIN_SCHEMA: Rule = [
  (value) => isJsonSchema(value) && !("~standard" in (value as object)),
  "a plain JSON Schema. A schema library belongs in the implementation",
];
const FLAG: Rule = [(value) => typeof value === "boolean", "a boolean. A predicate belongs in the implementation"];
const { execute: _, ...METADATA } = SHARED;
const { input: _input, inputSchema: _inputSchema, output: _output, ...POLICY } = METADATA;

const RULES = {
  bindTool: {
    ...METADATA,
    input: PLAIN_SCHEMA,
    inputSchema: PLAIN_SCHEMA,
    output: PLAIN_SCHEMA,
    outputSchema: PLAIN_SCHEMA,
    options: PLAIN_SCHEMA,
    needsApproval: FLAG,
    requiresApproval: FLAG,
  },
  defineTool: SHARED,
  override: {
    ...POLICY,
    fixed: [isRecord, 'an object, as in { owner: "acme" }'],
    onToolResult: HANDLER,
  },
  tool: {
    ...SHARED,
    options: SCHEMA,
    run: HANDLER,
    implementation: [(value) => held(value, COMPONENT) !== undefined, "the result of component()"],
  },
} satisfies Record<string, Readonly<Record<string, Rule>>>;

/** A bare shape such as `{ code: z.string() }` would pass for a JSON Schema that takes anything. */
function isJsonSchema(value: unknown): boolean {
  if (!isObject(value) || "_def" in value) return false;
  return Object.values(value).every(
    (field) => !((isObject(field) || isFunction(field)) && "~standard" in (field as object)),
  );
}

export function checkDefinition(definer: "tool" | "defineTool", definition: unknown): Unplaced {
  const fields = checkFields(definer, definition);
  const given = definition as Record<string, unknown>;
  const kind = oneOf(given, "run", "execute", "implementation");
  if (kind === undefined) {
    const ways = definer === "tool" ? "run, execute or implementation" : "execute";
    throw badDefinition(fields.name, ways, "it is missing, so the tool has nothing to do.");
  }
  if (kind === "run" || kind === "execute") {
    const handler = given[kind] as Handler;
    return { ...fields, work: { kind, handler: branded(handler.bind(definition), UNBOUND, handler) } };
  }
  // These were written by code that runs on the host, and not by the component.
  const { annotations, resultTrust, parallel, retry } = fields;
  return {
    ...fields,
    vouched: { annotations, resultTrust, parallel: parallel || undefined, retry },
    work: { kind: "component", component: held(given.implementation, COMPONENT) as ComponentSpec },
  };
}

/** Checks all that a definition says besides how its work is done. */
export function checkFields(definer: keyof typeof RULES, definition: unknown): Omit<Unplaced, "work"> {
  if (!isObject(definition)) throw badDefinition(undefined, definer, "pass an object with the tool's fields.");
  const { name } = definition;
  if (name === undefined) throw badDefinition(name, "name", "it is missing.");
  checkRules(definer, name, definition);

  const either = (field: string, alias: string): unknown => definition[oneOf(definition, field, alias) ?? field];
  const checked = definition as Partial<Unplaced>;
  if (checked.retry) checkMayRepeat(name, checked.annotations);
  return {
    name: name as string,
    description: checked.description ?? "",
    input: either("input", "inputSchema") as Schema | undefined,
    output: either("output", "outputSchema") as Schema | undefined,
    annotations: checked.annotations,
    needsApproval: (either("needsApproval", "requiresApproval") as Unplaced["needsApproval"] | undefined) ?? false,
    resultTrust: checked.resultTrust,
    parallel: checked.parallel,
    timeoutMs: checked.timeoutMs,
    results: checked.results,
    retry: checked.retry,
    concurrency: checked.concurrency,
    options: checked.options,
  };
}

/** Checks each field by itself. */
export function checkRules(definer: keyof typeof RULES, name: unknown, fields: object): void {
  const rules: Readonly<Record<string, Rule>> = RULES[definer];
  for (const [field, value] of Object.entries(fields)) {
    if (value === undefined) continue;
    // A misspelt `needsApproval` must not go unnoticed.
    const rule = Object.hasOwn(rules, field) ? rules[field] : undefined;
    if (!rule) throw badDefinition(name, field, `${definer} has no such field. ${suggest(field, Object.keys(rules))}`);
    if (!rule[0](value)) throw badDefinition(name, field, `must be ${rule[1]}.`);
  }
}

/** For a tool that has `retry`. A copy of the core's rule, so that it throws where the tool is defined. */
export function checkMayRepeat(name: unknown, { readOnly, idempotent }: Annotations = {}): void {
  if (readOnly || idempotent) return;
  throw badDefinition(
    name,
    "retry",
    "only a tool whose annotations say readOnly or idempotent can be run again safely.",
  );
}

export function oneOf(definition: Record<string, unknown>, ...fields: string[]): string | undefined {
  const [first, second] = fields.filter((field) => definition[field] !== undefined);
  if (second !== undefined)
    throw badDefinition(definition.name, second, `give either ${first} or ${second}, not both.`);
  return first;
}
