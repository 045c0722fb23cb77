import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "toolbay";
import { describe, expect, test, vi } from "vitest";
import { bookingApp, fail, STORES } from "../support/booking.js";
import { latch, never, open, script, warnings } from "../support/runtime.js";

describe.each(Object.entries(STORES))("on %s", (_name, at) => {
  const start = (options = {}) => bookingApp({ store: at(), ...options });

  describe("state and effects", () => {
    test("a transaction sees its own writes, and others see them and its mail only on commit", async () => {
      const { runtime, booking, read, sent, undone } = start();
      const tx = await runtime.begin();
      expect(await tx.call(booking("A"))).toMatchObject({ status: "ok", step: 1, nextStep: 2, hints: [] });
      expect([await read("last", tx), await read("last"), sent]).toEqual(["A", undefined, []]);
      expect(await tx.commit()).toEqual({ delivered: 1, undelivered: 0 });
      expect([await read("last"), sent, undone, tx.status]).toEqual([
        "A",
        [["mail-A", { seat: "A" }]],
        [],
        "committed",
      ]);
      expect(await read("last", runtime, "other")).toBeUndefined();
      expect(await runtime.recover()).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
    });

    test("a failed step undoes itself alone, and its number is used again", async () => {
      const { runtime, booking, read, seats, sent } = start();
      const tx = await runtime.begin();
      await tx.call(booking("A"));
      const failed = await tx.call(booking("B", fail()));
      expect(failed).toMatchObject({ status: "error", step: 2, nextStep: 2, hints: ["It broke."] });
      expect([...seats, await read("last", tx)]).toEqual(["A", "A"]);
      await tx.commit();
      expect(sent.map(([key]) => key)).toEqual(["mail-A"]);
    });

    test("a rewind and a rollback undo newest first", async () => {
      const { runtime, booking, doing, read, undone, sent } = start();
      await runtime.call(doing(({ store }) => store.put("kept", null)));
      const tx = await runtime.begin();
      for (const seat of "ABC") await tx.call(booking(seat));
      await tx.call(doing(({ store }) => store.delete("kept")));
      expect(await tx.rewind(2)).toEqual({ nextStep: 2, undoErrors: [] });
      expect([undone, await read("last", tx), await read("kept", tx)]).toEqual([["C", "B"], "A", null]);
      for (const step of [0, 9, 1.5, undefined]) {
        await expect(tx.rewind(step as number)).rejects.toMatchObject({ code: "invalid_argument" });
      }
      expect(await tx.rollback()).toEqual({ nextStep: 1, undoErrors: [] });
      await tx.rollback();
      expect([undone, sent, await read("last")]).toEqual([["C", "B", "A"], [], undefined]);
      await expect(tx.commit()).rejects.toMatchObject({ code: "conflict" });
      expect((await tx.call(booking("D"))).error?.code).toBe("conflict");
    });

    test("of two that wrote one key, the later commit rolls back", async () => {
      const { runtime, booking, read, seats, sent } = start();
      const [first, second] = [await runtime.begin(), await runtime.begin()];
      await first.call(booking("A"));
      await first.commit();
      await second.call(booking("B"));
      await expect(second.commit()).rejects.toMatchObject({ code: "conflict", details: { key: "last" } });
      expect([[...seats], sent.length, await read("last")]).toEqual([["A"], 1, "A"]);
    });

    test("lone calls get a transaction each, and lose no update", async () => {
      const { runtime, booking, doing, read, seats, sent } = start();
      await runtime.call(booking("A"));
      await runtime.call(booking("B", fail()));
      expect([[...seats], sent.length, await read("last")]).toEqual([["A"], 1, "A"]);
      const add = doing(async ({ store }) => store.put("n", ((await store.get<number>("n")) ?? 0) + 1));
      const results = await Promise.all(Array.from({ length: 20 }, () => runtime.call(add)));
      const refused = results.filter((result) => result.status !== "ok");
      expect(await read("n")).toBe(20 - refused.length);
      for (const { error } of refused) expect(error).toMatchObject({ code: "conflict", retryable: true });
    });

    test("one key is sent once, and an effect that keeps failing stays in the outbox", async () => {
      const keys: string[] = [];
      let isDown = true;
      const mail = (payload: unknown, { key }: { key: string }) =>
        isDown && payload === "first" ? fail("No route.")() : keys.push(key);
      const { runtime, doing } = start({ effects: { mail } });
      const stage = (payload: string, key: string) => doing((context) => context.stageEffect("mail", payload, key));
      const tx = await runtime.begin({ tenantId: "acme" });
      for (const call of [stage("first", "a"), stage("first", "a"), stage("second", "b")]) await tx.call(call);
      expect(await tx.commit()).toEqual({ delivered: 1, undelivered: 1 });
      expect(await runtime.outbox.list()).toMatchObject([
        { key: "a", payload: "first", attempts: 3, error: "No route." },
      ]);
      expect(await runtime.outbox.list({ tenantId: "other" })).toEqual([]);
      isDown = false;
      expect(await runtime.outbox.retry({ tenantId: "other" })).toEqual({ delivered: 0, undelivered: 0 });
      expect(await runtime.outbox.retry()).toEqual({ delivered: 1, undelivered: 0 });
      await runtime.call(stage("second", "b"), { tenantId: "acme" });
      expect([keys, await runtime.outbox.list()]).toEqual([["b", "a"], []]);
    });

    test("an effect can be discarded, but not by another tenant, nor while it is being sent", async () => {
      const [sending, answered] = [latch(), latch()];
      const keys: string[] = [];
      const mail = (payload: unknown, { key }: { key: string }) => {
        sending.release();
        return answered.then(() => (payload === "bad" ? fail("No route.")() : keys.push(key)));
      };
      const { runtime, doing } = start({ effects: { mail } });
      const stage = (payload: string, key: string) => doing((context) => context.stageEffect("mail", payload, key));
      const tx = await runtime.begin({ tenantId: "acme" });
      for (const key of ["a", "b"]) await tx.call(stage("bad", key));
      const committed = tx.commit();
      await sending;
      const [a, b] = await runtime.outbox.list();
      await expect(runtime.outbox.discard(a)).rejects.toMatchObject({ code: "conflict" });
      answered.release();
      await committed;

      await expect(runtime.outbox.discard(a, { tenantId: "other" })).rejects.toMatchObject({ code: "not_found" });
      await expect(runtime.outbox.discard("a" as never)).rejects.toMatchObject({ code: "invalid_argument" });
      await runtime.outbox.discard(a, { tenantId: "acme" });
      await expect(runtime.outbox.discard(a)).rejects.toMatchObject({ code: "not_found" });
      expect(await runtime.outbox.retry()).toEqual({ delivered: 0, undelivered: 1 });
      await runtime.outbox.discard(b);
      await runtime.call(stage("mended", "a"), { tenantId: "acme" });
      expect([keys, await runtime.outbox.list()]).toEqual([["a"], []]);
    });

    test("transaction() commits on return, and rolls back on a throw", async () => {
      const { runtime, booking, seats } = start();
      expect(await runtime.transaction(async (tx) => (await tx.call(booking("A"))).value)).toEqual({ seat: "A" });
      const failing = runtime.transaction(async (tx) => tx.call(booking("B")).then(fail("Mine.")));
      await expect(failing).rejects.toThrow("Mine.");
      expect([...seats]).toEqual(["A"]);
    });
  });

  describe("undos", () => {
    test("amend adds to the payload", async () => {
      const seen: unknown[] = [];
      const { runtime, doing } = start({ undo: { close: (payload: unknown) => seen.push(payload) } });
      await runtime.call(
        doing(async (context) => {
          await (await context.registerUndo("close", { title: "t", id: null })).amend({ id: 7 });
          fail()();
        }),
      );
      expect(seen).toEqual([{ title: "t", id: 7 }]);
    });

    test("one that keeps failing or hangs is reported and kept, and doesn't stop the others", async () => {
      const warned = warnings();
      const undone: string[] = [];
      let isDown = true;
      const release = ({ seat }: { seat: string }) =>
        isDown && seat === "B" ? fail("Down.")() : isDown && seat === "C" ? never() : undone.push(seat);
      const { runtime, booking } = start({ undo: { release }, limits: { stepTimeoutMs: 1000 } });
      const tx = await runtime.begin();
      for (const seat of "ABC") await tx.call(booking(seat));
      expect((await tx.rewind(1)).undoErrors).toMatchObject([
        { step: 3, kind: "release", message: expect.stringContaining("timed out") },
        { step: 2, payload: { seat: "B" }, message: "Down." },
      ]);
      await tx.commit();
      isDown = false;
      expect(await runtime.recover()).toEqual({ rolledBack: 0, delivered: 0, undoErrors: [] });
      expect([undone, (await warned("TOOLBAY_UNDO")).length]).toEqual([["A", "C", "B"], 2]);
    });

    test("a timed-out step's undo waits for its handler, and holds later steps", async () => {
      const { runtime, doing, hold, seats, undone } = start({ limits: { stepTimeoutMs: 1000 } });
      const tx = await runtime.begin();
      const slow = latch();
      const late = doing(async (context) => {
        const undo = await hold(context, "A");
        await slow;
        await undo.amend({ seat: "Z" });
      });
      expect(await tx.call(late)).toMatchObject({ status: "timeout", nextStep: 1 });
      const next = tx.call(doing(() => [...undone]));
      await sleep(50);
      expect([...seats]).toEqual(["A"]);
      slow.release();
      expect(await next).toMatchObject({ step: 1, value: ["Z"] });
    });

    test("a handler that won't stop aborts the transaction, and its undo runs again when it has", async () => {
      const { runtime, booking, seats, undone } = start({ limits: { stepTimeoutMs: 500 } });
      const tx = await runtime.begin();
      const slow = latch();
      await tx.call(booking("A"));
      await tx.call(booking("B", () => slow.then(() => seats.add("B"))));
      await expect(tx.commit()).rejects.toThrow("limits.stepTimeoutMs");
      expect([undone, tx.status]).toEqual([["B", "A"], "aborted"]);
      slow.release();
      await vi.waitFor(() => expect([undone, seats.size]).toEqual([["B", "A", "B"], 0]), 10_000);
    });

    test("an idle transaction is rolled back, unless it waits for approval; and so is one that is open at close", async () => {
      const { runtime, booking, seats } = start({ limits: { idleMs: 500 } });
      const waiting = await runtime.begin();
      await waiting.call(booking("A"));
      const { id } = await waiting.call(booking("B", undefined, "gated"));
      const idle = await runtime.begin();
      await idle.call(booking("C"));
      await vi.waitFor(() => expect([...seats]).toEqual(["A"]), 10_000);
      expect([idle.status, waiting.status]).toEqual(["aborted", "open"]);
      const results: unknown[] = [];
      runtime.on("tool_result", (result) => results.push([result.id, result.status]));
      await runtime.close();
      expect([seats.size, results]).toEqual([0, [[id, "cancelled"]]]);
    });

    test("each parked step that close cancels fires tool_result, once", async () => {
      // The cancellation races with the step's own wait, so it is tried many times.
      for (let round = 0; round < 40; round++) {
        const { runtime, booking } = start();
        const park = async (_, n) => (await (await runtime.begin()).call(booking(`S${n}`, undefined, "gated"))).id;
        const parked = await Promise.all(Array.from({ length: 8 }, park));
        const ended: string[] = [];
        runtime.on("tool_result", ({ id }) => ended.push(id));
        await runtime.close();
        expect(ended.sort()).toEqual(parked.sort());
      }
    });
  });

  describe("steps that wait", () => {
    test("a pending step holds up the next one and the commit", async () => {
      const { runtime, booking, sent } = start();
      const tx = await runtime.begin();
      const parked = await tx.call(booking("A", undefined, "gated"));
      expect(parked).toMatchObject({ status: "pending", step: 1 });
      const next = tx.call({ name: "echo", arguments: `{"seat":"\${steps.1.seat}"}` }, { references: true });
      const committed = tx.commit();
      expect(await Promise.race([next, committed, sleep(50, "held")])).toBe("held");
      await runtime.approvals.approve(parked.id, { resume: true });
      expect(await next).toMatchObject({ step: 2, value: { seat: "A" } });
      expect([await committed, sent.length]).toEqual([{ delivered: 1, undelivered: 0 }, 1]);
    });

    test("a denial frees the turn, and a rollback cancels a parked step and the commit behind it", async () => {
      const { runtime, booking, seats, sent } = start();
      const tx = await runtime.begin();
      await runtime.approvals.deny((await tx.call(booking("A", undefined, "gated"))).id);
      expect(await tx.call(booking("B"))).toMatchObject({ step: 1, hints: [expect.stringContaining("denied")] });
      const { id } = await tx.call(booking("C", undefined, "gated"));
      const committed = tx.commit().catch((error) => error.code);
      await tx.rollback();
      expect([(await runtime.get(id)).status, await committed, seats.size, sent]).toEqual([
        "cancelled",
        "conflict",
        0,
        [],
      ]);
    });

    test("a step in the background holds the turn until it finishes", async () => {
      const done = latch();
      const run = (_: unknown, context: { finish(value: unknown): unknown }) => void done.then(() => context.finish(5));
      const { runtime } = start({ tools: [tool({ name: "slow", run })] });
      const tx = await runtime.begin();
      expect((await tx.call({ name: "slow" })).status).toBe("running");
      const next = tx.call({ name: "echo", arguments: { n: `\${steps.1}` } }, { references: true });
      done.release();
      expect((await next).value).toEqual({ n: 5 });
    });

    test("a model's turn runs as steps, and doesn't wait for an approval", async () => {
      const { runtime, booking } = start();
      const tx = await runtime.begin();
      const calls = [
        booking("A"),
        { name: "echo", arguments: { seat: `\${steps.1.seat}` } },
        booking("B", undefined, "gated"),
        booking("C"),
      ];
      const tool_calls = calls.map(({ name, arguments: given }, n) => ({
        id: `c${n}`,
        type: "function" as const,
        function: { name, arguments: JSON.stringify(given) },
      }));
      const { results, messages } = await tx.provider("openai-chat").respond({ role: "assistant", tool_calls });
      expect(results.map(({ status, step }) => `${step} ${status}`)).toEqual(["1 ok", "2 ok", "3 pending", "3 error"]);
      expect(messages.map(({ content }) => content)).toMatchObject({
        1: '{"seat":"A"}',
        3: expect.stringContaining("waiting"),
      });
    });
  });
});

test("a parked step resumes only where its transaction lives", async () => {
  const store = STORES.sqlite();
  const [here, there] = [bookingApp({ store }), bookingApp({ store })];
  const tx = await here.runtime.begin();
  const { id } = await tx.call(here.booking("A", undefined, "gated"));
  await expect(there.runtime.approvals.approve(id, { resume: true })).rejects.toMatchObject({ code: "conflict" });
  expect((await there.runtime.recover()).rolledBack).toBe(0);
  expect((await here.runtime.resume(id)).status).toBe("ok");
  expect(tx.nextStep).toBe(2);
});

describe("refusals", () => {
  test.each([
    ["an unknown undo kind", "registerUndo", ["relase", {}], 'no undo kind "relase"'],
    ["a kind of Object's", "registerUndo", ["constructor", {}], "no undo kind"],
    ["a built-in kind", "registerUndo", ["toolbay.fs.restore", {}], "built-in"],
    ["an unknown channel", "stageEffect", ["fax", {}], 'no effect channel "fax"'],
    ["an empty key", "stageEffect", ["mail", {}, ""], "1 to 1024 bytes"],
    ["a payload that isn't JSON", "stageEffect", ["mail", new Map()], "must be JSON"],
  ])("%s fails the call, awaited or not, unless the tool handles it", async (_, method, given, message) => {
    const { runtime, doing } = bookingApp();
    const use = (context: object) => Reflect.get(context, method)(...given);
    for (const work of [use, (context: object) => void use(context)]) {
      expect((await runtime.call(doing(work))).error?.message).toContain(message);
    }
    const handled = doing((context) => use(context).catch((error: { code: string }) => error.code));
    expect((await runtime.call(handled)).value).toBe("invalid_argument");
  });

  test("writes that weren't awaited still count, and those after the call don't", async () => {
    const { runtime, doing, read } = bookingApp({ store: STORES.sqlite() });
    const late = latch<() => Promise<void>>();
    await runtime.call(doing(({ store }) => [store.put("a", 1), late.release(() => store.put("a", 2))].length));
    await expect((await late)()).rejects.toMatchObject({ code: "closed" });
    expect(await read("a")).toBe(1);
  });

  test("a transaction's size is limited, and a rewind makes room", async () => {
    const { runtime, doing } = bookingApp({ limits: { transactionBytes: 1000 } });
    const tx = await runtime.begin();
    const put = (key: string) => doing(({ store }) => store.put(key, "x".repeat(600)));
    await tx.call(put("a"));
    expect((await tx.call(put("b"))).error?.message).toContain("limits.transactionBytes");
    await tx.rewind(1);
    expect((await tx.call(put("b"))).status).toBe("ok");
  });

  test("a step has its transaction's identity, and its trust", async () => {
    const { runtime, doing } = bookingApp();
    const tx = await runtime.begin({ tenantId: "acme", userId: "u", locals: { n: 1 } });
    const who = doing(({ tenantId, userId, locals, trust }) => [tenantId, userId, locals.n, trust]);
    expect((await tx.call(who, { userId: "v" })).value).toEqual(["acme", "u", 1, "trusted"]);
    expect((await tx.call(who, { tenantId: "other" })).error?.code).toBe("invalid_argument");
    await tx.call(doing(() => "outside", {}, "browse"));
    expect((await tx.call(who)).value).toContain("untrusted");
    await expect(open({ requireTenant: true }).begin()).rejects.toMatchObject({ code: "tenant_required" });
    await expect(runtime.begin({ onFailure: "retry" as never })).rejects.toMatchObject({ code: "invalid_argument" });
  });

  test("a store that can't be written fails the call, though the tool carries on", async () => {
    const { runtime, doing } = bookingApp({ store: import.meta.dirname });
    const result = await runtime.call(doing((context) => context.registerUndo("release", {}).catch(() => "ignored")));
    expect(result.error?.code).toBe("store_unavailable");
  });
});

test("an open transaction doesn't keep Node alive, but a late undo does", async () => {
  const { stdout, code } = await script(`
    import { createRuntime, defineTool } from "toolbay";
    const execute = async (_, context) => {
      await context.registerUndo("note");
      await new Promise((done) => setTimeout(done, 1500));
    };
    const runtime = createRuntime({
      tools: [defineTool({ name: "slow", timeoutMs: 500, execute })],
      undo: { note: () => console.log("undone") },
    });
    await runtime.begin();
    console.log((await runtime.call({ name: "slow" })).status);
  `);
  expect([code, stdout]).toEqual([0, "timeout\nundone\n"]);
});
