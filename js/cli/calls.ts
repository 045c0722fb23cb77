import { type CallRecord, internalsOf } from "../runtime/internals.js";
import type { Status } from "../runtime/types.js";
import { STATUSES } from "../server/calls/records.js";
import { cell, log, preview, table, time } from "../shared/terminal.js";
import { type Command, expectArguments, type Flags, numberFlag, UsageError, valueFlags } from "./command.js";
import { STORE_FLAGS, statusLabel, withStore } from "./store.js";

const DEFAULT_LIMIT = 1000;

export const flags: Flags = { ...STORE_FLAGS, ...valueFlags("status", "limit") };

export const run: Command["run"] = async (invocation) => {
  expectArguments(invocation);
  const { status } = invocation.values;
  if (status !== undefined && !STATUSES.includes(status as Status)) {
    throw new UsageError(`--status must be one of ${STATUSES.join(", ")}.`);
  }
  const given = numberFlag(invocation, "limit", 1, 1e15);
  const limit = given ?? DEFAULT_LIMIT;

  const found = await withStore(invocation, ({ runtime, access }) =>
    internalsOf(runtime).calls.records({ status, limit: limit + 1 }, access),
  );
  if (found.length > limit && given === undefined) {
    log(`these are the newest ${limit} calls. Raise --limit to see older ones.`);
  }
  const entries = found.slice(-limit);
  const heading = ["ID", "TIME", "TENANT", "TOOL", "STATUS", "DECIDED BY", "ARGUMENTS"];
  return { json: entries, text: entries.length > 0 ? table([heading, ...entries.map(row)]) : "There are no calls." };
};

function row(entry: CallRecord): string[] {
  const { id, createdAt, tenantId, name, decision } = entry;
  const input = preview("editedInput" in entry ? entry.editedInput : entry.input);
  return [id, time(createdAt), cell(tenantId), cell(name), statusLabel(entry), cell(decision?.by), input];
}
