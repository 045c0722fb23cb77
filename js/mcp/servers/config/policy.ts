// The `toolbay` key of a config file: what it may hold, and what that does to each tool.

import { checkRules, isObject, type Rule } from "../../../define/fields.js";
import { checkOptions, passedOn, type Rules } from "../../../define/option-rules.js";
import { type Overrides, override } from "../../../define/override.js";
import type { Tool } from "../../../define/types.js";
import type { Quota } from "../../../runtime/quotas.js";
import type { RuntimeOptions } from "../../../runtime/types.js";
import { type WebhookOptions, webhook } from "../../../runtime/webhook/index.js";
import { isComment } from "./json-file.js";

const PATTERNS: Rule = [
  (value) => Array.isArray(value) && value.every((each) => typeof each === "string"),
  'an array of names or globs, as in ["github_delete_*"]',
];
const SWITCH: Rule = [(value) => typeof value === "boolean" || isObject(value), "true, false or an object"];

export const POLICY_RULES: Rules = {
  needsApproval: PATTERNS,
  deny: PATTERNS,
  overrides: [(value) => isObject(value) && Object.values(value).every(isObject), "an object of objects, by tool"],
  quotas: [(value) => Array.isArray(value) && value.every(isObject), "an array of objects"],
  notify: [(value) => typeof value === "string" || isObject(value), "a URL, or an object such as { url, secret }"],
  scripts: SWITCH,
  search: SWITCH,
};

interface Written {
  readonly needsApproval?: readonly string[];
  readonly deny?: readonly string[];
  readonly overrides?: Readonly<Record<string, Overrides>>;
  readonly quotas?: readonly Quota[];
  readonly notify?: string | (WebhookOptions & { readonly url: string });
  readonly scripts?: unknown;
  readonly search?: unknown;
}

/** A name or a glob, and the key that it is under. */
export interface Pattern {
  readonly key: string;
  readonly text: string;
}

export class Policy {
  /** What is for `createRuntime`. */
  readonly runtimeOptions: RuntimeOptions;
  readonly #needsApproval: readonly string[];
  readonly #deny: readonly string[];
  readonly #overrides: readonly [string, Overrides][];

  constructor(given: unknown = {}) {
    const uncommented = isObject(given) ? Object.entries(given).filter(([key]) => !isComment(key)) : undefined;
    const written = uncommented ? Object.fromEntries(uncommented) : given;
    checkOptions("toolbay", written, POLICY_RULES, "invalid_definition");
    const { needsApproval = [], deny = [], overrides = {}, notify, ...others } = written as Written;
    this.#needsApproval = needsApproval;
    this.#deny = deny;
    this.#overrides = Object.entries(overrides);
    for (const [pattern, changes] of this.#overrides) checkRules("override", pattern, changes);
    this.runtimeOptions = { ...(others as RuntimeOptions), ...(notify !== undefined && { notify: notifier(notify) }) };
  }

  /** Those that are matched here, loosely. */
  get patterns(): Pattern[] {
    const overridden = this.#overrides.map(([pattern]) => pattern);
    return [
      ...under("needsApproval", this.#needsApproval),
      ...under("deny", this.#deny),
      ...under("overrides", overridden),
    ];
  }

  /** Those that the core matches, exactly. It also checks their shape. */
  get runtimePatterns(): Pattern[] {
    const { quotas = [], scripts, search } = this.runtimeOptions as Omit<Written, "notify">;
    return [
      ...quotas.flatMap(({ tools }) => under("quotas", tools)),
      ...under("scripts.tools", isObject(scripts) && scripts.tools),
      ...under("search.always", isObject(search) && search.always),
    ];
  }

  /** The name that a tool is offered by. */
  offeredName(name: string): string {
    return this.#overridesOf(name).findLast((changes) => changes.name)?.name ?? name;
  }

  denies(name: string): boolean {
    return this.#covers(this.#deny, name);
  }

  /** The overrides come last, so that one of them can make an exception to a glob. */
  govern(tool: Tool): Tool {
    const gate: Overrides[] = this.#covers(this.#needsApproval, tool.name) ? [{ needsApproval: true }] : [];
    return [...gate, ...this.#overridesOf(tool.name)].reduce<Tool>((made, changes) => override(made, changes), tool);
  }

  /** Renaming a tool doesn't take it out from under a pattern. */
  #covers(patterns: readonly string[], name: string): boolean {
    return patterns.some((pattern) => matches(pattern, name) || matches(pattern, this.offeredName(name)));
  }

  #overridesOf(name: string): Overrides[] {
    return this.#overrides.filter(([pattern]) => matches(pattern, name)).map(([, changes]) => changes);
  }
}

function under(key: string, texts: unknown): Pattern[] {
  return Array.isArray(texts) ? texts.map((text) => ({ key, text: String(text) })) : [];
}

function notifier(given: NonNullable<Written["notify"]>): RuntimeOptions["notify"] {
  if (typeof given === "string") return webhook(given);
  checkOptions("toolbay.notify", given, passedOn("url", "secret", "link", "body", "headers"), "invalid_definition");
  const { url, ...options } = given;
  return webhook(url, options);
}

/** Clients show a name with its punctuation changed, and people copy what they see. */
export const loosely = (name: string): string =>
  name
    .trim()
    .toLowerCase()
    .replace(/[^a-z\d*]/g, "_");

export const matches = (pattern: string, name: string): boolean => globMatches(loosely(pattern), loosely(name));

/** `*` stands for any text, as in a quota's `tools`. */
export function globMatches(pattern: string, name: string): boolean {
  const [start = "", ...middle] = pattern.split("*");
  const end = middle.pop();
  if (end === undefined) return pattern === name;
  let at = start.length;
  for (const part of middle) {
    const found = name.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return name.startsWith(start) && name.slice(at).endsWith(end);
}
