import * as toolbay from "toolbay";
import * as agent from "toolbay/agent";
import * as compat from "toolbay/compat";
import { scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { calling, refunds } from "../support/agent.js";
import { open } from "../support/runtime.js";

const { B } = compat;

test("has all of toolbay and toolbay/agent, and three more names", () => {
  expect({ ...compat }).toEqual({ ...toolbay, ...agent, B, brainEnv: compat.brainEnv, Intelligence: agent.Agent });
  expect(B.ai.tool).toBe(toolbay.tool);
});

test("B.ai.call is one ask", async () => {
  const double = B.ai.tool
    .custom()
    .setName("double")
    .setSchema({ type: "object", properties: { n: { type: "integer" } }, required: ["n"] })
    .setExecutor((args) => args.n * 2);
  const calls = [2, 13].map((n) => ({ name: "double", arguments: { n } }));
  const model = scriptedModel([{ calls }, "Four.", calling("double", { n: 1 }), "No such tool."]);
  const result = await B.ai.call({
    model,
    message: "Double them.",
    systemPrompt: "Be brief.",
    tools: [double],
    onToolCall: ({ input }) => ({ action: (input as { n: number }).n === 13 ? "deny" : "run" }),
  });
  expect(result).toMatchObject({ text: "Four.", calls: [{ value: 4 }, { status: "denied" }] });
  expect(model.requests[0]).toMatchObject({ system: "Be brief.", prompt: "Double them." });
  expect((await B.ai.call({ model, message: "Again." })).calls[0]?.error?.code).toBe("unknown_tool");
  await expect(B.ai.call({ model, message: "Hi.", flag: "x" } as never)).rejects.toThrow(/no option flag/);
});

test("B.ai.call parks a gated call in the runtime that it is given", async () => {
  const [runtime, { refund, paid }] = [open(), refunds()];
  const model = scriptedModel([calling("refund", { cents: 5 }), "Waiting."]);
  const { calls } = await B.ai.call({ model, message: "Refund me.", tools: [refund], runtime });
  expect(paid).toEqual([]);
  await runtime.approvals.approve(calls[0]?.id as string, { resume: true });
  expect(paid).toEqual([5]);
});
