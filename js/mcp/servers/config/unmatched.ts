// Finds the names and globs under `toolbay` that govern nothing, as each may be a slip that leaves a tool ungated.

import { suggest } from "../../../define/suggest.js";
import { FIND_TOOLS, READ_RESULT, RUN_SCRIPT } from "../../../runtime/built-in-names.js";
import type { ListedServer } from "./index.js";
import { globMatches, isGlob, loosely, type Policy, type ToolNames } from "./policy.js";

const BUILT_IN = [READ_RESULT, RUN_SCRIPT, FIND_TOOLS];

export interface Unmatched {
  readonly text: string;
  readonly message: string;
  /** A glob may be meant for tools to come. A name can only be wrong. */
  readonly isName: boolean;
}

/** `unlisted` are the servers whose tools aren't known yet. */
export function unmatched(policy: Policy, tools: readonly ToolNames[], unlisted: readonly Named[]): Unmatched[] {
  const offered = tools.map((names) => policy.offeredName(names));
  const ofTools = policy.patterns.filter(({ text }) => !tools.some((names) => policy.matches(text, names)));
  const ofRuntime = policy.runtimePatterns.filter(
    ({ text }) => ![...offered, ...BUILT_IN].some((name) => globMatches(text, name)),
  );

  return [...ofTools, ...ofRuntime].map(({ key, text }) => {
    const nearest = /^Did you mean \S+/.exec(suggest(text, offered))?.[0];
    const mayCome = unlisted.some((server) => isUnder(server, text)) || isRename(policy, text);
    const advice = mayCome ? "Its server may not be up." : (nearest ?? "Tools are named SERVER_TOOL.");
    const message = `toolbay.${key}: no tool matches ${JSON.stringify(text)}. ${advice}`;
    return { text, message, isName: !isGlob(text) && !mayCome };
  });
}

type Named = Pick<ListedServer, "name" | "prefix">;

/** Whether a name starts as those of this server's tools do. */
export function isUnder({ name, prefix }: Named, text: string): boolean {
  return [prefix, `${name}_`].some((start) => loosely(text).startsWith(loosely(start)));
}

/** Whether an override gives this name to a tool, which is then checked under its own. */
function isRename(policy: Policy, name: string): boolean {
  return policy.patterns.some(
    ({ key, text }) => key === "overrides" && text !== name && policy.offeredName([text]) === name,
  );
}
