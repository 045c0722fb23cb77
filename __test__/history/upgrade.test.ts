// Calls that earlier formats wrote are found by every filter.
import { copyFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ListCallsOptions } from "toolbay";
import { describe, expect, test } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { withPostgres } from "../support/processes.js";
import { exec, open, root, scratchFolder } from "../support/runtime.js";
import { missing, program } from "../support/servers.js";

async function expectAllFound(store: string) {
  const [runtime, other] = [open({ store }), open({ store })];
  const records = await internalsOf(runtime).calls.records({});
  expect(records).not.toEqual([]);
  for (const { calls } of await Promise.all([runtime.calls.list(), other.calls.list()])) {
    expect(calls).toEqual(records.toSorted((a, b) => a.createdAt - b.createdAt).reverse());
  }
  for (const { id, tenantId, userId, sessionId, runId, name, status, createdAt, decision, ...call } of records) {
    const waiting = await internalsOf(runtime).calls.list({ tenantId }, { undecided: true, withTotal: true });
    expect(waiting.total).toBe((await runtime.approvals.list({ tenantId })).length);
    const words = JSON.stringify([call.input, call.editedInput ?? []]).match(/(?<!\\)\b\w+/g) ?? [];
    const filters: ListCallsOptions[] = [
      ...[{ tenantId }, { userId }, { sessionId }, { runId }, { name }, { status }, { decidedBy: decision?.by }],
      { since: createdAt, until: createdAt + 1 },
      ...words.map((word) => ({ text: word.toUpperCase() })),
    ];
    for (const filter of filters) {
      expect((await runtime.calls.list(filter)).calls, JSON.stringify(filter)).toContainEqual(
        expect.objectContaining({ id }),
      );
    }
  }
}

test.each(["format-1", "format-2", "format-2-parked"])("in SQLite's %s", async (name) => {
  const store = join(scratchFolder(), "calls.db");
  copyFileSync(join(root, `__test__/fixtures/${name}.db`), store);
  await expectAllFound(store);
});

describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
  const { server } = withPostgres();

  test("in format 1", async () => {
    const dump = "crates/toolbay-store/tests/fixtures/postgres-format-1.sql";
    const psql = join(dirname(program("postgresql")), "psql");
    expect((await exec(psql, ["-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, server().url])).code).toBe(0);
    await expectAllFound(server().url);
  });
});
