// What an approver sees of a tool whose validator runs elsewhere, and when such a tool counts as stopped.

import { bindTool, httpEnv, nodeEnv, type Runtime, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { bound, serve } from "../support/environments.js";
import { built, library, load } from "../support/library.js";
import { never, open, scratchFolder } from "../support/runtime.js";

async function approving(runtime: Runtime, name: string) {
  const { id } = await runtime.call({ name, arguments: { table: "logs" } });
  const shown = (await runtime.approvals.list()).find((call) => call.id === id)?.input;
  return { shown, result: await runtime.approvals.approve(id, { resume: true }) };
}

describe("an approver sees the defaults", () => {
  test("that a library's manifest can state, and none is frozen that depends on chance or the clock", async () => {
    const { project, folder } = library(`
      export const purge = tool({ name: "purge", needsApproval: true, parallel: true, execute: (input) => input,
        input: z.object({ table: z.string(), cascade: z.boolean().default(true),
          key: z.string().default(() => crypto.randomUUID()),
          year: z.number().default(() => new Date().getFullYear()) }) });`);
    await built(folder);
    const purge = load(project).purge({ env: nodeEnv({ workspace: project }) });
    const { shown, result } = await approving(open({ tools: [purge] }), "purge");
    expect(shown).toEqual({ table: "logs", cascade: true });
    expect(result.value).toEqual({ ...(shown as object), key: expect.any(String), year: expect.any(Number) });
    expect(purge[Symbol.for("toolbay.tool")].parallel).toBe(true);
  });

  test("of a library that the app has too, even random ones", async () => {
    const input = z.object({ table: z.string(), key: z.string().default(() => crypto.randomUUID()) });
    const purge = tool({ name: "purge", input, needsApproval: true, execute: (given) => given });
    const { url } = await serve(createToolHandler({ tools: [purge], authorize: () => true }));
    const { shown, result } = await approving(open({ tools: [purge({ env: httpEnv({ url }) })] }), "purge");
    expect(shown).toEqual({ table: "logs", key: expect.any(String) });
    expect(result.value).toEqual(shown);
  });

  test("of a Python model, but for None, which says that a field was left out", async () => {
    const properties = { table: { type: "string" }, cascade: { default: true }, note: { default: null } };
    const purge = bindTool(
      { name: "purge", needsApproval: true, input: { type: "object", properties } },
      { package: "tables", version: "1.0.0", entry: "tables", export: "purge", deferred: ["input"] },
    );
    const echo = { name: "echo", open: () => ({ run: ({ input }, ctx) => ctx.finish(input) }) };
    const { shown, result } = await approving(open({ tools: [purge({ env: echo })] }), "purge");
    expect([shown, result.value]).toEqual(new Array(2).fill({ table: "logs", cascade: true }));
  });
});

describe("after a remote write has timed out", () => {
  const write = tool({ name: "write", execute: () => "written" });
  const turn = (input: object) => ({
    role: "assistant",
    content: [
      { type: "tool_use", id: "toolu_a", name: "probe", input },
      { type: "tool_use", id: "toolu_b", name: "write", input: {} },
    ],
  });

  test("a later write doesn't run while a server was only hung up on", async () => {
    const probe = tool({ name: "probe", execute: never });
    const { url } = await serve(createToolHandler({ tools: [probe], authorize: () => true }));
    const runtime = open({ tools: [bound("probe", { timeoutMs: 500 })({ env: httpEnv({ url }) }), write] });
    const { results } = await runtime.provider("anthropic").respond(turn({}) as never);
    expect(results.map(({ error }) => error?.code)).toEqual(["timeout", "conflict"]);
  });

  // While the host is blocked, the child's own timer fires, and its answer races the core's deadline.
  test.each([0, 1500])("nor while a child process is still at work, if the host blocks for %i ms", async (ms) => {
    const env = nodeEnv({ workspace: scratchFolder(), graceMs: 5000 });
    const runtime = open({ tools: [bound("probe", { timeoutMs: 1000 })({ env }), write] });
    const block = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    runtime.on("tool_event", () => void setImmediate(block));
    await runtime.ready();
    const { results } = await runtime.provider("anthropic").respond(turn({ op: "hang" }) as never);
    expect(results.map(({ error }) => error?.code)).toEqual(["timeout", "conflict"]);
  });
});
