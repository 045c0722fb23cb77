// A script waits for approvals, and is continued by replay.

import { setTimeout as sleep } from "node:timers/promises";
import { redact } from "toolbay";
import { expect, test, vi } from "vitest";
import { run, scriptTools, waitedFor } from "../support/scripts.js";
import { onEveryStore } from "../support/stores.js";

const REFUND = "await tools.pay({ n: 1 }); return [await tools.refund({ n: 2 }), await tools.pay({ n: 3 })]";

onEveryStore((newStore) => {
  /** `other` is a second runtime on the store, where that can be shared. */
  function setUp(options = {}) {
    const store = newStore();
    const { start, started } = scriptTools({ store, ...options });
    const runtime = start();
    return { runtime, other: store ? start() : runtime, started };
  }

  test("approving a call gives its result, and continues the script in that runtime", async () => {
    const { runtime, other, started } = setUp();
    const script = await run(runtime, REFUND, { tenantId: "t" });
    expect([script.status, await other.resume(script.id)]).toEqual(["pending", script]);
    expect(await other.approvals.list()).toMatchObject([{ id: waitedFor(script), parentId: script.id, tenantId: "t" }]);
    await expect(other.approvals.approve(script.id)).rejects.toThrow("is a script");
    await expect(other.resume(script.id, { tenantId: "other" })).rejects.toMatchObject({ code: "not_found" });

    const waited = runtime.wait(script.id);
    expect(await other.approvals.approve(waitedFor(script), { resume: true })).toMatchObject({
      name: "refund",
      value: 2,
    });
    expect(await waited).toMatchObject({ id: script.id, value: [2, 3] });
    expect((await runtime.resume(script.id)).value).toEqual([2, 3]);
    expect(started).toEqual(["pay:1", "refund:2", "pay:3"]);
  });

  test("calls made side by side wait side by side, and a denial throws", async () => {
    const { runtime, other, started } = setUp();
    const code = "return Promise.all([1, 1, 2].map((n) => tools.refund({ n }).catch((error) => error.message)))";
    const { id, waitingFor: [first, second, third] = [] } = await run(runtime, code, { sessionId: "s" });
    await other.approvals.deny(third, { reason: "Too much." });
    await other.approvals.approve(second, { input: { n: 5 } });
    expect((await other.resume(id)).waitingFor).toEqual([first]);
    await other.approvals.approve(first);
    const results = await Promise.all([runtime, other, runtime].map((each) => each.resume(id)));
    for (const { value, content } of results) {
      expect(value).toEqual([1, 5, expect.stringContaining("Too much.")]);
      expect(content).toContain("A person changed the arguments");
    }
    expect(started).toEqual(["refund:5", "refund:1"]);
  });

  test("the clock, random numbers and the order of results repeat", async () => {
    const { runtime, other, started } = setUp();
    const code = `const order = [];
      await Promise.all([tools.pay({ n: 1 }), new Promise((wake) => setTimeout(wake, 5, 2)), tools.read({ n: 3 })]
        .map(async (each) => order.push(await each)));
      const n = [Date.now(), Math.random(), crypto.randomUUID(), order].join();
      console.log("once");
      return n === await tools.refund({ n });`;
    const script = await run(runtime, code);
    await sleep(20);
    await other.approvals.approve(waitedFor(script));
    expect(await other.resume(script.id)).toMatchObject({ value: true, content: "Returned: true\nLogged:\nonce" });
    expect(started).toHaveLength(3);
  });

  test("a repeat joins the waiting script, and one under a standing approval gets the result that it is owed", async () => {
    const { runtime, other, started } = setUp();
    const again = () => run(other, REFUND, { sessionId: "s" });
    const script = await run(runtime, REFUND, { sessionId: "s" });
    expect(await again()).toMatchObject({
      id: script.id,
      status: "pending",
      content: expect.stringContaining("repeats"),
    });
    await runtime.approvals.approve(waitedFor(script), { resume: true, remember: { per: "session" } });
    expect(await again()).toMatchObject({ id: script.id, value: [2, 3] });
    expect(started).toHaveLength(3);
    expect((await again()).value).toEqual([2, 3]);
    expect(started).toHaveLength(6);
  });

  test("it keeps its skills, and stays pending without the hook that it began with", async () => {
    const { runtime, other } = setUp({ skills: [{ name: "refunds", description: "", toolNames: ["refund", "read"] }] });
    const code =
      "await tools.refund({ n: 1 }); return Promise.all([tools.pay({}), tools.read({})].map((call) => call.catch((error) => error.code)))";
    const script = await run(runtime, code, { skills: ["refunds"], onToolCall() {} });
    expect((await other.approvals.approve(waitedFor(script), { resume: true })).status).toBe("ok");
    expect((await other.resume(script.id)).status).toBe("pending");
    const resumed = await other.resume(script.id, { onToolCall: () => ({ action: "deny" }) });
    expect(resumed.value).toEqual(["unknown_tool", "denied"]);
  });

  test("cancelling it cancels its waiting calls, and lists what took effect", async () => {
    const { runtime, other } = setUp();
    const script = await run(runtime, REFUND);
    const cancelled = await other.cancel(script.id);
    expect(cancelled).toMatchObject({
      status: "cancelled",
      error: { details: { line: 1, tookEffect: [{ name: "pay" }] } },
    });
    expect(cancelled.content).toContain('pay({"n":1})');
    expect((await runtime.get(waitedFor(script))).status).toBe("cancelled");
    expect((await runtime.resume(script.id)).status).toBe("cancelled");
  });

  test("an unknown call stops it past any catch, until the call is resolved", async () => {
    const { runtime, other, started } = setUp();
    const code = `const others = tools.pay({ n: 1 });
      for (;;) try { return [await tools.lose({ n: 2 }), await others]; } catch {}`;
    const script = await run(runtime, code);
    expect([script.status, (await other.resume(script.id)).status]).toEqual(["unknown", "unknown"]);
    await other.resolve(waitedFor(script), { status: "ok", value: "found" });
    expect((await other.resume(script.id)).value).toEqual(["found", 1]);
    expect((await runtime.get(script.id)).status).toBe("ok");
    expect(started.sort()).toEqual(["lose:2", "pay:1"]);
  });

  test("a repeat joins a script that is unknown, and makes none of its calls again", async () => {
    const { runtime, other, started } = setUp();
    const [code, caller] = ["await tools.pay({ n: 1 }); return tools.lose({ n: 2 })", { sessionId: "s" }];
    const script = await run(runtime, code, caller);
    expect(await run(other, code, caller)).toMatchObject({ id: script.id, status: "unknown" });
    await other.resolve(waitedFor(script), { status: "ok", value: 7 });
    expect(await run(other, code, caller)).toMatchObject({ id: script.id, value: 7 });
    expect(started).toEqual(["pay:1", "lose:2"]);
  });

  test("an expiry throws, and the script outlives it", async () => {
    const { runtime } = setUp({ limits: { approvalMs: 50 } });
    const script = await run(runtime, "return tools.refund({}).catch((error) => error.status)");
    await sleep(100);
    expect((await runtime.resume(script.id)).value).toBe("denied");
  });

  test("nothing that it needs is pruned until it ends, and then all is", async () => {
    const { runtime, started } = setUp({ limits: { keepRecordsMs: 1, keepCalls: 1 }, journal: "all" });
    const script = await run(runtime, REFUND, { onToolCall() {} });
    await runtime.approvals.approve(waitedFor(script), { resume: true });
    const isForgotten = async (id: string) => {
      await runtime.call({ name: "read" });
      return runtime.get(id).then(
        () => false,
        () => true,
      );
    };
    const { id: later } = await runtime.call({ name: "read" });
    await vi.waitUntil(() => isForgotten(later), { timeout: 20_000 });
    expect((await runtime.resume(script.id, { onToolCall() {} })).value).toEqual([2, 3]);
    expect(started.filter((name) => !name.startsWith("read"))).toEqual(["pay:1", "refund:2", "pay:3"]);
    await vi.waitUntil(() => isForgotten(waitedFor(script)), { timeout: 20_000 });
  });

  test("a script that is itself deferred runs once it is approved", async () => {
    const { runtime, other } = setUp({
      onToolCall: ({ isScript = false }) => (isScript ? { action: "defer" } : undefined),
    });
    const { id } = await run(runtime, REFUND);
    await other.approvals.approve(waitedFor(await other.approvals.approve(id, { resume: true })));
    expect((await runtime.resume(id)).value).toEqual([2, 3]);
  });
});

test("waiting for approval uses none of its time", async () => {
  const { start } = scriptTools({ limits: { timeoutMs: 1000 } });
  const [asking, parking] = [start({ onApproval: () => sleep(1200, true) }), start()];
  const parked = await run(parking, REFUND);
  expect((await run(asking, REFUND)).value).toEqual([2, 3]);
  await parking.approvals.approve(waitedFor(parked));
  expect((await parking.resume(parked.id)).value).toEqual([2, 3]);
});

test("a call that lost a race still holds the script", async () => {
  const runtime = scriptTools().start();
  const script = await run(runtime, "return Promise.race([tools.refund({ n: 1 }), tools.read({ n: 2 })])");
  await runtime.approvals.approve(waitedFor(script), { resume: true });
  expect((await runtime.get(script.id)).value).toBe(2);
});

test("a cancelled script's report is untrusted if it had read outside data, and passes onToolResult", async () => {
  const runtime = scriptTools().start({ onToolResult: redact({ patterns: [/secret-\d/g] }) });
  const { id } = await run(runtime, "await tools.browse({}); await tools.refund({ n: 'secret-' + 1 })");
  const { status, trust, content } = await runtime.cancel(id);
  expect([status, trust, content.includes("refund("), content.includes("secret-1")]).toEqual([
    "cancelled",
    "untrusted",
    true,
    false,
  ]);
});
