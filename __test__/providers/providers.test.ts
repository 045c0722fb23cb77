import { toStrictJsonSchema } from "openai/lib/transform";
import { type CallResult, createRuntime, defineTool, media, type Runtime, type RuntimeOptions } from "toolbay";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";

function open(options: RuntimeOptions): Runtime {
  const runtime = createRuntime(options);
  onTestFinished(() => runtime.close());
  return runtime;
}

/** A runtime with one tool that returns its input. Repair is off, so that only decoding can help a call. */
function echo(input: z.ZodType | z3.ZodTypeAny | Record<string, unknown>): Runtime {
  const tool = defineTool({ name: "shelf.echo", description: "Echoes.", input, execute: (given) => given });
  return open({ tools: [tool], repair: false });
}

async function callStrictly(runtime: Runtime, input: object): Promise<CallResult | undefined> {
  const call = { type: "function_call", call_id: "c", name: "shelf_echo", arguments: JSON.stringify(input) };
  return (await runtime.provider("openai-responses", { strict: true }).respond([call])).results[0];
}

async function callAnthropic(runtime: Runtime, input: object, strict = false): Promise<CallResult | undefined> {
  const content = [{ type: "tool_use", id: "c", name: "shelf_echo", input }];
  return (await runtime.provider("anthropic", { strict }).respond({ content })).results[0];
}

const step = z.discriminatedUnion("op", [
  z.object({ op: z.literal("add"), qty: z.number().default(1) }),
  z.object({ op: z.literal("drop"), reason: z.string().optional() }),
]);
const tree = z.object({
  label: z.string(),
  get kids() {
    return z.array(tree);
  },
});
const place = z3.object({ city: z3.string(), zip: z3.string().optional() });

describe("OpenAI's strict mode", () => {
  test.each([
    ["a union at the root", step, { input: { op: "drop", reason: null } }, { op: "drop" }],
    ["a default", z.object({ step }), { step: { op: "add", qty: null } }, { step: { op: "add", qty: 1 } }],
    ["a nullable", z.object({ a: z.string().nullish() }), { a: null }, { a: null }],
    ["a record", z.record(z.string(), z.number()), { input: [{ key: "oak", value: 2 }] }, { oak: 2 }],
    ["a tuple", z.object({ a: z.tuple([z.number(), z.string()]) }), { a: { item0: 1, item1: "x" } }, { a: [1, "x"] }],
    [
      "recursion",
      tree,
      { label: "a", kids: [{ label: "b", kids: [] }] },
      { label: "a", kids: [{ label: "b", kids: [] }] },
    ],
    [
      "an intersection",
      z.object({ a: z.number() }).and(z.object({ b: z.email().optional() })),
      { a: 1, b: null },
      { a: 1 },
    ],
    [
      "a Zod 3 schema that is used twice",
      z3.object({ from: place, to: place.optional() }),
      { from: { city: "A", zip: null }, to: { city: "B", zip: null } },
      { from: { city: "A" }, to: { city: "B" } },
    ],
  ])("takes %s", async (_, input, written, received) => {
    const runtime = echo(input);
    const [tool] = runtime.provider("openai-responses", { strict: true }).tools;
    expect(tool?.strict).toBe(true);
    // The SDK's own helper throws at what strict mode refuses, and rewrites what is not yet strict.
    expect(toStrictJsonSchema(tool?.parameters as never)).toEqual(tool?.parameters);
    const result = await callStrictly(runtime, written);
    expect([result?.error, result?.value, result?.repairs]).toStrictEqual([undefined, received, []]);
  });

  test("read_result is strict too, comes last, and reads a large result", async () => {
    const runtime = echo(z.object({ text: z.string() }));
    const { tools, respond } = runtime.provider("openai-responses", { strict: true });
    const reader = tools.at(-1);
    expect(reader).toMatchObject({ name: "read_result", strict: true });
    const large = await callStrictly(runtime, { text: "ab".repeat(20_000) });
    const written = JSON.stringify({ id: large?.id, path: null, offset: null });
    const { results } = await respond([
      { type: "function_call", call_id: "d", name: reader?.name, arguments: written },
    ]);
    expect(results[0]).toMatchObject({ status: "ok", content: expect.stringContaining("abab") });
  });

  test("a tool that can't be strict says so, and still works", async () => {
    const runtime = echo(z.object({ data: z.unknown() }));
    const { tools, warnings } = runtime.provider("openai-responses", { strict: true });
    expect(tools[0]?.strict).toBe(false);
    expect(warnings).toContainEqual({
      tool: "shelf.echo",
      path: "data",
      message: expect.stringContaining("strict: false"),
    });
    expect((await callStrictly(runtime, { data: { any: [null] } }))?.value).toEqual({ data: { any: [null] } });
  });
});

test("a constraint that moved into a description is still enforced", async () => {
  const properties = {
    slug: { type: "string", pattern: "^(?!tmp-)[a-z-]+$" },
    copies: { type: "integer", exclusiveMinimum: 0 },
    pair: { type: "array", prefixItems: [{ type: "number" }, { type: "string" }], items: false, minItems: 2 },
  };
  const runtime = echo({ type: "object", properties });
  for (const input of [{ slug: "tmp-leaf" }, { copies: 0 }, { pair: ["a", 1] }, { pair: [1, "a", 2] }]) {
    const viaGemini = await runtime
      .provider("gemini")
      .respond({ parts: [{ functionCall: { name: "shelf.echo", args: input } }] });
    for (const result of [
      await callStrictly(runtime, input),
      await callAnthropic(runtime, input, true),
      ...viaGemini.results,
    ]) {
      expect(result).toMatchObject({
        error: { code: "invalid_input" },
        content: expect.stringContaining(Object.keys(input).join()),
      });
    }
  }
});

test("a hook sees the tool's own name and shape", async () => {
  const seen: unknown[] = [];
  const input = { type: "object", properties: { "where[colour]": { type: "string" } } } as const;
  const runtime = open({
    tools: [defineTool({ name: "shelf.echo", description: "Echoes.", input, execute: () => "Done." })],
    onToolCall: ({ name, input }) => void seen.push([name, input]),
  });
  await callAnthropic(runtime, { where_colour_: "red" });
  expect(seen).toEqual([["shelf.echo", { "where[colour]": "red" }]]);
});

test("a call that was cut off doesn't run, even where what came is valid", async () => {
  const runtime = open({ tools: [defineTool({ name: "wipe", description: "Wipes.", execute: () => "Wiped." })] });
  const content = [{ type: "tool_use", id: "c", name: "wipe", input: {} }];
  const item = { type: "function_call", call_id: "c", name: "wipe", arguments: "", status: "incomplete" };
  for (const { results } of [
    await runtime.provider("anthropic").respond({ content, stop_reason: "max_tokens" }),
    await runtime.provider("openai-responses").respond([item]),
  ]) {
    expect(results).toMatchObject([{ error: { code: "invalid_input" }, content: expect.stringContaining("cut off") }]);
  }
});

test("a lone surrogate spoils only its own call", async () => {
  const tool_calls = ["\ud800", "fine"].map((text, id) => ({
    id: `c${id}`,
    function: { name: "shelf_echo", arguments: `{"text":"${text}"}` },
  }));
  const { results } = await echo(z.object({ text: z.string() }))
    .provider("openai-chat")
    .respond({ tool_calls });
  expect(results.map(({ status }) => status)).toEqual(["error", "ok"]);
});

test("misuse says what to pass", async () => {
  const runtime = echo(z.object({}));
  expect(() => runtime.provider("openai" as never)).toThrow(/openai-chat/);
  await expect(runtime.provider("openai-chat").respond({ choices: [] })).rejects.toMatchObject({
    code: "invalid_argument",
    message: expect.stringContaining("choices[0]"),
  });
});

test.each([
  ["nothing", undefined, /\S/],
  ["an empty list", [], /^\[\]$/],
  ["a $ref key and every digit", { $ref: "#/part", ticket: 9007199254740993n }, /\$ref.*9007199254740993/],
  ["a file that can't be shown", media(Buffer.alloc(200_000, 7), "application/zip"), /^.{0,300}200000 bytes\.\]$/s],
])("a result of %s reaches each model as text", async (_, value, text) => {
  const runtime = open({ tools: [defineTool({ name: "get", description: "Gets.", execute: (): unknown => value })] });
  const chat = await runtime.provider("openai-chat").respond({ tool_calls: [{ id: "c", function: { name: "get" } }] });
  const claude = await runtime.provider("anthropic").respond({ content: [{ type: "tool_use", id: "c", name: "get" }] });
  const gemini = await runtime.provider("gemini").respond({ parts: [{ functionCall: { name: "get" } }] });
  const content = expect.stringMatching(text);
  expect(chat.messages).toEqual([{ role: "tool", tool_call_id: "c", content }]);
  expect(claude.messages[0]?.content).toEqual([{ type: "tool_result", tool_use_id: "c", content }]);
  expect(gemini.messages[0]?.parts).toEqual([{ functionResponse: { name: "get", response: { output: content } } }]);
});

test("MCP gets structured content that fits the output schema, within the size policy", async () => {
  const pad = { description: "Pads.", input: z.object({ n: z.number() }), output: z.object({ text: z.string() }) };
  const execute = ({ n }: { n: number }) => ({ text: "x".repeat(n) });
  const { tools, respond } = open({
    tools: [
      defineTool({ ...pad, name: "pad", execute }),
      defineTool({ ...pad, name: "fetch", execute, resultTrust: "untrusted" }),
    ],
  }).provider("mcp");
  expect(tools[0]?.outputSchema?.properties).toHaveProperty("text");

  const small = await respond({ name: "pad", arguments: { n: 2 } });
  expect(small.messages).toEqual([
    { content: [{ type: "text", text: '{"text":"xx"}' }], structuredContent: { text: "xx" } },
  ]);
  for (const params of [
    { name: "pad", arguments: { n: 50_000 } },
    { name: "fetch", arguments: { n: 2 } },
  ]) {
    const { messages, results } = await respond(params);
    expect(messages[0]?.structuredContent).toEqual({ toolbay_text: results[0]?.content });
  }
});
