// Finds the names and globs under `toolbay` that govern nothing, as each may be a slip that leaves a tool ungated.

import { suggest } from "../../../define/suggest.js";
import { globMatches, loosely, matches, type Policy } from "./policy.js";

const BUILT_IN = ["read_result", "run_script", "find_tools"];

export interface Unmatched {
  readonly message: string;
  /** A glob may be meant for tools to come. A name can only be wrong. */
  readonly isName: boolean;
}

/** `unlisted` are the prefixes of the servers whose tools aren't known yet. */
export function unmatched(policy: Policy, names: readonly string[], unlisted: readonly string[]): Unmatched[] {
  const offered = names.map((name) => policy.offeredName(name));
  const ofTools = policy.patterns.filter(
    ({ key, text }) => ![...names, ...(key === "overrides" ? [] : offered)].some((name) => matches(text, name)),
  );
  const ofRuntime = policy.runtimePatterns.filter(
    ({ text }) => ![...offered, ...BUILT_IN].some((name) => globMatches(text, name)),
  );

  return [...ofTools, ...ofRuntime].map(({ key, text }) => {
    const nearest = /^Did you mean \S+/.exec(suggest(text, key === "overrides" ? names : offered))?.[0];
    const mayCome = unlisted.some((prefix) => loosely(text).startsWith(loosely(prefix))) || isRename(policy, text);
    const advice = mayCome ? "Its server may not be up." : (nearest ?? "Tools are named SERVER_TOOL.");
    const message = `toolbay.${key}: no tool matches ${JSON.stringify(text)}. ${advice}`;
    return { message, isName: !text.includes("*") && !mayCome };
  });
}

/** Whether an override gives this name to a tool, which is then checked under its own. */
function isRename(policy: Policy, name: string): boolean {
  return policy.patterns.some(
    ({ key, text }) => key === "overrides" && text !== name && policy.offeredName(text) === name,
  );
}
