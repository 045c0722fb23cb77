import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { bookingApp, fail, STORES } from "../support/booking.js";
import { latch, never, script, warnings } from "../support/runtime.js";

const turnOf = (...calls: { name: string; arguments: object }[]) => ({
  role: "assistant" as const,
  content: calls.map(({ name, arguments: input }, index) => ({
    type: "tool_use" as const,
    id: `t${index}`,
    name,
    input,
  })),
});

/** Says that it has begun, and then waits. */
const announcing = (begun: { release(): void }, wait: Promise<unknown>) => () => {
  begun.release();
  return wait;
};

describe.each(Object.entries(STORES))("on %s", (_name, at) => {
  const start = (options = {}) => bookingApp({ store: at(), ...options });

  describe("closing", () => {
    test("a transaction whose step was refused can't commit the steps before it", async () => {
      const { runtime, booking, doing, seats, sent } = start();
      const slow = latch();
      void runtime.call(doing(() => slow));
      let closing: Promise<void> | undefined;
      const work = runtime.transaction(async (tx) => {
        await tx.call(booking("A"));
        closing = runtime.close({ graceMs: 60_000 });
        expect((await tx.call(booking("B"))).error?.code).toBe("closed");
      });
      await expect(work).rejects.toMatchObject({ code: "conflict", message: expect.stringContaining("was closed") });
      slow.release();
      await closing;
      expect([...seats, ...sent]).toEqual([]);
    });

    test("a commit that waits behind a step doesn't go ahead without it", async () => {
      const { runtime, booking, seats } = start();
      const [busy, tx] = [await runtime.begin(), await runtime.begin()];
      const started = latch();
      void busy.call(booking("Z", announcing(started, never())));
      await started;
      await tx.call(booking("A"));
      await tx.call(booking("B", undefined, "gated"));
      const commit = tx.commit().catch((error) => error.code);
      await runtime.close({ graceMs: 0 });
      expect([await commit, tx.status, ...seats]).toEqual(["conflict", "aborted"]);
    });

    test("a commit whose steps all got through still counts", async () => {
      const { runtime, booking, doing, sent } = start();
      const [slow, step] = [latch(), latch()];
      void runtime.call(doing(() => slow));
      const tx = await runtime.begin();
      const started = latch();
      const booked = tx.call(booking("A", announcing(started, step)));
      await started;
      const closing = runtime.close({ graceMs: 60_000 });
      step.release();
      await booked;
      await tx.commit();
      slow.release();
      await closing;
      expect(sent).toHaveLength(1);
    });

    test("a lone call whose tool has returned is committed, though the grace runs out first", async () => {
      const linking = latch();
      const { runtime, booking, seats } = start({ results: { url: announcing(linking, never()) } });
      const result = runtime.call(booking("A", () => "x".repeat(1_000_000)));
      await linking;
      await runtime.close({ graceMs: 0 });
      expect([(await result).status, ...seats]).toEqual(["ok", "A"]);
    });

    /** Undos of which the first that runs after `arm` waits. */
    function slowUndos() {
      const [begun, go, undone] = [latch(), latch(), [] as string[]];
      let isArmed = false;
      const release = async ({ seat }: { seat: string }) => {
        if (isArmed) await announcing(begun, go)();
        undone.push(seat);
      };
      const arm = () => {
        isArmed = true;
      };
      return { undo: { release }, arm, begun, go, undone };
    }

    test("it waits for the undos of a transaction that has given up", async () => {
      const { undo, arm, begun, go, undone } = slowUndos();
      const { runtime, booking, doing } = start({ undo });
      const tx = await runtime.begin({ onFailure: "rewind" });
      let failures = 0;
      const failAtThree = async () => {
        while (tx.nextStep < 3) await tx.call(booking(tx.nextStep === 1 ? "A" : "B"));
        if (++failures === 4) arm();
        await tx.call(doing(fail()));
      };
      while (failures < 3) await failAtThree();
      undone.length = 0;
      void failAtThree();
      await begun;
      const closing = runtime.close({ graceMs: 0 });
      await sleep(100);
      go.release();
      await closing;
      expect([tx.status, ...undone]).toEqual(["aborted", "B", "A"]);
    });

    test("it waits for the second round of undos, after a handler that stopped late", async () => {
      const { undo, arm, begun, go, undone } = slowUndos();
      const { runtime, doing, hold } = start({ undo, limits: { stepTimeoutMs: 1000 } });
      const tx = await runtime.begin();
      const late = latch();
      await tx.call(doing(async (context) => [await hold(context, "A"), await hold(context, "B"), await late]));
      await tx.rollback();
      arm();
      late.release();
      await begun;
      const closing = runtime.close({ graceMs: 0 });
      await sleep(100);
      go.release();
      await closing;
      expect(undone).toEqual(["B", "A", "B", "A"]);
    });

    test("a delivery that hangs holds it no longer than the grace", async () => {
      warnings();
      const begun = latch();
      const effects = { mail: announcing(begun, never()) };
      const { runtime, booking } = start({ effects, limits: { stepTimeoutMs: Number.POSITIVE_INFINITY } });
      const tx = await runtime.begin();
      await tx.call(booking("A"));
      const commit = tx.commit();
      await begun;
      await runtime.close({ graceMs: 0 });
      expect(await commit).toEqual({ delivered: 0, undelivered: 1 });
    });
  });

  describe("the signal of a transaction", () => {
    test("rolls it back, so that the steps before it don't commit alone", async () => {
      const { runtime, booking, seats, sent } = start();
      const [controller, reason] = [new AbortController(), new Error("The guest left.")];
      const work = runtime.transaction(
        async (tx) => {
          await tx.call(booking("A"));
          await tx.call(booking("B", () => controller.abort(reason)));
        },
        { signal: controller.signal },
      );
      await expect(work).rejects.toMatchObject({ code: "conflict", cause: reason });
      expect([...seats, ...sent]).toEqual([]);
    });

    test("stops a commit that waits, and does nothing after one", async () => {
      const { runtime, booking, seats, sent } = start();
      const controller = new AbortController();
      const { signal } = controller;
      const [done, waiting] = [await runtime.begin({ signal }), await runtime.begin({ signal })];
      await waiting.call(booking("B"));
      await waiting.call(booking("C", undefined, "gated"));
      await done.call(booking("A"));
      await done.commit();
      const commit = waiting.commit();
      controller.abort();
      await expect(commit).rejects.toMatchObject({ code: "conflict", cause: signal.reason });
      expect([...seats, sent.length, done.status, waiting.status]).toEqual(["A", 1, "committed", "rolled_back"]);
    });
  });

  describe("a model's turn", () => {
    test("goes no further once a rewind has cut into it", async () => {
      const { runtime, booking, seats } = start();
      const tx = await runtime.begin();
      const [started, go] = [latch(), latch()];
      const turn = turnOf(booking("A"), booking("B", announcing(started, go)), booking("C"));
      const answer = tx.provider("anthropic").respond(turn);
      await started;
      const rewound = tx.rewind(1);
      go.release();
      await rewound;
      expect((await answer).results[2]?.status).toBe("cancelled");
      expect([...seats, tx.nextStep]).toEqual([1]);
    });

    test("is not cut in two by a commit", async () => {
      const { runtime, booking, sent } = start();
      const tx = await runtime.begin();
      const [started, go] = [latch(), latch()];
      const answer = tx.provider("anthropic").respond(turnOf(booking("A", announcing(started, go)), booking("B")));
      await started;
      const commit = tx.commit();
      go.release();
      await Promise.all([answer, commit]);
      expect(sent.map(([key]) => key)).toEqual(["mail-A", "mail-B"]);
    });
  });

  test("an approved step stands, though its record is forgotten at once", async () => {
    warnings();
    const { runtime, booking, doing, undone } = start({ limits: { keepCalls: 0 } });
    const tx = await runtime.begin();
    for (let step = 1; step <= 40; step++) {
      const { id } = await tx.call(
        doing(({ registerUndo }) => void registerUndo("release", { seat: "A" }), {}, "gated"),
      );
      await runtime.approvals.approve(id, { resume: true });
    }
    expect([(await tx.call(booking("B"))).step, undone]).toEqual([41, []]);
  });

  test("nextStep is right as soon as an approved step has failed", async () => {
    const { runtime, booking, doing } = start();
    const tx = await runtime.begin({ onFailure: "rewind" });
    await tx.call(booking("A"));
    const { id } = await tx.call(doing(fail(), {}, "gated"));
    await runtime.approvals.approve(id, { resume: true });
    expect(tx.nextStep).toBe(1);
  });
});

test("a branch that a failed handler left behind is not told that its undo is in place", async () => {
  const { runtime, doing } = bookingApp({ store: STORES.sqlite() });
  const tx = await runtime.begin();
  const branches: Promise<unknown>[] = [];
  await tx.call(
    doing(({ registerUndo }) => {
      for (const seat of "ABCDEFGHIJKLMNOPQRST") {
        branches.push(registerUndo("release", { seat }).catch((error) => error.code));
      }
      throw new Error("It broke.");
    }),
  );
  expect(await Promise.all(branches)).toContain("closed");
});

test.each([new Uint8Array([1]), { file: Buffer.from("a") }, [new ArrayBuffer(1)]].map((value) => [value]))(
  "bytes are refused, not stored as something else: %o",
  async (value) => {
    const { runtime, doing } = bookingApp();
    const { error } = await runtime.call(doing(({ store }) => store.put("key", value)));
    expect(error?.message).toContain("base64");
  },
);

test.each([
  ["a handler that never stops", `await runtime.call({ name: "hold", arguments: { hangs: true } });`],
  [
    "a transaction that was abandoned with its runtime",
    `await runtime.begin().then((tx) => tx.call({ name: "hold" })).then(() => {});
     runtime = undefined;
     const collecting = setInterval(gc, 50);
     undone.then(() => clearInterval(collecting));
     setTimeout(() => process.exit(), 20_000).unref();`,
  ],
])("the undo of %s still runs", async (_name, ending) => {
  const { stdout, stderr } = await script(
    `import { createRuntime, defineTool } from "toolbay";
     let release;
     const undone = new Promise((resolve) => (release = resolve));
     undone.then(() => console.log("undone"));
     let runtime = createRuntime({
       limits: { timeoutMs: 1000, stepTimeoutMs: 1000, idleMs: 1000 },
       undo: { release },
       tools: [defineTool({
         name: "hold",
         input: { type: "object", additionalProperties: true },
         execute: ({ hangs }, ctx) => ctx.registerUndo("release").then(() => hangs && new Promise(() => {})),
       })],
     });
     ${ending}`,
    "--expose-gc",
  );
  expect([stdout, stderr]).toEqual(["undone\n", ""]);
});
