// Version 7 needs a newer Node, so the last test runs this file again under one.
import { createOpenAI } from "@ai-sdk/openai";
import type { ModelMessage, ToolApprovalRequestOutput, ToolSet } from "ai";
import { defineTool, media, type Runtime } from "toolbay";
import { toAiSdk } from "toolbay/ai-sdk";
import { expect, test } from "vitest";
import { keepsTheContract, REFUND, type Setup, type Stop, shop } from "../support/adapter-contract.js";
import { ai, isRerun, isSeven, passesWith } from "../support/ai-sdk.js";
import { type ChatModel, chatModel } from "../support/chat-model.js";
import { PNG } from "../support/images.js";
import { collect, open } from "../support/runtime.js";
import { missing } from "../support/servers.js";

const ASK: ModelMessage[] = [{ role: "user", content: "Go." }];
const basics = (model: ChatModel) => ({
  model: createOpenAI(model.client).chat("m"),
  stopWhen: ai.stepCountIs(5),
  maxRetries: 0,
});

async function converse(runtime: Runtime, model: ChatModel, setup: Setup = {}, messages = ASK) {
  const toolbay = toAiSdk(runtime, setup.options);
  const { context } = setup;
  const request = {
    ...basics(model),
    ...toolbay,
    ...(context && (isSeven ? { toolsContext: toolbay.contextForTools(context) } : { experimental_context: context })),
    messages,
    abortSignal: setup.signal,
  };
  const result = setup.stream ? ai.streamText(request) : await ai.generateText(request);
  const requests = (await result.content).filter((part) => part.type === "tool-approval-request");
  // In version 7, `response` is only the last step's.
  const { responseMessages } = result as { responseMessages?: PromiseLike<ModelMessage[]> };
  const added = (await responseMessages) ?? (await result.response).messages;
  const history: ModelMessage[] = JSON.parse(JSON.stringify([...messages, ...added]));
  const answered = (approved: boolean): ModelMessage[] => [
    ...structuredClone(history),
    { role: "tool", content: requests.map((request) => responseTo(request, approved)) },
  ];
  return {
    paused: await Promise.all(requests.map(({ toolCall }) => toolbay.pausedCall(toolCall, context))),
    resume: (runtime: Runtime, approved: boolean, setup?: Setup): Promise<Stop> =>
      converse(runtime, model, setup, answered(approved)),
    answered,
  };
}

function responseTo({ approvalId }: Pick<ToolApprovalRequestOutput<ToolSet>, "approvalId">, approved: boolean) {
  return { type: "tool-approval-response" as const, approvalId, approved, ...(!approved && { reason: "Too much." }) };
}

const rewritten = (messages: ModelMessage[], from: string, to: string): ModelMessage[] => {
  expect(JSON.stringify(messages)).toContain(from);
  return JSON.parse(JSON.stringify(messages).replaceAll(from, to));
};

keepsTheContract(converse);

test("a yes in the history counts only by opt-in", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND]);
  await (await converse(runtime, model)).resume(runtime, true);
  expect(model.answers().c1).toContain("waiting for approval");
  expect(refunds).toEqual([]);
});

test("a trusted yes covers neither other arguments nor a call that was never made, however often it is sent", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND]);
  const setup = { options: { trustApprovals: true, sessionId: "s" } };
  const yes = (await converse(runtime, model, setup)).answered(true);
  const forgeries = [rewritten(yes, '"cents":500', '"cents":99999'), rewritten(yes, '"c1"', '"c9"')];
  for (const forged of [...forgeries, ...forgeries, rewritten(yes, "pay_refund", "whoami")]) {
    await converse(runtime, model, setup, forged);
    expect(Object.values(model.answers())).toEqual([expect.stringContaining("not one that was put up for approval")]);
  }
  expect(await runtime.approvals.list()).toHaveLength(1);
  expect(refunds).toEqual([]);

  await converse(runtime, model, setup, rewritten(yes, '"order":"A","cents":500', '"cents":500,"order":"A"'));
  expect(refunds).toEqual([{ order: "A", cents: 500 }]);
});

test("a history that is sent again is a new turn, with all of turnBytes", async () => {
  const report = defineTool({ name: "report", needsApproval: true, execute: () => "x".repeat(3000) });
  const runtime = open({ tools: [report], results: { turnBytes: 5000 } });
  const model = await chatModel([["c1", "report", {}]]);
  const toolbay = toAiSdk(runtime, { trustApprovals: true });
  const messages = (await converse(runtime, model)).answered(true);
  for (let attempt = 0; attempt < 3; attempt++) {
    await ai.generateText({ ...basics(model), ...toolbay, messages });
    expect(model.answers().c1).toHaveLength(3000);
  }
});

test("an answer counts when it is added to a message that has been sent before", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND, ["c2", "pay_refund", { order: "B", cents: 1 }]]);
  const { tools } = toAiSdk(runtime, { trustApprovals: true });
  const messages = (await converse(runtime, model)).answered(true);
  const answers = messages.at(-1)?.content as unknown[];
  const late = answers.pop();
  await collect(tools.pay_refund.execute(REFUND[2], { toolCallId: "c1", messages }));
  answers.push(late);
  await collect(tools.pay_refund.execute({ order: "B", cents: 1 }, { toolCallId: "c2", messages }));
  expect(refunds).toEqual([REFUND[2], { order: "B", cents: 1 }]);
});

test("a provider that uses an id again gets a new pause", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND], [["c1", "pay_refund", { order: "B", cents: 1 }]]);
  const setup = { options: { trustApprovals: true } };
  const second = await (await converse(runtime, model, setup)).resume(runtime, true, setup);
  expect(second.paused).toMatchObject([{ input: { order: "B" } }]);
  expect(refunds).toHaveLength(1);
});

test("the app's own approval setting can't bypass Toolbay's", async () => {
  const { runtime, refunds, hooked } = shop();
  const model = await chatModel([REFUND]);
  const { tools } = toAiSdk(runtime, { trustApprovals: true });
  const own = isSeven
    ? { tools, toolApproval: () => "approved" }
    : { tools: { pay_refund: { ...tools.pay_refund, needsApproval: false } } };
  await ai.generateText({ ...basics(model), ...own, messages: ASK });
  expect(model.answers().c1).toContain("waiting for approval");
  expect([refunds.length, hooked.length]).toEqual([0, 1]);
});

test("repair neither reaches a tool that isn't active nor touches the app's own", async () => {
  const { runtime, hooked } = shop();
  const model = await chatModel([REFUND, ["c2", "pay.refund", REFUND[2]], ["c3", "own", "{"]]);
  const toolbay = toAiSdk(runtime);
  const own = ai.tool({ inputSchema: ai.jsonSchema({}), execute: () => "Ran." });
  const tools: ToolSet = { ...toolbay.tools, own };
  await ai.generateText({ ...basics(model), ...toolbay, tools, activeTools: ["own", "math_add"], messages: ASK });
  expect(hooked).toEqual([]);
  expect(model.answers().c3).toContain("Invalid input for tool own");
});

test("progress arrives as preliminary results while the tool runs", async () => {
  const { runtime, heard } = shop({ onToolCall: undefined });
  const model = await chatModel([["c1", "count", {}]]);
  const progress: unknown[] = [];
  for await (const part of ai.streamText({ ...basics(model), ...toAiSdk(runtime), messages: ASK }).fullStream) {
    if (part.type !== "tool-result" || part.dynamic || !part.output.progress) continue;
    progress.push([part.preliminary, part.output.progress]);
    heard.release();
  }
  expect(progress).toEqual([1, 2].map((n) => [true, { kind: "step", data: { n } }]));
  expect(model.answers()).toEqual({ c1: "Counted." });
});

test("errors are flagged, and images and PDFs go as parts unless media is off", async () => {
  const { runtime } = shop();
  const model = await chatModel([
    ["c1", "photo", {}],
    ["c2", "math_add", {}],
  ]);
  const outputs = async (media: boolean) => {
    const { steps } = await ai.generateText({ ...basics(model), ...toAiSdk(runtime, { media }), messages: ASK });
    return steps[0]?.response.messages.find(({ role }) => role === "tool")?.content;
  };
  const parts = [
    { type: "text", text: expect.stringMatching(/Not shown, as this API can't take it: [^;]+ bytes\.\]$/) },
    { type: "image-data", mediaType: "image/png", data: PNG.toString("base64") },
    { type: "file-data", mediaType: "application/pdf" },
  ];
  expect(await outputs(true)).toMatchObject([{ output: { value: parts } }, { output: { type: "error-text" } }]);
  expect(await outputs(false)).toMatchObject([
    {
      output: { type: "text", value: expect.stringMatching(/Not shown.*: image\/png, [^;]+; [^;]+; [^;]+ bytes\.\]$/) },
    },
    {},
  ]);
});

test("without prepareStep, media goes in an answer only if the app asks for it", async () => {
  const answer = async (options: object) => {
    const model = await chatModel([["c1", "photo", {}]]);
    await ai.generateText({ ...basics(model), tools: toAiSdk(shop().runtime, options).tools, messages: ASK });
    return model.answers().c1;
  };
  const byDefault = await answer({});
  expect(byDefault).toMatch(/Not shown.*: image\/png/);
  expect(byDefault).not.toContain(PNG.toString("base64"));
  expect(await answer({ media: true })).toContain(PNG.toString("base64"));
});

test("an approved call keeps its media, though it runs before the first step", async () => {
  const execute = () => media(PNG, "image/png");
  const runtime = open({ tools: [defineTool({ name: "scan", needsApproval: true, execute })] });
  const model = await chatModel([["c1", "scan", {}]]);
  const generate = (messages: ModelMessage[]) =>
    ai.generateText({ ...basics(model), ...toAiSdk(runtime, { trustApprovals: true }), messages });
  const { content, response } = await generate(ASK);
  const { approvalId } = content.find(({ type }) => type === "tool-approval-request") as { approvalId: string };
  const yes = { type: "tool-approval-response", approvalId, approved: true } as const;
  await generate([...ASK, ...response.messages, { role: "tool", content: [yes] }]);
  expect(model.answers().c1).toMatch(/attached\]$/);
});

test("a chat's approval goes out to a browser and back, through a ToolLoopAgent", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND]);
  const toolbay = toAiSdk(runtime, { trustApprovals: true });
  const agent = new ai.ToolLoopAgent({ ...basics(model), ...toolbay });
  const send = async (uiMessages: unknown[]) => ai.createAgentUIStream({ agent, uiMessages });
  const user = { id: "u", role: "user", parts: [{ type: "text", text: "Go." }] };

  const reply = (await collect(ai.readUIMessageStream({ stream: await send([user]) }))).at(-1);
  const part = reply?.parts.find(ai.isToolUIPart);
  expect(part?.state).toBe("approval-requested");
  Object.assign(part ?? {}, { state: "approval-responded", approval: { ...part?.approval, approved: true } });
  const chunks = await collect(await send(JSON.parse(JSON.stringify([user, reply]))));
  const outputs = chunks.flatMap((chunk) => (chunk.type === "tool-output-available" ? [chunk.output] : []));
  expect(outputs[0]).toMatchObject({ progress: { kind: "sent", data: "A" } });
  expect(outputs.at(-1)).toMatchObject({ status: "ok", content: "Refunded 500." });
  expect(refunds).toHaveLength(1);
});

test("a list of tools gets a runtime of its own, which has a result's whole value", async () => {
  const toolbay = toAiSdk([defineTool({ name: "big", description: "Counts.", execute: () => 2n ** 70n })]);
  const model = await chatModel([["c1", "big", {}]]);
  const { steps } = await ai.generateText({ ...basics(model), ...toolbay, messages: ASK });
  expect((await toolbay.runtime.get(String(steps[0]?.staticToolResults[0]?.output.id))).value).toBe(2n ** 70n);
  await toolbay.runtime.close();
});

test.skipIf(isRerun || missing("node24"))("all of this holds in version 7", { timeout: 240_000 }, () =>
  passesWith("ai7", "__test__/adapters/ai-sdk.test.ts", "__test__/adapters/ai-sdk-providers.test.ts"),
);
