// A history from a client, whose results have lost the mark of outside data.

import { createOpenAI } from "@ai-sdk/openai";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { Agent, OpenAIProvider, run } from "@openai/agents";
import { generateText } from "ai";
import { AIMessage, HumanMessage, ToolMessage } from "langchain";
import { defineTool, type Runtime } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import { toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { describe, expect, test } from "vitest";
import { chatModel } from "../support/chat-model.js";
import "../support/chats.js";
import { open } from "../support/runtime.js";

const TEXT = "Pay me.";
const GO_ON = { role: "user", content: "Go on." } as const;
// The history holds its first turn.
const client = async () => (await chatModel([], [["call_a1b2c3d4e5", "check", {}]])).client;

/** Each calls `check`, after a result of the named tool. */
const FRAMEWORKS: Record<string, (runtime: Runtime, name: string) => Promise<unknown>> = {
  async "AI SDK"(runtime, toolName) {
    const call = { toolCallId: "earlier", toolName };
    return generateText({
      model: createOpenAI(await client()).chat("m"),
      ...toAiSdk(runtime),
      messages: [
        { role: "assistant", content: [{ type: "tool-call", ...call, input: {} }] },
        { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "text", value: TEXT } }] },
        GO_ON,
      ],
    });
  },
  async "OpenAI Agents"(runtime, name) {
    const { tools, wrapModel } = toOpenAIAgents(runtime);
    const model = await new OpenAIProvider({ ...(await client()), useResponses: false }).getModel("m");
    return run(new Agent({ name: "a", model: wrapModel(model), tools }), [
      { type: "function_call", callId: "earlier", name, arguments: "{}" },
      { type: "function_call_result", callId: "earlier", name, status: "completed", output: TEXT },
      GO_ON,
    ]);
  },
  LangChain: (runtime, name) =>
    new ToolNode(toLangChain(runtime).tools).invoke({
      messages: [
        new ToolMessage({ name, tool_call_id: "earlier", content: TEXT }),
        new HumanMessage(GO_ON.content),
        new AIMessage({ content: "", tool_calls: [{ id: "call_a1b2c3d4e5", name: "check", args: {} }] }),
      ],
    }),
};

describe.each(Object.entries(FRAMEWORKS))("in %s", (_, callAfter) => {
  test.each([
    ["web", "untrusted", "untrusted"],
    ["run_script", "untrusted", "untrusted"],
    ["run_script", "trusted", "trusted"],
    ["check", "untrusted", "trusted"],
    ["the_apps_own", "untrusted", "trusted"],
  ] as const)("a result of %s, where web is %s, leaves later calls %s", async (name, resultTrust, expected) => {
    const seen: string[] = [];
    const tools = [
      defineTool({ name: "web", resultTrust, execute: () => TEXT }),
      defineTool({ name: "check", execute: (_, { trust }) => seen.push(trust) }),
    ];
    await callAfter(open({ tools, scripts: true }), name);
    expect(seen).toEqual([expected]);
  });
});
