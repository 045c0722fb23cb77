import { Command, MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { AIMessage, createAgent, ToolMessage, tool, toolRetryMiddleware } from "langchain";
import type { Runtime } from "toolbay";
import { type ApprovalRequest, toLangChain } from "toolbay/langchain";
import { expect, test } from "vitest";
import { edited, keepsTheContract, REFUND, type Setup, type Stop, shop } from "../support/adapter-contract.js";
import { type Call, type ChatModel, chatModel } from "../support/chat-model.js";
import { PNG } from "../support/images.js";

for (const name of ["LANGSMITH_TRACING", "LANGCHAIN_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"]) {
  delete process.env[name];
}

const ASK = { messages: [{ role: "user", content: "Go." }] };
const THREAD = { configurable: { thread_id: "t" } };
const OTHER: Call = ["c2", "pay_refund", { order: "B", cents: 1 }];

function agentOf(runtime: Runtime, { client }: ChatModel, setup: Setup = {}, checkpointer?: MemorySaver) {
  const { tools, middleware } = toLangChain(runtime, setup.options);
  const model = new ChatOpenAI({ model: "m", apiKey: client.apiKey, configuration: client });
  return createAgent({ model, tools, middleware: [middleware], checkpointer });
}

const requestsIn = (state: object) =>
  ((state as { __interrupt__?: { value: ApprovalRequest }[] }).__interrupt__ ?? []).map(({ value }) => value);

async function converse(
  runtime: Runtime,
  model: ChatModel,
  setup: Setup = {},
  input: typeof ASK | Command = ASK,
  saver = new MemorySaver(),
): Promise<Stop> {
  const agent = agentOf(runtime, model, setup, setup.sessionless ? undefined : saver);
  const config = { ...(!setup.sessionless && THREAD), context: setup.context, signal: setup.signal };
  let state: object = {};
  if (setup.stream) {
    for await (const [mode, chunk] of await agent.stream(input, { ...config, streamMode: ["messages", "updates"] })) {
      if (mode === "updates") state = chunk;
    }
    expect(model.requests.at(-1)?.stream).toBe(true);
  } else {
    state = await agent.invoke(input, config);
  }
  const requests = requestsIn(state);
  const waiting = requests.length > 0 ? await runtime.approvals.list() : [];
  return {
    paused: requests.map(({ id }) => waiting.find((call) => call.id === id)),
    resume(runtime, approved, setup) {
      const copy = Object.assign(new MemorySaver(), structuredClone({ storage: saver.storage, writes: saver.writes }));
      const resume = requests.map(({ id }) => ({ id, type: approved ? "approve" : "reject", message: "Too much." }));
      return converse(runtime, model, setup, new Command({ resume }), copy);
    },
  };
}

keepsTheContract(converse);

async function paused(...turns: Call[][]) {
  const opened = shop();
  const model = await chatModel(...turns);
  const agent = agentOf(opened.runtime, model, {}, new MemorySaver());
  const resume = async (resume: unknown) => requestsIn(await agent.invoke(new Command({ resume }), THREAD));
  return { ...opened, model, resume, requests: requestsIn(await agent.invoke(ASK, THREAD)) };
}

test("an interrupt shows the call, and the thread is its session", async () => {
  const { requests, hooked } = await paused([["c1", "pay_refund", { order: "A", cents: "500" }]]);
  const id = hooked[0]?.id;
  expect(requests).toMatchObject([{ type: "tool_approval", id, tool_call_id: "c1", args: { order: "A", cents: 500 } }]);
  expect(hooked[0]?.sessionId).toBe("t");
});

test("a yes counts only for the call that it names, so one that is sent twice doesn't approve the next", async () => {
  const { requests, resume, refunds } = await paused([REFUND], [OTHER]);
  for (const vague of [true, "yes", { type: "approve" }]) expect(await resume(vague)).toEqual(requests);
  const yes = { type: "approve", id: requests[0]?.id };
  expect(await resume(yes)).toMatchObject([{ args: OTHER[2] }]);
  expect(await resume(yes)).toMatchObject([{ args: OTHER[2] }]);
  expect(refunds).toEqual([REFUND[2]]);
});

test("an edit is validated, and a bad one asks again", async () => {
  const { requests, resume, model } = await paused([REFUND]);
  const edit = (args: object) => resume({ type: "edit", id: requests[0]?.id, edited_action: { args } });
  expect(await edit({ order: "A" })).toMatchObject([{ description: expect.stringContaining("cents") }]);
  expect(await edit({ order: "A", cents: 9 })).toEqual([]);
  expect(model.answers()).toEqual({ c1: edited(9) });
});

test("two calls of a turn get an answer each", async () => {
  const { requests, resume, refunds, model } = await paused([REFUND, OTHER]);
  const answers = requests.map(({ id, tool_call_id }) => ({ id, type: tool_call_id === "c2" ? "approve" : "reject" }));
  expect(answers).toHaveLength(2);
  expect(await resume(answers)).toEqual([]);
  expect(model.answers()).toEqual({ c1: expect.stringContaining("denied"), c2: "Refunded 1." });
  expect(refunds).toEqual([OTHER[2]]);
});

test("in a graph's own ToolNode, where calls share their resume values, each yes reaches its own call", async () => {
  const { runtime, refunds } = shop();
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("tools", new ToolNode(toLangChain(runtime).tools))
    .addEdge("__start__", "tools")
    .compile({ checkpointer: new MemorySaver() });
  const tool_calls = [REFUND, OTHER].map(([id, name, args]) => ({ id, name, args: args as object }));
  let state = await graph.invoke({ messages: [new AIMessage({ content: "", tool_calls })] }, THREAD);
  const answers = (await runtime.approvals.list()).map(({ id, input }) => ({
    id,
    type: (input as { order: string }).order === "B" ? "approve" : "reject",
  }));
  for (let round = 0; round < 3 && requestsIn(state).length > 0; round++) {
    state = await graph.invoke(new Command({ resume: answers }), THREAD);
  }
  expect(state.messages.slice(1)).toMatchObject([{ status: "error" }, { status: "success" }]);
  expect(refunds).toEqual([OTHER[2]]);
});

test("with no checkpointer, or no graph, a gated call is parked and the model is told", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND]);
  await agentOf(runtime, model).invoke(ASK, THREAD);
  expect(model.answers().c1).toContain("waiting for approval");
  const [add, refund] = toLangChain(runtime).tools;
  expect(await refund?.invoke(OTHER[2])).toContain("waiting for approval");
  expect(await add?.invoke({ a: "1", b: 2 })).toBe('{"sum":3}');
  expect(refunds).toEqual([]);
});

test("progress arrives on the custom stream while the tool runs", async () => {
  const { runtime, heard } = shop();
  const agent = agentOf(runtime, await chatModel([["c1", "count", {}]]));
  const progress: unknown[] = [];
  for await (const chunk of await agent.stream(ASK, { streamMode: "custom" })) {
    progress.push(chunk);
    heard.release();
  }
  const event = { type: "tool_event", name: "count", tool_call_id: "c1", kind: "step" };
  expect(progress).toMatchObject([1, 2].map((n) => ({ ...event, data: { n } })));
});

test("errors are flagged, callbacks receive each call once, and media follows the turn's answers", async () => {
  const model = await chatModel([
    ["c1", "photo", {}],
    ["c2", "math_add", {}],
  ]);
  let starts = 0;
  const callbacks = [{ handleToolStart: () => void starts++, awaitHandlers: true }];
  const { messages } = await agentOf(shop().runtime, model).invoke(ASK, { callbacks });
  expect(messages.filter((message) => ToolMessage.isInstance(message))).toMatchObject([
    { status: "success" },
    { status: "error", artifact: { status: "error" } },
  ]);
  expect(starts).toBe(2);
  expect(messages).toHaveLength(5);
  const url = `data:image/png;base64,${PNG.toString("base64")}`;
  expect(model.requests[1]?.messages.slice(2)).toMatchObject([
    { role: "tool" },
    { role: "tool" },
    { role: "user", content: [{ type: "text" }, { image_url: { url } }, { type: "file" }] },
  ]);
});

test.each([
  ["goes to the model", [], "No signal."],
  ["is retried by other middleware", [toolRetryMiddleware({ initialDelayMs: 0 })], "Sunny."],
])("an exception in one of the app's other tools %s", async (_, others, told) => {
  let tries = 0;
  const forecast = () => (tries++ === 0 ? Promise.reject(new Error("No signal.")) : "Sunny.");
  const weather = tool(forecast, { name: "weather", description: "Forecasts.", schema: { type: "object" } });
  const { client, answers } = await chatModel([["c1", "weather", {}]]);
  const { tools, middleware } = toLangChain(shop().runtime);
  const model = new ChatOpenAI({ model: "m", apiKey: client.apiKey, configuration: client });
  await createAgent({ model, tools: [...tools, weather], middleware: [...others, middleware] }).invoke(ASK);
  expect(answers().c1).toContain(told);
});

test("the answer to an unknown name stays in the history", async () => {
  const model = await chatModel([["c1", "math_ad", {}]]);
  const agent = agentOf(shop().runtime, model, {}, new MemorySaver());
  await agent.invoke(ASK, THREAD);
  await agent.invoke(ASK, THREAD);
  expect(model.requests).toHaveLength(3);
  expect(model.answers().c1).toContain("Nearest: math_add");
});
