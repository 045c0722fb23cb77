// The calls of one turn run in the order that the model wrote them.

import { setTimeout as sleep } from "node:timers/promises";
import { defineTool, tool } from "toolbay";
import { expect, test } from "vitest";
import { z } from "zod";
import { latch, open } from "../support/runtime.js";
import { turn } from "../support/turns.js";

function traced() {
  const trace: string[] = [];
  const define = (name: string, fields: object = {}) =>
    defineTool({
      name,
      description: "Takes a moment.",
      input: z.object({ n: z.int().default(0) }),
      ...fields,
      async execute({ n }) {
        trace.push(`+${name}${n}`);
        await sleep(10);
        trace.push(`-${name}${n}`);
      },
    });
  const tools = [
    define("write"),
    define("read", { annotations: { readOnly: true } }),
    define("send", { parallel: true }),
  ];
  return { trace, define, tools };
}

test("two edits of one file both survive", async () => {
  let file = "";
  const append = defineTool({
    name: "append",
    description: "Appends.",
    input: z.object({ text: z.string() }),
    async execute({ text }) {
      const before = file;
      await sleep(5);
      file = before + text;
    },
  });
  await turn(open({ tools: [append] }), [
    ["append", { text: "a" }],
    ["append", { text: "b" }],
  ]);
  expect(file).toBe("ab");
});

test("only neighbours that are readOnly or parallel run side by side", async () => {
  const { trace, tools } = traced();
  const names = ["read", "send", "write", "nothing", "write", "read", "read"];
  await turn(
    open({ tools }),
    names.map((name, n) => [name, { n }]),
  );
  expect(trace.join(" ")).toBe(
    "+read0 +send1 -read0 -send1 +write2 -write2 +write4 -write4 +read5 +read6 -read5 -read6",
  );
});

test("a hook sees a call only once those before it have run", async () => {
  const { trace, tools } = traced();
  await turn(open({ tools, onToolCall: () => void trace.push("hook") }), [["write"], ["write", { n: 1 }]]);
  expect(trace.join(" ")).toBe("hook +write0 -write0 hook +write1 -write1");
});

test("a parked or background call holds up nothing, and waiting uses no deadline", async () => {
  const { define } = traced();
  const slow = defineTool({ name: "slow", description: "Is slow.", execute: () => sleep(600) });
  const watch = tool({ name: "watch", description: "Goes on.", run() {} });
  const runtime = open({
    tools: [define("pay", { needsApproval: true }), watch, slow, define("write", { timeoutMs: 500 })],
  });
  const results = await turn(runtime, [["pay"], ["watch"], ["slow"], ["write"]]);
  expect(results.map(({ status }) => status)).toEqual(["pending", "running", "ok", "ok"]);
});

test("behind a write that timed out and works on, writes are not run and reads are", async () => {
  const { trace, tools } = traced();
  const done = latch();
  const stuck = defineTool({ name: "stuck", description: "Ignores its signal.", timeoutMs: 20, execute: () => done });
  const results = await turn(open({ tools: [...tools, stuck] }), [["stuck"], ["write"], ["read"], ["send"]]);
  done.release();
  expect(results.map(({ error }) => error?.code)).toEqual(["timeout", "conflict", undefined, "conflict"]);
  expect(results[1].content).toMatch(/^Not run: .*stuck.*still working/);
  expect(trace).toEqual(["+read0", "-read0"]);
});

test.each([
  ["a write that heeds its signal", {}, (signal: AbortSignal) => sleep(60_000, 0, { signal })],
  ["a read", { annotations: { readOnly: true } }, () => new Promise(() => {})],
])("behind %s and has timed out, writes run", async (_, fields, work) => {
  const late = defineTool({
    name: "late",
    description: "Is late.",
    timeoutMs: 20,
    ...fields,
    execute: (_, { signal }) => work(signal),
  });
  const results = await turn(open({ tools: [...traced().tools, late] }), [["late"], ["write"]]);
  expect(results.map(({ status }) => status)).toEqual(["timeout", "ok"]);
});

test("the caller's signal ends the calls that wait for their place", async () => {
  const { trace, tools } = traced();
  const controller = new AbortController();
  const quit = defineTool({ name: "quit", description: "Aborts.", execute: () => controller.abort() });
  const results = await turn(open({ tools: [...tools, quit] }), [["quit"], ["write"], ["read"]], {
    signal: controller.signal,
  });
  expect([results.slice(1).map(({ status }) => status), trace]).toEqual([["cancelled", "cancelled"], []]);
});
