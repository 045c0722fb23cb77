// What a factory does when it is called: it parses its options and checks that the tool can run where it is put.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { branded, ENVIRONMENT, held, TOOL } from "./brand.js";
import { declaredKeys } from "./declared-keys.js";
import { type Environment, environmentError, type PlacedTool } from "./environment.js";
import { badDefinition, messageOf } from "./errors.js";
import { isObject, type Unplaced } from "./fields.js";
import type { Schema } from "./infer.js";
import { checkOptions, passedOn } from "./option-rules.js";
import type { EnvironmentSpec, Tool, ToolSpec } from "./types.js";
import { validateNow } from "./validate-now.js";

const MAX_COPIED_DEPTH = 200;
const MAX_COPIES = 100_000;

export function isStandard(schema: Schema): schema is StandardSchemaV1 {
  return "~standard" in schema;
}

/** An issue's path, as keys and indexes. */
export function pathOf(issue: StandardSchemaV1.Issue): (string | number)[] {
  return Array.from(issue.path ?? [], (step) => {
    const key = typeof step === "object" && step !== null ? step.key : step;
    return typeof key === "number" && Number.isSafeInteger(key) && key >= 0 ? key : String(key);
  });
}

export function listIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  return issues.map((issue) => [pathOf(issue).join("."), issue.message].filter(Boolean).join(": ")).join("; ");
}

export function place(definition: Unplaced, placement: unknown = {}): Tool {
  const { name, description, options: schema } = definition;
  if (!isObject(placement)) throw badDefinition(name, "options", "pass the factory an object.");
  const { env, ...given } = placement;
  const spec: ToolSpec = {
    ...definition,
    options: frozen(parseOptions(name, schema, given)),
    optionsSchema: schema && !isStandard(schema) ? schema : undefined,
    environment: undefined,
  };
  return branded(
    { name, description },
    TOOL,
    env === undefined ? spec : placeIn(env, spec, schema && isStandard(schema) ? frozen(given) : undefined),
  );
}

function placeIn(env: unknown, unplaced: ToolSpec, givenOptions: object | undefined): ToolSpec {
  if (!isEnvironment(env)) {
    throw badDefinition(
      unplaced.name,
      "env",
      "must be an environment, such as hostEnv(), or an object with name and open.",
    );
  }
  const own = held<EnvironmentSpec>(env, ENVIRONMENT);
  const spec: ToolSpec = own
    ? { ...unplaced, environment: own }
    : { ...unplaced, environment: { kind: "elsewhere", environment: env }, givenOptions };
  try {
    env.check?.(asPlaced(spec));
  } catch (error) {
    throw environmentError("placement", `Tool ${JSON.stringify(spec.name)}: env: ${messageOf(error)}`, error);
  }
  return spec;
}

function isEnvironment(env: unknown): env is Environment {
  return isObject(env) && typeof env.name === "string" && typeof env.open === "function";
}

/** The tool as its environment sees it. */
export function asPlaced(spec: ToolSpec): PlacedTool {
  const { name, description, work } = spec;
  const implementation = work.kind === "bound" ? work.implementation : undefined;
  return branded({ name, description, implementation }, TOOL, spec);
}

/** An npm export is "." or begins with "./", as no Python module does. */
export function isNpmExport(entry: string): boolean {
  return entry === "." || entry.startsWith("./");
}

/** Whether a tool's work is a wasm component, of its own or in a package. */
export function isComponent({ work }: ToolSpec): boolean {
  return work.kind === "component" || (work.kind === "bound" && work.implementation.component !== undefined);
}

function parseOptions(name: string, schema: Schema | undefined, given: Record<string, unknown>): object {
  const known = schema === undefined ? [] : declaredKeys(schema);
  // A misspelt `env` would run the tool in this process.
  if (known)
    checkOptions(`Tool ${JSON.stringify(name)}: options: it`, given, passedOn(...known, "env"), "invalid_definition");
  if (schema === undefined || !isStandard(schema)) return given;
  let result: ReturnType<typeof validateNow>;
  try {
    result = validateNow(schema, given);
  } catch (thrown) {
    throw badDefinition(name, "options", `the schema threw: ${messageOf(thrown)}`, thrown);
  }
  if (result === "async") {
    const advice = "Move an async refinement or transform into the handler.";
    throw badDefinition(name, "options", `the schema must be synchronous, and must not throw. ${advice}`);
  }
  if (!result.issues) return result.value as object;
  throw badDefinition(name, "options", listIssues(result.issues));
}

/** Refuses an options schema that lists `env`, which a factory takes for itself. */
export function checkOptionsSchema({ name, options }: Unplaced): void {
  const schema = options as Record<string, unknown> | undefined;
  // Where JSON Schema, Zod and Valibot list an object's keys.
  const keys = schema && (schema.properties ?? schema.shape ?? schema.entries);
  if (isObject(keys) && Object.hasOwn(keys, "env")) {
    throw badDefinition(name, "options", "env is reserved for where the tool runs. Give the option another name.");
  }
}

/** A frozen copy of plain data. Objects with behaviour, such as clients, are the caller's own and stay as they are. */
export function frozen<T>(value: T, copies = new Map<unknown, unknown>(), depth = 0): T {
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value) as T;
  // A proxy can make objects without end.
  if (depth > MAX_COPIED_DEPTH || copies.size >= MAX_COPIES) return value;
  const isData = [Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value));
  if (!isData || (depth > 0 && hasBehaviour(value))) return value;
  const copy: object = Array.isArray(value) ? new Array(value.length) : {};
  copies.set(value, copy);
  for (const [key, field] of Object.entries(value)) {
    Object.defineProperty(copy, key, { value: frozen(field, copies, depth + 1), enumerable: true });
  }
  return Object.freeze(copy) as T;
}

/** Getters count, since what they give may have no end. */
function hasBehaviour(object: object): boolean {
  return Object.values(Object.getOwnPropertyDescriptors(object)).some(
    ({ enumerable, get, value }) => enumerable && (get !== undefined || typeof value === "function"),
  );
}
