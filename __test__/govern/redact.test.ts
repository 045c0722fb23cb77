import { inspect } from "node:util";
import { defineTool, media, override, type RedactOptions, type ResultHook, redact, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { open } from "../support/runtime.js";
import { emitted } from "../support/wasm.js";

const KEY = `ghp_${"a1".repeat(18)}`;
const composed = (options?: RedactOptions): ResultHook => {
  const hook = redact(options);
  return (call, outcome) => hook(call, outcome);
};

describe.each([
  ["as the hook", redact],
  ["inside a hook", composed],
])("%s", (_, make) => {
  const run = (value: unknown, options?: RedactOptions, content?: string) => {
    const get = tool({ name: "get", run: (_input, ctx) => ctx.finish(value, { content }) });
    return open({ tools: [get], onToolResult: make(options) }).call({ name: "get" });
  };

  test.each<[unknown, RedactOptions | undefined, unknown]>([
    [{ log: [`Used ${KEY}.`], password: "hunter2" }, undefined, { log: ["Used ***."], password: "***" }],
    [`postgres://app:hunter2@db/shop ${KEY}`, { keys: ["ssn"] }, "postgres://app:***@db/shop ***"],
    [["a 12-34 b 56-78", "a.c abc"], { patterns: [/\d\d-\d\d/, "a.c"] }, ["a *** b ***", "*** abc"]],
    [{ card: 4111111111111111 }, { patterns: [/\d{16}/] }, { card: "***" }],
    [
      { rows: [{ Home_Address: { zip: 1 }, id: 2 }] },
      { keys: ["homeAddress"] },
      { rows: [{ Home_Address: { zip: "***" }, id: 2 }] },
    ],
    ['{"ssn":["1"],"id":2}', { keys: ["ssn"] }, '{"ssn":["***"],"id":2}'],
    ['Found "ssn": "1 2", ssn=3', { keys: ["ssn"] }, 'Found "ssn": "***", ssn=***'],
    [
      'Found {"home_address": {"zip": 1}, "ssn": ["1", "2"]} and "{\\"ssn\\": \\"3 4\\"}", ssn=(5)-6',
      { keys: ["ssn", "homeAddress"] },
      'Found {"home_address": {***}, "ssn": [***]} and "{\\"ssn\\": \\"***\\"}", ssn=***',
    ],
    [
      { status: "open", value: 1, note: "x" },
      { keys: ["status", "value"] },
      { status: "***", value: "***", note: "x" },
    ],
  ])("masks %j with %o", async (value, options, masked) => {
    const result = await run(value, options);
    expect(result.value).toEqual(masked);
    expect(result.content).toBe(typeof masked === "string" ? masked : JSON.stringify(masked));
  });

  test("leaves a value with no secret as it is", async () => {
    const value = { at: new Date(0), nextPageToken: "abc", tokens: 5, id: "9f8b7c6d5e4f3a2b1c0d9f8b7c6d5e4f3a2b1c0d" };
    expect((await run(value)).value).toBe(value);
  });

  test("masks a key's value where the content repeats it", async () => {
    expect((await run({ ssn: "078-05-1120" }, { keys: ["ssn"] }, "Hers is 078-05-1120.")).content).toBe("Hers is ***.");
  });

  test("masks errors and events", async () => {
    const get = defineTool({
      name: "get",
      async execute(_input, ctx) {
        await ctx.emit("log", { ssn: "078-05" });
        throw Object.assign(new Error("No 078-05."), { retryable: true, details: { ssn: "1120" } });
      },
    });
    const runtime = open({ tools: [get], onToolResult: make({ keys: ["ssn"], patterns: [/078-05/] }) });
    const result = await runtime.call({ name: "get" });
    expect(result.error).toMatchObject({
      code: "tool_error",
      message: "No ***.",
      retryable: true,
      details: { ssn: "***" },
    });
    expect(inspect([result, await emitted(runtime, result.id)], { depth: 9 })).not.toMatch(/078-05|1120/);
  });

  test.each([
    new Error("No luck.", { cause: new Error("Bad id 078-05") }),
    new AggregateError([new Error("Bad id 078-05")], "No luck."),
  ])("masks the cause of %s, which the model is told", async (error) => {
    const get = defineTool({ name: "get", execute: () => Promise.reject(error) });
    const result = await open({ tools: [get], onToolResult: make({ patterns: [/078-05/] }) }).call({ name: "get" });
    expect(result.content).toBe("No luck: Bad id ***");
    expect(inspect(result, { depth: 9 })).not.toContain("078-05");
  });

  test.each(["text/plain", "application/xml", "application/x-yaml"])(
    "masks a file of %s, but no picture",
    async (type) => {
      const { media: parts } = await run(["image/png", type].map((each) => media(Buffer.from(`key ${KEY}`), each)));
      expect(parts.map(({ bytes }) => Buffer.from(bytes).toString())).toEqual([`key ${KEY}`, "key ***"]);
    },
  );
});

test.each<[unknown, RegExp]>([
  [{ pattern: [/a/] }, /no option pattern. Did you mean patterns/],
  [{ keys: "ssn" }, /keys must be an array/],
  [{ patterns: [/a/, /(?<=a)b/] }, /patterns\[1\].*without lookaround/],
])("%o throws at once", (options, message) => {
  expect(() => redact(options as never)).toThrow(message);
});

test("a picture outlasts masking inside a hook, and a later hook that changes the value", async () => {
  const pictures = [1, 2].map((byte) => media(new Uint8Array([byte]), "image/png"));
  const get = defineTool({ name: "get", execute: () => ({ key: KEY, pictures }) });
  const onToolResult: ResultHook = (_, outcome) => ({ status: "ok", value: [(outcome as { value: unknown }).value] });
  for (const inner of [redact(), composed()]) {
    const runtime = open({ tools: [override(get, { onToolResult: inner })], onToolResult });
    const result = await runtime.call({ name: "get" });
    expect([result.media.map(({ bytes }) => bytes[0]), result.content.includes(KEY)]).toEqual([[1, 2], false]);
  }
});

test("gives back a hook's own changes where it finds nothing to mask", async () => {
  const mask = redact();
  const onToolResult: ResultHook = (call) => mask(call, { status: "ok", value: "trimmed" });
  const runtime = open({ tools: [defineTool({ name: "get", execute: () => "whole" })], onToolResult });
  expect((await runtime.call({ name: "get" })).value).toBe("trimmed");
});

test("a pattern's word boundaries are JavaScript's", async () => {
  const tools = [defineTool({ name: "look", execute: () => "号1234 é-" })];
  const runtime = open({ tools, onToolResult: redact({ patterns: [/\b\d{4}\b/, /\B-/] }) });
  expect((await runtime.call({ name: "look" })).value).toBe("号*** é***");
});
