// Checks an options object against a table of rules, which is also the list of the options that there are.

import { ToolbayError } from "./errors.js";
import { isObject, type Rule } from "./fields.js";
import { suggest } from "./suggest.js";

export type Rules = Readonly<Record<string, Rule>>;

/** For an option that is checked where it is used. */
export const PASSED_ON: Rule = [() => true, "anything"];
export const STRING: Rule = [(value) => typeof value === "string", "a string"];
export const BOOLEAN: Rule = [(value) => typeof value === "boolean", "true or false"];
export const FUNCTION: Rule = [(value) => typeof value === "function", "a function"];
export const ARRAY: Rule = [Array.isArray, "an array"];
export const ABOVE_ZERO: Rule = [(value) => typeof value === "number" && value > 0, "a number above 0"];
export const ZERO_OR_MORE: Rule = [(value) => typeof value === "number" && value >= 0, "a number, 0 or more"];
/** `Infinity` is for no limit. */
export const COUNT: Rule = [
  (value) => value === Infinity || (Number.isInteger(value) && Number(value) > 0),
  "a whole number above 0",
];
export const BOOLEAN_OR_FUNCTION: Rule = [
  (value) => typeof value === "boolean" || typeof value === "function",
  "true, false or a function",
];
/** What goes before the names of tools that come from elsewhere. */
export const PREFIX: Rule = [
  (value) => typeof value === "string" && /^[\w.:-]{0,64}$/.test(value),
  "up to 64 letters, digits and _ . : -",
];
export const SIGNAL: Rule = [(value) => hasMethods(value, "addEventListener"), "an AbortSignal"];

/** Whose a call is. */
export const OWNER: Rules = { tenantId: STRING, userId: STRING };
/** What a caller adds to a call, but for its signal and skills. */
export const CALLER: Rules = { ...OWNER, sessionId: STRING, runId: STRING, locals: PASSED_ON, onToolCall: FUNCTION };

export const isStrings = (value: unknown): boolean => Array.isArray(value) && value.every(STRING[0]);
export const isSwitch = (value: unknown): boolean => typeof value === "boolean" || isObject(value);
export const isLocation = (value: unknown): value is string | URL =>
  value instanceof URL || (typeof value === "string" && value !== "");

/** Rules for options that are all checked where they are used. */
export function passedOn(...names: string[]): Rules {
  return Object.fromEntries(names.map((name) => [name, PASSED_ON]));
}

export function hasMethods(value: unknown, ...names: string[]): boolean {
  return isObject(value) && names.every((name) => typeof value[name] === "function");
}

export function unknownOption(caller: string, key: string, rules: Rules, code = "invalid_argument"): ToolbayError {
  return new ToolbayError(code, `${caller} has no option ${key}. ${suggest(key, Object.keys(rules))}`);
}

/** A misspelt `tenantId` or `needsApproval` must not go unnoticed, so an option with no rule is refused too. */
export function checkOptions(caller: string, options: unknown, rules: Rules, code = "invalid_argument"): void {
  if (!isObject(options))
    throw new ToolbayError(code, `${caller}: pass an object, as in { ${Object.keys(rules)[0]} }.`);
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined) continue;
    const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
    if (!rule) throw unknownOption(caller, key, rules, code);
    if (rule[0](value)) continue;
    const advice = value instanceof Promise ? " Await the promise first." : "";
    throw new ToolbayError(code, `${caller}: ${key} must be ${rule[1]}.${advice}`);
  }
}
