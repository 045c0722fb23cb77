import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { defineTool, override, type Runtime, tool } from "toolbay";
import { expect, test } from "vitest";
import { z } from "zod";
import { internalsOf } from "../../js/runtime/internals.js";
import { latch, never, open, scratchFolder } from "../support/runtime.js";

function counted(work: (n: number) => unknown, fields = {}) {
  const seen = { order: [] as number[], now: 0, most: 0 };
  const made = defineTool({
    name: "work",
    input: z.object({ n: z.number() }),
    concurrency: 1,
    ...fields,
    async execute({ n }) {
      seen.order.push(n);
      seen.most = Math.max(seen.most, ++seen.now);
      await work(n);
      seen.now--;
    },
  });
  return { made, seen };
}
const call = (runtime: Runtime, n: number, options = {}) => runtime.call({ name: "work", arguments: { n } }, options);

test("queues calls in order, and the wait uses none of their time", async () => {
  const { made, seen } = counted(() => sleep(40), { timeoutMs: 500 });
  const runtime = open({ tools: [override(made, { concurrency: 2 })] });
  const numbers = Array.from({ length: 30 }, (_, n) => n);
  const results = await Promise.all(numbers.map((n) => call(runtime, n)));
  expect(new Set(results.map(({ status }) => status))).toEqual(new Set(["ok"]));
  expect(seen).toEqual({ order: numbers, now: 0, most: 2 });
});

test("a queued call that is cancelled never starts", async () => {
  const go = latch();
  const { made, seen } = counted(() => go);
  const runtime = open({ tools: [made] });
  const [first, second, third] = [
    call(runtime, 1),
    call(runtime, 2, { signal: AbortSignal.timeout(5) }),
    call(runtime, 3),
  ];
  expect((await second).status).toBe("cancelled");
  go.release();
  await Promise.all([first, third]);
  expect(seen.order).toEqual([1, 3]);
});

test("a handler that has timed out counts while it stops, but can't block the queue for good", async () => {
  const { made, seen } = counted((n) => [() => sleep(60), never, () => {}][n]?.(), { timeoutMs: 30 });
  const runtime = open({ tools: [made] });
  const results = [0, 1, 2].map((n) => call(runtime, n));
  await results[1];
  expect(seen.most).toBe(1);
  expect((await results[2])?.status).toBe("ok");
});

test("a tool in the background counts until it finishes", async () => {
  const finishes: (() => unknown)[] = [];
  const job = tool({ name: "job", concurrency: 1, run: (_, ctx) => void finishes.push(() => ctx.finish(1)) });
  const runtime = open({ tools: [job] });
  await runtime.call({ name: "job" });
  const second = runtime.call({ name: "job" });
  await sleep(20);
  expect(finishes).toHaveLength(1);
  finishes[0]?.();
  expect((await second).status).toBe("running");
});

test("the asks of one runtime share a queue", async () => {
  const { made, seen } = counted(() => sleep(10));
  const runtime = open();
  await Promise.all([1, 2].map((n) => call(internalsOf(runtime).view({ tools: [made] }) as Runtime, n)));
  expect(seen.most).toBe(1);
});

test("a parked call holds no place, and one that is queued stays approved if its runtime closes", async () => {
  const store = join(scratchFolder(), "calls.db");
  const { made } = counted((n) => n === 2 && never(), { needsApproval: ({ n }: { n: number }) => n === 1 });
  const runtime = open({ tools: [made], store });
  const { id } = await call(runtime, 1);
  await runtime.approvals.approve(id);
  void call(runtime, 2);
  await sleep(50);
  const resuming = runtime.resume(id);
  await sleep(50);
  await runtime.close({ graceMs: 0 });
  expect((await resuming).status).toBe("pending");
  expect((await open({ tools: [made], store }).resume(id)).status).toBe("ok");
});
