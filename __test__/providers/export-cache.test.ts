// Exports are remembered, and must still follow every change to the tools.

import { defineTool } from "toolbay";
import { expect, test } from "vitest";
import { open } from "../support/runtime.js";

const toolOf = (name: string, key = "a") =>
  defineTool({ name, input: { type: "object", properties: { [key]: { type: "string" } } }, execute: (input) => input });

test("a provider has the tools as they are now, and each has a list of its own", () => {
  const runtime = open({ tools: [toolOf("x.y")] });
  const listed = (options = {}) =>
    runtime
      .provider("anthropic", options)
      .tools.slice(0, -1)
      .map(({ name, input_schema }) => `${name}(${Object.keys(input_schema.properties as object)})`);
  runtime.provider("anthropic").tools.length = 0;
  expect(listed()).toEqual(["x_y(a)"]);

  runtime.tools.replace(toolOf("x.y", "b"));
  expect(listed()).toEqual(["x_y(b)"]);

  // The alias goes to the tool whose own name it is.
  runtime.tools.register(toolOf("x_y"));
  expect(listed()).toEqual([expect.stringMatching(/^x_y_\w{8}\(b\)$/), "x_y(a)"]);

  runtime.skills.register({ name: "one", description: "One tool.", toolNames: ["x_y"] });
  expect(listed({ skills: ["one"] })).toEqual(["x_y(a)"]);
  expect(listed()).toHaveLength(2);

  runtime.tools.unregister("x_y");
  expect(listed()).toEqual(["x_y(b)"]);
});

test("each provider and mode has its own export of a tool", () => {
  const shared = open({ tools: [toolOf("t")] });
  for (const strict of [true, false, true]) {
    for (const name of ["openai-chat", "openai-responses", "anthropic", "gemini", "mcp"] as const) {
      const { tools, warnings } = open({ tools: [toolOf("t")] }).provider(name, { strict });
      expect(shared.provider(name, { strict })).toMatchObject({ tools, warnings });
    }
  }
});

test("run_script declares a new tool, though the list of tools is the same", () => {
  const runtime = open({ tools: [toolOf("first")], scripts: { only: true } });
  const exported = () => JSON.stringify(runtime.provider("anthropic").tools);
  expect(exported()).not.toContain("second");
  runtime.tools.register(toolOf("second"));
  expect(exported()).toContain("second");
});
