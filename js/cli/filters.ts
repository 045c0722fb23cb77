// The filters of `calls` and `approvals list`.

import { type CallPage, type ListCallsOptions, pagesOf } from "../runtime/call-list.js";
import { type FilterName, readFilters } from "../server/calls/filters.js";
import { log } from "../shared/terminal.js";
import { type Flags, type Invocation, numberFlag, UsageError, valueFlags } from "./command.js";

/** `--tenant`, `--user` and `--session` are those of every command on a store. */
const FLAG_OF: Partial<Record<FilterName, string>> = {
  runId: "run",
  parentId: "parent",
  name: "name",
  status: "status",
  decidedBy: "decided-by",
  since: "since",
  until: "until",
  text: "text",
  order: "order",
  cursor: "cursor",
};

export const FILTER_FLAGS: Flags = { ...valueFlags(...Object.values(FLAG_OF), "limit"), decided: { type: "boolean" } };

export function filtersOf(invocation: Invocation): ListCallsOptions {
  const filters = readFilters(
    (name) => invocation.values[FLAG_OF[name] ?? ""],
    (name, rule) => new UsageError(`--${FLAG_OF[name]} must be ${rule}.`),
  );
  const decided = invocation.switches.has("decided") || undefined;
  return { ...filters, decided, limit: numberFlag(invocation, "limit", 1, 1e15) };
}

/** Every page up to the limit, as one. */
export async function listAll(...[list, options]: Parameters<typeof pagesOf>): Promise<CallPage> {
  const pages: CallPage[] = [];
  for await (const page of pagesOf(list, options)) pages.push(page);
  return { ...pages.at(-1), calls: pages.flatMap(({ calls }) => calls) };
}

export function logCursor(cursor: string | undefined): void {
  if (cursor !== undefined) log(`there are more. For the next, add --cursor ${cursor}`);
}
