// Small values whose JSON has no end. Each test would hang, or run out of memory, without its limit.

import { type Context, createRuntime, defineTool, httpEnv, jsonSchema, ToolError, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { sizeLimits } from "../../js/values/budget.js";
import { digestOf } from "../../js/values/json.js";
import { ANY, serve } from "../support/environments.js";
import { open } from "../support/runtime.js";

const shared = (leaf: unknown, depth = 40): object =>
  Array.from({ length: depth }).reduce((half) => ({ a: half, b: half }), leaf) as object;

const getters = (depth: number): object =>
  depth === 0
    ? {}
    : {
        get a() {
          return getters(depth - 1);
        },
        get b() {
          return getters(depth - 1);
        },
      };

const written = (depth: number): object => ({ toJSON: () => (depth ? [written(depth - 1), written(depth - 1)] : 0) });

const proxy = (): object =>
  new Proxy({ a: 0, b: 0 }, { get: (target, key) => (Object.hasOwn(target, key) ? proxy() : undefined) });

const ENDLESS: Record<string, () => object> = {
  "shared children": () => shared(1),
  "shared children that aren't plain": () => shared(new Date(0)),
  "one long string many times": () => ({ texts: new Array(1000).fill("x".repeat(2 ** 20)) }),
  "a sparse array": () => ({ rows: new Array(50_000_000) }),
  "the longest sparse array": () => ({ rows: new Array(2 ** 32 - 1) }),
  "endless getters": () => getters(Infinity),
  "getters 40 deep": () => getters(40),
  "toJSON 40 deep": () => ({ all: written(40) }),
  "endless proxies": proxy,
  "a proxy of a long array": () => ({
    rows: new Proxy([], {
      get: (_, key) => (key === "length" ? 1e8 : typeof key === "string" && /^\d/.test(key) ? 0 : undefined),
    }),
  }),
};

describe.each(Object.entries(ENDLESS))("%s", (_, make) => {
  const overLimit = (name: string) => ({ code: "limit_exceeded", message: expect.stringContaining(name) });
  const calling = (fields: object, options = {}) =>
    open({ tools: [tool({ name: "t", input: ANY, ...fields } as never)], ...options }).call({ name: "t" });

  test("as arguments", async () => {
    const runtime = open({ tools: [defineTool({ name: "t", input: ANY, execute: () => 1 })] });
    expect((await runtime.call({ name: "t", arguments: make() })).error).toMatchObject(overLimit("argumentBytes"));
    const turn = { role: "assistant", content: [{ type: "tool_use", id: "a", name: "t", input: make() }] };
    await expect(runtime.provider("anthropic").respond(turn as never)).rejects.toMatchObject(
      overLimit("argumentBytes"),
    );
    expect(jsonSchema(ANY)["~standard"].validate(make())).toMatchObject({
      issues: [{ message: expect.stringContaining("too large") }],
    });
    expect(() => digestOf([make()])).toThrow(/too large/);
  });

  test("as a result", async () => {
    expect(await calling({ execute: make })).toMatchObject({
      status: "ok",
      content: expect.stringContaining("limits.resultBytes"),
    });
    expect((await calling({ execute: make, output: z.json() })).error).toMatchObject(overLimit("resultBytes"));
  });

  test("as an event, state, a payload or a hook's answer", async () => {
    const uses: [(ctx: Context) => unknown, string][] = [
      [(ctx) => ctx.emit("data", make()), "eventBytes"],
      [(ctx) => ctx.store.put("k", make()), "transactionBytes"],
      [(ctx) => ctx.stageEffect("mail", make()), "transactionBytes"],
    ];
    for (const [use, limit] of uses) {
      const { error } = await calling({ execute: (_: unknown, ctx: never) => use(ctx) }, { effects: { mail() {} } });
      expect(error?.cause).toMatchObject(overLimit(limit));
    }
    expect((await calling({ execute: () => 1 }, { onToolCall: make })).error?.code).toBe("policy_error");
  });

  test("as an error", async () => {
    const throwing = (thrown: unknown) => calling({ execute: () => Promise.reject(thrown) });
    expect((await throwing(make())).error?.message).toContain("Too large");
    expect((await throwing(ToolError.failed("No.", { details: make() }))).error).toMatchObject({
      message: "No.",
      details: expect.stringContaining("Too large"),
    });
  });

  test("as options, or a remote tool's result", async () => {
    const configured = tool({ name: "t", options: ANY, execute: () => 1 });
    expect(() => createRuntime({ tools: [configured({ all: make() })] })).toThrow(/options/);
    const remote = tool({ name: "t", execute: make });
    const { url } = await serve(createToolHandler({ tools: [remote], authorize: () => true }));
    const { error } = await open({ tools: [remote({ env: httpEnv({ url }) })] }).call({ name: "t" });
    expect(error).toMatchObject(overLimit("64 MiB"));
  });
});

describe("a value within the limits", () => {
  const returning = (value: unknown) => {
    const results = { inlineBytes: Infinity, spillBytes: Infinity };
    return open({ results, tools: [defineTool({ name: "t", execute: () => value })] }).call({ name: "t" });
  };

  test.each([
    () => shared("leaf", 16),
    () => ({ rows: Array.from({ length: 50_000 }, (_, n) => ({ toJSON: () => ({ n, at: new Date(n) }) })) }),
    () => ({ holes: new Array(1000), tree: getters(10), proxied: new Proxy([{ n: 1 }], {}) }),
  ])("is written whole: %#", async (make) => {
    expect((await returning(make())).content).toBe(JSON.stringify(make()));
  });

  test("may be larger where the runtime allows it", async () => {
    const length = defineTool({ name: "t", input: z.object({ text: z.string() }), execute: ({ text }) => text.length });
    const request = { name: "t", arguments: { text: "x".repeat(17 * 2 ** 20) } } as const;
    expect((await open({ tools: [length] }).call(request)).error?.code).toBe("limit_exceeded");
    expect((await open({ tools: [length], limits: { argumentBytes: Infinity } }).call(request)).value).toBe(
      17 * 2 ** 20,
    );
  });
});

test("the writer's default limits are the core's", async () => {
  const { argumentBytes, eventBytes, resultBytes } = sizeLimits(undefined);
  const half = "x".repeat(eventBytes / 2);
  const runtime = open({
    tools: [
      defineTool({ name: "emits", execute: (_, ctx) => Promise.all([ctx.emit("a", half), ctx.emit("b", half)]) }),
      defineTool({ name: "checked", output: ANY, execute: () => shared(1) }),
    ],
  });
  const messages = [
    await runtime.call({ name: "emits", arguments: " ".repeat(argumentBytes + 1) }),
    await runtime.call({ name: "emits" }),
    await runtime.call({ name: "checked" }),
  ].map(({ error }) => error?.message);
  expect(messages).toEqual(
    [argumentBytes, eventBytes, resultBytes].map((limit) => expect.stringContaining(`${limit}`)),
  );
});
