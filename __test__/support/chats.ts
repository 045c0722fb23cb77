// A conversation of many requests in each framework, which goes on from a stored copy with a new adapter every time.
import { createOpenAI } from "@ai-sdk/openai";
import { Command, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { Agent, type AgentInputItem, OpenAIProvider, RunState, run, setTracingDisabled } from "@openai/agents";
import type { ModelMessage } from "ai";
import { createAgent } from "langchain";
import type { Runtime } from "toolbay";
import { type AiSdkOptions, toAiSdk } from "toolbay/ai-sdk";
import { type ApprovalRequest, toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { ai, isSeven } from "./ai-sdk.js";
import type { ChatModel } from "./chat-model.js";

setTracingDisabled(true);
for (const name of ["LANGSMITH_TRACING", "LANGCHAIN_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"]) {
  delete process.env[name];
}

export interface ChatSetup {
  readonly options?: AiSdkOptions;
  readonly stream?: boolean;
  /** How many calls the framework runs at once, where it can be told. */
  readonly concurrency?: number;
  /** Leaves out what is optional: the AI SDK's `prepareStep`, or OpenAI Agents' `wrapModel`. */
  readonly bare?: boolean;
}

/** Each gives Toolbay's ids for the calls that the framework then paused for. */
export interface Chat {
  say(text: string, setup?: ChatSetup): Promise<(string | undefined)[]>;
  /** Answers the paused calls, last first. With `undefined` it gives no answer, where the framework needs none. */
  answer(approved: boolean | undefined, setup?: ChatSetup): Promise<(string | undefined)[]>;
}

export type StartChat = (runtime: Runtime, model: ChatModel, setup?: ChatSetup) => Chat;

export const stored = <T>(value: T): T => JSON.parse(JSON.stringify(value));

export const aiSdkChat: StartChat = (runtime, model, usual = {}) => {
  let messages: ModelMessage[] = [];
  let approvalIds: string[] = [];
  async function go(added: ModelMessage, setup: ChatSetup) {
    const toolbay = toAiSdk(runtime, setup.options);
    const request = {
      model: createOpenAI(model.client).chat("m"),
      stopWhen: ai.stepCountIs(9),
      maxRetries: 0,
      ...(setup.bare ? { tools: toolbay.tools } : toolbay),
      ...{ toolCallConcurrency: setup.concurrency },
      messages: [...messages, added],
    };
    const result = setup.stream ? ai.streamText(request) : await ai.generateText(request);
    const requests = (await result.content).filter((part) => part.type === "tool-approval-request");
    const { responseMessages } = result as { responseMessages?: PromiseLike<ModelMessage[]> };
    messages = stored([...request.messages, ...((await responseMessages) ?? (await result.response).messages)]);
    approvalIds = requests.map(({ approvalId }) => approvalId).reverse();
    return Promise.all(requests.map(async ({ toolCall }) => (await toolbay.pausedCall(toolCall))?.id));
  }
  return {
    say: (content, setup = usual) => go({ role: "user", content }, setup),
    answer(approved = true, setup = usual) {
      const type = "tool-approval-response" as const;
      return go({ role: "tool", content: approvalIds.map((approvalId) => ({ type, approvalId, approved })) }, setup);
    },
  };
};

export const openAiChat: StartChat = (runtime, { client }, usual = {}) => {
  let history: AgentInputItem[] = [];
  let saved = "";
  async function go(
    setup: ChatSetup,
    inputFor: (agent: Agent) => Promise<AgentInputItem[] | RunState<unknown, Agent>>,
  ) {
    const toolbay = toOpenAIAgents(runtime, setup.options);
    const model = await new OpenAIProvider({ ...client, useResponses: false }).getModel("m");
    const agent = new Agent({ name: "a", model: setup.bare ? model : toolbay.wrapModel(model), tools: toolbay.tools });
    const options = { ...toolbay.runOptions, toolExecution: { maxFunctionToolConcurrency: setup.concurrency } };
    const input = await inputFor(agent);
    const result = setup.stream
      ? await run(agent, input, { ...options, stream: true })
      : await run(agent, input, options);
    if ("completed" in result) await result.completed;
    [history, saved] = [stored(result.history), result.state.toString()];
    return Promise.all(result.interruptions.map(async (item) => (await toolbay.pausedCall(item))?.id));
  }
  return {
    say: (content, setup = usual) => go(setup, async () => [...history, { role: "user", content }]),
    answer: (approved, setup = usual) =>
      go(setup, async (agent) => {
        const state = await RunState.fromString(agent, saved);
        for (const item of approved === undefined ? [] : state.getInterruptions().toReversed()) {
          if (approved) state.approve(item);
          else state.reject(item);
        }
        return state;
      }),
  };
};

let threads = 0;

export const langChainChat: StartChat = (runtime, { client }, usual = {}) => {
  const [checkpointer, thread_id] = [new MemorySaver(), `thread ${++threads}`];
  let ids: string[] = [];
  async function go(input: { messages: { role: string; content: string }[] } | Command, setup: ChatSetup) {
    const { tools, middleware } = toLangChain(runtime, setup.options);
    const model = new ChatOpenAI({ model: "m", apiKey: client.apiKey, configuration: client });
    const agent = createAgent({ model, tools, middleware: [middleware], checkpointer });
    // With a limit of 1, LangGraph runs only a step's first task.
    const maxConcurrency = setup.concurrency && Math.max(setup.concurrency, 2);
    const state = await agent.invoke(input, { configurable: { thread_id }, maxConcurrency });
    ids = (state.__interrupt__ ?? []).map(({ value }) => (value as ApprovalRequest).id);
    return ids;
  }
  return {
    say: (content, setup = usual) => go({ messages: [{ role: "user", content }] }, setup),
    answer(approved, setup = usual) {
      const decisions = ids.toReversed().map((id) => ({ id, type: approved ? "approve" : "reject" }));
      return go(new Command({ resume: approved === undefined ? "Go on." : decisions }), setup);
    },
  };
};

export const CHATS: [string, StartChat][] = isSeven
  ? [["AI SDK 7", aiSdkChat]]
  : [
      ["AI SDK 6", aiSdkChat],
      ["OpenAI Agents", openAiChat],
      ["LangChain", langChainChat],
    ];

/** What the model's latest request says of each call, in order. */
export function told({ requests }: ChatModel): string[] {
  return requests.at(-1)?.messages.flatMap(({ role, content }) => (role === "tool" ? [String(content)] : [])) ?? [];
}

export function timesSent({ requests }: ChatModel, text: string, at = -1): number {
  return JSON.stringify(requests.at(at)?.messages).split(text).length - 1;
}
