import { join } from "node:path";
import { createOpenAI } from "@ai-sdk/openai";
import type { ModelMessage } from "ai";
import { toAiSdk } from "toolbay/ai-sdk";
import { describe, expect, test } from "vitest";
import { ai, isSeven, passesWith } from "../support/ai-sdk.js";
import { chatModel } from "../support/chat-model.js";
import { CHATS, langChainChat, timesSent, told } from "../support/chats.js";
import { REFUND_ALL, REFUND_ONE, shop } from "../support/orders.js";
import { scratchFolder } from "../support/runtime.js";
import { scriptTools } from "../support/scripts.js";
import { missing } from "../support/servers.js";

const modelFor = (code: string) => chatModel([["call_a1b2c3d4e5", "run_script", { code }]]);
const options = { sessionId: "s" };

describe.each(CHATS)("in %s", (name, start) => {
  test("the caller's hook judges a script's calls", async () => {
    const { runtime, ran } = shop();
    const model = await modelFor(REFUND_ALL);
    const onToolCall = ({ name }: { name: string }) =>
      name === "refund" ? ({ action: "deny", reason: "No." } as const) : undefined;
    await start(runtime, model, { options: { onToolCall } }).say("Go.");
    expect([told(model), ran]).toEqual([["denied,denied,denied"], ["list"]]);
  });

  test("a script that is unknown is continued once its call is resolved", async () => {
    const { start: open, started } = scriptTools({ store: join(scratchFolder(), "calls.db") });
    const [runtime, model] = [open(), await modelFor('return "Receipt " + await tools.lose({ n: 1 })')];
    const lost: string[] = [];
    runtime.on("tool_result", ({ id }) => void lost.push(id));
    const chat = start(runtime, model, { options });
    await chat.say("Go.");
    await chat.say("And?");
    expect(timesSent(model, "outcome of a call is unknown")).toBe(1);
    await runtime.resolve(lost[0] ?? "", { status: "ok", value: 7 });
    await chat.say("Now?");
    expect([timesSent(model, "Receipt 7"), started]).toEqual([1, ["lose:1"]]);
  });

  if (name === "LangChain") return;
  test.each([
    [false, false],
    [true, false],
    [false, true],
    [true, true],
  ])("the run pauses for each of a script's calls (stream: %s, only: %s)", async (stream, only) => {
    const { runtime, ran, waiting } = shop({ scripts: { only } });
    const model = await modelFor(REFUND_ALL);
    const chat = start(runtime, model, { stream, options: { ...options, trustApprovals: true } });
    const parked = async () => (await waiting()).map(({ id }) => id).sort();
    const first = await chat.say("Go.");
    expect([first.length, first.sort()]).toEqual([2, await parked()]);
    const second = await chat.answer(true);
    expect([second.length, second, model.requests.length]).toEqual([1, await parked(), 1]);
    expect(await chat.answer(false)).toEqual([]);
    await chat.say("Thanks.");
    for (const at of [1, 2]) {
      expect([timesSent(model, "refunded a,refunded b,denied", at), timesSent(model, "wait_", at)]).toEqual([1, 0]);
    }
    expect(ran.sort()).toEqual(["a", "b", "list"]);
  });

  test("a call that is approved in Toolbay goes on with the run", async () => {
    const { runtime, ran } = shop();
    const model = await modelFor(REFUND_ONE);
    const chat = start(runtime, model, { options });
    const [id = ""] = await chat.say("Go.");
    await runtime.approvals.approve(id);
    expect(await chat.answer(undefined)).toEqual([]);
    expect([timesSent(model, "Sent: refunded a"), ran]).toEqual([1, ["list", "a"]]);
  });

  test("the run pauses for a gated call of the same turn first", async () => {
    const { runtime, ran } = shop();
    const model = await chatModel([
      ["call_a1b2c3d4e5", "run_script", { code: REFUND_ONE }],
      ["call_f6a7b8c9d0", "refund", { order: "z" }],
    ]);
    const chat = start(runtime, model, { options: { trustApprovals: true } });
    const pauses = [await chat.say("Go."), await chat.answer(true), await chat.answer(true)];
    expect(pauses.map(({ length }) => length)).toEqual([1, 1, 0]);
    expect([timesSent(model, "Sent: refunded a"), ran]).toEqual([1, ["list", "z", "a"]]);
  });

  test("a yes that isn't trusted runs nothing, and the script is continued for a later request", async () => {
    const { runtime, ran, approveAll } = shop();
    const model = await modelFor(REFUND_ONE);
    const chat = start(runtime, model, { options: { ...options, trustApprovals: false, onToolCall: () => undefined } });
    expect(await chat.say("Go.")).toHaveLength(1);
    expect(await chat.answer(true)).toEqual([]);
    expect([told(model), ran]).toEqual([[expect.stringContaining("waiting for approval")], ["list"]]);
    await approveAll();
    await chat.say("Now?");
    expect(JSON.stringify(model.requests.at(-1)?.messages)).toContain("Sent: refunded a");
    expect(ran).toEqual(["list", "a"]);
  });
});

test("a yes to other arguments than a script's call has approves nothing", async () => {
  const { runtime, ran, waiting } = shop();
  const model = createOpenAI((await modelFor(REFUND_ONE)).client).chat("m");
  const request = { model, stopWhen: ai.stepCountIs(5), ...toAiSdk(runtime, { ...options, trustApprovals: true }) };
  const { content, steps } = await ai.generateText({ ...request, prompt: "Go." });
  const asked = content.find((part) => part.type === "tool-approval-request");
  expect([steps.length, asked?.toolCall]).toMatchObject([2, { toolName: "refund", input: { order: "a" } }]);
  const { approvalId = "", toolCall: { toolCallId = "" } = {} } = asked ?? {};
  const messages: ModelMessage[] = [
    {
      role: "assistant",
      content: [
        { type: "tool-call", toolCallId, toolName: "refund", input: { order: "b" } },
        { type: "tool-approval-request", approvalId, toolCallId },
      ],
    },
    { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved: true }] },
  ];
  await ai.generateText({ ...request, messages, stopWhen: ai.stepCountIs(1), activeTools: ["refund"] });
  expect([(await waiting()).length, ran]).toEqual([1, ["list"]]);
});

test.skipIf(isSeven || missing("node24"))("these pass with AI SDK 7", { timeout: 240_000 }, () =>
  passesWith("ai7", "__test__/scripts/adapters.test.ts"),
);

describe.skipIf(isSeven)("a graph", () => {
  test("is interrupted for each of a script's calls, and an answer reaches only its own", async () => {
    const { runtime, ran, waiting } = shop();
    const model = await modelFor(REFUND_ALL);
    const chat = langChainChat(runtime, model);
    const first = await chat.say("Go.");
    const [a, b] = (await waiting()).map(({ id }) => id);
    expect(first).toEqual([a]);
    expect(await chat.answer(true)).toEqual([b]);
    const third = await chat.answer(false);
    expect(third).toEqual((await waiting()).map(({ id }) => id));
    expect(await chat.answer(undefined)).toEqual(third);
    expect(await chat.answer(true)).toEqual([]);
    expect([told(model), ran]).toEqual([["refunded a,denied,refunded c"], ["list", "a", "c"]]);
  });

  test("gets the result of a script that was finished elsewhere", async () => {
    const { runtime, ran } = shop();
    const model = await modelFor(REFUND_ONE);
    const chat = langChainChat(runtime, model);
    const [id = ""] = await chat.say("Go.");
    await runtime.approvals.approve(id, { resume: true });
    await chat.answer(undefined);
    expect([told(model), ran]).toEqual([["Sent: refunded a"], ["list", "a"]]);
  });
});
