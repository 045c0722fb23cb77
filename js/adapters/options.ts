// The options that every adapter takes, and whose a call is.

import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { checkCallOptions } from "../options.js";
import type { CallOptions, Runtime, ToolEntry } from "../runtime-types.js";

/** A runtime, or tools to make one of. */
export type ToolSource = Runtime<unknown> | readonly ToolEntry[];

/** On whose behalf calls are made. */
export interface Caller extends Omit<CallOptions, "signal"> {
  /** The `by` of a decision that the framework relays. By default, the framework's name. */
  readonly approver?: string | undefined;
}

export interface AdapterOptions<From extends readonly unknown[]> extends Caller {
  /** Works a caller out from the framework's context. A field that it gives replaces the fixed one. */
  readonly caller?: ((...from: From) => Caller | PromiseLike<Caller>) | undefined;
  /** The active skills. With any, other tools are neither offered nor callable. */
  readonly skills?: readonly string[] | undefined;
  /** Asks the provider to hold the model to the schemas. */
  readonly strict?: boolean | undefined;
  /** Whether a yes given in the framework is recorded as one in Toolbay. A no always is. */
  readonly trustApprovals?: boolean | undefined;
  /** `false` keeps images and PDFs from a model or an API that can't take them. */
  readonly media?: boolean | undefined;
}

const CALLER_FIELDS = ["tenantId", "userId", "sessionId", "runId", "locals", "onToolCall", "approver"];
const SWITCHES = ["strict", "trustApprovals", "media"] as const;

const misuse = (problem: string): ToolbayError => new ToolbayError("invalid_argument", problem);

/** The fields that are set. A misspelt one would put a call in the wrong tenant, so it is refused. */
function fieldsOf<Fields extends object>(given: Fields, what: string, known: readonly string[]): Fields {
  if (!isObject(given as unknown)) throw misuse(`${what} must be an object, as in { tenantId }.`);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown) throw misuse(`There is no ${unknown} in ${what}. The fields are ${known.join(", ")}.`);
  checkCallOptions(given);
  return Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)) as Fields;
}

export function readOptions<From extends readonly unknown[]>(given: AdapterOptions<From>) {
  const options = fieldsOf(given, "an adapter's options", [...CALLER_FIELDS, "caller", "skills", ...SWITCHES]);
  const notBoolean = SWITCHES.find((name) => name in options && typeof options[name] !== "boolean");
  if (notBoolean) throw misuse(`${notBoolean} must be true or false.`);
  const { caller, skills, strict, trustApprovals, media, ...fixed } = options;
  if (caller !== undefined && typeof caller !== "function") throw misuse("caller must be a function.");
  const callerFrom = async (...from: From): Promise<Caller> =>
    caller ? { ...fixed, ...fieldsOf(await caller(...from), "what caller returns", CALLER_FIELDS) } : fixed;
  return { skills, strict, trustApprovals, media, fixed: fixed as Caller, callerFrom };
}

/** Holds a method to the caller's tenant: leaving it out would be operator access. */
export function accessOf(caller: Caller): { readonly tenantId: string } {
  return { tenantId: caller.tenantId ?? "default" };
}
