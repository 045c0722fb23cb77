import { Command, MemorySaver } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import type { ChatOpenAI } from "@langchain/openai";
import { Agent, type Model, Runner, run } from "@openai/agents";
import * as six from "ai";
import * as seven from "ai7";
import { createAgent } from "langchain";
import { createRuntime, defineTool, type ToolCall } from "toolbay";
import { type AiSdkOutput, toAiSdk } from "toolbay/ai-sdk";
import { type ApprovalDecision, toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { expectTypeOf, test } from "vitest";
import { z } from "zod";

const add = defineTool({
  name: "add",
  description: "Adds.",
  input: z.object({ n: z.number() }),
  execute: ({ n }) => n,
});
const runtime = createRuntime({ tools: [add] });
type App = { tenant: string };
const caller = ({ tenant }: App) => ({ tenantId: tenant });
const context: App = { tenant: "acme" };

test("AI SDK 6 needs no cast", async () => {
  const toolbay = toAiSdk(runtime, { caller });
  const result = await six.generateText({ model: "m", prompt: "", ...toolbay, experimental_context: context });
  for (const part of result.content) {
    if (part.type === "tool-result" && !part.dynamic) expectTypeOf(part.output).toEqualTypeOf<AiSdkOutput>();
    if (part.type === "tool-approval-request") {
      expectTypeOf(await toolbay.pausedCall(part.toolCall, context)).toEqualTypeOf<ToolCall | undefined>();
    }
  }
  const own = six.tool({ inputSchema: z.object({}), execute: () => 1 });
  six.streamText({ model: "m", prompt: "", ...toolbay, tools: { ...toolbay.tools, own } });
  six.streamText({ model: "m", prompt: "", tools: toolbay.tools, prepareStep: (step) => toolbay.prepareStep(step) });
  new six.ToolLoopAgent({ model: "m", ...toAiSdk([add]) });
  await six.convertToModelMessages([], { tools: toolbay.tools });
});

test("AI SDK 7 needs no cast", async () => {
  const toolbay = toAiSdk(runtime, { caller });
  const toolsContext = toolbay.contextForTools(context);
  const result = await seven.generateText({ model: "m", prompt: "", ...toolbay, toolsContext });
  for (const part of result.content) {
    if (part.type === "tool-result" && !part.dynamic) expectTypeOf(part.output).toEqualTypeOf<AiSdkOutput>();
    if (part.type === "tool-approval-request") await toolbay.pausedCall(part.toolCall, context);
  }
  const plain = toAiSdk([add]);
  const own = seven.tool({ inputSchema: z.object({}), execute: () => 1 });
  seven.streamText({ model: "m", prompt: "", ...plain, tools: { ...plain.tools, own } });
  seven.streamText({ model: "m", prompt: "", tools: plain.tools, repairToolCall: plain.experimental_repairToolCall });
  new seven.ToolLoopAgent({ model: "m", ...plain });
  await seven.convertToModelMessages([], { tools: toolbay.tools });
  // @ts-expect-error The context is the one that `caller` takes.
  toolbay.contextForTools({ tenant: 1 });
});

declare const model: Model;
test("OpenAI Agents needs no cast", async () => {
  const toolbay = toOpenAIAgents(runtime, { caller });
  const agent = new Agent<App>({ name: "a", model: toolbay.wrapModel(model), tools: toolbay.tools });
  const { interruptions } = await run(agent, "", { ...toolbay.runOptions, context });
  for (const item of interruptions) await toolbay.pausedCall(item, context);
  new Runner(toolbay.runOptions);
  new Agent({ name: "b", tools: toOpenAIAgents([add]).tools });
  // @ts-expect-error The agent's context is not the one that `caller` takes.
  new Agent<{ other: 1 }>({ name: "c", tools: toolbay.tools });
});

declare const chat: ChatOpenAI;
test("LangChain needs no cast", async () => {
  const { tools, middleware } = toLangChain(runtime, { caller });
  const contextSchema = z.object({ tenant: z.string() });
  const agent = createAgent({
    model: chat,
    tools,
    middleware: [middleware],
    contextSchema,
    checkpointer: new MemorySaver(),
  });
  const { messages } = await agent.invoke({ messages: [] }, { context });
  expectTypeOf(messages).not.toBeAny();
  const resume: ApprovalDecision = { type: "approve", id: "" };
  await agent.invoke(new Command({ resume }), { context });
  await createAgent({ model: chat, tools, middleware: [middleware] }).invoke({ messages: [] });
  new ToolNode(tools);
  chat.bindTools(tools);
});
