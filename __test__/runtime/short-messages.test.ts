// The messages that cross as numbers must say what their JSON would. Listeners and `get` always get the JSON.

import { type Annotations, type CallOptions, defineTool, type ToolCall } from "toolbay";
import { expect, test } from "vitest";
import { z } from "zod";
import { open } from "../support/runtime.js";

const input = z.object({ n: z.number(), unit: z.string().default("é") });
const chatCall = (id: string, name: string, text: string) => ({
  id,
  type: "function",
  function: { name, arguments: text },
});

const cases: [Annotations, CallOptions][] = [
  [{}, {}],
  [{ readOnly: true, openWorld: false }, { sessionId: "s" }],
  [
    { destructive: false, idempotent: true },
    { tenantId: "t", userId: "ü" },
  ],
  [{ readOnly: false, destructive: true, idempotent: false, openWorld: true }, { runId: "r" }],
];

test.each(cases)("a hook is shown what a listener is, with %j and %j", async (annotations, identity) => {
  const [shown, heard]: [ToolCall[], object[]] = [[], []];
  const onToolCall = (call: ToolCall) => void shown.push(call);
  const execute = () => "page";
  const runtime = open({
    tools: [defineTool({ name: "a.b", input, annotations, resultTrust: "untrusted", execute })],
    onToolCall,
  });
  runtime.on("tool_call", ({ type: _type, seq: _seq, ...call }) => void heard.push(call, call));
  const options = { ...identity, onToolCall };
  await runtime.call({ name: "a.b", arguments: '{"n":"1"}' }, options);
  await runtime.provider("openai-chat").respond({ tool_calls: [chatCall("c", "a_b", '{"n":2,"unit":"m"}')] }, options);
  expect(shown).toStrictEqual(heard);
  expect(shown.map((call) => [call.input, call.trust])).toEqual([
    ...Array(2).fill([{ n: 1, unit: "é" }, "trusted"]),
    ...Array(2).fill([{ n: 2, unit: "m" }, "untrusted"]),
  ]);
});

test.each([{ a: [1, "é"] }, 'two\n"lines"', null, undefined])(
  "a result of %j is the one that is kept",
  async (value) => {
    for (const resultTrust of ["trusted", "untrusted"] as const) {
      const runtime = open({ tools: [defineTool({ name: "t", resultTrust, execute: () => value })], onToolCall() {} });
      const { results } = await runtime.provider("openai-chat").respond({ tool_calls: [chatCall("c", "t", "{}")] });
      results.push(await runtime.call({ name: "t" }), await runtime.call({ name: "t", callId: "d" }));
      for (const result of results) {
        expect(result.value).toBe(value);
        expect(result).toStrictEqual(await runtime.get(result.id));
      }
    }
  },
);

test("a hook that changes its input changes nothing for the tool", async () => {
  const runtime = open({
    tools: [
      defineTool({ name: "zod", input, execute: ({ n }) => n }),
      defineTool({ name: "json", input: { type: "object" }, execute: ({ n }) => n }),
    ],
    onToolCall: (call) => void Object.assign(call.input as object, { n: 2 }),
  });
  for (const name of ["zod", "json"]) expect((await runtime.call({ name, arguments: { n: 1 } })).value).toBe(1);
});
