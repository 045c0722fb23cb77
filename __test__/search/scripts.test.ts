// `find_tools` with scripts on.
import { defineTool, type Runtime, type RuntimeOptions } from "toolbay";
import { expect, test } from "vitest";
import { add } from "../support/agent.js";
import { open } from "../support/runtime.js";
import { turn } from "../support/turns.js";

const wordy = defineTool({ name: "wordy", description: "Talks. ".repeat(1300), execute() {} });
const count = defineTool({ name: "count", description: "Counts numbers.", execute: () => 7 });
const listOf = (runtime: Runtime) => runtime.provider("anthropic").tools;

test.each<[RuntimeOptions, string[]]>([
  [{ scripts: true }, ["add", "run_script"]],
  [{ scripts: true, tools: [wordy] }, ["wordy", "run_script", "find_tools"]],
  [{ scripts: { only: true } }, ["run_script", "find_tools"]],
  [{ scripts: true, search: true }, ["run_script", "find_tools", "call_tool"]],
  [{ scripts: { only: true }, search: { always: ["add"] } }, ["run_script", "find_tools"]],
])("%j lists %j", (options, names) => {
  expect(listOf(open({ tools: [add], ...options })).map(({ name }) => name)).toEqual([...names, "read_result"]);
});

test("with search, run_script's description never changes", () => {
  const runtime = open({ tools: [add], scripts: true, search: true });
  const before = listOf(runtime);
  runtime.tools.register(count);
  expect(listOf(runtime)).toEqual(before);
});

test("it declares what a script may call, and gives the others only where call_tool reaches them", async () => {
  for (const [only, search] of [
    [false, true],
    [true, true],
    [false, false],
  ]) {
    const runtime = open({ tools: [add, count], scripts: { tools: ["add"], only }, search });
    const [found, called] = await turn(runtime, [
      ["find_tools", { query: "numbers" }],
      ["call_tool", { name: "count" }],
    ]);
    expect(found?.content).toMatch(/^declare const tools: \{.*Adds two numbers.*add\(input: \{/s);
    expect(found?.content.includes('"name":"count"')).toBe(search && !only);
    expect(called?.error?.code).toBe(search && !only ? undefined : "unknown_tool");
  }
});

test("a script may search, and has no call_tool", async () => {
  const runtime: Runtime = open({ tools: [add, count], scripts: { tools: ["add"] }, search: true });
  const code = `const found = await tools.find_tools({ query: "numbers" });
    return [found.map((tool) => tool.name), await tools.call_tool({ name: "count" }).catch((error) => error.code)];`;
  expect((await runtime.call({ name: "run_script", arguments: { code } })).value).toEqual([["add"], "unknown_tool"]);
});
