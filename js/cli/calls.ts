import { type ListCallsOptions, type ListedCall, pagesOf } from "../runtime/call-list.js";
import { codeOf } from "../shared/errors.js";
import { stringifyExactly } from "../shared/exact-json.js";
import { cell, log, preview, table, time } from "../shared/terminal.js";
import { expectArguments, type Flags, type ServerCommand, UsageError } from "./command.js";
import { FILTER_FLAGS, filtersOf, listAll, logCursor } from "./filters.js";
import { STORE_FLAGS, statusLabel, withStore } from "./store.js";

const DEFAULT_LIMIT = 1000;

export const flags: Flags = { ...STORE_FLAGS, ...FILTER_FLAGS, jsonl: { type: "boolean" } };

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  expectArguments(invocation);
  const [filters, { switches }] = [filtersOf(invocation), invocation];
  if (switches.has("jsonl") && switches.has("json")) throw new UsageError("Give --json or --jsonl, not both.");

  await withStore(invocation, async ({ journal, access }) => {
    const options = { ...access, ...filters };
    const list = (page: ListCallsOptions) => journal.list(page, {});
    if (switches.has("jsonl")) {
      let next: string | undefined;
      for await (const { calls, cursor } of pagesOf(list, options)) {
        const text = calls.map((call) => stringifyExactly(call)).join("\n");
        const failure = text && (await print({ json: calls, text }));
        // A reader such as `head` may leave early, but a full disk must not pass for a whole export.
        if (codeOf(failure) === "EPIPE") return;
        if (failure) throw failure;
        next = cursor;
      }
      return logCursor(next);
    }
    const { calls, cursor } = await listAll(list, { ...options, limit: filters.limit ?? DEFAULT_LIMIT });
    // A terminal shows its last lines, so the newest go there unless an order was asked for.
    if (filters.order === undefined) calls.reverse();
    const heading = ["ID", "TIME", "TENANT", "TOOL", "STATUS", "DECIDED BY", "DECIDED AT", "REASON", "ARGUMENTS"];
    await print({ json: calls, text: calls.length > 0 ? table([heading, ...calls.map(row)]) : "There are no calls." });
    if (filters.limit === undefined && cursor !== undefined) {
      log(`these are the ${filters.order ?? "newest"} ${DEFAULT_LIMIT} calls. Raise --limit to see more.`);
    }
    if (filters.order !== undefined || filters.cursor !== undefined) logCursor(cursor);
  });
  return 0;
};

function row(call: ListedCall): string[] {
  const { id, createdAt, tenantId, name, decision } = call;
  const input =
    "editedInput" in call ? `${preview(call.editedInput)} (was ${preview(call.input)})` : preview(call.input);
  const decided = [cell(decision?.by), decision ? time(decision.at) : "-", cell(decision?.reason)];
  return [id, time(createdAt), cell(tenantId), cell(name), statusLabel(call), ...decided, input];
}
