import { Agent, OpenAIProvider, RunState, run, setTracingDisabled } from "@openai/agents";
import type { Runtime } from "toolbay";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { expect, test } from "vitest";
import { keepsTheContract, REFUND, type Setup, type Stop, shop } from "../support/adapter-contract.js";
import { type ChatModel, chatModel } from "../support/chat-model.js";
import { PNG } from "../support/images.js";

setTracingDisabled(true);

async function agentOf(runtime: Runtime, { client }: ChatModel, options?: Setup["options"]) {
  const toolbay = toOpenAIAgents(runtime, options);
  const model = await new OpenAIProvider({ ...client, useResponses: false }).getModel("m");
  return { toolbay, model, agent: new Agent({ name: "desk", model: toolbay.wrapModel(model), tools: toolbay.tools }) };
}

async function converse(
  runtime: Runtime,
  model: ChatModel,
  setup: Setup = {},
  saved?: [string, boolean],
): Promise<Stop> {
  const { toolbay, agent } = await agentOf(runtime, model, setup.options);
  const state = saved && (await RunState.fromString<{ tenant: string }, typeof agent>(agent, saved[0]));
  for (const item of state?.getInterruptions() ?? []) {
    if (saved?.[1]) state?.approve(item);
    else state?.reject(item, { message: "Too much." });
  }
  const options = { ...toolbay.runOptions, context: setup.context, signal: setup.signal };
  const input = state ?? "Go.";
  const result = setup.stream
    ? await run(agent, input, { ...options, stream: true })
    : await run(agent, input, options);
  if ("completed" in result) await result.completed;
  return {
    paused: await Promise.all(result.interruptions.map((item) => toolbay.pausedCall(item, setup.context))),
    resume: (runtime, approved, setup) => converse(runtime, model, setup, [result.state.toString(), approved]),
  };
}

keepsTheContract(converse);

test("state.approve is a yes by default", async () => {
  const { runtime, hooked } = shop();
  const model = await chatModel([REFUND]);
  const { agent } = await agentOf(runtime, model);
  const { state, interruptions } = await run(agent, "Go.");
  for (const item of interruptions) state.approve(item);
  expect((await run(agent, state)).finalOutput).toBe("Done.");
  expect(hooked).toHaveLength(1);
  expect(await runtime.get(String(hooked[0]?.id))).toMatchObject({ status: "ok", decision: { by: "openai-agents" } });
});

test("a state that is run again keeps its pause, until Toolbay has a decision", async () => {
  const { runtime, hooked } = shop();
  const model = await chatModel([REFUND]);
  const { agent } = await agentOf(runtime, model);
  const again = await run(agent, (await run(agent, "Go.")).state);
  expect(again.interruptions).toHaveLength(1);
  await runtime.approvals.approve(String(hooked[0]?.id));
  expect((await run(agent, await RunState.fromString(agent, again.state.toString()))).finalOutput).toBe("Done.");
  expect([model.answers(), hooked.length]).toEqual([{ c1: "Refunded 500." }, 1]);
});

test("a yes doesn't cover arguments that were changed in the stored state", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND]);
  const saved = (await run((await agentOf(runtime, model)).agent, "Go.")).state.toString();
  const forged = saved.replace(/(cents\\+":)500/g, "$199999");
  expect(forged).not.toBe(saved);
  for (const _ of [1, 2]) await converse(runtime, model, {}, [forged, true]);
  expect(model.answers().c1).toContain("waiting for approval");
  expect(refunds).toEqual([]);
});

test("alwaysApprove doesn't cover a later call", async () => {
  const { runtime, refunds } = shop();
  const model = await chatModel([REFUND], [["c2", "pay_refund", { order: "B", cents: 1 }]]);
  const { agent } = await agentOf(runtime, model);
  const { state, interruptions } = await run(agent, "Go.");
  for (const item of interruptions) state.approve(item, { alwaysApprove: true });
  await run(agent, state);
  expect(refunds).toEqual([REFUND[2]]);
  expect(await runtime.approvals.list()).toMatchObject([{ input: { order: "B" } }]);
});

test("a wrapped model is still its own kind, and without the wrapper broken JSON runs nothing", async () => {
  const { runtime, hooked } = shop();
  const { toolbay, model } = await agentOf(runtime, await chatModel([["c1", "math_add", "{"]]));
  expect(toolbay.wrapModel(model)).toBeInstanceOf(model.constructor);
  const { interruptions } = await run(new Agent({ name: "desk", model, tools: toolbay.tools }), "Go.");
  expect(await Promise.all(interruptions.map((item) => toolbay.pausedCall(item)))).toEqual([undefined]);
  expect(hooked).toEqual([]);
});

test("images and PDFs go as parts", async () => {
  const { agent } = await agentOf(shop().runtime, await chatModel([["c1", "photo", {}]]));
  const { history } = await run(agent, "Go.");
  expect(history.find(({ type }) => type === "function_call_result")).toMatchObject({
    output: [
      { type: "input_text" },
      { type: "input_image", image: `data:image/png;base64,${PNG.toString("base64")}` },
      { type: "input_file", file: "data:application/pdf;base64,JVBERi0=" },
    ],
  });
});
