// The `toolbay` key of a config file: what it may hold, and what that does to each tool.

import { checkRules, isObject, type Rule } from "../../../define/fields.js";
import { checkOptions, isStrings, isSwitch, passedOn, type Rules } from "../../../define/option-rules.js";
import { type Overrides, override } from "../../../define/override.js";
import type { Tool } from "../../../define/types.js";
import type { Quota } from "../../../runtime/quotas.js";
import type { RuntimeOptions } from "../../../runtime/types.js";
import { type WebhookOptions, webhook } from "../../../runtime/webhook/index.js";
import { isComment } from "./json-file.js";

const PATTERNS: Rule = [isStrings, 'an array of names or globs, as in ["github_delete_*"]'];
const SWITCH: Rule = [isSwitch, "true, false or an object"];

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

type Change = readonly [pattern: string, changes: Overrides];

/** A tool's name before any override, and then the other ways in which a person may have written it. */
export type ToolNames = readonly [string, ...string[]];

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
  readonly #overrides: readonly Change[];

  constructor(given: unknown = {}) {
    const uncommented = isObject(given) ? Object.entries(given).filter(([key]) => !isComment(key)) : undefined;
    const written = uncommented ? Object.fromEntries(uncommented) : given;
    checkOptions("toolbay", written, POLICY_RULES, "invalid_definition");
    const { needsApproval = [], deny = [], overrides = {}, notify, quotas, ...others } = written as Written;
    this.#needsApproval = needsApproval;
    this.#deny = deny;
    this.#overrides = globsFirst(Object.entries(overrides));
    for (const [pattern, changes] of this.#overrides) checkRules("override", pattern, changes);
    this.runtimeOptions = {
      ...(others as RuntimeOptions),
      ...(quotas && { quotas: quotas.map((quota) => this.#withRenamed(quota)) }),
      ...(notify !== undefined && { notify: notifier(notify) }),
    };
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
  offeredName(names: ToolNames): string {
    return this.#overrides.findLast(([pattern, { name }]) => name && covers(pattern, names))?.[1].name ?? names[0];
  }

  /** Renaming a tool neither takes it out from under a pattern, nor hides it from one that fits its new name. */
  matches(pattern: string, names: ToolNames): boolean {
    return covers(pattern, [...names, this.offeredName(names)]);
  }

  denies(names: ToolNames): boolean {
    return this.#deny.some((pattern) => this.matches(pattern, names));
  }

  /** Throws for a tool that a suffix has taken out from under a quota, since the core knows it by one name only. */
  govern(tool: Tool, names: ToolNames): Tool {
    const [name, plain] = [this.offeredName(names), this.offeredName([names[1] ?? names[0]])];
    const counts = (quota: Quota, tool: string): boolean =>
      under("quotas", quota.tools).some(({ text }) => globMatches(text, tool));
    const missed = this.runtimeOptions.quotas?.find((quota) => counts(quota, plain) && !counts(quota, name));
    if (missed) {
      throw new Error(
        `The quota ${JSON.stringify(missed.name)} counts ${plain}, but not ${name}. Add that to its tools.`,
      );
    }
    const gates = this.#needsApproval.map((pattern): Change => [pattern, { needsApproval: true }]);
    return globsFirst([...gates, ...this.#overrides])
      .filter(([pattern]) => this.matches(pattern, names))
      .reduce<Tool>((made, [, changes]) => override(made, { ...changes, name }), tool);
  }

  /** The core knows only a tool's new name, which the glob that was meant to count it may not fit. */
  #withRenamed(quota: Quota): Quota {
    const globs = under("quotas", quota.tools).filter(({ text }) => isGlob(text));
    const renamed = this.#overrides.flatMap(([pattern, { name }]) =>
      name && globs.some(({ text }) => covers(text, [pattern])) ? [name] : [],
    );
    return renamed.length > 0 ? { ...quota, tools: [...(quota.tools ?? []), ...renamed] } : quota;
  }
}

export const isGlob = (pattern: string): boolean => pattern.includes("*");

/** The later change wins, so what is said of one tool by name holds against any glob. */
const globsFirst = (changes: readonly Change[]): Change[] =>
  changes.toSorted(([a], [b]) => Number(isGlob(b)) - Number(isGlob(a)));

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
    .normalize()
    .toLowerCase()
    .replace(/[^\p{L}\p{M}\p{N}*]/gu, "_");

const covers = (pattern: string, names: readonly string[]): boolean =>
  names.some((name) => globMatches(loosely(pattern), loosely(name)));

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
