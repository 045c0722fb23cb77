// Checks the shape of what an app passes. What the values mean is for the core to check.

import { misuse, ToolbayError } from "../define/errors.js";
import { isObject, isRecord } from "../define/fields.js";
import {
  ABOVE_ZERO,
  ARRAY,
  BOOLEAN,
  checkOptions,
  FUNCTION,
  isStrings,
  isSwitch,
  passedOn,
  type Rules,
  STRING,
  unknownOption,
} from "../define/option-rules.js";
import type { Remember } from "./approval-types.js";
import type { Hooks } from "./bridge/bridge.js";
import type { HandlerTable } from "./bridge/handlers.js";
import type { Generate } from "./internals.js";
import { literalSource } from "./redact.js";
import type { SearchOptions } from "./search.js";
import type { Access, CallOptions, HintRule, RuntimeOptions } from "./types.js";

const NO_OPTIONS: CallOptions = Object.freeze({});
const IDENTITY = ["tenantId", "userId", "sessionId", "runId"] as const;
const CALL_OPTIONS = passedOn(...IDENTITY, "signal", "locals", "onToolCall", "skills");
/** An AI SDK language model, or its id. */
export const isModel = (value: unknown): value is NonNullable<RuntimeOptions["model"]> =>
  typeof value === "string" || (isObject(value) && "specificationVersion" in value);

export const RUNTIME_OPTIONS: Rules = {
  tools: ARRAY,
  skills: ARRAY,
  quotas: ARRAY,
  search: [isSwitch, "true, or an object such as { always: [] }"],
  // JSON would turn anything else into null, which would mean memory.
  store: STRING,
  artifacts: STRING,
  ...passedOn("journal", "results", "limits", "repair", "requireTenant", "undo", "effects"),
  scripts: [isSwitch, "true, or an object such as { only: true }"],
  hints: [Array.isArray, "an array of rules"],
  onToolCall: FUNCTION,
  onToolResult: FUNCTION,
  onApproval: FUNCTION,
  notify: [FUNCTION[0], "a function, such as webhook(url, { secret })"],
  locals: [FUNCTION[0], "a function of the call's identity, as in ({ tenantId }) => ({ db })"],
  model: [isModel, 'an AI SDK language model, such as openai("gpt-5")'],
  telemetry: [(value) => value === false || isObject(value), "false, or an object such as { recordContent: true }"],
};

const SCRIPTS: Rules = {
  only: BOOLEAN,
  atomic: BOOLEAN,
  tools: [isStrings, "an array of tool names or globs"],
};

/** Two names that differ only in a lone surrogate would be one name in Rust. */
function checkName(field: string, value: unknown): string | undefined {
  if (value === undefined || (typeof value === "string" && value !== "" && value.isWellFormed())) return value;
  throw misuse(`${field} must be a non-empty, well-formed string.`);
}

/** A copy, so that the caller can't change a call's identity once it has begun. */
export function checkCallOptions(options: CallOptions | undefined): CallOptions {
  if (options === undefined) return NO_OPTIONS;
  if (!isObject(options as unknown)) throw misuse("A call's options must be an object, as in { tenantId }.");
  const { signal, locals, onToolCall } = options;
  if (signal !== undefined && typeof signal?.addEventListener !== "function")
    throw misuse("signal must be an AbortSignal.");
  if (onToolCall !== undefined && typeof onToolCall !== "function") throw misuse("onToolCall must be a function.");
  return {
    tenantId: checkName("tenantId", options.tenantId),
    userId: checkName("userId", options.userId),
    sessionId: checkName("sessionId", options.sessionId),
    runId: checkName("runId", options.runId),
    signal,
    locals,
    onToolCall,
  };
}

/** As `checkCallOptions`, where the options may hold nothing else. */
export function readCallOptions(method: string, options: CallOptions | undefined): CallOptions {
  const checked = checkCallOptions(options);
  refuseOtherKeys(method, options, CALL_OPTIONS);
  return checked;
}

/** The part of `checkOptions` that is cheap enough for every call. */
export function refuseOtherKeys(method: string, given: object | undefined, known: Rules): void {
  for (const key in given) {
    if (!Object.hasOwn(known, key) && given[key as keyof object] !== undefined) throw unknownOption(method, key, known);
  }
}

export function identityJson(options: CallOptions): string {
  const { tenantId, userId, sessionId, runId } = options;
  return options === NO_OPTIONS ? "{}" : JSON.stringify({ tenantId, userId, sessionId, runId });
}

/** Whose calls a method reaches, for the core's `AccessRequest`. `others` are the method's other options. */
export function readAccess(method: string, options: Access | undefined, ...others: string[]): Access {
  if (options === undefined) return {};
  const rules = { ...passedOn(...others, ...IDENTITY), allTenants: BOOLEAN };
  checkOptions(method, options, rules);
  // A typo must not widen access, so a key counts even where its value is undefined.
  for (const key in options) if (!Object.hasOwn(rules, key)) throw unknownOption(method, key, rules);
  if ("tenantId" in options && options.tenantId === undefined) {
    throw misuse("tenantId is undefined. Pass the tenant, or { allTenants: true } to reach every tenant.");
  }
  const given = IDENTITY.filter((key) => key in options).map((key) => [key, checkName(key, options[key]) ?? ""]);
  return { ...Object.fromEntries(given), allTenants: options.allTenants };
}

const REMEMBER: Rules = {
  per: [(value) => value === "session" || value === "user", '"session" or "user"'],
  same: [isStrings, "an array of field names"],
  forMs: ABOVE_ZERO,
};

export function readRemember(remember: Remember | undefined): unknown {
  if (remember === undefined) return undefined;
  checkOptions("remember", remember, REMEMBER);
  checkOptions("remember", { per: remember.per ?? null }, REMEMBER);
  return wholeMs({ ...remember, forMs: remember.forMs && Math.min(remember.forMs, Number.MAX_SAFE_INTEGER) });
}

const SEARCH: Rules = {
  always: [isStrings, "an array of tool names"],
  embed: FUNCTION,
};

function readSearch(search: RuntimeOptions["search"]): SearchOptions | undefined {
  if (typeof search !== "object") return search ? {} : undefined;
  checkOptions("search", search, SEARCH, "invalid_definition");
  return search;
}

/** Splits a runtime's options into what the core reads and what stays here. */
export function readRuntimeOptions(options: RuntimeOptions): { config: object; hooks: Hooks } {
  const refuse = (problem: string): ToolbayError => new ToolbayError("invalid_definition", `createRuntime: ${problem}`);
  checkOptions("createRuntime", options, RUNTIME_OPTIONS, "invalid_definition");

  const { model, telemetry, journal, limits, repair, requireTenant, hints = [] } = options;
  const { onToolCall, onApproval, locals } = options;
  if (telemetry) checkOptions("telemetry", telemetry, { recordContent: BOOLEAN }, "invalid_definition");
  if (isObject(options.scripts)) checkOptions("scripts", options.scripts, SCRIPTS, "invalid_definition");
  const { url: link, ...results } = options.results ?? {};
  if (link !== undefined && typeof link !== "function") throw refuse("results.url must be a function.");
  const table = (name: "undo" | "effects"): HandlerTable => {
    const handlers: unknown = options[name] ?? {};
    if (!isRecord(handlers)) throw refuse(`${name} must be an object of functions.`);
    const bound = Object.entries(handlers).map(([key, handler]) => {
      if (typeof handler !== "function") throw refuse(`${name}[${JSON.stringify(key)}] must be a function.`);
      return [key, handler.bind(handlers)] as const;
    });
    return new Map(bound);
  };
  const generate: Generate | undefined =
    model === undefined
      ? undefined
      : async (request, signal) => (await import("./ai-sdk.js")).generate(model, request, signal);
  const search = readSearch(options.search);
  const settings = { journal, repair, requireTenant, limits: wholeMs(limits), results: wholeMs(results) };
  return {
    config: { ...settings, hints: hints.map(writeHint), search: search && { always: search.always } },
    hooks: {
      onToolCall,
      onToolResult: options.onToolResult,
      onApproval,
      notify: options.notify,
      locals,
      link,
      embed: search?.embed,
      telemetry,
      generate,
      undo: table("undo"),
      effects: table("effects"),
    },
  };
}

/** The core counts whole milliseconds, and a time that was worked out often has a fraction. */
export function wholeMs(settings: unknown): unknown {
  if (!isObject(settings)) return settings;
  const isTime = (key: string, value: unknown): value is number =>
    key.endsWith("Ms") && typeof value === "number" && value > 0;
  return Object.fromEntries(
    Object.entries(settings).map(([key, value]) => [key, isTime(key, value) ? Math.ceil(value) : value]),
  );
}

function writeHint(rule: HintRule): unknown {
  const match: unknown = rule?.match;
  if (match instanceof RegExp) return { ...rule, match: match.source, flags: match.flags };
  return typeof match === "string" ? { ...rule, match: literalSource(match) } : rule;
}
