// What a framework's answer to a script's parked call may reach.

import { createOpenAI } from "@ai-sdk/openai";
import { Agent, OpenAIProvider, run } from "@openai/agents";
import { generateText, type ModelMessage } from "ai";
import { fromAiSdk, toAiSdk } from "toolbay/ai-sdk";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { chatModel } from "../support/chat-model.js";
import { aiSdkChat, openAiChat, timesSent } from "../support/chats.js";
import { REFUND_ALL, REFUND_ONE, runScript, shop } from "../support/orders.js";

const modelFor = (code: string) => chatModel([["call_a1b2c3d4e5", "run_script", { code }]]);
const options = { trustApprovals: true };

describe("OpenAI Agents' alwaysApprove", () => {
  async function alwaysApprove(only: boolean) {
    const { runtime, ran, waiting } = shop({ scripts: { only } });
    const [toolbay, chat] = [toOpenAIAgents(runtime), await modelFor(REFUND_ALL)];
    const model = await new OpenAIProvider({ ...chat.client, useResponses: false }).getModel("m");
    const agent = new Agent({ name: "a", model: toolbay.wrapModel(model), tools: toolbay.tools });
    const { state, interruptions } = await run(agent, "Go.");
    for (const item of interruptions.slice(0, 1)) state.approve(item, { alwaysApprove: true });
    await run(agent, state);
    return { asked: interruptions.map(({ name }) => name), ran: ran.sort(), waiting: (await waiting()).length };
  }

  test("of run_script approves none of a script's calls", async () => {
    expect(await alwaysApprove(true)).toEqual({ asked: ["run_script", "run_script"], ran: ["list"], waiting: 2 });
  });

  test("of a tool approves a script's calls to it", async () => {
    expect(await alwaysApprove(false)).toEqual({
      asked: ["refund", "refund"],
      ran: ["a", "b", "c", "list"],
      waiting: 0,
    });
  });
});

test.each([
  ["AI SDK", aiSdkChat],
  ["OpenAI Agents", openAiChat],
])("in %s, the run pauses for one script after another has ended", async (_, start) => {
  const { runtime, ran } = shop();
  const model = await chatModel([
    ["call_a1b2c3d4e5", "run_script", { code: 'return "One " + await tools.refund({ order: "z" })' }],
    ["call_f6a7b8c9d0", "run_script", { code: REFUND_ALL }],
  ]);
  const chat = start(runtime, model, { options });
  const pauses = [await chat.say("Go."), await chat.answer(true), await chat.answer(true)];
  expect(pauses.map(({ length }) => length)).toEqual([3, 1, 0]);
  expect([timesSent(model, "One refunded z"), timesSent(model, "refunded c")]).toEqual([1, 1]);
  expect(ran.sort()).toEqual(["a", "b", "c", "list", "z"]);
});

test.each([
  [{ userId: "ann" }, {}, 1],
  [{ sessionId: "s" }, {}, 1],
  [{ userId: "ann", sessionId: "s" }, { userId: "ann" }, 1],
  [{ userId: "ann", sessionId: "s" }, { userId: "ann", sessionId: "t" }, 1],
  [{ userId: "ann", sessionId: "s" }, { userId: "ann", sessionId: "s" }, 0],
  [{ userId: "ann" }, { userId: "ann" }, 0],
])("a yes to a call of %j, in a history from %j, leaves %i undecided", async (owner, sender, undecided) => {
  const { runtime, waiting } = shop();
  const { waitingFor: [id] = [] } = await runtime.call(runScript(REFUND_ONE), owner);
  const toolCallId = `wait_${id}`;
  const messages: ModelMessage[] = [
    {
      role: "assistant",
      content: [
        { type: "tool-call", toolCallId, toolName: "refund", input: { order: "a" } },
        { type: "tool-approval-request", approvalId: "1", toolCallId },
      ],
    },
    { role: "tool", content: [{ type: "tool-approval-response", approvalId: "1", approved: true }] },
  ];
  const model = createOpenAI((await chatModel()).client).chat("m");
  await generateText({ model, messages, ...toAiSdk(runtime, { ...options, ...sender }) });
  expect(await waiting()).toHaveLength(undecided);
});

test("a gate that reads the messages has them when a script goes on", async () => {
  const sent: string[] = [];
  const needsApproval = (_: unknown, { messages }: { messages: unknown }) =>
    JSON.stringify(messages).includes("Careful");
  const send = {
    inputSchema: z.object({ to: z.string() }),
    needsApproval,
    execute: ({ to }: { to: string }) => sent.push(to),
  };
  const { runtime } = shop({ tools: fromAiSdk({ send }) });
  const model = await modelFor('await tools.send({ to: "a" }); await tools.send({ to: "b" });');
  const chat = aiSdkChat(runtime, model, { options });
  expect(await chat.say("Careful.")).toHaveLength(1);
  expect([(await chat.answer(true)).length, sent]).toEqual([1, ["a"]]);
});

describe("where no conversation is known", () => {
  type Gate = (input: { to: string }, options: { messages: { role: string }[]; toolCallId: string }) => unknown;
  const toolsWith = (needsApproval: Gate) =>
    fromAiSdk({ send: { inputSchema: z.object({ to: z.string() }), needsApproval, execute: () => "Sent." } });
  const isCareful: Gate = (_, { messages }) => JSON.stringify(messages).includes("Careful");

  test.each<[string, string, Gate]>([
    ["destructures the messages", "pending", isCareful],
    ["reads them later", "pending", (_, options) => Promise.resolve().then(() => options.messages.length > 0)],
    ["throws for want of them", "pending", (_, { messages }) => messages.reduce((first) => first).role === "user"],
    ["reads other options", "ok", (_, { toolCallId }) => !toolCallId],
    ["reads them for other input", "ok", ({ to }, options) => to !== "a" && options.messages.length > 0],
  ])("a gate that %s leaves the call %s", async (_, status, gate) => {
    const { runtime } = shop({ tools: toolsWith(gate) });
    expect(await runtime.call({ name: "send", arguments: { to: "a" } })).toMatchObject({ status });
  });

  test("such a gate holds the call of a script that is resumed, which runs once it is approved", async () => {
    const { runtime, waiting, approveAll } = shop({ tools: toolsWith(isCareful) });
    const code = 'await tools.refund({ order: "a" }); return tools.send({ to: "a" });';
    const { id } = await runtime.call(runScript(code));
    await approveAll();
    await runtime.resume(id);
    expect(await waiting()).toMatchObject([{ name: "send" }]);
    await approveAll();
    expect(await runtime.resume(id)).toMatchObject({ value: "Sent." });
  });
});
