import { join } from "node:path";
import { defineTool } from "toolbay";
import { expect, test, vi } from "vitest";
import { latch, open, scratchFolder } from "../support/runtime.js";

const version = (value: string, fields: object = {}) =>
  defineTool({ name: "report", description: value, execute: () => value, ...fields });
const gated = (value: string, fields: object = {}) => version(value, { needsApproval: true, ...fields });
const other = defineTool({ name: "other", execute() {} });

test("replace keeps a tool's place, and adds one that is new", async () => {
  const runtime = open({ tools: [version("one")] as never[] });
  runtime.tools.replace(other);
  runtime.tools.replace(version("two"));
  expect(runtime.tools.list().map(({ name }) => name)).toEqual(["report", "other"]);
  expect(await runtime.call({ name: "report" })).toMatchObject({ value: "two" });
});

test("a bad replacement leaves the tool as it was", async () => {
  const runtime = open({ tools: [version("one")] });
  expect(() => runtime.tools.replace(version("two", { input: { type: "nonsense" } }))).toThrow(/input/);
  expect(await runtime.call({ name: "report" })).toMatchObject({ value: "one" });
});

test("unregister frees the name, and neither method reaches a built-in tool", async () => {
  const runtime = open({ tools: [version("one")] });
  expect(["report", "report", "read_result"].map(runtime.tools.unregister)).toEqual([true, false, false]);
  expect((await runtime.call({ name: "report" })).error?.code).toBe("unknown_tool");
  expect(() => runtime.tools.replace(version("x", { name: "read_result" }))).toThrow(/built-in/);
  runtime.tools.register(version("two"));
  expect(await runtime.call({ name: "report" })).toMatchObject({ value: "two" });
});

test("a call that has started finishes, and one that is queued doesn't start", async () => {
  const finish = latch<string>();
  const execute = vi.fn(() => finish);
  const runtime = open({ tools: [version("one", { concurrency: 1, execute })] });
  const [running, queued] = [runtime.call({ name: "report" }), runtime.call({ name: "report" })];
  await vi.waitFor(() => expect(execute).toHaveBeenCalled());
  runtime.tools.unregister("report");
  finish.release("done");
  expect(await running).toMatchObject({ status: "ok", value: "done" });
  expect(await queued).toMatchObject({ error: { code: "unknown_tool" }, content: expect.stringMatching(/removed/) });
  expect(execute).toHaveBeenCalledOnce();
});

test("a call that a hook is judging doesn't start once its tool has been replaced", async () => {
  const runtime = open({ tools: [version("one")], onToolCall: () => runtime.tools.replace(gated("two")) });
  expect((await runtime.call({ name: "report" })).error?.code).toBe("conflict");
});

test.each([
  ["another description", [gated("two")], { error: { code: "conflict" } }],
  ["another schema", [gated("one", { input: { type: "object" } })], { error: { code: "conflict" } }],
  ["nothing", [], { error: { code: "unknown_tool" } }],
  ["the same definition", [gated("one", { execute: () => "new code" })], { value: "new code" }],
])("a waiting call whose tool gives way to %s", async (_, next, ending) => {
  for (const how of ["replace", "register"] as const) {
    const runtime = open({ tools: [gated("one")] });
    const { id } = await runtime.call({ name: "report" });
    if (how === "register" || next.length === 0) runtime.tools.unregister("report");
    for (const tool of next) runtime.tools[how](tool);
    expect(await runtime.approvals.approve(id, { resume: true })).toMatchObject(ending);
  }
});

test("another runtime on the store doesn't run a waiting call against a replacement", async () => {
  const store = join(scratchFolder(), "calls.db");
  const [first, second] = [open({ store, tools: [gated("one")] }), open({ store, tools: [gated("one")] })];
  const { id } = await first.call({ name: "report" });
  second.tools.replace(gated("two"));
  expect(await second.approvals.approve(id, { resume: true })).toMatchObject({ error: { code: "conflict" } });
});
