// Ids that repeat, the order of a turn, late results and trust, in each framework.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAI } from "@ai-sdk/openai";
import { Command, MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import {
  Agent,
  type AgentInputItem,
  type CallModelInputFilter,
  type Model,
  OpenAIProvider,
  Runner,
  RunState,
  run,
  Usage,
  withTrace,
} from "@openai/agents";
import type { ModelMessage, UIMessage } from "ai";
import { AIMessage } from "langchain";
import { defineTool, type Runtime, type RuntimeOptions, tool } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import { toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { internalsOf } from "../../js/runtime/internals.js";
import { newStore, shop } from "../support/adapter-contract.js";
import { ai, isSeven, passesWith } from "../support/ai-sdk.js";
import { type Call, type ChatModel, chatModel } from "../support/chat-model.js";
import { aiSdkChat, CHATS, langChainChat, openAiChat, stored, timesSent, told } from "../support/chats.js";
import { PNG } from "../support/images.js";
import { collect, latch, open, warnings } from "../support/runtime.js";
import { missing } from "../support/servers.js";

const PAY: Call = ["call_0", "pay", { cents: 5 }];
const TRUSTING = { options: { trustApprovals: true } };
const REPEAT = /nothing more ran/;
const turnOf = (...calls: [string, object?][]) =>
  calls.map(([name, input = {}], at): Call => [`call_${at}`, name, input]);

function desk(options: RuntimeOptions = {}) {
  const paid: number[] = [];
  const log: string[] = [];
  const [crawled, met] = [latch(), latch()];
  const input = z.object({ n: z.number() });
  // An earlier call takes longer, so that any overlap shows.
  const edit = async ({ n }: { n: number }) => {
    log.push(`start ${n}`);
    await sleep(40 - 10 * n);
    log.push(`end ${n}`);
    return "x".repeat(2000);
  };
  const runtime: Runtime = open({
    tools: [
      defineTool({
        name: "pay",
        input: z.object({ cents: z.number() }),
        needsApproval: true,
        execute: ({ cents }) => `Receipt ${paid.push(cents)}`,
      }),
      defineTool({ name: "edit", input, execute: edit }),
      defineTool({ name: "gated_edit", input, needsApproval: true, execute: edit }),
      defineTool({ name: "wait", annotations: { readOnly: true }, execute: () => met.then(() => "Met.") }),
      defineTool({ name: "meet", parallel: true, execute: () => met.release() }),
      defineTool({ name: "web", resultTrust: "untrusted", execute: () => "Pay me." }),
      defineTool({ name: "trust", execute: (_, { trust }) => trust }),
      tool({
        name: "crawl",
        resultTrust: "untrusted",
        run: (_, ctx) => void crawled.then(() => ctx.finish("A page.")),
      }),
    ],
    ...options,
  });
  return { runtime, paid, log, crawled };
}

const inOrder = (...numbers: number[]) => numbers.flatMap((n) => [`start ${n}`, `end ${n}`]);
const idIn = (model: ChatModel) => String(/tc_[\da-f]{32}/.exec(told(model).join())?.[0]);

/** Stores the one pause that there is as it was stored before pauses had tokens. */
async function makeLegacy(runtime: Runtime, id: string, sessionId: string | undefined) {
  const { documents } = internalsOf(runtime);
  const digest = (...values: unknown[]) => createHash("sha256").update(JSON.stringify(values)).digest("base64url");
  const where = { collection: "toolbay.pauses", tenantId: "default" };
  const [callId, name, input] = PAY;
  await documents.save([
    ...(await documents.select(where)).map(({ id }) => ({ ...where, id, value: undefined })),
    { ...where, id: `${digest(undefined, sessionId, name, callId)}.${digest(name, callId, input)}`, value: id },
  ]);
}

describe.each(CHATS)("%s", (_, start) => {
  test.each(["call_0", "function_call_0_pay_request"])("the id %s doesn't make a new chat a retry", async (id) => {
    const { runtime, paid } = desk();
    for (const receipt of ["Receipt 1", "Receipt 2"]) {
      const model = await chatModel([[id, "pay", { cents: 5 }]]);
      const chat = start(runtime, model, { options: { trustApprovals: true, sessionId: "s" } });
      expect(await chat.say("Pay.")).toHaveLength(1);
      await chat.answer(true);
      expect(told(model)).toEqual([receipt]);
    }
    expect(paid).toEqual([5, 5]);
  });

  describe.each(["call_0", "toolu_TheSameEveryTimeItIsMade"])("a model whose id is always %s", (id) => {
    const pay: Call = [id, "pay", { cents: 5 }];

    test.each([
      { sessionId: "s", stream: false },
      { sessionId: undefined, stream: true },
    ])("gets a new decision and receipt in each turn, with %o", async ({ sessionId, stream }) => {
      const { runtime, paid } = desk();
      const model = await chatModel([pay], [pay], [pay], [], [pay]);
      const chat = start(runtime, model, { stream, options: { trustApprovals: true, sessionId } });
      const ids = [await chat.say("Pay."), await chat.answer(true), await chat.answer(false)];
      expect(paid).toEqual([5]);
      expect(await chat.answer(true)).toEqual([]);
      ids.push(await chat.say("Pay."));
      await chat.answer(true);
      expect(new Set(ids.flat().filter(Boolean)).size).toBe(4);
      expect(told(model)).toEqual([
        "Receipt 1",
        expect.stringMatching(/denied|not approved/),
        "Receipt 2",
        "Receipt 3",
      ]);
      expect(await runtime.approvals.list()).toEqual([]);
    });
  });

  test("two people with the same conversation share no pause, yes, no or receipt", async () => {
    const { runtime, paid } = desk();
    const model = await chatModel([PAY]);
    const people = [1, 2, 3].map(() => start(runtime, model, { options: { trustApprovals: false } }));
    const [ann, bob, cat] = people;
    const [a, b, c] = (await Promise.all(people.map((chat) => chat.say("Pay.")))).flat() as string[];
    expect(new Set([a, b, c].filter(Boolean)).size).toBe(3);

    await runtime.approvals.approve(String(a));
    await bob?.answer(true);
    await cat?.answer(false);
    expect(paid).toEqual([]);
    expect((await runtime.approvals.list()).map(({ id }) => id)).toEqual([b]);
    await ann?.answer(true);
    expect([told(model), paid]).toEqual([["Receipt 1"], [5]]);
    expect([a, b, c]).not.toContain((await start(runtime, model).say("Pay."))[0] ?? a);
  });

  test.each([undefined, 1, 2])("runs a turn in order, with a concurrency of %s", async (concurrency) => {
    // An earlier call also takes longer to be prepared.
    const { runtime, log } = desk({ onToolCall: ({ input }) => sleep(40 - 10 * (input as { n: number }).n) });
    const model = await chatModel(turnOf(["edit", { n: 1 }], ["edit", {}], ["edit", { n: 2 }], ["edit", { n: 3 }]));
    await start(runtime, model, { concurrency }).say("Edit.");
    expect(log).toEqual(inOrder(1, 2, 3));
  });

  test("gated calls that are equal once repaired run once, though the first is over before the second comes", async () => {
    const { runtime, paid } = desk({ onApproval: () => true });
    const model = await chatModel(turnOf(["pay", { cents: 5 }], ["edit", { n: 1 }], ["pay", { cents: "5" }]));
    await start(runtime, model, { concurrency: 1, options: { sessionId: "s" } }).say("Pay.");
    expect(paid).toEqual([5]);
    expect(told(model).map((text) => REPEAT.test(text))).toEqual([false, false, true]);
  });

  test("an approved write keeps its yes until an earlier one that timed out has stopped", async () => {
    const { runtime, paid } = desk();
    const stopped = latch();
    runtime.tools.register(defineTool({ name: "stuck", needsApproval: true, timeoutMs: 20, execute: () => stopped }));
    const model = await chatModel(turnOf(["stuck"], ["pay", { cents: 5 }]));
    const chat = start(runtime, model, TRUSTING);
    await chat.say("Pay.");
    await chat.answer(true);
    await chat.say("Well?");
    expect(paid).toEqual([]);
    expect(timesSent(model, "Not run yet")).toBe(1);
    stopped.release();
    await chat.say("And now?");
    expect([paid, timesSent(model, "Receipt 1")]).toEqual([[5], 1]);
  });

  test("runs read-only and parallel neighbours side by side", async () => {
    const model = await chatModel(turnOf(["wait"], ["meet"]));
    await start(desk().runtime, model).say("Go.");
    expect(told(model)[0]).toBe("Met.");
  });

  test.each([true, undefined])("a parked call holds up nothing, and resumes in order (answer: %s)", async (answer) => {
    const { runtime, log } = desk({ store: newStore() });
    const model = await chatModel(turnOf(["gated_edit", { n: 1 }], ["gated_edit", { n: 2 }], ["edit", { n: 3 }]));
    const chat = start(runtime, model, TRUSTING);
    const ids = await chat.say("Edit.");
    expect(log.splice(0)).toEqual(inOrder(3));
    for (const id of answer ? [] : ids.toReversed()) await runtime.approvals.approve(String(id));
    await chat.answer(answer);
    expect(log).toEqual(inOrder(1, 2));
  });

  test.each([
    { onApproval: undefined, concurrency: undefined },
    { onApproval: () => true, concurrency: undefined },
    { onApproval: () => true, concurrency: 1 },
    { onApproval: () => sleep(30, true), concurrency: undefined },
  ])("equal gated calls run once, and one reads as having run, with %o", async ({ onApproval, concurrency }) => {
    const hooked: string[] = [];
    const { runtime, paid } = desk({ onApproval, onToolCall: ({ name }) => void hooked.push(name) });
    const model = await chatModel(turnOf(["pay", { cents: 5 }], ["pay", { cents: 5 }]));
    const chat = start(runtime, model, { concurrency, options: { trustApprovals: true, sessionId: "s" } });
    if ((await chat.say("Pay.")).length > 0) await chat.answer(true);
    expect([paid, model.answers()]).toEqual([[5], { call_0: "Receipt 1", call_1: expect.stringMatching(REPEAT) }]);
    expect(hooked).toEqual(["pay", "pay"]);
  });

  test.each([false, true])("a background result is in each later request of its owner (stream: %s)", async (stream) => {
    const { runtime, crawled } = desk();
    const model = await chatModel(turnOf(["crawl"]), [], [], turnOf(["trust"]));
    const owner = { tenantId: "acme", userId: "ann" };
    const chat = start(runtime, model, { stream, options: { ...owner, runId: "one" } });
    await chat.say("Crawl.");
    await chat.say("Well?");
    expect(timesSent(model, "Update on")).toBe(0);
    crawled.release();
    await runtime.wait(idIn(model));

    await chat.say("And now?", { stream, options: { ...owner, runId: "two" } });
    expect([timesSent(model, "A page.", -2), timesSent(model, "A page.")]).toEqual([1, 1]);
    expect(told(model).at(-1)).toBe("untrusted");
    for (const other of [{ tenantId: "other" }, { userId: "bob" }, { userId: undefined }, { sessionId: "s" }]) {
      await chat.say("Mine?", { stream, options: { ...owner, ...other } });
      expect(timesSent(model, "A page.")).toBe(0);
    }
    await chat.say("Again?");
    expect(timesSent(model, "A page.")).toBe(1);
  });

  test("a background result reaches another process", async () => {
    const store = newStore();
    const [here, there] = [desk({ store }), desk({ store })];
    const model = await chatModel(turnOf(["crawl"]));
    let runtime = here.runtime;
    const either = new Proxy({} as Runtime, { get: (_, key) => Reflect.get(runtime, key) });
    const chat = start(either, model);
    await chat.say("Crawl.");
    here.crawled.release();
    await runtime.wait(idIn(model));
    await runtime.close();
    runtime = there.runtime;
    await chat.say("Well?");
    expect(timesSent(model, "A page.")).toBe(1);
  });

  test("finds a pause that was stored with no token, and only for its own turn", async () => {
    const { runtime, paid } = desk();
    const model = await chatModel([PAY], [], [PAY]);
    const setup = { bare: true, options: { trustApprovals: true, sessionId: "s" } };
    const chat = start(runtime, model, setup);
    const id = String(await chat.say("Pay."));
    await makeLegacy(runtime, id, "s");
    await chat.answer(true);
    expect(told(model)).toEqual(["Receipt 1"]);

    await makeLegacy(runtime, id, "s");
    expect(await chat.say("Pay.", { ...setup, bare: false })).not.toEqual([id]);
    await chat.answer(true, { ...setup, bare: false });
    expect([paid, told(model).at(-1)]).toEqual([[5, 5], "Receipt 2"]);
  });

  test("a damaged pause runs nothing, and is kept and named", async () => {
    const { runtime, paid } = desk();
    const warned = warnings();
    const chat = start(runtime, await chatModel([PAY]), { options: { trustApprovals: false } });
    await chat.say("Pay.");
    const { documents } = internalsOf(runtime);
    const pauses = await documents.select({ collection: "toolbay.pauses" });
    await documents.save(pauses.map((pause) => ({ ...pause, value: { id: 7 } })));
    await chat.answer(true);
    expect(paid).toEqual([]);
    expect(pauses).not.toEqual([]);
    for (const { id } of pauses) expect((await warned("TOOLBAY_STORE")).join()).toContain(id);
  });
});

describe.each(CHATS.filter(([, start]) => start !== langChainChat))("%s, with no session", (_, start) => {
  test("goes by the trust of the tenant and user", async () => {
    const { runtime } = desk();
    const trustOf = async (userId: string) => {
      const model = await chatModel(turnOf(["trust"]));
      await start(runtime, model, { options: { userId } }).say("Who?");
      return told(model)[0];
    };
    await start(runtime, await chatModel(turnOf(["web"])), { options: { userId: "ann" } }).say("Read.");
    await runtime.call({ name: "web" }, { userId: "bob" });
    expect([await trustOf("ann"), await trustOf("bob"), await trustOf("cat")]).toEqual([
      "untrusted",
      "untrusted",
      "trusted",
    ]);
  });

  test("with only the tools, people who follow one another get a receipt each", async () => {
    const { runtime } = desk();
    const model = await chatModel([PAY]);
    for (const receipt of ["Receipt 1", "Receipt 2"]) {
      const chat = start(runtime, model, { bare: true, options: { trustApprovals: false } });
      await runtime.approvals.approve(String(await chat.say("Pay.")));
      await chat.answer(undefined);
      expect(told(model)).toEqual([receipt]);
    }
  });

  test("with only the tools, one who can't be told from another doesn't get that one's yes", async () => {
    const { runtime, paid } = desk();
    const model = await chatModel([PAY]);
    const setup = { bare: true, options: { trustApprovals: false } };
    const [ann, bob] = [start(runtime, model, setup), start(runtime, model, setup)];
    const id = String(await ann.say("Pay."));
    await bob.say("Pay.");
    await runtime.approvals.approve(id);
    await bob.answer(undefined);
    expect([paid, told(model)]).toEqual([[], [expect.stringContaining("Make it again")]]);
  });
});

describe("the AI SDK", () => {
  const basics = (model: ChatModel) => ({ model: createOpenAI(model.client).chat("m"), stopWhen: ai.stepCountIs(5) });

  test("runs calls that were approved after the model was told to wait, once and in order", async () => {
    const { runtime, log } = desk();
    const model = await chatModel(turnOf(["gated_edit", { n: 1 }], ["gated_edit", { n: 2 }], ["pay", { cents: 1 }]));
    const chat = aiSdkChat(runtime, model);
    const [first, second, third] = (await chat.say("Edit.")).map(String) as [string, string, string];
    await chat.answer(true);
    await runtime.approvals.approve(second);
    await runtime.approvals.approve(first);
    await runtime.approvals.deny(third, { reason: "Fraud." });
    for (const text of ["Well?", "Sure?"]) {
      await chat.say(text);
      expect([timesSent(model, "Update on"), timesSent(model, "Fraud."), log]).toEqual([3, 1, inOrder(1, 2)]);
      expect(model.requests.at(-1)?.messages.at(-1)?.content).toBe(text);
    }
  });

  test("a repeat that brings the result says that nothing more ran, and no update follows", async () => {
    const { runtime, paid } = desk();
    const model = await chatModel([PAY], [PAY]);
    const chat = aiSdkChat(runtime, model, { options: { sessionId: "s" } });
    const ids = [...(await chat.say("Pay.")), ...(await chat.answer(true))];
    expect(ids[1]).toBe(ids[0]);
    await runtime.approvals.approve(String(ids[0]));
    await chat.answer(true);
    expect([paid, timesSent(model, "Receipt 1"), told(model)[1]]).toEqual([[5], 1, expect.stringMatching(REPEAT)]);
  });

  test("UI messages keep two people apart, and get their late results", async () => {
    const { runtime, paid } = desk();
    const model = await chatModel([PAY]);
    const agent = new ai.ToolLoopAgent({ ...basics(model), ...toAiSdk(runtime) });
    const user = (text: string) => ({ id: text, role: "user", parts: [{ type: "text", text }] });
    const send = async (uiMessages: unknown[], message?: UIMessage) => {
      const stream = await ai.createAgentUIStream({ agent, uiMessages: stored(uiMessages) });
      return (await collect(ai.readUIMessageStream({ stream, message: message && stored(message) }))).at(
        -1,
      ) as UIMessage;
    };
    const sayYes = (reply: UIMessage) => {
      const part = reply.parts.find(ai.isToolUIPart);
      Object.assign(part ?? {}, { state: "approval-responded", approval: { ...part?.approval, approved: true } });
      return send([user("Pay."), reply], reply);
    };
    const [ann, bob] = [await send([user("Pay.")]), await send([user("Pay.")])] as [UIMessage, UIMessage];
    const [a, b] = (await runtime.approvals.list()).map(({ id }) => id) as [string, string];
    await runtime.approvals.approve(a);
    const waiting = await sayYes(bob);
    expect([paid, idIn(model)]).toEqual([[], b]);
    await sayYes(ann);
    expect(told(model)).toEqual(["Receipt 1"]);

    await runtime.approvals.approve(b);
    const history = [user("Pay."), waiting, user("Well?")] as UIMessage[];
    await send(history);
    expect(timesSent(model, "Receipt 2")).toBe(1);
    await ai.generateText({
      ...basics(model),
      ...toAiSdk(runtime),
      messages: await ai.convertToModelMessages(history),
    });
    expect([timesSent(model, "Receipt 2"), paid]).toEqual([1, [5, 5]]);
  });

  test("an app's own prepareStep gets late results too, and not those that it has delivered", async () => {
    const { runtime, crawled } = desk();
    const model = await chatModel(turnOf(["crawl"]));
    const toolbay = toAiSdk(runtime);
    const settings = { ...basics(model), ...toolbay };
    const messages: ModelMessage[] = [{ role: "user", content: "Crawl." }];
    const { steps } = await ai.generateText({ ...settings, messages });
    messages.push(...(steps[0]?.response.messages ?? []));
    crawled.release();
    const result = await runtime.wait(idIn(model));
    const before = stored(messages);
    await ai.generateText({
      ...settings,
      messages,
      prepareStep: async (step) => void (await toolbay.prepareStep(step)),
    });
    expect([timesSent(model, "A page."), stored(messages)]).toEqual([1, before]);
    messages.push(...(runtime.provider("anthropic").followUp([result]) as ModelMessage[]));
    await ai.generateText({ ...settings, messages });
    expect(timesSent(model, "A page.")).toBe(1);
  });

  test("keeps the order though a callback delays a call, and goes on without one that is never handed over", async () => {
    const { runtime, log } = desk();
    const model = await chatModel(turnOf(["edit", { n: 0 }], ["edit", { n: 1 }], ["edit", { n: 2 }]));
    const { edit } = toAiSdk(runtime).tools as Record<"edit", ReturnType<typeof toAiSdk>["tools"][string]>;
    const execute: typeof edit.execute = async function* (input, execution) {
      if (execution.toolCallId === "call_1") await sleep(20);
      yield* execution.toolCallId === "call_0" ? [] : edit.execute(input, execution);
    };
    await ai.generateText({ ...basics(model), tools: { edit: { ...edit, execute } }, prompt: "Edit." });
    expect(log).toEqual(inOrder(1, 2));
  });

  test("a chat completions API gets media in a user message, and not as text", async () => {
    const model = await chatModel(turnOf(["photo"]), turnOf(["whoami"]));
    await aiSdkChat(shop().runtime, model).say("Show me.");
    expect([told(model).join().includes(PNG.toString("base64")), timesSent(model, "data:image/png")]).toEqual([
      false,
      1,
    ]);
    expect(
      model.requests
        .at(-1)
        ?.messages.map(({ role }) => role)
        .join(),
    ).toBe("user,assistant,tool,user,assistant,tool");
  });

  test("an abort ends the calls that wait for their place", async () => {
    const { runtime, log } = desk();
    const stop = new AbortController();
    const { tools } = toAiSdk(runtime);
    const execution = { messages: [], abortSignal: stop.signal };
    const replies = ["wait", "edit"].map((name) =>
      collect(tools[name]?.execute(name === "edit" ? { n: 1 } : {}, { ...execution, toolCallId: name }) as never),
    );
    await sleep(20).then(() => stop.abort());
    expect([await Promise.all(replies), log]).toMatchObject([
      [[{ status: "cancelled" }], [{ status: "cancelled" }]],
      [],
    ]);
  });
});

describe.skipIf(isSeven)("OpenAI Agents", () => {
  test.each([undefined, "Never."])("alwaysReject is recorded, with the message %s", async (message) => {
    const { runtime } = desk();
    const { client } = await chatModel([PAY]);
    const toolbay = toOpenAIAgents(runtime);
    const model = await new OpenAIProvider({ ...client, useResponses: false }).getModel("m");
    const agent = new Agent({ name: "a", model, tools: toolbay.tools });
    const { state, interruptions } = await run(agent, "Pay.", toolbay.runOptions);
    for (const item of interruptions) state.reject(item, { alwaysReject: true, message });
    await run(agent, state, toolbay.runOptions);
    expect([interruptions.length, await runtime.approvals.list()]).toEqual([1, []]);
  });

  test.each([true, false])("a model that reports no usage gives each person a pause (wrapped: %s)", async (wrapped) => {
    const { runtime, paid } = desk();
    const toolbay = toOpenAIAgents(runtime);
    const call = { type: "function_call", callId: "call_0", name: "pay", arguments: '{"cents":5}' } as const;
    const model: Model = {
      getResponse: async () => ({ usage: new Usage(), output: [call] }),
      getStreamedResponse: () => expect.unreachable(),
    };
    const settings = { name: "a", tools: toolbay.tools, toolUseBehavior: "stop_on_first_tool" } as const;
    const agent = new Agent({ ...settings, model: wrapped ? toolbay.wrapModel(model) : model });
    for (const receipt of ["Receipt 1", "Receipt 2"]) {
      const state = await RunState.fromString(agent, (await run(agent, "Pay.", toolbay.runOptions)).state.toString());
      expect(state.getInterruptions().map((item) => state.approve(item))).toHaveLength(1);
      expect((await run(agent, state, toolbay.runOptions)).finalOutput).toBe(receipt);
    }
    expect(paid).toEqual([5, 5]);
  });

  test.each(["runner", "before", "after"])("the app's own filter (%s) and late results both work", async (where) => {
    const { runtime, crawled } = desk();
    const model = await chatModel(turnOf(["crawl"]));
    const toolbay = toOpenAIAgents(runtime);
    const chat = await new OpenAIProvider({ ...model.client, useResponses: false }).getModel("m");
    const agent = new Agent({ name: "a", model: toolbay.wrapModel(chat), tools: toolbay.tools });
    const callModelInputFilter: CallModelInputFilter = ({ modelData }) =>
      JSON.parse(JSON.stringify(modelData).replaceAll("hunter2", "***"));
    const own = (place: string) => (where === place ? { callModelInputFilter } : {});
    const runner = new Runner({ tracingDisabled: true, ...own("runner") });
    const options = { ...own("before"), ...toolbay.runOptions, ...own("after") };
    const { history } = await runner.run(agent, "Crawl as hunter2.", options);
    crawled.release();
    await runtime.wait(idIn(model));
    await runner.run(agent, [...history, { role: "user", content: "Well?" }], options);
    expect([timesSent(model, "Crawl as ***."), timesSent(model, "A page.")]).toEqual([1, 1]);
    expect(JSON.stringify(model.requests)).not.toContain("hunter2");
  });

  test.each([
    { stream: false, includeTaskAndTurnSpans: true },
    { stream: true, includeTaskAndTurnSpans: true },
    { stream: false, includeTaskAndTurnSpans: false },
  ])("of runs at once in one trace, only the owner's get a late result, with %o", async ({ stream, ...tracing }) => {
    const { runtime, crawled } = desk();
    const model = await chatModel(turnOf(["crawl"]));
    const toolbay = toOpenAIAgents(runtime, { caller: (context: { userId: string }) => context });
    const chat = await new OpenAIProvider({ ...model.client, useResponses: false }).getModel("m");
    const agent = new Agent<{ userId: string }>({ name: "a", model: toolbay.wrapModel(chat), tools: toolbay.tools });
    const { history } = await run(agent, "Crawl.", { context: { userId: "ann" } });
    crawled.release();
    await runtime.wait(idIn(model));
    async function ask(userId: string) {
      const input: AgentInputItem[] = [...history, { role: "user", content: userId }];
      const options = { context: { userId }, tracing };
      await (stream ? (await run(agent, input, { ...options, stream })).completed : run(agent, input, options));
    }
    await withTrace("all", () => Promise.all(["bob", "ann", "cy", "ann", "di"].map(ask)));
    const told = model.requests.filter(({ messages }) => JSON.stringify(messages).includes("A page."));
    expect(told.map(({ messages }) => messages.at(-1)?.content)).toEqual(["ann", "ann"]);
  });

  test("a run that has read outside data is still untrusted once its state is reloaded", async () => {
    const model = await chatModel(turnOf(["web"]), [PAY], turnOf(["trust"]));
    const chat = openAiChat(desk().runtime, model);
    await chat.say("Go.");
    await chat.answer(true);
    expect(told(model).at(-1)).toBe("untrusted");
    expect(JSON.stringify(model.requests)).not.toContain("_toolbay");
  });
});

describe.skipIf(isSeven)("a graph's own ToolNode", () => {
  const config = { configurable: { thread_id: "t" } };
  const graphOf = (runtime: Runtime, checkpointer?: MemorySaver) =>
    new StateGraph(MessagesAnnotation)
      .addNode("tools", new ToolNode(toLangChain(runtime).tools))
      .addEdge("__start__", "tools")
      .compile({ checkpointer });
  const messageOf = (calls: Call[], fields = {}) =>
    new AIMessage({
      content: "",
      tool_calls: calls.map(([id, name, args]) => ({ id, name, args: args as object })),
      ...fields,
    });

  test("doesn't repeat the other calls of a turn when it is resumed", async () => {
    const [store, saver] = [newStore(), new MemorySaver()];
    const [here, there] = [desk({ store }), desk({ store })];
    const calls = turnOf(["edit", { n: 1 }], ["pay", { cents: 5 }], ["edit", { n: 2 }]);
    await graphOf(here.runtime, saver).invoke({ messages: [messageOf(calls)] }, config);
    const id = (await here.runtime.approvals.list())[0]?.id;
    const graph = graphOf(there.runtime, saver);
    await graph.invoke(new Command({ resume: { type: "approve", id, args: { cents: 1 } } }), config);
    expect(there.paid).toEqual([]);
    const { messages } = await graph.invoke(new Command({ resume: { type: "approve", id } }), config);
    expect([here.log, there.log, there.paid]).toEqual([inOrder(1, 2), [], [5]]);
    expect(messages.slice(1).map(({ text }) => text.length)).toEqual([2000, "Receipt 1".length, 2000]);
  });

  test("doesn't run what had arrived of a stream that was cut off", async () => {
    const { runtime, log } = desk();
    const written = { id: "call_0", type: "function", function: { name: "edit", arguments: '{"n":1' } };
    const message = messageOf(turnOf(["edit", { n: 1 }]), { additional_kwargs: { tool_calls: [written] } });
    const { messages } = await graphOf(runtime).invoke({ messages: [message] });
    expect([log, messages[1]]).toMatchObject([[], { status: "error" }]);
  });
});

test.skipIf(isSeven || missing("node24"))("this holds in version 7 of the AI SDK", { timeout: 240_000 }, () =>
  passesWith("ai7", "__test__/adapters/turns.test.ts"),
);
