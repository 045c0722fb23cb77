// With `atomic`, a script is a transaction.

import { join } from "node:path";
import { defineTool } from "toolbay";
import { expect, test, vi } from "vitest";
import { scratchFolder } from "../support/runtime.js";
import { run, scriptTools, waitedFor } from "../support/scripts.js";
import { onEveryStore } from "../support/stores.js";

function setUp(store: string | undefined) {
  const [booked, sent] = [new Set<unknown>(), [] as unknown[]];
  const book = defineTool({
    name: "book",
    input: { type: "object", additionalProperties: true },
    async execute({ n }, { registerUndo, stageEffect }) {
      await registerUndo("unbook", { n });
      await stageEffect("mail", { n });
      booked.add(n);
      return n;
    },
  });
  const { start, started } = scriptTools({
    store,
    scripts: { atomic: true },
    undo: { unbook: ({ n }: { n: unknown }) => void booked.delete(n) },
    effects: { mail: ({ n }: { n: unknown }) => void sent.push(n) },
  });
  return { start: () => start({ tools: [book] }), started, booked, sent };
}

onEveryStore((newStore) => {
  test("it commits when the script returns, after an approval too, with one call at a time", async () => {
    const { start, booked, sent } = setUp(newStore());
    const runtime = start();
    const code =
      "return Promise.all([tools.book({ n: 1 }), tools.refund({ n: 2 }), tools.book({ n: '$' + '{steps.1}' })])";
    const script = await run(runtime, code);
    expect([[...booked], sent]).toEqual([[1], []]);
    await runtime.approvals.approve(waitedFor(script), { resume: true });
    const reference = ["$", "{steps.1}"].join("");
    expect([(await runtime.get(script.id)).value, sent]).toEqual([
      [1, 2, reference],
      [1, reference],
    ]);
  });

  test("a failure undoes it, and lists the calls that had no undo", async () => {
    const { start, booked, sent } = setUp(newStore());
    const { content, error } = await run(
      start(),
      "await tools.book({ n: 1 }); await tools.pay({ n: 2 }); await tools.decline({})",
    );
    expect([booked.size, sent, error?.details]).toMatchObject([0, [], { tookEffect: [{ name: "pay" }] }]);
    expect(content).toMatch(/had no undo.*\n- pay/);
  });

  test("cancelling it while it waits undoes it", async () => {
    const { start, booked } = setUp(newStore());
    const runtime = start();
    const { id } = await run(runtime, "await tools.book({ n: 1 }); await tools.refund({})");
    expect([(await runtime.cancel(id)).content, booked.size]).toEqual([expect.stringContaining("has been undone"), 0]);
  });
});

test("another runtime leaves it alone while it waits, and finds it undone after a restart", async () => {
  const { start, booked, started } = setUp(join(scratchFolder(), "calls.db"));
  const [first, second] = [start(), start()];
  const code = "await tools.book({ n: 1 }); await tools.refund({}).catch(() => {}); await tools.refund({})";
  const script = await run(first, code);
  await second.approvals.deny(waitedFor(script));
  expect((await second.resume(script.id)).status).toBe("pending");
  expect((await first.resume(script.id)).waitingFor).not.toEqual(script.waitingFor);
  await first.close();
  expect(await second.resume(script.id)).toMatchObject({
    error: { code: "conflict" },
    content: expect.stringContaining("undone"),
  });
  expect([booked.size, started]).toEqual([0, []]);
});

test("the runtime that has it open undoes it if another cancels it", async () => {
  const { start, booked } = setUp(join(scratchFolder(), "calls.db"));
  const { id } = await run(start(), "await tools.book({ n: 1 }); await tools.refund({})");
  expect((await start().cancel(id)).status).toBe("cancelled");
  await vi.waitUntil(() => booked.size === 0, { timeout: 20_000 });
});

test("run_script can't be a step", async () => {
  const transaction = await scriptTools().start().begin();
  const step = await transaction.call({ name: "run_script", arguments: { code: "return 1" } });
  expect(step.error?.code).toBe("unsupported");
});
