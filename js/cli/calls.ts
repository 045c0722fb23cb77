import type { Status } from "../runtime-types.js";
import { type Command, expectArguments, stringFlag, UsageError } from "./command.js";
import { cell, type Entry, inputOf, preview, STORE_FLAGS, standing, time, withStore } from "./store.js";
import { table } from "./terminal.js";

const STATUSES: readonly Status[] = ["pending", "running", "ok", "error", "denied", "timeout", "cancelled", "unknown"];
const DEFAULT_LIMIT = "1000";

export const flags: Command["flags"] = { ...STORE_FLAGS, status: { type: "string" }, limit: { type: "string" } };

export const run: Command["run"] = async (invocation) => {
  expectArguments(invocation);
  const status = stringFlag(invocation, "status");
  if (status !== undefined && !STATUSES.includes(status as Status)) {
    throw new UsageError(`--status must be one of ${STATUSES.join(", ")}.`);
  }
  const given = stringFlag(invocation, "limit");
  if (given !== undefined && !/^[1-9]\d{0,14}$/.test(given)) {
    throw new UsageError("--limit must be a whole number above 0.");
  }
  const limit = Number(given ?? DEFAULT_LIMIT);

  const found = await withStore(invocation, ({ journal, access }) =>
    journal.records({ status, limit: limit + 1 }, access),
  );
  if (found.length > limit && given === undefined) {
    process.stderr.write(`toolbay: these are the newest ${limit} calls. Raise --limit to see older ones.\n`);
  }
  const entries = found.slice(-limit) as Entry[];
  const heading = ["ID", "TIME", "TENANT", "TOOL", "STATUS", "DECIDED BY", "ARGUMENTS"];
  return { json: entries, text: entries.length > 0 ? table([heading, ...entries.map(row)]) : "There are no calls." };
};

function row(entry: Entry): string[] {
  const { id, createdAt, tenantId, name, decision } = entry;
  const input = preview(inputOf(entry));
  return [id, time(createdAt), cell(tenantId), cell(name), standing(entry), cell(decision?.by), input];
}
