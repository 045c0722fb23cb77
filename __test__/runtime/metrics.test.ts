import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { metrics } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { defineTool, type RuntimeOptions, tool } from "toolbay";
import { expect, onTestFinished, test } from "vitest";
import { open, scratchFolder } from "../support/runtime.js";

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

/** Registers a provider. What it gives reads one metric, by the values of each point's labels. */
function meter() {
  const reader = new Reader();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onTestFinished(() => metrics.disable());
  return async (name: string) => {
    const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    const points = all.find(({ descriptor }) => descriptor.name === name)?.dataPoints ?? [];
    return Object.fromEntries(points.map(({ attributes, value }) => [Object.values(attributes).join(" "), value]));
  };
}

const start = (options: RuntimeOptions = {}) =>
  open({
    ...options,
    tools: [
      defineTool({ name: "quick", execute: () => 1 }),
      defineTool({ name: "slow", execute: () => sleep(60) }),
      defineTool({ name: "refund", needsApproval: true, execute: () => 1 }),
      tool({
        name: "odd",
        run: (_, { id, finish }) => finish({ status: "error", error: { code: id, message: "No." } }),
      }),
    ],
  });

test("each call is counted once, by its tool and how it ended, and timed", async () => {
  const runtime = start({ quotas: [{ name: "once", tools: ["slow"], per: "all", max: 1 }] });
  await runtime.call({ name: "quick" });
  const read = meter();
  for (const name of ["quick", "quick", "slow", "slow"]) await runtime.call({ name });
  await runtime.transaction((tx) => tx.call({ name: "quick" }));
  const refund = async () => (await runtime.call({ name: "refund" }, { sessionId: "s" })).id;
  await refund();
  const id = await refund();
  await runtime.approvals.approve(id, { resume: true });
  await runtime.resume(id);
  await runtime.approvals.deny((await runtime.call({ name: "refund" })).id);

  expect(await read("toolbay.calls")).toEqual({
    "quick ok": 3,
    "slow ok": 1,
    "slow denied quota_exceeded": 1,
    "refund ok": 1,
    "refund denied denied": 1,
  });
  const durations = await read("toolbay.call.duration");
  expect(durations).toMatchObject({ "quick ok": { count: 3 }, "slow ok": { count: 1 } });
  expect(durations["slow ok"]).toSatisfy(({ sum }) => sum > 0.05 && sum < 30);
  expect(durations).not.toHaveProperty(["refund denied denied"]);
});

test("labels stay few, whatever a model, a tool or an app makes up", async () => {
  const [read, runtime] = [meter(), start()];
  for (const name of ["made_up", "invented", "odd", "odd"]) await runtime.call({ name }, { userId: name });
  expect(await read("toolbay.calls")).toEqual({ "_OTHER error unknown_tool": 2, "odd error tool_error": 2 });
  for (let number = 0; number < 300; number++) {
    runtime.tools.register(defineTool({ name: `tool_${number}`, execute: () => 1 }));
    await runtime.call({ name: `tool_${number}` });
  }
  expect((await read("toolbay.calls"))["_OTHER ok"]).toBe(45);
});

test("waiting calls are counted once for each store, and a decision is timed wherever it is made", async () => {
  const [read, store] = [meter(), join(scratchFolder(), "calls.db")];
  const [parking, deciding, inMemory] = [start({ store }), start({ store }), start()];
  const ids = [];
  for (const runtime of [parking, parking, parking, inMemory]) ids.push((await runtime.call({ name: "refund" })).id);
  expect(await read("toolbay.calls.waiting")).toEqual({ false: 4, true: 0 });
  await sleep(60);
  await deciding.approvals.approve(String(ids[0]));
  await deciding.approvals.deny(String(ids[1]));
  await Promise.all([parking.close(), inMemory.close()]);
  expect(await read("toolbay.calls.waiting")).toEqual({ false: 1, true: 1 });

  const decisions = await read("toolbay.decision.duration");
  expect(decisions).toMatchObject({ "refund true": { count: 1 }, "refund false": { count: 1 } });
  expect(decisions["refund true"]).toSatisfy(({ sum }) => sum > 0.05 && sum < 30);
});

test("telemetry: false measures nothing", async () => {
  const [read, runtime] = [meter(), start({ telemetry: false })];
  for (const name of ["quick", "refund"]) await runtime.call({ name });
  expect([await read("toolbay.calls"), await read("toolbay.calls.waiting")]).toEqual([{}, {}]);
});
