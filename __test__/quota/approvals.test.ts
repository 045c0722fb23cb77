import { setTimeout as sleep } from "node:timers/promises";
import type { Quota } from "toolbay";
import { expect, test, vi } from "vitest";
import { budget, till } from "../support/quotas.js";
import { onEveryStore } from "../support/stores.js";

const deferring = (settings: Partial<Quota> = {}) => budget({ over: "defer", ...settings });
const HELD = { gate: "quota", name: "budget" };
const session = { sessionId: "s" };
const EXCEEDED = { status: "denied", error: { code: "quota_exceeded" } };

onEveryStore((store) => {
  test("a deferred call waits for a person, whose yes lets it past, and it is charged once", async () => {
    const onApproval = vi.fn(() => true);
    const { runtime, pay, refund, paid, used } = till([deferring()], { store: store(), onApproval });
    await pay(80);
    const [{ id }] = [await pay(30), await refund(30)];
    const waiting = await runtime.approvals.list();
    expect(waiting.map(({ heldFor }) => heldFor)).toEqual([[HELD], [{ gate: "tool" }, HELD]]);
    expect([onApproval.mock.calls, await used()]).toEqual([[], 80]);

    await runtime.approvals.approve(id);
    expect(await used()).toBe(80);
    await Promise.all([runtime.resume(id), runtime.resume(id)]);
    await runtime.resume(id);
    expect([paid, await used()]).toEqual([[80, 30], 110]);
  });

  test("the losers of a race are parked, under a journal too", async () => {
    const { runtime, pay, used } = till([deferring()], { store: store(), journal: "all" });
    await Promise.all(Array.from({ length: 8 }, () => pay(30)));
    expect((await runtime.approvals.list()).map(({ heldFor }) => heldFor)).toEqual(Array(5).fill([HELD]));
    expect(await used()).toBe(90);
  });

  test.each(["deny", "defer"] as const)(
    "a yes doesn't pass a quota (%s) that its approver wasn't shown",
    async (over) => {
      const { runtime, pay, refund, paid, used } = till([budget({ over })], { store: store() });
      const { id } = await refund(60);
      await pay(60);
      expect(await runtime.approvals.approve(id, { resume: true })).toMatchObject(EXCEEDED);
      expect(await runtime.get(id)).toMatchObject(EXCEEDED);
      expect([paid, await used()]).toEqual([[60], 60]);
    },
  );

  test("an edit is charged in place of the model's input", async () => {
    const { runtime, refund, used } = till([budget()], { store: store() });
    const edit = async (cents: number) =>
      runtime.approvals.approve((await refund(50)).id, { input: { cents }, resume: true });
    expect((await edit(5)).status).toBe("ok");
    expect(await edit(96)).toMatchObject(EXCEEDED);
    expect((await edit(-50)).error?.code).toBe("policy_error");
    expect(await used()).toBe(5);
  });

  test("a repeat joins the call that used the quota up, and is not denied", async () => {
    const { runtime, refund, paid, used } = till([budget()], { store: store() });
    const { id } = await refund(100, session, "c1");
    await runtime.approvals.approve(id, { resume: true });
    expect(await refund(100, session, "c1")).toMatchObject({ id, status: "ok" });
    expect(await refund(99, session, "c2")).toMatchObject(EXCEEDED);
    expect([paid, await used(), await runtime.approvals.list()]).toEqual([[100], 100, []]);
  });

  test("a repeat joins a deferred call, even once there is room", async () => {
    const { runtime, pay, paid, used } = till([deferring({ windowMs: 500 })], { store: store() });
    await pay(100, session);
    const { id } = await pay(30, session, "c1");
    expect(await pay(30, session, "c2")).toMatchObject({ id, status: "pending" });
    await sleep(510);
    expect(await pay(30, session, "c3")).toMatchObject({ id, status: "pending" });
    await runtime.approvals.approve(id);
    expect(await pay(30, session, "c1")).toMatchObject({ id, status: "ok" });
    expect([paid, await used()]).toEqual([[100, 30], 30]);
  });

  test("a deferred step waits, and its transaction goes on after a yes", async () => {
    const { runtime, used } = till([deferring()], { store: store() });
    runtime.on("tool_awaiting_approval", ({ id }) => runtime.approvals.approve(id, { resume: true }));
    const tx = await runtime.begin();
    const { id, status } = await tx.call({ name: "pay", arguments: { cents: 101 } });
    expect([status, (await runtime.wait(id)).status]).toEqual(["pending", "ok"]);
    await tx.commit();
    expect(await used()).toBe(101);
  });
});

test("a quota that denies wins over one that defers, before a yes and after", async () => {
  const quotas = [deferring(), budget({ name: "ceiling", max: 200 })];
  const { runtime, pay, used } = till(quotas);
  const ceiling = { error: { code: "quota_exceeded", details: { quota: "ceiling" } } };
  expect(await pay(201)).toMatchObject(ceiling);
  const [first, second] = [await pay(150), await pay(160)];
  expect((await runtime.approvals.approve(first.id, { resume: true })).status).toBe("ok");
  expect(await runtime.approvals.approve(second.id, { resume: true })).toMatchObject(ceiling);
  expect([await used(), await used({}, "ceiling")]).toEqual([150, 150]);
});

test("a call lists every gate that holds it", async () => {
  const { runtime, refund } = till([deferring(), deferring({ name: "team", per: "tenant" })], {
    onToolCall: () => ({ action: "defer", reason: "Large." }),
  });
  await refund(101);
  expect((await runtime.approvals.list())[0]?.heldFor).toEqual([
    { gate: "tool" },
    { gate: "hook", reason: "Large." },
    HELD,
    { gate: "quota", name: "team" },
  ]);
});

test("equal gated calls of one turn are one call, though the first uses the quota up", async () => {
  const { runtime, paid } = till([budget()], { onApproval: () => true });
  const call = (id: string) =>
    ({ id, type: "function", function: { name: "refund", arguments: '{"cents":100}' } }) as const;
  const { results } = await runtime
    .provider("openai-chat")
    .respond({ role: "assistant", tool_calls: [call("first"), call("second")] }, session);
  expect([results.map(({ status }) => status), paid]).toEqual([["ok", "ok"], [100]]);
});

test("a call that a standing approval answers is charged, and waits for a person once it is past a quota", async () => {
  const { runtime, refund, used } = till([deferring()]);
  const caller = { userId: "u", sessionId: "s" };
  const remember = { per: "session", same: [] } as const;
  await runtime.approvals.approve((await refund(40, caller)).id, { remember, resume: true });
  expect((await refund(50, caller)).status).toBe("ok");
  expect([(await refund(20, caller)).status, await used(caller)]).toEqual(["pending", 90]);
});

test.each(["deny", "defer"] as const)(
  "under a standing approval, a duplicate joins past a quota (%s)",
  async (over) => {
    const { runtime, refund, paid } = till([budget({ over })]);
    const { id } = await refund(100, session, "c1");
    await runtime.approvals.approve(id, { remember: { per: "session" }, resume: true });
    expect(await refund(100, session, "c2")).toMatchObject({ id, status: "ok" });
    expect((await refund(100, session, "c3")).status).toBe(over === "deny" ? "denied" : "pending");
    expect(paid).toEqual([100]);
  },
);
