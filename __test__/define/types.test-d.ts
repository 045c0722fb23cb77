import { type } from "arktype";
import {
  type CallResult,
  type Context,
  component,
  createRuntime,
  defineTool,
  hostEnv,
  jsonSchema,
  type Runtime,
  tool,
} from "toolbay";
import * as v from "valibot";
import { expectTypeOf, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";

declare module "toolbay" {
  interface Locals {
    requestId?: string;
  }
}

test("input is inferred from each kind of schema", () => {
  type Input = { code: string; copies: number };
  const name = "t";
  defineTool({
    name,
    input: z.object({ code: z.string(), copies: z.string().transform(Number) }),
    needsApproval: (input) => expectTypeOf(input).toEqualTypeOf<Input>(),
    execute: (input) => expectTypeOf(input).toEqualTypeOf<Input>(),
  });
  defineTool({
    name,
    inputSchema: z3.object({ code: z3.string(), copies: z3.number().default(1) }),
    execute: (input) => expectTypeOf(input).toEqualTypeOf<Input>(),
  });
  tool({
    name,
    input: v.object({ code: v.string(), copies: v.number() }),
    run: (input) => expectTypeOf(input).toEqualTypeOf<Input>(),
  });
  tool({
    name,
    input: type({ code: "string", copies: "number" }),
    run: (input) => expectTypeOf(input).toEqualTypeOf<Input>(),
  });
  const schema = {
    type: "object",
    properties: { code: { type: "string" }, copies: { type: "integer", default: 1 } },
    required: ["code"],
  } as const;
  defineTool({ name, input: schema, execute: (input) => expectTypeOf(input).toEqualTypeOf<Input>() });
  defineTool({
    name,
    input: jsonSchema(schema),
    execute: (input) => expectTypeOf(input).toEqualTypeOf<{ code: string; copies?: number }>(),
  });
});

test("a JSON Schema literal is read through unions, lists and references", () => {
  defineTool({
    name: "t",
    input: {
      type: "object",
      properties: {
        order: { enum: ["up", "down"] },
        memo: { type: ["string", "null"] },
        pair: { type: "array", prefixItems: [{ type: "number" }, { const: "x" }] },
        counts: { type: "object", additionalProperties: { type: "integer" } },
        either: { anyOf: [{ type: "boolean" }, { type: "array", items: { type: "string" } }] },
        tree: { $ref: "#/$defs/node" },
      },
      required: ["order", "memo", "pair", "counts", "either", "tree"],
      $defs: { node: { type: "object", properties: { n: { type: "number" }, next: { $ref: "#/$defs/node" } } } },
    },
    execute({ order, memo, pair, counts, either, tree }) {
      expectTypeOf(order).toEqualTypeOf<"up" | "down">();
      expectTypeOf(memo).toEqualTypeOf<string | null>();
      expectTypeOf(pair).toEqualTypeOf<[number, "x"]>();
      expectTypeOf(counts).toEqualTypeOf<Record<string, number>>();
      expectTypeOf(either).toEqualTypeOf<boolean | string[]>();
      expectTypeOf(tree.next?.next?.n).toEqualTypeOf<number | undefined>();
    },
  });
});

test("a typo fails to compile", () => {
  const input = z.object({ code: z.string() });
  // @ts-expect-error in the input
  defineTool({ name: "t", input, execute: (args) => args.cod });
  defineTool({
    name: "t",
    input: { type: "object", properties: { n: { type: "number" } } },
    // @ts-expect-error in the input of a JSON Schema
    execute: (args) => args.m,
  });
  // @ts-expect-error in the input of a tool that has none
  defineTool({ name: "t", execute: (args) => args.code });
  // @ts-expect-error in a definition
  defineTool({ name: "t", needApproval: true, execute: () => 1 });
  // @ts-expect-error in a factory's definition
  tool({ name: "t", timeout: 1, run: () => {} });
  // @ts-expect-error in an annotation
  tool({ name: "t", annotations: { readonly: true }, run: () => {} });
  // @ts-expect-error two ways to do the work
  tool({ name: "t", run: () => {}, implementation: component("a.wasm") });
  // @ts-expect-error in a limit
  createRuntime({ limits: { timeout: 1 } });
  // @ts-expect-error in a verdict
  createRuntime({ onToolCall: () => ({ action: "allow" }) });
  // @ts-expect-error in locals
  defineTool({ name: "t", execute: (_, ctx) => ctx.locals.requestID });
  defineTool({
    name: "t",
    execute: (_, ctx) => expectTypeOf(ctx.locals.requestId).toEqualTypeOf<string | undefined>(),
  });
});

test("options are inferred, and required where the schema requires them", () => {
  const search = tool({
    name: "search",
    options: z.object({ region: z.string(), limit: z.number().default(5) }),
    run: (_, ctx) => expectTypeOf(ctx.options).toEqualTypeOf<Readonly<{ region: string; limit: number }>>(),
  });
  createRuntime({ tools: [search({ region: "eu", env: hostEnv() })] });
  // @ts-expect-error an option is missing
  search();
  // @ts-expect-error an option is misspelt
  search({ region: "eu", limt: 1 });
  // @ts-expect-error the factory can't go uncalled
  createRuntime({ tools: [search] });
  // @ts-expect-error the tool has no options
  tool({ name: "t", run: () => {} })({ region: "eu" });
});

test("a returned literal fits an output schema's enum or tuple", () => {
  const output = z.object({ state: z.enum(["open", "shut"]), pair: z.tuple([z.number(), z.string()]), at: z.date() });
  const at = new Date();
  defineTool({ name: "t", output, execute: () => ({ state: "open", pair: [1, "a"], at }) });
  tool({ name: "t", output, execute: async (_input, _ctx) => ({ state: "open", pair: [1, "a"], at }) });
  defineTool({
    name: "t",
    output: { properties: { way: { enum: ["up", "down"] } } },
    execute: async () => ({ way: "up" }),
  });
  // @ts-expect-error not in the enum
  defineTool({ name: "t", output, execute: async () => ({ state: "ajar", pair: [1, "a"], at }) });
});

test("a typed context fits a helper that takes any, and takes whatever was caught", () => {
  const helper = (ctx: Context, error: unknown) => ctx.finish({ status: "error", error });
  tool({ name: "t", output: z.number(), options: z.object({ a: z.string() }), run: (_, ctx) => helper(ctx, 1) });
});

test("values are checked against the output schema, and reach the result", async () => {
  const output = z.object({ total: z.number() });
  const sum = tool({
    name: "sum",
    output,
    async run(_, ctx) {
      await ctx.finish({ total: 1 });
      await ctx.finish({ status: "error", error: new Error("no") });
      // @ts-expect-error the value doesn't fit
      await ctx.emitResult({ totl: 1 });
    },
  });
  // @ts-expect-error the value doesn't fit
  defineTool({ name: "t", output, execute: () => ({ total: "1" }) });
  const now = defineTool({ name: "now", execute: async () => new Date() });
  defineTool({ name: "t", execute: () => [new Date(), [], { a: 1 }, undefined][0] });
  const double = tool
    .custom()
    .setName("double")
    .setSchema({ type: "object", properties: { n: { type: "integer" } }, required: ["n"] })
    .setExecutor((args) => args.n * 2);
  tool
    .custom()
    .setName("t")
    // @ts-expect-error no schema, no parameter
    .setExecutor((args: { n: number }) => args.n);

  const runtime = createRuntime({ tools: [sum, now, double] });
  const result = await runtime.call({ name: "sum" });
  if (result.status === "ok") expectTypeOf(result.value).toEqualTypeOf<{ total: number }>();
  if (result.status === "error") expectTypeOf(result.error.code).toEqualTypeOf<string>();
  expectTypeOf((await runtime.call({ name: "now" })).value).toEqualTypeOf<Date | undefined>();
  expectTypeOf(await runtime.call({ name: "double" })).toEqualTypeOf<CallResult<number>>();
  expectTypeOf(await runtime.call({ name: "any" as string })).toEqualTypeOf<CallResult>();
  expectTypeOf(await runtime.call({ name: "read_result" })).toEqualTypeOf<CallResult>();
  const loose: Runtime = runtime;
  loose.on("tool_event", (event) => expectTypeOf(event.kind).toEqualTypeOf<string>());
});

test("a spread context is not a context, since it has lost its signal and functions", () => {
  const spread = (context: Context) => ({ ...context });
  expectTypeOf<ReturnType<typeof spread>>().toHaveProperty("tenantId");
  expectTypeOf<Extract<keyof ReturnType<typeof spread>, "signal" | "store" | "finish">>().toBeNever();
});
