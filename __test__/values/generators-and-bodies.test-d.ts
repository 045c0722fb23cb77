import type { Readable } from "node:stream";
import { createRuntime, defineTool, type Tool, tool } from "toolbay";
import { expectTypeOf, test } from "vitest";
import { z } from "zod";

const valueOfTool = <Value>(made: Tool<string, Value>) => made as unknown as Value;
const name = "t";

test("a generator's value is what it returns, or else what it yields", async () => {
  const counts = defineTool({
    name,
    async *execute() {
      yield { done: 1 };
    },
  });
  expectTypeOf((await createRuntime({ tools: [counts] }).call({ name })).value).toEqualTypeOf<
    { done: number } | undefined
  >();

  const returns = tool({
    name,
    *execute() {
      yield "working";
      return { rows: 1 };
    },
  });
  expectTypeOf(valueOfTool(returns())).toEqualTypeOf<{ rows: number }>();

  const declared = defineTool({ name, execute: async () => ({}) as AsyncGenerator<number> });
  expectTypeOf(valueOfTool(declared)).toEqualTypeOf<number>();
  const built = tool.custom().setExecutor(() => ({}) as AsyncIterable<string>);
  expectTypeOf(valueOfTool(built)).toEqualTypeOf<string>();
});

test("an output schema types the yields", () => {
  const output = z.object({ state: z.enum(["open", "shut"]) });
  const fits = defineTool({
    name,
    output,
    async *execute() {
      yield { state: "open" } as const;
    },
  });
  expectTypeOf(valueOfTool(fits)).toEqualTypeOf<{ state: "open" | "shut" }>();
  defineTool({
    name,
    output,
    // @ts-expect-error: it isn't what the schema takes
    async *execute() {
      yield { state: 1 };
    },
  });
  const fetched = defineTool({ name, output, execute: () => new Response("{}") });
  expectTypeOf(valueOfTool(fetched)).toEqualTypeOf<{ state: "open" | "shut" }>();
});

test("a body's value is unknown until it is read", () => {
  expectTypeOf(valueOfTool(defineTool({ name, execute: async () => new Response("") }))).toBeUnknown();
  expectTypeOf(valueOfTool(defineTool({ name, execute: () => new ReadableStream<string>() }))).toBeUnknown();
  expectTypeOf(valueOfTool(defineTool({ name, execute: () => ({}) as Readable }))).toBeUnknown();
});
