import { expect, test } from "vitest";
import { script } from "../support/runtime.js";

const prelude = `
  import { component, createRuntime, defineTool, tool } from "toolbay";
  const runtime = createRuntime({ tools: [
    defineTool({ name: "plain", execute: async () => 1 }),
    defineTool({ name: "gated", needsApproval: true, execute: () => 1 }),
    tool({ name: "wasm", implementation: component("guests/echo.wasm") }),
    tool({ name: "background", timeoutMs: 200, run() {} }),
  ] });
`;

test.each([
  ["plain", "ok"],
  ["wasm", "ok"],
  ["gated", "pending"],
])("a script that makes one %s call and never closes its runtime exits by itself", async (name, status) => {
  const { code, stdout } = await script(`${prelude} console.log((await runtime.call({ name: "${name}" })).status);`);
  expect([code, stdout]).toEqual([0, `${status}\n`]);
});

test("a running call keeps Node alive, though nothing else does", async () => {
  const source = `${prelude} runtime.on("tool_result", ({ status }) => console.log(status)); runtime.call({ name: "background" });`;
  expect(await script(source)).toMatchObject({ code: 0, stdout: "timeout\n" });
});

test("leaving a parked call's events early lets Node exit", async () => {
  const source = `${prelude} for await (const event of runtime.events((await runtime.call({ name: "gated" })).id)) break;`;
  expect((await script(source)).code).toBe(0);
});

test("an idle runtime that nothing refers to is collected, with what its calls held", async () => {
  const source = `
    import { createRuntime, defineTool } from "toolbay";
    const held = await (async () => {
      const runtime = createRuntime({ tools: [defineTool({ name: "t", execute: () => new Map() })] });
      return new WeakRef((await runtime.call({ name: "t" })).value);
    })();
    for (let round = 0; round < 5; round++) { await new Promise(setImmediate); gc(); }
    console.log(held.deref() === undefined);`;
  expect((await script(source, "--expose-gc")).stdout).toBe("true\n");
});

test("a value that JSON can't carry is let go with its call", async () => {
  const source = `
    import { createRuntime, defineTool } from "toolbay";
    const runtime = createRuntime({ limits: { keepCalls: 1 }, tools: [defineTool({ name: "t", execute: () => new Map() })] });
    const call = async () => new WeakRef((await runtime.call({ name: "t" })).value);
    const held = [await call(), await call()];
    await new Promise(setImmediate); gc();
    console.log(held.map((value) => value.deref() !== undefined).join(), runtime.tools.list().length);`;
  expect((await script(source, "--expose-gc")).stdout).toBe("false,true 1\n");
});

test("an answer that is too long for a string is refused, and the process lives on", async () => {
  const { stdout, code } = await script(`
    import { createRuntime, defineTool } from "toolbay";
    const input = { type: "object", properties: { text: { type: "string" } } };
    const runtime = createRuntime({ tools: [defineTool({ name: "post", input, needsApproval: true, execute() {} })] });
    const text = JSON.stringify({ text: "x".repeat(16_000_000) });
    for (let n = 0; n < 34; n++) await runtime.call({ name: "post", arguments: text }, { tenantId: "t" + n });
    console.log(await runtime.approvals.list().catch((error) => error.code));
    console.log((await runtime.approvals.list({ tenantId: "t1" })).length);
  `);
  expect([code, stdout]).toEqual([0, "limit_exceeded\n1\n"]);
});
