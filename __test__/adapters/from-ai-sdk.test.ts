import { generateText } from "ai";
import { Agent } from "toolbay/agent";
import { fromAiSdk, toAiSdk } from "toolbay/ai-sdk";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { open } from "../support/runtime.js";

const input = z.object({ n: z.number() });
const call = (tool: object, args: object = { n: 1 }, options = {}) =>
  open({ tools: fromAiSdk({ it: tool }) }).call({ name: "it", arguments: args }, options);

describe.each(["ai", "ai7"])("with %s", async (name) => {
  const { tool, dynamicTool, jsonSchema, zodSchema } = (await import(name)) as typeof import("ai");
  const plain = { type: "object", properties: { n: { type: "number" } }, required: ["n"] } as const;

  test("each kind of schema is shown, and guides repair", async () => {
    for (const inputSchema of [input, zodSchema(input), jsonSchema(plain as never), () => zodSchema(input)]) {
      const echo = { description: "Echo.", inputSchema, execute: (args: unknown) => args };
      const [listed] = open({ tools: fromAiSdk({ echo }) }).tools.list();
      expect(listed).toMatchObject({ name: "echo", description: "Echo.", inputSchema: plain });
      expect(await call(echo, { n: "2" })).toMatchObject({ value: { n: 2 } });
      expect(await call(echo, { n: 1, dryRun: true })).toMatchObject({ error: { code: "invalid_input" } });
    }
  });

  test("a schema's own validation and transforms run, and the output is checked", async () => {
    const inputSchema = zodSchema(
      z.object({
        n: z
          .number()
          .refine((n) => n < 5, "too many")
          .transform((n) => n * 2),
      }),
    );
    const double = tool({ inputSchema, outputSchema: z.number().max(6), execute: ({ n }) => n });
    expect(await call(double, { n: 2 })).toMatchObject({ value: 4 });
    expect((await call(double, { n: 9 })).content).toMatch(/n: too many/);
    expect(await call(double, { n: 4 })).toMatchObject({ error: { code: "invalid_output" } });
  });

  test("a dynamic tool's schema is read as a server's", async () => {
    const inputSchema = jsonSchema({ properties: { n: { type: "int" } } } as never);
    expect(await call(dynamicTool({ inputSchema, execute: (args) => args }))).toMatchObject({ value: { n: 1 } });
  });

  test("needsApproval holds a call", async () => {
    const execute = () => "ran";
    expect((await call(tool({ inputSchema: input, needsApproval: true, execute }))).status).toBe("pending");
    const large = tool({ inputSchema: input, needsApproval: async ({ n }) => n > 5, execute });
    expect([(await call(large)).status, (await call(large, { n: 6 })).status]).toEqual(["ok", "pending"]);
  });

  test("a stream gives partial results, and its last value is data", async () => {
    const count = tool({
      inputSchema: input,
      async *execute() {
        yield { status: "timeout" };
        yield { status: "cancelled" };
      },
    });
    const runtime = open({ tools: fromAiSdk({ count }) });
    const events: unknown[] = [];
    const result = await runtime.call({ name: "count", arguments: { n: 1 } });
    for await (const event of runtime.events(result.id)) events.push(event);
    expect(JSON.stringify(events.slice(0, -1))).toContain('{"status":"timeout"}');
    expect(result).toMatchObject({ status: "ok", value: { status: "cancelled" } });
  });
});

test.each([
  [
    { type: "text", value: "short" },
    { status: "ok", content: "short", value: "whole" },
  ],
  [{ type: "json", value: { a: 1 } }, { content: '{"a":1}' }],
  [
    { type: "error-text", value: "no seats" },
    { status: "error", content: "no seats" },
  ],
  [
    { type: "content", value: [{ type: "image-data", data: "AQI=", mediaType: "image/png" }] },
    { media: [{ type: "image/png" }] },
  ],
  [
    { type: "content", value: [{ type: "file", data: { type: "data", data: "AQI=" }, mediaType: "image/png" }] },
    { media: [{ type: "image/png" }] },
  ],
  [{ type: "new" }, { error: { code: "invalid_output" } }],
])("toModelOutput may give %j", async (output, expected) => {
  const result = await call({ inputSchema: input, execute: () => "whole", toModelOutput: async () => output });
  expect(result).toMatchObject(expected);
  expect(result.content).not.toContain("whole");
});

test("a tool gets its context and signal", async () => {
  const execute = (_: unknown, { context, experimental_context, abortSignal }: Record<string, unknown>) => [
    context,
    experimental_context,
    abortSignal instanceof AbortSignal,
  ];
  const locals = { team: "a" };
  expect(await call({ inputSchema: input, execute }, { n: 1 }, { locals })).toMatchObject({
    value: [locals, locals, true],
  });
  const needy = { inputSchema: input, contextSchema: z.object({ tenant: z.string() }), execute };
  expect(await call(needy)).toMatchObject({ error: { code: "internal" } });
  const tools = fromAiSdk({ needy }, { context: ({ tenantId }) => ({ tenant: tenantId }) });
  const result = await open({ tools }).call({ name: "needy", arguments: { n: 1 } }, { tenantId: "t" });
  expect(result).toMatchObject({ value: [{ tenant: "t" }, { tenant: "t" }, true] });
});

test("a tool gets the messages of its own conversation", async () => {
  const seen: string[] = [];
  const note = (_: unknown, { messages }: { messages: unknown }) => !seen.push(JSON.stringify(messages));
  const execute = async (_: unknown, options: { messages: unknown }) => {
    note(_, options);
    await runtime.call({ name: "other", arguments: { n: 1 } }, { userId: "another" });
  };
  const it = { inputSchema: input, needsApproval: note, execute };
  const runtime = open({ tools: fromAiSdk({ it, other: { inputSchema: input, execute: note } }) });
  const model = () => scriptedModel([{ calls: [{ name: "it", arguments: { n: 1 } }] }, "Done."]);
  await new Agent({ model: model(), runtime }).ask("From the agent.");
  await generateText({ model: model(), ...toAiSdk(runtime), prompt: "From the SDK." });
  const [agent, sdk] = [/"user".*From the agent/, /"user".*From the SDK/].map((text) => expect.stringMatching(text));
  expect(seen).toEqual([agent, agent, "[]", sdk, sdk, "[]"]);
  expect(seen.join()).not.toContain("tool-call");

  const tools = fromAiSdk({ own: { inputSchema: input, execute: note } }, { messages: ({ userId }) => [userId] });
  await open({ tools }).call({ name: "own", arguments: { n: 1 } }, { userId: "ann" });
  expect(seen.at(-1)).toBe('["ann"]');
});

test("a tool that can't run here is refused by name", () => {
  expect(() => fromAiSdk({ ask: { inputSchema: input } })).toThrow(/"ask": execute/);
  expect(() => fromAiSdk({ old: { parameters: input, execute() {} } })).toThrow(/"old": parameters/);
});
