import { openai } from "@ai-sdk/openai";
import type { LanguageModel, ModelMessage } from "ai";
import { createRuntime, defineTool } from "toolbay";
import { Agent, Brick } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { expectTypeOf, test } from "vitest";
import { z } from "zod";

const tools = [defineTool({ name: "one", execute: () => 1 })];

test("an agent takes any AI SDK model, and tools or a runtime", async () => {
  expectTypeOf(scriptedModel([])).toExtend<LanguageModel>();
  const model: LanguageModel = openai("gpt-5");
  const agent = new Agent({ model, tools, store: "agent.db", tiers: { fast: scriptedModel([]) } });
  new Agent({ model, runtime: createRuntime({ tools }) });
  // @ts-expect-error: the runtime has its own tools
  new Agent({ model, runtime: createRuntime(), tools });
  expectTypeOf((await agent.ask("Hi.")).messages).toEqualTypeOf<ModelMessage[]>();
  for await (const event of agent.stream("Hi.")) {
    if (event.type === "tool_result") expectTypeOf(event.content).toBeString();
  }
});

test("a program's first action gets the schema's type, and `this` is the brick", () => {
  class Counter extends Brick {
    total = 0;
    constructor() {
      super({ name: "counter" });
      this.program({
        name: "count",
        input: z.object({ by: z.number() }),
        needsApproval: ({ by }) => by > 10,
        steps: [
          {
            actions: [
              {
                method(input, context) {
                  expectTypeOf(input).toEqualTypeOf<{ by: number }>();
                  expectTypeOf(context.tenantId).toBeString();
                  return this.total + input.by;
                },
              },
              { method: (total: number) => `${total}` },
            ],
          },
          { actions: [{ method: (text) => expectTypeOf(text).toBeUnknown() }] },
        ],
      });
    }
  }
  expectTypeOf(new Counter().run<string>("count")).resolves.toBeString();
  const actions = [1, 2].map((n) => ({ method: (sum: number) => sum + n }));
  new Brick().program({ name: "made", steps: [actions].map((actions) => ({ actions })) });
});

test("a tool's brick can run programs and ask", () => {
  defineTool({
    name: "delegate",
    async execute(_, { brick }) {
      expectTypeOf(await brick?.run<number>("count", {})).toEqualTypeOf<number | undefined>();
      expectTypeOf((await brick?.ai.ask("Hi."))?.text).toEqualTypeOf<string | undefined>();
    },
  });
});
