import { createRuntime } from "toolbay";
import { bindTool, type Tool } from "toolbay/define";
import { expectTypeOf, test } from "vitest";

const where = { package: "counter", version: "1.0.0", entry: "counter.tools", export: "count" };

test("bindTool infers the name, the value and the options", () => {
  const count = bindTool(
    {
      name: "count",
      outputSchema: { type: "object", properties: { words: { type: "integer" } }, required: ["words"] },
      options: { type: "object", properties: { language: { enum: ["en", "fr"] } }, required: ["language"] },
    },
    where,
  );
  expectTypeOf(count({ language: "en" })).toEqualTypeOf<Tool<"count", { words: number }>>();
  // @ts-expect-error: the option is required
  count();
  // @ts-expect-error: not one of the choices
  count({ language: "de" });
  // @ts-expect-error: a predicate isn't JSON
  bindTool({ name: "count", needsApproval: () => true }, where);
});

test("metadata that was read from a file gives a usable factory", () => {
  const count = bindTool(JSON.parse("{}"), where);
  createRuntime({ tools: [count, count(), count({ language: "en" })] });
  expectTypeOf(count().name).toExtend<string>();
});
