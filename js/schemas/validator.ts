// Runs a schema library's own validator, which decides whether its tool's values are valid.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { pathOf } from "../define/placement.js";
import type { Revival } from "../native/messages.js";
import { withExactCoercion } from "./coercion.js";
import { holds } from "./zod-parts.js";

type Verdict = StandardSchemaV1.Result<unknown>;
export interface Validator {
  (value: unknown): Verdict | Promise<Verdict>;
  /** Whether the exported schema shows every fault that it could find, so that the core has counted them. */
  readonly isFullyExported?: () => boolean;
}

type ZodResult = { success: true; data: unknown } | { success: false; error: { issues: StandardSchemaV1.Issue[] } };
type ZodSchema = { safeParseAsync(value: unknown): Promise<ZodResult> };

/**
 * Zod's standard `validate` parses synchronously first, and starts again if it meets a promise. That runs the app's
 * refinements twice and leaves the first promise unhandled, which ends the process if it rejects. So a Zod schema
 * that may hold the app's code goes the asynchronous way from the start.
 */
export function validatorOf(schema: StandardSchemaV1): Validator {
  const standard = schema["~standard"];
  if (standard.vendor !== "zod" || !("safeParseAsync" in schema) || !holds(schema, APP_CODE)) {
    const validate: Validator = (value) => {
      const verdict = standard.validate(value);
      return "then" in verdict ? verdict.then(shortened) : shortened(verdict);
    };
    return Object.assign(validate, { isFullyExported: () => standard.vendor === "zod" && !holds(schema, UNEXPORTED) });
  }
  return async (value) => {
    const result = await (schema as unknown as ZodSchema).safeParseAsync(value);
    return result.success ? { value: result.data } : shortened({ issues: result.error.issues });
  };
}

/** For a tool's arguments, which the core has repaired. */
export function inputValidatorOf(schema: StandardSchemaV1): Validator {
  return validatorOf(withExactCoercion(schema));
}

export const MAX_ISSUES = 10_000;
/** Each issue repeats the keys above it, so that a long key would make the list many times the size of the value. */
const MAX_ISSUE_CHARS = 4 * 1024 * 1024;

/** Keeps the first issues, which are all that anyone reads. */
function shortened(verdict: Verdict): Verdict {
  if (!verdict.issues) return verdict;
  const issues: StandardSchemaV1.Issue[] = [];
  let chars = 0;
  for (const issue of verdict.issues) {
    issues.push(issue);
    chars += pathOf(issue).reduce((sum: number, step) => sum + String(step).length, String(issue.message).length);
    if (issues.length === MAX_ISSUES || chars > MAX_ISSUE_CHARS) break;
  }
  return { issues };
}

/** How Zod 4 and Zod 3 name the parts that call the app, or may lead to one that does. */
const APP_CODE = new Set<unknown>([
  "custom",
  "transform",
  "pipe",
  "lazy",
  "promise",
  "ZodEffects",
  "ZodLazy",
  "ZodPromise",
]);

/** Those, and the parts that may refuse what their exported schema allows. */
const UNEXPORTED = new Set([...APP_CODE, "string_format", "overwrite", "date", "bigint", "ZodDate", "ZodBigInt"]);

/** Turns the strings that stand for Dates and BigInts into those. The core has found them and checked their text. */
export function revive(input: unknown, revivals: readonly Revival[]): unknown {
  if (revivals.length === 0) return input;
  const root: Record<PropertyKey, unknown> = { input };
  for (const { path, kind } of revivals) {
    let [holder, key]: [Record<PropertyKey, unknown>, PropertyKey] = [root, "input"];
    for (const step of path) [holder, key] = [holder[key] as Record<PropertyKey, unknown>, step];
    const text = holder[key] as string;
    holder[key] = kind === "date" ? new Date(text) : BigInt(text);
  }
  return root.input;
}
