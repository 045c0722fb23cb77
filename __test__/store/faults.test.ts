// What goes on working, and what is said, when a part of the SQLite store fails.

import { renameSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { bookingApp, STORES } from "../support/booking.js";
import { warnings } from "../support/runtime.js";
import { elsewhere } from "../support/sqlite.js";

describe.runIf(process.platform !== "win32")("a commit of which nothing was written", () => {
  test("leaves its transaction open, to commit again", async () => {
    const store = STORES.sqlite();
    const { runtime, booking, sent } = bookingApp({ store });
    const tx = await runtime.begin();
    await tx.call(booking("A"));
    renameSync(store, `${store}.away`);
    const refusal = { code: "store_unavailable", message: expect.stringContaining("Nothing has been committed") };
    await expect(tx.commit()).rejects.toMatchObject(refusal);
    expect([tx.status, sent]).toEqual(["open", []]);
    renameSync(`${store}.away`, store);
    expect(await tx.commit()).toEqual({ delivered: 1, undelivered: 0 });
  });

  test("undoes a lone call, and says so", async () => {
    const store = STORES.sqlite();
    const { runtime, booking, seats, sent } = bookingApp({ store });
    const result = await runtime.call(booking("A", () => renameSync(store, `${store}.away`)));
    expect(result).toMatchObject({ status: "error", error: { code: "store_unavailable" } });
    expect(result.content).toMatch(/^The call's work could not be stored, so it has been undone/);
    expect([[...seats], sent]).toEqual([[], []]);
  });
});

test("on a locked file a commit is refused, and all that close() has to write waits for the lock once", async () => {
  const store = STORES.sqlite();
  const { runtime, booking, seats } = bookingApp({ store });
  const [committing, parked] = [await runtime.begin(), await runtime.begin()];
  await committing.call(booking("A"));
  await parked.call(booking("B"));
  await parked.call(booking("C", undefined, "gated"));
  await elsewhere(store, "BEGIN EXCLUSIVE");

  const began = performance.now();
  const refused = committing.commit().catch((error) => error);
  await runtime.close({ graceMs: 0 });
  // Each wait is 5 s.
  expect(performance.now() - began).toBeLessThan(14_000);
  expect(await refused).toMatchObject({ code: "store_unavailable", message: expect.stringContaining("locked") });
  expect([committing.status, parked.status, [...seats]]).toEqual(["aborted", "aborted", []]);
});

test.each([
  "UPDATE calls SET record = '{', due_at = 1 WHERE number = 2",
  "UPDATE calls SET record = CAST(x'ff' AS TEXT) WHERE number = 2",
  "UPDATE payloads SET json = '{' WHERE call = 2",
  "DELETE FROM payloads WHERE call = 2",
])("a list leaves out a damaged record, and warns once: %s", async (damage) => {
  const warned = warnings();
  const store = STORES.sqlite();
  const { runtime } = bookingApp({ store });
  const ids = [];
  for (const n of [1, 2, 3]) ids.push((await runtime.call({ name: "gated", arguments: { n } })).id);
  await elsewhere(store, damage);

  for (const _ of [1, 2]) expect(await runtime.approvals.list()).toMatchObject([{ id: ids[0] }, { id: ids[2] }]);
  expect(await warned("TOOLBAY_STORE")).toEqual([expect.stringContaining(ids[1])]);
});
