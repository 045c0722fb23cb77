// A call on the fast path must behave exactly as it would in the pipeline.

import { AsyncLocalStorage } from "node:async_hooks";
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

/** Each is given the call, and what a hook could reach. */
const hooks = {
  none: undefined,
  silent: () => {},
  async: async () => {},
  slow: () => sleep(5),
  runs: () => ({ action: "run" }),
  "runs later": async () => ({ action: "run" }),
  denies: () => ({ action: "deny", reason: "no" }),
  "denies later": async () => ({ action: "deny" }),
  defers: () => ({ action: "defer" }),
  "answers nonsense": () => () => {},
  "answers a cycle": () => {
    const answer = { action: "run", self: {} };
    return Object.assign(answer, { self: answer });
  },
  throws: () => {
    throw new Error("hook");
  },
  rejects: () => Promise.reject(new Error("hook")),
  "changes the input": (call) => void Object.assign(call.input, { n: 7 }),
  "looks the call up": (call, { runtime }) => void runtime.get(call.id),
  cancels: (call, { runtime, isLast }) => void (isLast && runtime.cancel(call.id)),
  "awaits its cancelling": async (call, { runtime }) => void (await runtime.cancel(call.id)),
  aborts: (_, { controller, isLast }) => void (isLast && controller.abort()),
  "removes the tool": (_, { runtime }) => void runtime.tools.unregister("t"),
};

const inputs = {
  "a default that applies": [z.object({ n: z.number(), unit: z.string().default("m") }), '{"n":2}'],
  "a transform": [z.object({ n: z.number().transform(String) }), '{"n":2}'],
  "an async refinement": [z.object({ n: z.number().refine(async (n) => n > 0) }), '{"n":2}'],
  "a refinement that fails": [z.object({ n: z.number().refine((n) => n > 5) }), '{"n":2}'],
  "a refinement that throws": [z.object({ n: z.number().refine(() => JSON.parse("{")) }), '{"n":2}'],
  "a repair": [z.object({ n: z.number() }), '{"n":"2"}'],
  "white space": [z.object({ a: z.number(), n: z.number() }), '{ "n": 2,\n"a": 1 }'],
  "JSON Schema": [{ type: "object", properties: { n: { type: "number" } } }, '{"n":2}'],
};

const PLAIN = [z.object({ n: z.number() }), '{"n":2}'];
const storage = new AsyncLocalStorage();

/** All that an app can see of one call. With `skills` it goes through the pipeline, and nothing else differs. */
async function observe({ execute, hook, input: [input, text], isTurn, callId, skills, results }) {
  const log = [];
  const controller = new AbortController();
  const noted = (name, code) => (given, ctx) => {
    log.push([name, structuredClone(given), storage.getStore()]);
    return code(given, ctx);
  };
  const hookNamed = (name) =>
    hook && noted(name, (call) => hook(call, { runtime, controller, isLast: name === "caller's" }));
  const annotations = { readOnly: true, openWorld: false };
  const runtime = open({
    tools: [defineTool({ name: "t", input, annotations, execute: noted("execute", execute) })],
    onToolCall: hookNamed("runtime's"),
    results,
  });
  const options = {
    sessionId: "s",
    locals: { a: 1 },
    onToolCall: hookNamed("caller's"),
    signal: controller.signal,
    skills,
  };
  const turn = { tool_calls: [{ id: callId, type: "function", function: { name: "t", arguments: text } }] };
  const answer = await storage.run("the caller's", async () =>
    isTurn
      ? runtime.provider("openai-chat").respond(turn, options)
      : { results: [await runtime.call({ name: "t", arguments: text, callId }, options)] },
  );
  const [{ id, status }] = answer.results;
  const events = status === "pending" ? [] : await collect(runtime.events(id));
  const all = JSON.stringify({ answer, log, events, later: await runtime.get(id) });
  return JSON.parse(all.replaceAll(id, "ID").replace(/("createdAt"|"durationMs"):\d+/g, "$1:0"));
}

async function compare(setUp) {
  for (const isTurn of [false, true]) {
    const all = { execute: handlers.context, input: PLAIN, callId: "c", isTurn, ...setUp };
    expect(await observe(all)).toEqual(await observe({ ...all, skills: [] }));
  }
}

test.each(Object.entries(handlers))("a handler that gives %s is the same on both paths", async (_, execute) => {
  for (const hook of [hooks.none, hooks.silent, hooks.async]) await compare({ execute, hook });
});

test.each(Object.entries(hooks))("a hook that %s is the same on both paths", (_, hook) => compare({ hook }));

test.each(Object.entries(inputs))("arguments with %s are the same on both paths", async (_, input) => {
  for (const hook of [hooks.none, hooks.silent, hooks.slow]) await compare({ input, hook });
});

test.each(["a\nb", "é😀", "x".repeat(300)])("the call id %j is the same on both paths", (callId) =>
  compare({ callId }),
);

test("a lone call is held to its turn's budget on both paths", async () => {
  const setUp = { execute: () => "x".repeat(3000), results: { inlineBytes: 8000, turnBytes: 1000 } };
  await compare(setUp);
  const { answer } = await observe({ ...setUp, input: PLAIN, callId: "c", isTurn: true });
  expect(answer.messages[0].content.length).toBeLessThanOrEqual(1000);
});

test("a library's own code runs once, though the pipeline takes over", async () => {
  let runs = 0;
  const input = z.object({ n: z.number().refine(() => ++runs) });
  const runtime = open({ tools: [defineTool({ name: "t", input, execute: () => 1 })], onToolCall: () => sleep(5) });
  expect((await runtime.call({ name: "t", arguments: '{ "n": 1 }' })).value).toBe(1);
  expect(runs).toBe(1);
});

test("a hook's time is not taken from the tool's", async () => {
  const onToolCall = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
  const runtime = open({ tools: [defineTool({ name: "t", timeoutMs: 1000, execute: () => sleep(5, 1) })], onToolCall });
  expect((await runtime.call({ name: "t" })).status).toBe("ok");
});

test("many open calls each get their own result, in whatever order they end", async () => {
  const ends = new Map<number, () => void>();
  const execute = ({ n }) => new Promise((resolve) => ends.set(n, () => resolve(n)));
  const runtime = open({ tools: [defineTool({ name: "t", input: z.object({ n: z.number() }), execute })] });
  const numbers = [...Array(300).keys()];
  const calls = numbers.map((n) => runtime.call({ name: "t", arguments: { n } }));
  for (const n of numbers) ends.get((n * 7) % 300)();
  expect((await Promise.all(calls)).map(({ value }) => value)).toEqual(numbers);
});

test("a hook and a handler may call this runtime and another", async () => {
  const other = open({ tools: [defineTool({ name: "t", input: z.object({}), execute: () => 1 })], onToolCall() {} });
  const inner: Promise<{ value?: unknown }>[] = [];
  const callBoth = () => void inner.push(other.call({ name: "t" }), runtime.call({ name: "inner" }));
  const runtime = open({
    tools: [defineTool({ name: "outer", execute: callBoth }), defineTool({ name: "inner", execute: () => 2 })],
    onToolCall: ({ name }) => (name === "outer" ? callBoth() : undefined),
  });
  expect((await runtime.call({ name: "outer" })).status).toBe("ok");
  expect((await Promise.all(inner)).map(({ value }) => value)).toEqual([1, 2, 1, 2]);
});

test("a long chain of handlers that call this runtime doesn't overflow the stack", async () => {
  const next = (n) => runtime.call({ name: "t", arguments: { n } });
  const execute = async ({ n }) => (n === 0 ? 0 : (await next(n - 1)).value + 1);
  const runtime = open({ tools: [defineTool({ name: "t", input: z.object({ n: z.number() }), execute })] });
  expect((await next(2000)).value).toBe(2000);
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

test("no hook is asked about a call whose signal has fired meanwhile", async () => {
  for (const skills of [undefined, []]) {
    const [controller, asked] = [new AbortController(), []];
    const runtime = open({ tools: [defineTool({ name: "t", execute: () => 1 })], onToolCall: async () => {} });
    const options = { signal: controller.signal, onToolCall: (call) => void asked.push(call), skills };
    const call = runtime.call({ name: "t" }, options);
    controller.abort();
    expect([(await call).status, asked]).toEqual(["cancelled", []]);
  }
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
