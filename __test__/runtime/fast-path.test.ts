// A call on the fast path must behave exactly as it would in the pipeline.

import { setTimeout as sleep } from "node:timers/promises";
import { runInNewContext } from "node:vm";
import { defineTool, tool } from "toolbay";
import { expect, test } from "vitest";
import { z } from "zod";
import { collect, never, open } from "../support/runtime.js";

const handlers = {
  object: () => ({ a: [1, "é"] }),
  nothing: () => {},
  text: async () => 'two\n"lines"',
  date: () => new Date(0),
  large: () => "x".repeat(20_000),
  slow: () => sleep(5, 1),
  throws: () => Promise.reject(new Error("no")),
  emits: async (_, ctx) => [await ctx.emit("a"), await ctx.emit("b")],
  context: (input, { tenantId, sessionId, trust, options, locals }) => ({
    input,
    tenantId,
    sessionId,
    trust,
    options,
    locals,
  }),
};

test.each(Object.entries(handlers))("%s gives the same on the fast path and in the pipeline", async (_, execute) => {
  const seen = [];
  // A call with skills goes through the pipeline, with no hook or listener to change it.
  for (const skills of [undefined, []]) {
    const runtime = open({
      tools: [defineTool({ name: "t", input: z.object({ n: z.number().default(1) }), execute })],
    });
    const result = await runtime.call(
      { name: "t", arguments: "{}", callId: "c" },
      { sessionId: "s", locals: { a: 1 }, skills },
    );
    const all = { result, later: await runtime.get(result.id), events: await collect(runtime.events(result.id)) };
    expect(all.later).toEqual(result);
    seen.push(
      JSON.parse(
        JSON.stringify(all)
          .replaceAll(result.id, "ID")
          .replace(/("createdAt"|"durationMs"):\d+/g, "$1:0"),
      ),
    );
  }
  expect(seen[0]).toEqual(seen[1]);
});

test("a call can be found, cancelled and closed on within one tick of the event loop", async () => {
  let id = "";
  const execute = (_, ctx) => {
    id = ctx.id;
    return never();
  };
  const runtime = open({ tools: [defineTool({ name: "t", execute })] });
  const first = runtime.call({ name: "t" });
  expect((await runtime.get(id)).status).toBe("running");
  const second = runtime.call({ name: "t" });
  await runtime.cancel(id);
  const third = runtime.call({ name: "t" });
  await runtime.close({ graceMs: 0 });
  expect((await Promise.all([first, second, third])).map(({ status }) => status)).toEqual(Array(3).fill("cancelled"));
});

test("a signal that fires before the tool's value still wins", async () => {
  const controller = new AbortController();
  const runtime = open({ tools: [tool({ name: "t", execute: async () => 1 })] });
  const call = runtime.call({ name: "t" }, { signal: controller.signal });
  controller.abort();
  expect((await call).status).toBe("cancelled");
});

test("a listener for results receives a fast call's result", async () => {
  const runtime = open({ tools: [defineTool({ name: "t", execute: () => 1 })] });
  const received = [];
  runtime.on("tool_result", ({ value }) => received.push(value));
  await runtime.call({ name: "t" });
  expect(received).toEqual([1]);
});

test("a validator's refusal counts, whatever kind of promise it comes in", async () => {
  const validate = () => runInNewContext('Promise.resolve({ issues: [{ message: "not today" }] })');
  const input = {
    "~standard": { version: 1, vendor: "test", validate, jsonSchema: { input: () => ({ type: "object" }) } },
  };
  const runtime = open({ tools: [defineTool({ name: "t", input, execute: () => 1 })] });
  expect((await runtime.call({ name: "t" })).content).toContain("not today");
});
