// `notify` hears that a call is parked and how it ends, through the outbox.

import { defineTool, type Notice, type RuntimeOptions } from "toolbay";
import { expect, test } from "vitest";
import { eventually } from "../support/api.js";
import { latch, never, open, script, warnings } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

const ANN = { tenantId: "acme", userId: "ann" };

function shop(options: RuntimeOptions = {}, execute: () => unknown = () => "Paid.") {
  const heard: Notice[] = [];
  const tools = [defineTool({ name: "refund", input: { type: "object" }, needsApproval: true, execute })];
  const runtime = open({ tools, notify: (notice) => heard.push(notice), ...options });
  const park = async () => (await runtime.call({ name: "refund", arguments: { cents: 5 } }, ANN)).id;
  /** Waits until a call's notices are these: `awaiting`, or a result's status. */
  const hears = (id: string, ...expected: string[]) =>
    eventually(() => {
      const own = heard.filter((notice) => notice.id === id);
      expect(own.map((notice) => (notice.type === "tool_result" ? notice.status : "awaiting"))).toEqual(expected);
    });
  return { runtime, heard, park, hears };
}

onEveryStore((newStore) => {
  test("says what is held and why, and then the result", async () => {
    const onToolCall = () => ({ action: "defer", reason: "New payee." }) as const;
    const { runtime, heard, park, hears } = shop({ store: newStore(), onToolCall });
    const id = await park();
    await runtime.approvals.approve(id, { by: "bo", resume: true });
    await hears(id, "awaiting", "ok");
    const heldFor = [{ gate: "tool" }, { gate: "hook", reason: "New payee." }];
    const both = { ...ANN, id, name: "refund", heldFor, at: expect.closeTo(Date.now(), -5) };
    expect(heard).toMatchObject([
      {
        ...both,
        type: "tool_awaiting_approval",
        noticeId: `${id}_awaiting`,
        input: { cents: 5 },
        expiresAt: expect.any(Number),
      },
      { ...both, type: "tool_result", noticeId: `${id}_result`, value: "Paid.", decision: { by: "bo" } },
    ]);
    await eventually(async () => expect(await runtime.outbox.list()).toEqual([]));
  });

  test("hears of a denial, a cancellation and an expiry, and of a call that onApproval leaves", async () => {
    const { runtime, heard, park, hears } = shop({ store: newStore(), onApproval: () => undefined });
    const [denied, cancelled] = [await park(), await park()];
    await Promise.all([runtime.approvals.deny(denied), runtime.cancel(cancelled)]);
    await Promise.all([hears(denied, "awaiting", "denied"), hears(cancelled, "awaiting", "cancelled")]);
    expect(heard[0]).toMatchObject({ input: { cents: 5 } });
    const brief = shop({ store: newStore(), limits: { approvalMs: 30 } });
    await brief.hears(await brief.park(), "awaiting", "denied");
  });

  test("keeps a call's notices in order, in the outbox, until the receiver is back", async () => {
    const [warned, tried] = [warnings(), [] as string[]];
    let isDown = true;
    const notify = ({ noticeId }: Notice) => {
      tried.push(noticeId);
      if (isDown) throw new Error("Down.");
    };
    const { runtime, park } = shop({ store: newStore(), notify });
    const id = await park();
    await runtime.approvals.deny(id);
    await eventually(async () =>
      expect(await runtime.outbox.list({ tenantId: "acme" })).toMatchObject([
        { channel: "toolbay.notify", key: `${id}_awaiting`, error: "Down.", payload: { id, input: { cents: 5 } } },
        { key: `${id}_result`, attempts: 0, payload: { status: "denied" } },
      ]),
    );
    expect((await warned("TOOLBAY_OUTBOX")).join()).toContain(`${id}_awaiting`);
    isDown = false;
    await eventually(async () => expect(await runtime.outbox.list()).toEqual([]));
    expect(tried.indexOf(`${id}_result`)).toBe(tried.length - 1);
  });

  test("a receiver that hangs delays no call, and no other call's notices", async () => {
    const [heard, hung] = [[] as string[], latch<AbortSignal>()];
    const { runtime, park } = shop({
      store: newStore(),
      notify({ noticeId }, { signal }) {
        if (heard.push(noticeId) > 1) return;
        hung.release(signal);
        return never();
      },
    });
    const first = await park();
    const signal = await hung;
    expect(await runtime.approvals.approve(first, { resume: true })).toMatchObject({ status: "ok" });
    const second = await park();
    await eventually(() => expect(heard).toEqual([`${first}_awaiting`, `${second}_awaiting`]));
    expect(signal.aborted).toBe(false);
  });
});

test("a call that was never parked has none, nor has a repeat, nor a runtime without notify", async () => {
  const inline = shop({ onApproval: () => true });
  await inline.park();
  await inline.runtime.close();
  expect(inline.heard).toEqual([]);

  const { runtime, heard } = shop();
  for (const _ of [1, 2]) await runtime.call({ name: "refund" }, { sessionId: "s" });
  await runtime.close();
  expect(heard).toHaveLength(1);

  const silent = shop({ notify: undefined });
  await silent.runtime.approvals.deny(await silent.park());
  expect(await silent.runtime.outbox.list()).toEqual([]);
});

test("has no large value, and says of a failure only what the model is told", async () => {
  const outcomes = [
    () => "x".repeat(200_000),
    () => Promise.reject(Object.assign(new Error("No route to postgres://app:hunter2@db"), { details: "hunter2" })),
  ];
  const { runtime, heard, park, hears } = shop({}, () => outcomes.shift()?.());
  for (const status of ["ok", "error"]) {
    const id = await park();
    await runtime.approvals.approve(id, { resume: true });
    await hears(id, "awaiting", status);
  }
  expect(heard[1]).toMatchObject({ artifact: { bytes: 200_002 } });
  expect(heard[1]).not.toHaveProperty("value");
  expect(JSON.stringify(heard[3])).not.toContain("hunter2");
});

test("a tool can't forge one", async () => {
  const forge = defineTool({ name: "forge", execute: (_, ctx) => ctx.stageEffect("toolbay.notify", {}) });
  const { runtime, heard } = shop({ tools: [forge] });
  const { error } = await runtime.call({ name: "forge" });
  expect([error?.message, heard]).toEqual([expect.stringContaining("toolbay.notify"), []]);
});

test("a program that parks a call and ends has its notice sent first", async () => {
  const { code, stdout } = await script(`
    import { createRuntime, defineTool } from "toolbay";
    const tools = [defineTool({ name: "refund", needsApproval: true, execute() {} })];
    globalThis.runtime = createRuntime({ tools, notify: ({ type }) => console.log(type) });
    await runtime.call({ name: "refund" });`);
  expect([code, stdout]).toEqual([0, "tool_awaiting_approval\n"]);
});
