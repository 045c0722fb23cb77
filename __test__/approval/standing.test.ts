// A yes that is remembered answers later calls, and no more of them than it says.

import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, defineTool, type Remember, type RuntimeOptions } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { internalsOf } from "../../js/runtime/internals.js";
import { calling, fetchPage, refunds, scripted } from "../support/agent.js";
import { latch, open, root, scratchFolder } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

const ANN = { tenantId: "acme", userId: "ann", sessionId: "s1" };
const A = { order: "A", cents: 500 };
const ANY: Remember = { per: "session", same: [] };

function shop(options: RuntimeOptions = {}) {
  const paid: unknown[] = [];
  const input = z.object({ order: z.string(), cents: z.number(), note: z.string().optional() });
  const gated = (name: string) =>
    defineTool({ name, input, needsApproval: ({ cents }) => cents > 100, execute: (given) => paid.push(given) });
  const runtime = open({ tools: [gated("refund"), gated("charge"), fetchPage], ...options });
  const refund = (given: object = A, caller: CallOptions = ANN) =>
    runtime.call({ name: "refund", arguments: given }, caller);
  const status = async (given?: object, caller?: CallOptions) => (await refund(given, caller)).status;
  /** Parks a call, approves it for good, and gives the model its result. */
  async function remembered(remember: Remember, given?: object, caller?: CallOptions) {
    const { id } = await refund(given, caller);
    runtime.provider("anthropic").followUp([await runtime.approvals.approve(id, { by: "bo", remember, resume: true })]);
    return (await runtime.approvals.standing.list()).filter(({ approvedCall }) => approvedCall === id)[0];
  }
  return { runtime, paid, refund, status, remembered };
}

onEveryStore((newStore) => {
  test("answers equal calls of its session, and each is recorded", async () => {
    const { runtime, refund, status, remembered } = shop({ store: newStore() });
    const standing = await remembered({ per: "session" });
    expect(standing).toEqual({
      ...ANN,
      id: expect.stringMatching(/^sa_/),
      name: "refund",
      per: "session",
      input: A,
      heldFor: [{ gate: "tool" }],
      trust: "trusted",
      by: "bo",
      approvedCall: expect.any(String),
      createdAt: expect.any(Number),
      expiresAt: standing.createdAt + 86_400_000,
    });
    const answered = await runtime.call({ name: "refund", arguments: '{"cents":5e2,"order":"A"}' }, ANN);
    const decision = {
      approved: true,
      by: "bo",
      edited: false,
      standingId: standing.id,
      at: expect.closeTo(Date.now(), -5),
    };
    expect(answered).toMatchObject({ status: "ok", value: 2, decision });
    expect(await internalsOf(runtime).calls.record(answered.id)).toMatchObject({ status: "ok", input: A, decision });
    expect(await refund()).toMatchObject({ value: 3 });

    expect([await status({ ...A, cents: 501 }), await status({ ...A, note: "" })]).toEqual(["pending", "pending"]);
    for (const other of [{ sessionId: "s2" }, { userId: "cy" }, { userId: undefined }, { tenantId: "globex" }]) {
      expect(await status(A, { ...ANN, ...other })).toBe("pending");
    }
    expect(await runtime.call({ name: "charge", arguments: A }, ANN)).toMatchObject({ status: "pending" });
  });

  test("compares only the `same` fields, among many others, in any session of its user", async () => {
    const { status, remembered } = shop({ store: newStore() });
    for (const order of ["A", "B", "C"]) await remembered({ per: "user", same: ["order", "note"] }, { ...A, order });
    await remembered({ per: "session", same: ["cents"] }, { order: "D", cents: 777 });
    const elsewhere = { ...ANN, sessionId: "s2" };
    for (const order of ["A", "B", "C"]) expect(await status({ order, cents: 900 }, elsewhere)).toBe("ok");
    expect(await status({ order: "B", cents: 900 }, { ...ANN, sessionId: undefined })).toBe("ok");
    expect(await status({ order: "Z", cents: 777 })).toBe("ok");
    expect(await status({ order: "Z", cents: 777 }, elsewhere)).toBe("pending");
    expect(await status({ ...A, note: "now there is one" })).toBe("pending");
    expect(await status(A, { ...ANN, userId: "cy" })).toBe("pending");
  });

  test("leaves the calls that lose a race for a deferring quota to a person", async () => {
    const quotas = [{ name: "calls", per: "user", max: 3, over: "defer" }] as const;
    const { runtime, status, remembered } = shop({ store: newStore(), quotas });
    await remembered(ANY);
    const statuses = await Promise.all([..."BCDEF"].map((order) => status({ order, cents: 500 })));
    expect(statuses.sort()).toEqual(["ok", "ok", "pending", "pending", "pending"]);
    const waiting = await runtime.approvals.list();
    const gates = [{ gate: "tool" }, { gate: "quota", name: "calls" }];
    expect(waiting.map(({ heldFor }) => heldFor)).toEqual([gates, gates, gates]);
    expect((await runtime.approvals.approve(waiting[0].id, { resume: true })).status).toBe("ok");
    expect((await runtime.quotas.usage("calls", ANN)).used).toBe(4);
  });

  test("is listed and revoked only within reach, and expires", async () => {
    const { runtime, status, remembered } = shop({ store: newStore() });
    const { list, revoke } = runtime.approvals.standing;
    const standing = await remembered({ ...ANY, forMs: Infinity });
    expect(standing.expiresAt).toBeUndefined();
    for (const access of [{ tenantId: "globex" }, { userId: "cy" }, { tenantId: "acme", sessionId: "s2" }]) {
      expect(await list(access)).toEqual([]);
      await expect(revoke(standing.id, access)).rejects.toMatchObject({ code: "not_found" });
    }
    expect(await status({ order: "Z", cents: 9000 })).toBe("ok");
    expect(await revoke(standing.id)).toEqual(standing);
    await expect(revoke(standing.id, { tenantId: "acme" })).rejects.toMatchObject({ code: "not_found" });
    expect(await status()).toBe("pending");

    await remembered({ ...ANY, forMs: 20.5 });
    await sleep(40);
    expect([await status({ ...A, order: "B" }), await list()]).toEqual(["pending", []]);
  });

  test("is made only with a decision that stands", async () => {
    const { runtime, refund } = shop({ store: newStore() });
    const { id } = await refund();
    const race = ["bo", "cy", "di"].map((by) => runtime.approvals.approve(id, { by, remember: ANY }));
    const won = await Promise.any(race);
    await Promise.allSettled(race);
    expect(await runtime.approvals.standing.list()).toMatchObject([{ by: won.decision?.by }]);
  });

  test.each([
    ["a session", ANN],
    ["only a user", { userId: "ann" }],
  ])("doesn't run the model's duplicate, with %s", async (_, caller) => {
    const { runtime, paid } = shop({ store: newStore() });
    const call = (callId: string) => runtime.call({ name: "refund", arguments: A, callId }, caller);
    const { id } = await call("toolu_first");
    await runtime.approvals.approve(id, { remember: { per: "user" }, resume: true });
    expect(await call("toolu_second")).toMatchObject({
      id,
      value: 1,
      content: expect.stringContaining("nothing more"),
    });
    expect(paid).toHaveLength(1);
    expect(await call("toolu_third")).toMatchObject({ value: 2, decision: { standingId: expect.any(String) } });
  });

  test("a prepared call that it has answered is parked if it is revoked before the call starts", async () => {
    const heard: string[] = [];
    const { runtime, paid, remembered } = shop({ store: newStore(), notify: ({ noticeId }) => heard.push(noticeId) });
    const standing = await remembered(ANY);
    const prepared = await internalsOf(runtime).frameworkTools().prepare({ name: "refund", arguments: A }, ANN);
    expect(prepared).toMatchObject({ result: { status: "pending", decision: { standingId: standing.id } } });
    const { id } = (prepared as { result: { id: string } }).result;
    await runtime.approvals.standing.revoke(standing.id);
    expect((await runtime.resume(id)).decision).toBeUndefined();
    expect([await runtime.approvals.list(), paid.length]).toMatchObject([[{ id, input: A }], 1]);
    await expect.poll(() => heard, { timeout: 20_000 }).toContain(`${id}_awaiting`);
    expect(await runtime.approvals.approve(id, { resume: true })).toMatchObject({ value: 2 });
  });
});

test("covers what the approver's edit says, and not what the model wrote", async () => {
  const { runtime, refund, status } = shop();
  const { id } = await refund();
  await runtime.approvals.approve(id, { input: { ...A, cents: 200 }, remember: { per: "session" }, resume: true });
  expect([await status(), await status({ ...A, cents: 200 })]).toEqual(["pending", "ok"]);
});

test("a call that it has answered is parked if it is revoked while the call is queued", async () => {
  const [started, done] = [latch(), latch()];
  const execute = ({ order }: { order: string }) => {
    if (order !== "slow") return;
    started.release();
    return done;
  };
  const input = z.object({ order: z.string() });
  const { runtime, status, remembered } = shop({
    tools: [defineTool({ name: "refund", input, needsApproval: true, concurrency: 1, execute })],
  });
  const { id } = await remembered(ANY, { order: "A" });
  const slow = status({ order: "slow" });
  await started;
  const queued = status({ order: "B" });
  await sleep(50);
  await runtime.approvals.standing.revoke(id);
  done.release();
  expect([await slow, await queued]).toEqual(["ok", "pending"]);
});

test("doesn't answer for a tool that has been replaced by a different one", async () => {
  const { runtime, status, remembered } = shop({ tools: [] });
  const replace = (description: string) =>
    runtime.tools.replace(defineTool({ name: "refund", description, needsApproval: true, execute: () => 1 }));
  replace("Refunds an order.");
  await remembered(ANY, {});
  replace("Refunds an order.");
  expect(await status({})).toBe("ok");
  replace("Refunds every order.");
  expect(await status({})).toBe("pending");
});

test("compares a `same` field in any spelling that the tool may read", async () => {
  const input = z.looseObject({ order: z.string() });
  const { status, remembered } = shop({
    tools: [defineTool({ name: "refund", input, needsApproval: true, execute: () => 1 })],
  });
  await remembered({ per: "session", same: ["order"] });
  expect([await status({ order: "A", more: 1 }), await status({ order: "A", Order: "B" })]).toEqual(["ok", "pending"]);
});

test("tells apart whole numbers that JavaScript can't", async () => {
  const drop = defineTool({ name: "drop", input: { type: "object" }, needsApproval: true, execute: () => "gone" });
  const runtime = open({ tools: [drop] });
  const call = (row: string) => runtime.call({ name: "drop", arguments: `{"row":${row}}` }, ANN);
  await runtime.approvals.approve((await call("9007199254740992")).id, { remember: { per: "user" }, resume: true });
  expect((await call("9007199254740994")).status).toBe("pending");
  expect((await call("9007199254740993")).status).not.toBe("ok");
});

test("one given in a trusted session doesn't answer for an untrusted one, but the reverse holds", async () => {
  const { runtime, status, remembered } = shop();
  await remembered({ per: "user", same: [] });
  await runtime.call({ name: "fetch_page" }, ANN);
  expect([await status(), await status(A, { ...ANN, sessionId: "s2" })]).toEqual(["pending", "ok"]);

  const cy = { ...ANN, userId: "cy" };
  expect(await remembered({ per: "user" }, A, cy)).toMatchObject({ trust: "untrusted" });
  expect([await status(A, cy), await status(A, { ...cy, sessionId: "s2" })]).toEqual(["ok", "ok"]);
});

test("answers only for the gates that held the approved call, and never a denial", async () => {
  const { status, remembered } = shop({
    onToolCall({ input }) {
      const { note } = input as { note?: string };
      return note === "no" ? { action: "deny" } : note ? { action: "defer", reason: note } : undefined;
    },
  });
  await remembered(ANY, { order: "A", cents: 1, note: "new payee" });
  expect(await status({ order: "B", cents: 2, note: "new payee" })).toBe("ok");
  expect(await status({ order: "B", cents: 2, note: "at night" })).toBe("pending");
  expect(await status({ ...A, note: "new payee" })).toBe("pending");
  expect(await status({ order: "B", cents: 2, note: "no" })).toBe("denied");
  const onToolCall = () => ({ action: "defer", reason: "new payee" }) as const;
  expect(await status({ order: "C", cents: 2, note: "new payee" }, { ...ANN, onToolCall })).toBe("pending");
});

test("never answers a quota, even one that held the approved call, and its calls are charged", async () => {
  const quotas = [
    { name: "refunds", tools: ["refund"], per: "user", max: 1000, amount: "cents", over: "defer" },
  ] as const;
  const { runtime, refund, status, remembered } = shop({ quotas });
  await remembered(ANY);
  expect([await status(), await status()]).toEqual(["ok", "pending"]);
  expect((await remembered(ANY)).heldFor).toEqual([{ gate: "tool" }]);
  expect((await refund()).status).toBe("pending");
  expect(await runtime.quotas.usage("refunds", ANN)).toMatchObject({ used: 1500 });
});

test("answers before onApproval is asked, and in a transaction", async () => {
  let asked = 0;
  const { runtime, remembered } = shop({ onApproval: () => void asked++ });
  await remembered(ANY);
  const step = await runtime.transaction((tx) => tx.call({ name: "refund", arguments: A }), ANN);
  expect([step.status, asked]).toEqual(["ok", 1]);
});

test("can be given for a call that a released format parked", async () => {
  const store = join(scratchFolder(), "calls.db");
  copyFileSync(join(root, "__test__/fixtures/format-2-parked.db"), store);
  const purge = defineTool({ name: "purge", input: { type: "object" }, needsApproval: true, execute: () => "gone" });
  const runtime = open({ tools: [purge], store });
  await runtime.approvals.approve((await runtime.approvals.list())[0].id, { remember: ANY });
  const later = await runtime.call({ name: "purge", arguments: { other: true } }, { sessionId: "s" });
  expect(later).toMatchObject({ status: "ok", decision: { standingId: expect.any(String) } });
});

test("ends with its session", async () => {
  const { runtime, remembered } = shop();
  await remembered(ANY);
  const kept = await remembered({ per: "user" }, A, { ...ANN, sessionId: "s2" });
  for (const sessionId of ["s1", "s2"]) await internalsOf(runtime).calls.endSession({ tenantId: "acme", sessionId });
  expect(await runtime.approvals.standing.list()).toEqual([kept]);
});

test.each([
  [{ per: "session" }, { userId: "ann" }, "has no sessionId"],
  [{ per: "user" }, { sessionId: "s1" }, "has no userId"],
  [{ per: "user", same: ["oder"] }, ANN, '"oder", which is no field'],
  [{ per: "tenant" }, ANN, "per must be"],
  [{}, ANN, "per must be"],
  [{ per: "user", same: "order" }, ANN, "same must be"],
  [{ per: "user", forMs: 0 }, ANN, "forMs must be"],
  [{ per: "user", forMs: Number.NaN }, ANN, "forMs must be"],
  [{ per: "user", for: 5 }, ANN, "no option for"],
  [true, ANN, "pass an object"],
])("refuses %j for %j, and decides nothing", async (remember, caller, problem) => {
  const { runtime, refund } = shop();
  const { id } = await refund(A, caller);
  await expect(runtime.approvals.approve(id, { remember: remember as Remember })).rejects.toMatchObject({
    code: "invalid_argument",
    message: expect.stringContaining(problem),
  });
  expect([await runtime.approvals.list(), await runtime.approvals.standing.list()]).toMatchObject([[{ id }], []]);
});

describe.each(["continue", "pause"])("an agent with approval: %s", (approval) => {
  test("runs an equal call once the model has the first one's result", async () => {
    const { refund, paid } = refunds();
    const call = calling("refund", { cents: 500 });
    const script = approval === "pause" ? [call, call, "Paid twice."] : [call, "Waiting.", call, "Paid twice."];
    const { agent } = scripted(script, { tools: [refund], approval });
    const first = await agent.ask("Refund me.", ANN);
    await agent.runtime.approvals.approve(first.calls[0]?.id as string, { remember: { per: "session" } });
    const next = first.state
      ? agent.resume(first.state, ANN)
      : agent.ask([...first.messages, { role: "user", content: "Again." }], ANN);
    expect([(await next).text, paid]).toEqual(["Paid twice.", [500, 500]]);
  });
});
