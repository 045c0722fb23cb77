import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, defineTool, ToolError, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, latch, never, open, warnings } from "../support/runtime.js";

const running = (run, fields = {}, options = {}) => open({ tools: [tool({ name: "t", run, ...fields })], ...options });
const executing = (execute, fields = {}, options = {}) =>
  open({ tools: [defineTool({ name: "t", execute, ...fields })], ...options });
const t = { name: "t" };

describe("a result", () => {
  test("has the value for the app and text for the model", async () => {
    const value = { city: "Évora" };
    const result = await executing(() => value).call({ name: "t", callId: "call_1" });
    expect(result).toEqual({
      id: expect.stringMatching(/^tc_[0-9a-f]{32}$/),
      callId: "call_1",
      name: "t",
      status: "ok",
      value,
      content: '{"city":"Évora"}',
      media: [],
      trust: "trusted",
      repairs: [],
    });
    expect(result.value).toBe(value);
  });

  test.each(["plain", 'a "quoted"\nline', "back\\slash", ""])("shows the string %j as it is", async (text) => {
    expect(await executing(() => text).call(t)).toMatchObject({ value: text, content: text });
  });

  test("offers the nearest names for an unknown tool", async () => {
    const names = ["send_mail", "find_parcel", "refund", "cancel_order", "weather"];
    const runtime = open({ tools: names.map((name) => defineTool({ name, execute: () => name })) });
    const result = await runtime.call({ name: "findParcel" });
    expect(result).toMatchObject({ status: "error", error: { code: "unknown_tool" } });
    expect(result.content).toMatch(/Nearest: find_parcel/);
  });

  test("of a throw keeps the cause for the app", async () => {
    const error = new Error("the shelf is full");
    const result = await executing(() => Promise.reject(error)).call(t);
    expect(result).toMatchObject({
      status: "error",
      content: "the shelf is full",
      error: { code: "tool_error", message: error.message },
    });
    expect(result.error?.cause).toBe(error);
  });

  test("of a ToolError shows the model as much as it says", async () => {
    const failed = await executing(() =>
      Promise.reject(ToolError.failed("sold out", { retryable: true, details: { sku: 1 } })),
    ).call(t);
    expect(failed).toMatchObject({
      content: "sold out",
      error: { code: "tool_error", retryable: true, details: { sku: 1 } },
    });
    const internal = await executing(() => Promise.reject(ToolError.internal("vault key 7 is missing"))).call(t);
    expect(internal.error).toMatchObject({ code: "internal", message: "vault key 7 is missing" });
    expect(internal.content).toBe("The tool is unavailable right now.");
  });
});

describe("the context", () => {
  test("comes from the caller, never from the arguments", async () => {
    const locals = { db: new Map() };
    const identity = { tenantId: "acme", userId: "u1", sessionId: "s1", runId: "r1" };
    let seen: Context;
    const runtime = executing(
      (_, ctx) => {
        seen = ctx;
      },
      { input: { type: "object" }, timeoutMs: 5000 },
    );
    const before = Date.now();
    const { id } = await runtime.call(
      { name: "t", arguments: { tenantId: "other", trust: "x" } },
      { ...identity, locals },
    );
    expect(seen).toMatchObject({ ...identity, id, idempotencyKey: id, trust: "trusted", options: {} });
    expect(seen.locals).toBe(locals);
    expect(seen.deadline.getTime()).toBeGreaterThanOrEqual(before + 5000);
    expect(seen.deadline.getTime()).toBeLessThanOrEqual(Date.now() + 5000);
    expect(seen.signal.aborted).toBe(false);
  });

  test("has the default tenant, unless one is required", async () => {
    expect((await executing((_, ctx) => ctx.tenantId).call(t)).value).toBe("default");
    const strict = executing((_, ctx) => ctx.tenantId, {}, { requireTenant: true });
    expect((await strict.call(t)).error?.code).toBe("tenant_required");
    expect((await strict.call(t, { tenantId: "acme" })).value).toBe("acme");
    for (const slip of [{ tenantId: 7 }, { tenantID: "acme" }]) {
      await expect(strict.call(t, slip)).rejects.toMatchObject({ code: "invalid_argument" });
    }
  });

  test("keeps the caller's AsyncLocalStorage, past hooks, approval and other calls", async () => {
    const storage = new AsyncLocalStorage();
    const hooks = { onToolCall: () => sleep(1), onApproval: () => true };
    const runtime = executing(() => storage.getStore(), { needsApproval: true }, hooks);
    const results = await Promise.all([1, 2, 3].map((n) => storage.run(n, () => runtime.call(t))));
    expect(results.map((result) => result.value)).toEqual([1, 2, 3]);
  });

  test("lets a tool call another", async () => {
    const inner = defineTool({ name: "inner", execute: () => 1 });
    const outer = defineTool({ name: "outer", execute: async () => (await runtime.call({ name: "inner" })).value + 1 });
    const runtime = open({ tools: [inner, outer] });
    expect((await runtime.call({ name: "outer" })).value).toBe(2);
  });
});

describe("finishing", () => {
  test("the first terminal cause wins, and what comes later resolves to null", async () => {
    const numbers = latch<unknown[]>();
    const runtime = running(async (_, { emit, emitResult, finish }) => {
      numbers.release([
        await emit("a", 1),
        await emitResult(2),
        await finish(3, { content: "three" }),
        await finish(4),
        await emit("b"),
      ]);
      throw new Error("too late");
    });
    expect(await runtime.call(t)).toMatchObject({ status: "ok", value: 3, content: "three" });
    expect(await numbers).toEqual([1, 2, 3, null, null]);
  });

  test("finish() keeps the last emitted result", async () => {
    const emitThen = (...args) =>
      running(async (_, ctx) => {
        await ctx.emitResult(1);
        await ctx.emitResult(new Date(0), { content: "the epoch" });
        await ctx.finish(...args);
      }).call(t);
    expect(await emitThen()).toMatchObject({ status: "ok", value: new Date(0), content: "the epoch" });
    expect(await emitThen(undefined, { content: "then" })).toMatchObject({ value: new Date(0), content: "then" });
  });

  test("finish() keeps an emitted error an error, and an emitted value as it was", async () => {
    const failed = running((_, ctx) =>
      ctx.emitResult({ status: "error", error: "bad" }).then(() => ctx.finish(undefined, { content: "c" })),
    );
    expect(await failed.call(t)).toMatchObject({ status: "error", content: "c" });
    const changed = running(async (_, ctx) => {
      const progress = { n: 1 };
      await ctx.emitResult(progress);
      progress.n = 2;
      await ctx.finish();
    });
    expect(await changed.call(t)).toMatchObject({ value: { n: 1 }, content: '{"n":1}' });
  });

  test("a running call still lists its repairs", async () => {
    const runtime = running(() => {});
    const { id } = await runtime.call({ name: "t", arguments: "" });
    expect((await runtime.get(id)).repairs).toHaveLength(1);
  });

  test("a run that returns goes on in the background", async () => {
    const given = warnings();
    let context: Context;
    const runtime = running((_, ctx) => {
      context = ctx;
      return { done: 0 };
    });
    await runtime.call(t);
    const first = await runtime.call(t);
    expect(first).toMatchObject({
      status: "running",
      value: { done: 0 },
      content: expect.stringMatching(/still running.*"done":0/s),
    });
    expect(await given("TOOLBAY_RUN_RETURNED")).toEqual([expect.stringContaining("ctx.finish")]);

    await context.emitResult({ done: 1 });
    expect(await runtime.get(first.id)).toMatchObject({ status: "running", value: { done: 1 } });
    const waiting = runtime.wait(first.id);
    await context.finish(new Map([["done", 2]]));
    expect(await waiting).toMatchObject({
      id: first.id,
      status: "ok",
      value: new Map([["done", 2]]),
      content: '{"done":2}',
    });
  });

  test("a background tool still has its deadline", async () => {
    const runtime = running(() => {}, { timeoutMs: 30 });
    const { id, status } = await runtime.call(t);
    expect([status, (await runtime.wait(id)).status]).toEqual(["running", "timeout"]);
  });

  test.each([
    [
      { status: "ok", value: 1 },
      { status: "ok", value: 1 },
    ],
    [
      { status: "ok", value: undefined },
      { status: "ok", value: undefined },
    ],
    [
      { status: "ok", value: { status: "timeout" } },
      { status: "ok", value: { status: "timeout" } },
    ],
    [
      { status: "error", error: { code: "sold_out", message: "none left" } },
      { status: "error", content: "none left", error: { code: "sold_out" } },
    ],
    [
      { status: "error", error: "none left" },
      { status: "error", error: { code: "tool_error", message: "none left" } },
    ],
    [{ status: "timeout" }, { status: "timeout" }],
    [{ status: "cancelled" }, { status: "cancelled" }],
    [
      { status: "unknown", message: "the line dropped" },
      { status: "unknown", error: { message: "the line dropped" } },
    ],
  ])("the envelope %j is unwrapped once", async (envelope, expected) => {
    expect(await running((_, ctx) => ctx.finish(envelope)).call(t)).toMatchObject(expected);
    expect(await executing(() => envelope).call(t)).toMatchObject({ status: "ok", value: envelope });
  });

  test.each([
    { id: 7, status: "cancelled" },
    { status: "ok" },
    { status: "error" },
    { status: "ok", value: 1, at: 2 },
    { status: "open" },
  ])("%j is data", async (value) =>
    expect(await running((_, ctx) => ctx.finish(value)).call(t)).toMatchObject({ status: "ok", value }),
  );
});

describe("an output schema", () => {
  const json = { type: "object", properties: { total: { type: "number" } }, required: ["total"] };
  test.each([z.object({ total: z.number() }), json])("is checked", async (output) => {
    expect((await executing(() => ({ total: 1 }), { output }).call(t)).value).toEqual({ total: 1 });
    const bad = await executing(() => ({ total: "1" }), { output }).call(t);
    expect(bad).toMatchObject({
      status: "error",
      error: { code: "invalid_output" },
      content: expect.stringContaining("total"),
    });
    expect(bad.value).toBeUndefined();
    expect((await executing(() => {}, { output }).call(t)).error?.code).toBe("invalid_output");
  });

  test("of a library strips what it doesn't list, from partial results too", async () => {
    const output = z.object({ at: z.date() });
    const value = { at: new Date(0), secret: "s3" };
    const done = await executing(() => value, { output }).call(t);
    expect([done.value, done.content]).toEqual([{ at: new Date(0) }, '{"at":"1970-01-01T00:00:00.000Z"}']);
    const partial = await running((_, ctx) => void ctx.emitResult(value), { output }).call(t);
    expect([partial.status, partial.value]).toEqual(["running", { at: new Date(0) }]);
    expect(partial.content).not.toContain("s3");
  });
});

describe("deadlines and cancellation", () => {
  test("a timeout settles though the handler ignores its signal", async () => {
    let signal: AbortSignal;
    const result = await executing(
      (_, ctx) => {
        signal = ctx.signal;
        return never();
      },
      { timeoutMs: 20 },
    ).call(t);
    expect(result).toMatchObject({ status: "timeout", content: expect.stringContaining("may still happen") });
    expect(signal.reason.name).toBe("TimeoutError");
  });

  test("the runtime's limit holds unless the tool has its own", async () => {
    const options = { limits: { timeoutMs: 20 } };
    expect((await executing(never, {}, options).call(t)).status).toBe("timeout");
    const unlimited = executing(
      (_, ctx) => sleep(60, ctx.deadline ?? "none"),
      { timeoutMs: Number.POSITIVE_INFINITY },
      options,
    );
    expect((await unlimited.call(t)).value).toBe("none");
  });

  test("a validator or a hook that hangs times out, and the tool doesn't run", async () => {
    const hung = [
      executing(() => 1, { timeoutMs: 20, input: z.object({}).refine(never) }),
      executing(() => 1, { timeoutMs: 20 }, { onToolCall: never }),
    ];
    for (const runtime of hung) {
      expect(await runtime.call(t)).toMatchObject({
        status: "timeout",
        content: expect.stringContaining("did not run"),
      });
    }
  });

  test("the caller's signal cancels, with its reason", async () => {
    const controller = new AbortController();
    const signals: AbortSignal[] = [];
    const runtime = executing((_, ctx) => never(signals.push(ctx.signal)));
    const calls = Array.from({ length: 20 }, () => runtime.call(t, { signal: controller.signal }));
    expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);
    controller.abort("the user left");
    for (const result of await Promise.all(calls)) {
      expect(result).toMatchObject({ status: "cancelled", content: expect.stringContaining("may still happen") });
    }
    expect(signals.map((signal) => signal.reason)).toEqual(Array(20).fill("the user left"));
    expect(getEventListeners(controller.signal, "abort")).toHaveLength(0);
  });

  test("a signal that has fired keeps the tool from starting", async () => {
    let starts = 0;
    const result = await executing(() => starts++).call(t, { signal: AbortSignal.abort() });
    expect([result.status, starts]).toEqual(["cancelled", 0]);
  });

  test("a signal that fires before the tool starts keeps it from starting", async () => {
    let starts = 0;
    const [early, late] = [new AbortController(), new AbortController()];
    const watched = executing(() => starts++);
    watched.on("tool_call", () => early.abort());
    const calls = [
      watched.call(t, { signal: early.signal }),
      executing(() => starts++, { resultTrust: "untrusted" }).call(t, { signal: late.signal }),
    ];
    late.abort();
    expect([(await Promise.all(calls)).map(({ status }) => status), starts]).toEqual([["cancelled", "cancelled"], 0]);
  });

  test.each([undefined, () => {}])(
    "cancel from a tool_call listener keeps the tool from starting",
    async (onToolCall) => {
      let starts = 0;
      const runtime = executing(() => starts++, {}, { onToolCall });
      runtime.on("tool_call", ({ id }) => runtime.cancel(id));
      expect([(await runtime.call(t)).status, starts]).toEqual(["cancelled", 0]);
    },
  );

  test("a results.url that hangs costs only the link", async () => {
    const runtime = executing(() => "x".repeat(200_000), { timeoutMs: 200 }, { results: { url: never } });
    expect((await runtime.call(t)).artifact?.url).toMatch(/^toolbay:/);
  });

  test("cancel stops a background call, and leaves a finished one as it is", async () => {
    let context: Context;
    const runtime = running((_, ctx) => {
      context = ctx;
    });
    const { id } = await runtime.call(t);
    expect((await runtime.cancel(id)).status).toBe("cancelled");
    expect([context.signal.aborted, await context.finish(1)]).toEqual([true, null]);

    const done = await runtime.call(t);
    await context.finish(1);
    expect((await runtime.cancel(done.id)).status).toBe("ok");
  });
});

describe("events", () => {
  const run = async (_, ctx) => {
    await ctx.emit("progress", { percent: 50 });
    await sleep(5);
    await ctx.emitResult("half");
    await ctx.finish("whole");
  };
  const expected = [
    { seq: 0, type: "tool_call", name: "t", input: {}, tenantId: "default" },
    { seq: 1, type: "tool_event", kind: "progress", data: { percent: 50 } },
    { seq: 2, type: "tool_event", kind: "result", data: "half" },
    { seq: 3, type: "tool_result", status: "ok", value: "whole" },
  ];

  test("are read from the first, during the call and after it", async () => {
    const runtime = running(run);
    const during = latch<unknown>();
    runtime.on("tool_call", ({ id }) => during.release(collect(runtime.events(id))));
    const { id } = await runtime.call(t);
    expect(await during).toMatchObject(expected);
    expect(await collect(runtime.events(id))).toMatchObject(expected);
  });

  test("reach listeners until they unsubscribe", async () => {
    const runtime = running(run);
    const received: unknown[] = [];
    const stops = ["tool_call", "tool_event", "tool_result"].map((type) =>
      runtime.on(type, (event) => received.push(event)),
    );
    await runtime.call(t);
    for (const stop of stops) stop();
    await runtime.call(t);
    expect(received).toMatchObject(expected);
    expect(() => runtime.on("tool_start", () => {})).toThrow(/tool_call/);
  });

  test("come in pairs for a refused call too", async () => {
    const runtime = running(run);
    const { id } = await runtime.call({ name: "t", arguments: "{" });
    expect(await collect(runtime.events(id))).toMatchObject([
      { type: "tool_call", input: null },
      { type: "tool_result", status: "error" },
    ]);
  });

  test("can be left while the next one is awaited", async () => {
    const runtime = running(() => {});
    const events = runtime.events((await runtime.call(t)).id);
    await events.next();
    const waiting = events.next();
    await events.return?.();
    expect((await waiting).done).toBe(true);
  });

  test("a listener that throws changes nothing", async () => {
    const given = warnings();
    const runtime = running(run);
    runtime.on("tool_call", () => Promise.reject(new Error("later")));
    runtime.on("tool_result", () => {
      throw new Error("now");
    });
    expect((await runtime.call(t)).status).toBe("ok");
    expect(await given("TOOLBAY_LISTENER")).toHaveLength(2);
  });
});

describe("ids", () => {
  test("are not found by another tenant, and an undefined tenant throws", async () => {
    const runtime = executing(() => 1);
    const { id } = await runtime.call(t, { tenantId: "acme" });
    const events = (...args) => collect(runtime.events(...args));
    for (const method of [runtime.get, runtime.wait, runtime.cancel, runtime.resume, events]) {
      await expect(method(id, { tenantId: "acme" })).resolves.toBeDefined();
      await expect(method(id)).resolves.toBeDefined();
      await expect(method(id, { tenantId: "other" })).rejects.toMatchObject({ code: "not_found" });
      await expect(method("nonsense")).rejects.toMatchObject({ code: "not_found" });
      for (const slip of [{ tenantId: undefined }, { tenantID: "other" }, "other", { tenantId: null }]) {
        await expect(method(id, slip)).rejects.toMatchObject({ code: "invalid_argument" });
      }
    }
  });
});

describe("limits", () => {
  const anything = { input: { type: "object" } };

  test.each([
    ["argumentBytes", { argumentBytes: 100 }, JSON.stringify({ text: "é".repeat(50) })],
    ["depth", { depth: 3 }, '{"a":[[[1]]]}'],
    ["depth", {}, `{"a":${"[".repeat(1e5)}`],
    ["depth", {}, Array.from({ length: 1e5 }).reduce((inner) => ({ inner }), {})],
  ])("%s is named when it is passed", async (name, limits, given) => {
    const result = await executing(() => 1, anything, { limits }).call({ name: "t", arguments: given });
    expect(result).toMatchObject({ error: { code: "limit_exceeded" }, content: expect.stringContaining(name) });
  });

  test("a time may have a fraction", async () => {
    const options = { limits: { timeoutMs: 100 / 7 }, results: { keepMs: 0.5 } };
    expect((await executing(never, { results: { keepMs: 1.5 } }, options).call(t)).status).toBe("timeout");
  });

  test("text of any length crosses whole, wherever its characters end", async () => {
    const runtime = executing(({ text }) => text, anything);
    for (let length = 8170; length < 8200; length++) {
      const text = `${"a".repeat(length)}𝄞é`;
      expect((await runtime.call({ name: "t", arguments: { text } })).content).toBe(text);
    }
  });

  test("eventBytes ends a flood, even of empty events", async () => {
    let signal: AbortSignal;
    const flood = async (_, ctx) => {
      signal = ctx.signal;
      while ((await ctx.emit("")) !== null);
    };
    const result = await running(flood, {}, { limits: { eventBytes: 10_000 } }).call(t);
    expect(result).toMatchObject({ error: { code: "limit_exceeded" }, content: expect.stringContaining("eventBytes") });
    expect(signal.aborted).toBe(true);
  });

  test("keepCalls forgets old finished calls, but no open one", async () => {
    const runtime = running(({ open }, ctx) => (open ? undefined : ctx.finish(1)), anything, {
      limits: { keepCalls: 3 },
    });
    const background = await runtime.call({ name: "t", arguments: { open: true } });
    const ids: string[] = [];
    for (let count = 0; count < 5; count++) ids.push((await runtime.call(t)).id);
    const found = await Promise.allSettled([background.id, ...ids].map((id) => runtime.get(id)));
    expect(found.map(({ status }) => status === "fulfilled")).toEqual([true, false, false, true, true, true]);
  });

  const size = 24 * 2 ** 20;
  test.each([
    ["text", () => "x".repeat(size)],
    ["bytes", () => ({ data: Buffer.alloc(size) })],
    ["an error's bytes", () => Promise.reject(new Error("bad", { cause: Buffer.alloc(size) }))],
  ])("finished calls are kept within 64 MiB of %s", async (_, execute) => {
    const runtime = executing(execute);
    const [first, second, third] = [await runtime.call(t), await runtime.call(t), await runtime.call(t)];
    await expect(runtime.get(first.id)).rejects.toMatchObject({ code: "not_found" });
    for (const { id } of [second, third]) expect((await runtime.get(id)).id).toBe(id);
  });
});

describe("close", () => {
  test("drains, then refuses", async () => {
    const runtime = executing(() => sleep(30, "done"));
    const call = runtime.call(t);
    await runtime.close({ graceMs: 30_000 });
    expect((await call).value).toBe("done");
    expect((await runtime.call(t)).error?.code).toBe("closed");
    await expect(runtime.close()).resolves.toBeUndefined();
  });

  test("cancels what outlasts the grace, and leaves parked calls stored", async () => {
    const runtime = executing(never, { input: { type: "object" }, needsApproval: ({ gated }) => gated === true });
    const parked = await runtime.call({ name: "t", arguments: { gated: true } });
    const [call, waiting] = [runtime.call(t), runtime.wait(parked.id).catch((error) => error.code)];
    await runtime.close({ graceMs: 10 });
    expect([(await call).status, await waiting, (await runtime.get(parked.id)).status]).toEqual([
      "cancelled",
      "closed",
      "pending",
    ]);
  });
});
