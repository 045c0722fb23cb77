import type { Context, Transaction } from "toolbay";
import { effectTools, recordTools } from "toolbay/builtins";
import { describe, expect, test } from "vitest";
import { bookingApp, fail } from "../support/booking.js";
import { latch, warnings } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

onEveryStore((newStore) => {
  const start = (options = {}) => {
    const made = bookingApp({ store: newStore(), tools: [...recordTools(), ...effectTools()], ...options });
    const put = (key: string) => made.doing(({ store }) => store.put(key, 1));
    const stage = (payload: unknown, key: string) => made.doing((context) => context.stageEffect("mail", payload, key));
    return { ...made, put, stage };
  };

  describe("a key that was read", () => {
    test("of two that each read what the other writes, the later commit conflicts", async () => {
      const { runtime, read, put } = start();
      const [first, second] = [await runtime.begin(), await runtime.begin()];
      await Promise.all([read("a", first), read("b", second)]);
      await Promise.all([first.call(put("b")), second.call(put("a"))]);
      await first.commit();
      await expect(second.commit()).rejects.toMatchObject({ code: "conflict", details: { key: "b" } });
      expect(await read("a")).toBeUndefined();
    });

    test("it counts for an effect, after a rewind and in records, but not where nothing was changed", async () => {
      const { runtime, read, put, stage, sent } = start();
      const [reader, sender, rewound, recorder, later] = await Promise.all([1, 2, 3, 4, 5].map(() => runtime.begin()));
      for (const tx of [reader, sender, rewound]) await read("a", tx);
      await rewound.rewind(1);
      await recorder.call({ name: "record.get", arguments: { table: "bans", id: 7 } });
      await runtime.call(put("a"));
      await runtime.call({ name: "record.insert", arguments: { table: "bans", id: 7 } });
      await read("a", later);
      await sender.call(stage("hello", "k"));
      for (const tx of [rewound, recorder, later]) await tx.call(put(tx.id));
      for (const tx of [sender, rewound, recorder])
        await expect(tx.commit()).rejects.toMatchObject({ code: "conflict" });
      for (const tx of [reader, later]) await tx.commit();
      expect(sent).toEqual([]);
    });

    test("it counts in a lone call, which is then undone", async () => {
      const { runtime, doing, hold, put, seats } = start();
      const result = await runtime.call(
        doing(async (context) => {
          await context.store.get("a");
          await runtime.call(put("a"));
          await Promise.all([hold(context, "A"), context.store.put("b", 1)]);
        }),
      );
      expect([result.error?.code, ...seats]).toEqual(["conflict"]);
    });
  });

  describe("an effect's key that was used for another payload", () => {
    test("in the same transaction, it ends the step", async () => {
      const { runtime, doing, hold, stage, seats, sent } = start();
      const tx = await runtime.begin();
      await tx.call(stage({ a: 1, b: 2 }, "k"));
      expect((await tx.call(stage({ b: 2, a: 1 }, "k"))).status).toBe("ok");
      const holding = (context: Context) => hold(context, "A").then(() => context.stageEffect("mail", 2, "k"));
      const builtin = { name: "effect.stage", arguments: { channel: "mail", payload: 2, idempotency_key: "k" } };
      for (const call of [doing(holding), doing((context) => holding(context).catch(() => "staged")), builtin]) {
        expect(await tx.call(call)).toMatchObject({
          error: { code: "conflict" },
          content: expect.stringContaining('"k"'),
        });
      }
      await tx.commit();
      expect([[...seats], sent]).toEqual([[], [["k", { a: 1, b: 2 }]]]);
    });

    test.each(["delivered", "in the outbox"])("%s, it ends the commit or the lone call", async (where) => {
      warnings();
      const { runtime, booking, stage, seats, read } = start(
        where === "delivered" ? {} : { effects: { mail: fail() } },
      );
      await runtime.call(stage({ a: 1, b: 2 }, "k"));
      expect((await runtime.call(stage({ b: 2, a: 1 }, "k"))).status).toBe("ok");
      const conflict = { code: "conflict", details: { channel: "mail", key: "k" } };
      expect((await runtime.call(stage(2, "k"))).error).toMatchObject({ ...conflict, retryable: false });
      const tx = await runtime.begin();
      for (const call of [booking("A"), stage(2, "k")]) await tx.call(call);
      await expect(tx.commit()).rejects.toMatchObject(conflict);
      expect([tx.status, await read("last"), ...seats]).toEqual(["aborted", undefined]);
    });
  });
});

test("the keys that a transaction reads are bounded", async () => {
  const { runtime, doing } = bookingApp({ limits: { transactionBytes: 1000 } });
  const reading = (keys: string) => doing(({ store }) => Promise.all([...keys].map((key) => store.get(key))));
  expect((await runtime.call(reading("a".repeat(20)))).status).toBe("ok");
  expect((await runtime.call(reading("abcdefghij"))).error?.message).toContain("limits.transactionBytes");
});

describe("a step that fails in transaction()", () => {
  test("rolls it back and throws, and no later step runs", async () => {
    const { runtime, booking, undone, sent } = bookingApp();
    const work = runtime.transaction(async (tx) => {
      await tx.call(booking("A"));
      await tx.call(booking("B", fail("No such seat.")));
      expect((await tx.call(booking("C"))).content).toContain("step 2 has failed");
    });
    const message = expect.stringContaining("No such seat.");
    await expect(work).rejects.toMatchObject({ code: "tool_error", message, details: { step: 2, name: "do" } });
    expect([undone, sent]).toEqual([["B", "A"], []]);
  });

  test("however it failed, and whether or not it was awaited", async () => {
    warnings();
    const { runtime, booking, doing, seats } = bookingApp();
    const failures: [string, (tx: Transaction) => unknown][] = [
      ["unknown_tool", (tx) => tx.call({ name: "absent" })],
      ["invalid_input", (tx) => tx.call({ name: "echo", arguments: "[1]" })],
      ["invalid_argument", (tx) => tx.call({ name: "echo" }, { tenantId: "other" })],
      ["cancelled", (tx) => tx.call({ name: "echo" }, { signal: AbortSignal.abort() })],
      ["denied", async (tx) => runtime.approvals.deny((await tx.call(booking("B", undefined, "gated"))).id)],
      ["tool_error", (tx) => void tx.call(doing(fail()))],
      ["tool_error", (tx) => tx.call(doing(fail())).then(() => tx.commit())],
    ];
    for (const [code, failing] of failures) {
      const work = runtime.transaction((tx) => tx.call(booking("A")).then(() => failing(tx)), { onFailure: "step" });
      await expect(work).rejects.toMatchObject({ code });
      expect([...seats]).toEqual([]);
    }
  });

  test("unless it is optional, a model's, rewound, or in rewind mode", async () => {
    const { runtime, booking, doing, sent } = bookingApp();
    const turn = {
      role: "assistant" as const,
      content: [{ type: "tool_use" as const, id: "t", name: "absent", input: {} }],
    };
    const handled: [object, (tx: Transaction) => unknown][] = [
      [{}, (tx) => tx.call(doing(fail()), { optional: true })],
      [{}, (tx) => tx.provider("anthropic").respond(turn)],
      [{}, (tx) => tx.call(doing(fail())).then(({ step }) => tx.rewind(step))],
      [
        {},
        async (tx) => {
          const started = latch();
          void tx.call(
            doing(({ signal }) => new Promise((stop) => started.release(signal.addEventListener("abort", stop)))),
          );
          await started.then(() => tx.rewind(1));
        },
      ],
      [{ onFailure: "rewind" }, (tx) => tx.call(doing(fail()))],
    ];
    for (const [index, [options, failing]] of handled.entries()) {
      await runtime.transaction(async (tx) => [await failing(tx), await tx.call(booking(`${index}`))], options);
    }
    expect(sent).toHaveLength(handled.length);
    const givingUp = (tx: Transaction) => tx.call(doing(fail())).then(() => tx.rollback().then(() => "gave up"));
    expect(await runtime.transaction(givingUp)).toBe("gave up");
  });
});

test("options are checked, and recovery keeps to the tenant", async () => {
  const { runtime } = bookingApp({ requireTenant: true });
  const tx = await runtime.begin({ tenantId: "acme" });
  await expect(tx.call({ name: "echo" }, { optinal: true } as never)).rejects.toThrow(/optinal.*optional/);
  await expect(tx.call({ name: "echo" }, { references: "no" } as never)).rejects.toThrow("true or false");
  await expect(runtime.begin({ tenantId: "acme", reference: true } as never)).rejects.toThrow(/references/);
  const effect = { transactionId: tx.id, channel: "mail", key: "k" };
  const discard = (access?: object) => runtime.outbox.discard(effect, access);
  for (const method of [runtime.recover, runtime.outbox.list, runtime.outbox.retry, discard]) {
    await expect(method()).rejects.toMatchObject({ code: "tenant_required" });
    await expect(method({ tenantId: "acme", userId: "u" })).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(method({ orgId: "acme" } as never)).rejects.toThrow("orgId");
  }
  expect(await runtime.outbox.list({ allTenants: true })).toEqual([]);
});
