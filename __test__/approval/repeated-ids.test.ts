// When a gated call is the same call as an earlier one, and what the model is told of it.

import { defineTool, type RuntimeOptions, tool } from "toolbay";
import { expect, test } from "vitest";
import { open } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";
import { turn } from "../support/turns.js";

const NOTHING_RAN = /^\[This call repeats an earlier one, so nothing more ran\./;
const session = { sessionId: "s" };

function till(options: RuntimeOptions, fields: object = {}) {
  let paid = 0;
  const pay = defineTool({
    name: "pay",
    description: "Pays.",
    needsApproval: true,
    ...fields,
    execute: () => `receipt ${++paid}`,
  });
  const runtime = open({ ...options, tools: [pay] });
  const once = async (id?: string, caller: object = session) => (await turn(runtime, [["pay", {}, id]], caller))[0];
  return { runtime, once, paid: () => paid };
}

test.each([
  ...[
    "0",
    "call_0",
    "call0",
    "call-12",
    "functions.s3_put:0",
    "toolu_call_0_1",
    "toolCall0",
    "tool_call0",
    "call_00000001",
  ],
  ...["pay", "call_pay", "call_0_pay", "call", "toolCall", "tool_use_id", "null"],
])("the id %j proves nothing, so the next turn's equal call is a new one", async (id) => {
  const { once } = till({ onApproval: () => true });
  expect([(await once(id)).content, (await once(id)).content]).toEqual(["receipt 1", "receipt 2"]);
});

test.each([
  "call_Xk29fLq8ZpW3mN7vB1cR5tY4",
  "toolu_01A09q90qw90lq917835lq9",
  "D681PevK2",
  "aQbRcSdT1",
  "xKqPzLmWn",
  "call_1767225600000",
])("the id %j is unique, so the same turn again is a replay", async (id) => {
  const { once, paid } = till({ onApproval: () => true });
  await once(id);
  expect([(await once(id)).content, paid()]).toEqual([expect.stringMatching(NOTHING_RAN), 1]);
});

test("an id that the app gives replays, counter or not, and says so", async () => {
  const { runtime, paid } = till({ onApproval: () => true });
  const call = () => runtime.call({ name: "pay", callId: "call_0" });
  const [first, second] = [await call(), await call()];
  expect(second).toMatchObject({ id: first.id, value: "receipt 1", content: expect.stringMatching(NOTHING_RAN) });
  expect(paid()).toBe(1);
});

test("with no session or run, a counter joins nothing", async () => {
  const { once } = till({});
  expect((await once("call_0", {})).id).not.toBe((await once("call_0", {})).id);
});

test("an old denial doesn't answer a new call", async () => {
  const answers = [false, true];
  const { once } = till({ onApproval: () => answers.shift() });
  expect([(await once()).status, (await once()).status]).toEqual(["denied", "ok"]);
});

test("a counter joins a call that is running or unknown", async () => {
  let starts = 0;
  let finish: (outcome: object) => unknown = () => {};
  const pay = tool({
    name: "pay",
    description: "Pays.",
    needsApproval: true,
    run(_, context) {
      starts++;
      finish = context.finish;
    },
  });
  const runtime = open({ tools: [pay], onApproval: () => true });
  const once = async () => (await turn(runtime, [["pay"]], session))[0];
  const { id } = await once();
  expect(await once()).toMatchObject({ id, status: "running", content: expect.stringMatching(NOTHING_RAN) });
  await finish({ status: "unknown", message: "The line dropped." });
  await runtime.wait(id);
  expect([await once(), await once(), starts]).toMatchObject([{ id, status: "unknown" }, { id, status: "unknown" }, 1]);
});

onEveryStore((store) => {
  test("a result that the model was promised and never given answers one repeat", async () => {
    const { runtime, once, paid } = till({ store: store() });
    const { id } = await once();
    expect(await once()).toMatchObject({ id, status: "pending" });
    await runtime.approvals.approve(id, { resume: true });
    expect(await once()).toMatchObject({ id, value: "receipt 1", content: expect.stringMatching(NOTHING_RAN) });
    const next = await once();
    expect([next.status, next.id === id, paid()]).toEqual(["pending", false, 1]);
  });

  test("a repeat that runs the approved call has been given its result", async () => {
    const { runtime, once } = till({ store: store() });
    const { id } = await once();
    await runtime.approvals.approve(id);
    expect([await once(), await once()]).toMatchObject([{ id, value: "receipt 1" }, { status: "pending" }]);
  });

  test.each(["approve", "deny"] as const)("after followUp, an equal call is a new one (%s)", async (decide) => {
    const { runtime, once } = till({ store: store() });
    const { id } = await once();
    await runtime.approvals[decide](id);
    runtime.provider("anthropic").followUp([await runtime.resume(id)]);
    const next = await once();
    expect([next.status, next.id === id]).toEqual(["pending", false]);
  });

  test.each([
    ["in order", false, false],
    ["side by side", true, false],
    ["though the first lifts the gate", false, true],
  ])("equal calls of a turn run once, %s, and the second says so", async (_, parallel, lifts) => {
    const needsApproval = (): boolean => !lifts || paid() === 0;
    const { runtime, paid } = till({ store: store(), onApproval: () => true }, { parallel, needsApproval });
    const results = await turn(
      runtime,
      [
        ["pay", {}, "call_Xk29fLq8Zp"],
        ["pay", {}, "call_W3mN7vB1cR"],
      ],
      session,
    );
    expect(results).toMatchObject([
      { callId: "call_Xk29fLq8Zp", content: "receipt 1" },
      { callId: "call_W3mN7vB1cR", id: results[0].id, content: expect.stringMatching(NOTHING_RAN) },
    ]);
    expect(paid()).toBe(1);
  });
});
