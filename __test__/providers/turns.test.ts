// Turns that `respond` must not take at face value.
import { defineTool, type ProviderName } from "toolbay";
import { expect, test } from "vitest";
import { open } from "../support/runtime.js";

function desk() {
  const ran: unknown[] = [];
  const input = { type: "object", properties: { n: { type: "integer" } } };
  const tools = ["find", "browser.find", "browser_find"].map((name) =>
    defineTool({ name, input, execute: (given) => ran.push(given) }),
  );
  const runtime = open({ tools });
  const respond = (provider: ProviderName, turn: unknown) => runtime.provider(provider).respond(turn as never);
  const codes = async (provider: ProviderName, turn: unknown) =>
    (await respond(provider, turn)).results.map(({ error }) => error?.code);
  return { ran, respond, codes };
}

const written = { name: "find", arguments: "{}" };
const chatCall = (id: unknown, fields = {}) => ({ id, type: "function", function: { ...written, ...fields } });
const item = (call_id: unknown, fields = {}) => ({ type: "function_call", call_id, ...written, ...fields });
const block = (id: unknown, fields = {}) => ({ type: "tool_use", id, name: "find", input: {}, ...fields });
const part = (id: unknown) => ({ functionCall: { id, name: "find", args: {} } });
const said = (fields: object) => ({ role: "assistant", content: "", ...fields });

test.each<[ProviderName, string, unknown]>([
  ["openai-chat", "toolCalls", said({ toolCalls: [chatCall("a")] })],
  ["openai-chat", "toolCalls", said({ tool_calls: [], toolCalls: [chatCall("a")] })],
  ["openai-chat", "function_call", said({ tool_calls: null, function_call: written })],
  ["openai-chat", "invalid_tool_calls", said({ invalid_tool_calls: [{ id: "a", name: "find", args: "{" }] })],
  ["openai-chat", "tool_calls", said({ tool_calls: [{ id: "a", name: "find", args: {} }] })],
  ["openai-chat", "tool_calls", said({ additional_kwargs: { tool_calls: [chatCall("a")] } })],
  ["openai-chat", "tool-call", said({ content: [{ type: "tool-call", toolName: "find", input: {} }] })],
  ["openai-chat", "tool_use", said({ content: [block("a")] })],
  ["openai-responses", "tool_calls", [said({ tool_calls: [chatCall("a")] })]],
  ["openai-responses", "function", [chatCall("a")]],
  ["openai-responses", "tool_use", [{ type: "message", content: [block("a")] }]],
  ["openai-responses", "custom_tool_call", [{ type: "custom_tool_call", call_id: "a", name: "find", input: "" }]],
  ["anthropic", "toolUse", said({ content: [{ toolUse: { toolUseId: "a", name: "find", input: {} } }] })],
  ["anthropic", "function_call", said({ content: [item("a")] })],
  ["anthropic", "toolCalls", said({ toolCalls: [chatCall("a")] })],
  ["gemini", "tool_use", { role: "model", parts: [block("a")] }],
  ["gemini", "functionCalls", { role: "model", parts: [{ text: "" }], functionCalls: [{ name: "find" }] }],
  ["gemini", "tool-find", { role: "assistant", parts: [{ type: "tool-find", toolCallId: "a", input: {} }] }],
])("%s names a call that it can't read: %s", async (provider, shape, turn) => {
  const refusal = { code: "invalid_argument", message: expect.stringContaining(`"${shape}"`) };
  await expect(desk().respond(provider, turn)).rejects.toMatchObject(refusal);
});

test.each<[ProviderName, unknown]>([
  ["openai-chat", said({ tool_calls: [], toolCalls: [], function_call: null, additional_kwargs: {} })],
  ["openai-chat", said({ content: '{"type":"tool_use"}', parsed: { tool_calls: [1] } })],
  ["openai-responses", ["web_search_call", "mcp_call", "shell_call", "shell_call_output"].map((type) => ({ type }))],
  ["anthropic", said({ content: [{ type: "server_tool_use", input: { tool_calls: [1] } }, { type: "mcp_tool_use" }] })],
  ["gemini", { role: "model", parts: [{ executableCode: { code: "1" } }, { toolCall: { toolType: "URL_CONTEXT" } }] }],
])("%s has nothing to answer for what the provider ran, or what only looks like a call", async (provider, turn) => {
  expect(await desk().respond(provider, turn)).toEqual({ messages: [], results: [] });
});

test.each<[ProviderName, unknown]>([
  ["openai-chat", said({ tool_calls: [chatCall("a", { arguments: null, parameters: { n: 1 } })] })],
  ["openai-responses", [item("a", { arguments: undefined, args: '{"n":1}' })]],
  ["anthropic", said({ content: [block("a", { input: undefined, arguments: { n: 1 } })] })],
  ["gemini", { role: "model", parts: [{ functionCall: { name: "find", arguments: '{"n":1}' } }] }],
])("%s doesn't lose arguments that are under another API's key", async (provider, turn) => {
  const { ran, respond } = desk();
  await respond(provider, turn);
  expect(ran).toEqual([{ n: 1 }]);
});

const TURNS: [ProviderName, (ids: unknown[]) => unknown][] = [
  ["openai-chat", (ids) => said({ tool_calls: ids.map((id) => chatCall(id)) })],
  ["openai-responses", (ids) => ids.map((id) => item(id))],
  ["anthropic", (ids) => said({ content: ids.map((id) => block(id)) })],
];

test.each(TURNS)("%s runs nothing of a turn with a repeated or an empty id", async (provider, turnOf) => {
  const { respond, ran } = desk();
  for (const id of ["a", "", " ", null, undefined]) {
    const message = expect.stringMatching(id === "a" ? /^Call 3 .* same id .*"a"/ : /^Call 3 .* no id/);
    await expect(respond(provider, turnOf(["a", "b", id]))).rejects.toMatchObject({
      code: "invalid_argument",
      message,
    });
  }
  expect(ran).toEqual([]);
});

test("a Gemini call may have no id, but not another's", async () => {
  const { respond, ran } = desk();
  await expect(respond("gemini", { parts: ["a", "a"].map(part) })).rejects.toMatchObject({ code: "invalid_argument" });
  const { messages } = await respond("gemini", { parts: [undefined, undefined, "", ""].map(part) });
  expect([ran.length, JSON.stringify(messages).includes('"id"')]).toEqual([4, false]);
});

test("Anthropic's last call runs only for a stop reason that finishes one, or none", async () => {
  const last = async (stop_reason: unknown) =>
    desk().codes("anthropic", said({ content: [block("a"), block("b")], stop_reason }));
  for (const reason of ["tool_use", "end_turn", "stop_sequence", "pause_turn", null, undefined]) {
    expect(await last(reason)).toEqual([undefined, undefined]);
  }
  for (const reason of ["max_tokens", "server_timeout", "schema_enforcement_failed", "a_later_reason"]) {
    expect(await last(reason)).toEqual([undefined, "invalid_input"]);
  }
});

test("OpenAI's unfinished call doesn't run as one with no arguments", async () => {
  const { codes } = desk();
  const items = [
    item("a", { status: "in_progress", arguments: "" }),
    item("b", { status: "in_progress", arguments: undefined }),
    item("c", { status: "failed" }),
    item("d", { status: "in_progress", arguments: '{"n":1}' }),
    item("e", { status: "completed", arguments: "" }),
  ];
  expect(await codes("openai-responses", items)).toEqual([...Array(3).fill("invalid_input"), undefined, undefined]);
  const message = said({ tool_calls: ["a", "b"].map((id) => chatCall(id, { arguments: "" })) });
  expect(await codes("openai-chat", { message, finish_reason: "length" })).toEqual([undefined, "invalid_input"]);
  expect(await codes("openai-chat", { message, finish_reason: "tool_calls" })).toEqual([undefined, undefined]);
});

test("a call in a toolset or a namespace is answered, but is not to our tool of that name", async () => {
  const { respond, ran } = desk();
  const anthropic = await respond("anthropic", said({ content: [block("a", { toolset_name: "browser" })] }));
  expect(anthropic.messages).toMatchObject([
    { content: [{ tool_use_id: "a", toolset_name: "browser", is_error: true }] },
  ]);
  const openai = await respond("openai-responses", [
    item("a", { namespace: "browser" }),
    item("b", { namespace: "default_api" }),
  ]);
  expect([...anthropic.results, ...openai.results].map(({ error }) => error?.code)).toEqual(
    Array(3).fill("unknown_tool"),
  );
  expect(ran).toEqual([]);

  await respond("anthropic", said({ content: [block("a", { toolset_name: null })] }));
  await respond("openai-responses", [item("a", { namespace: "functions" })]);
  expect(ran).toHaveLength(2);
});

test("the answer to a program's call names its caller", async () => {
  const caller = { type: "program", caller_id: "p1" };
  const { messages } = await desk().respond("openai-responses", [item("a", { caller })]);
  expect(messages).toEqual([{ type: "function_call_output", call_id: "a", output: "1", caller }]);
});

test("OpenAI's strict mode gets a quote or a line break in a description, and never in an enum", async () => {
  const properties = { size: { enum: ['12"', "large"] }, end: { const: "\n" }, side: { enum: ["left", "right"] } };
  const input = { type: "object", properties, required: ["size", "side"] };
  const provider = open({ tools: [defineTool({ name: "find", input, execute: (given) => given })] }).provider(
    "openai-responses",
    { strict: true },
  );
  expect(provider.tools[0]?.strict).toBe(true);
  expect(provider.tools[0]?.parameters.properties).toEqual({
    size: { type: "string", description: 'Must be one of ["12\\"","large"].' },
    end: { type: ["string", "null"], description: 'Must be "\\n".' },
    side: { type: "string", enum: ["left", "right"] },
  });
  const calls = ['12"', "13"].map((size) =>
    item(size, { arguments: JSON.stringify({ size, end: null, side: "left" }) }),
  );
  expect((await provider.respond(calls)).results).toMatchObject([{ value: { size: '12"' } }, { status: "error" }]);
});
