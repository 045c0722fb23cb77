import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { bookingApp, fail, STORES } from "../support/booking.js";
import { eventually, latch, scratchFolder, script, warnings } from "../support/runtime.js";
import { onSqlStores } from "../support/sql-stores.js";
import { onEveryStore } from "../support/stores.js";

/** Long enough for recovery to have looked at the store twice. */
const twoLooks = () => sleep(2500);
const limits = { leaseMs: 300 };

/** Leaves an undelivered effect and an open transaction, whose steps held a seat, wrote a file and wait for approval. */
async function crash(store: string, folder = scratchFolder()) {
  const { code, stderr } = await script(`
    import { createRuntime, defineTool } from "toolbay";
    import { fsTools } from "toolbay/builtins";
    const runtime = createRuntime({
      store: ${JSON.stringify(store)},
      limits: { leaseMs: 300 },
      tools: [
        ...fsTools(${JSON.stringify(folder)}),
        defineTool({ name: "hold", execute: (_, ctx) => ctx.registerUndo("release", { seat: "A" }).then(() => {}) }),
        defineTool({ name: "send", execute: (_, ctx) => ctx.stageEffect("mail", "hello", "k") }),
        defineTool({ name: "gated", needsApproval: true, execute() {} }),
      ],
      undo: { release() {} },
      effects: { mail: () => process.kill(process.pid, "SIGKILL") },
    });
    const tx = await runtime.begin();
    await tx.call({ name: "hold" });
    await tx.call({ name: "fs.write", arguments: { path: "new.txt", contents: "" } });
    await tx.call({ name: "gated" });
    await runtime.call({ name: "send" });
  `);
  expect([code, stderr]).toEqual(["SIGKILL", ""]);
}

onEveryStore((newStore) => {
  test("a failed effect and a failed undo are tried again, less and less often", async () => {
    const warned = warnings();
    const tries = { mail: 0, release: 0 };
    const failing = (name: keyof typeof tries) => () => (++tries[name] <= 5 ? fail()() : undefined);
    const handlers = { undo: { release: failing("release") }, effects: { mail: failing("mail") } };
    const { runtime, booking } = bookingApp({ store: newStore(), ...handlers });
    const began = performance.now();
    await Promise.all([runtime.call(booking("A")), runtime.call(booking("B", fail()))]);
    await eventually(() => expect(tries).toEqual({ mail: 6, release: 6 }));
    expect(performance.now() - began).toBeGreaterThan(6000);
    await eventually(async () => expect(await runtime.outbox.list()).toEqual([]));
    expect([(await warned("TOOLBAY_OUTBOX")).length, (await warned("TOOLBAY_UNDO")).length]).toEqual([2, 2]);
  });

  test("an effect older than keepRecordsMs is named once, and waits for the app", async () => {
    const warned = warnings();
    const mail = vi.fn(fail());
    const { runtime, booking } = bookingApp({
      store: newStore(),
      effects: { mail },
      limits: { ...limits, keepRecordsMs: 50 },
    });
    await runtime.call(booking("A"));
    const named = async () => (await warned("TOOLBAY_OUTBOX")).filter((text) => /mail-A.*keepRecordsMs/.test(text));
    await eventually(async () => expect(await named()).toHaveLength(1));
    await twoLooks();
    expect([mail.mock.calls.length, (await named()).length]).toEqual([3, 1]);
    mail.mockImplementation(() => undefined as never);
    expect(await runtime.outbox.retry()).toEqual({ delivered: 1, undelivered: 0 });
  });
});

test("a handler that hangs holds up no later retry", async () => {
  const tries = { hang: 0, mail: 0 };
  const { runtime, booking } = bookingApp({
    limits: { stepTimeoutMs: Infinity },
    undo: { release: () => (++tries.hang <= 3 ? fail()() : hanging) },
    effects: { mail: () => (++tries.mail <= 3 ? fail()() : undefined) },
  });
  const hanging = latch();
  await runtime.call(booking("A", fail()));
  await eventually(() => expect(tries.hang).toBe(4));
  await runtime.call(booking("B"));
  await eventually(() => expect(tries).toEqual({ hang: 4, mail: 4 })).finally(hanging.release);
});

onSqlStores((newStore) => {
  test("what a crash left is finished once, by the runtimes that go to work", async () => {
    const [{ store }, folder] = [newStore(), scratchFolder()];
    await crash(store, folder);
    const heirs = [1, 2, 3].map(() => bookingApp({ store, limits }));
    const [{ runtime }] = heirs;
    const [{ id }] = await runtime.approvals.list();
    await Promise.all([runtime.approvals.approve(id), runtime.outbox.list()]);
    await twoLooks();
    const done = () => heirs.flatMap(({ undone, sent }) => [...undone, ...sent.map(([key]) => key)]).sort();
    expect([done(), existsSync(join(folder, "new.txt"))]).toEqual([[], true]);

    await Promise.all(heirs.map(({ read }) => read("anything")));
    await eventually(() => expect([done(), existsSync(join(folder, "new.txt"))]).toEqual([["A", "k"], false]));
    expect((await runtime.get(id)).status).toBe("cancelled");
    expect(await runtime.recover()).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
    expect(done()).toEqual(["A", "k"]);
  });

  test("a runtime leaves alone what it has no handler for", async () => {
    const [{ store }, warned] = [newStore(), warnings()];
    await crash(store);
    const undoing = bookingApp({ store, limits, effects: {} });
    await undoing.runtime.ready();
    await eventually(() => expect(undoing.undone).toEqual(["A"]));
    await twoLooks();
    expect([await undoing.runtime.outbox.list(), await warned("TOOLBAY_OUTBOX")]).toMatchObject([
      [{ attempts: 0 }],
      [],
    ]);
    const sending = bookingApp({ store, limits });
    await sending.runtime.ready();
    await eventually(() => expect(sending.sent).toEqual([["k", "hello"]]));
  });
});

test("an undo that failed is dropped at the commit if a later step has done the same thing again", async () => {
  warnings();
  const release = vi.fn(fail());
  const { runtime, booking } = bookingApp({ undo: { release } });
  const tx = await runtime.begin();
  for (const seat of "AB") await tx.call(booking(seat));
  await tx.rewind(1);
  await tx.call(booking("A"));
  release.mockReset().mockImplementation(() => undefined as never);
  await tx.commit();
  await runtime.recover();
  expect(release.mock.calls.map((call: unknown[]) => call[0])).toEqual([{ seat: "B" }]);
});

test.each([
  ["keep Node alive", ""],
  [
    "keep an idle runtime from being collected",
    `let collected = false;
     const registry = new FinalizationRegistry(() => (collected = true));
     registry.register(kept);
     runtime = kept = undefined;
     while (!collected) await new Promise((next) => setTimeout(next, 50)).then(() => gc());`,
  ],
])("retrying doesn't %s", async (_name, ending) => {
  const { code, stdout } = await script(
    `import { createRuntime, defineTool } from "toolbay";
     let kept = { mail() { throw new Error("Down."); } };
     let runtime = createRuntime({
       store: ${JSON.stringify(STORES.sqlite())},
       tools: [defineTool({ name: "send", execute: (_, ctx) => ctx.stageEffect("mail") })],
       effects: kept,
     });
     await runtime.call({ name: "send" }).then(() => {});
     ${ending}
     console.log("done");`,
    "--expose-gc",
  );
  expect([code, stdout]).toEqual([0, "done\n"]);
});
