import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, defineTool, override, type RuntimeOptions, ToolError, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { latch, never, open } from "../support/runtime.js";
import { emitted } from "../support/wasm.js";

const BUSY = ToolError.failed("Busy.", { retryable: true });
const REPEATS = { annotations: { idempotent: true }, retry: { attempts: 3, backoffMs: 1 } };

/** A tool whose handler is told the number of its attempt. */
function flaky(work: (attempt: number, ctx: Context) => unknown, fields = {}, options: RuntimeOptions = {}) {
  const contexts: Context[] = [];
  const made = defineTool({ name: "flaky", ...REPEATS, ...fields, execute: (_, ctx) => work(contexts.push(ctx), ctx) });
  const runtime = open({ tools: [made], ...options });
  return { runtime, contexts, call: (more = {}) => runtime.call({ name: "flaky" }, more) };
}
const failsTwice = (attempt: number) => (attempt < 3 ? Promise.reject(BUSY) : "Done.");

test("repeats under one key, deadline and async context, and hooks see one call and one result", async () => {
  const [storage, seen] = [new AsyncLocalStorage<string>(), [] as unknown[]];
  const hooks: RuntimeOptions = {
    onToolCall: () => void seen.push("call"),
    onToolResult: (_, { status }) => void seen.push(status),
  };
  const work = (attempt: number) => (seen.push(storage.getStore()) ? failsTwice(attempt) : undefined);
  const { call, contexts } = flaky(work, { retry: { attempts: 3, backoffMs: 20 } }, hooks);
  const began = performance.now();
  const result = await storage.run("mine", call);
  expect(performance.now() - began).toBeGreaterThanOrEqual(55);
  expect(result.value).toBe("Done.");
  expect(contexts.map((ctx) => [ctx.idempotencyKey, ctx.deadline])).toEqual(
    Array(3).fill([result.id, contexts[0]?.deadline]),
  );
  expect(seen).toEqual(["call", "mine", "mine", "mine", "ok"]);
});

test.each([
  ["a retryable error", BUSY, 3],
  ["one that a hint calls retryable", Object.assign(new Error("Oops"), { status: 503 }), 3],
  ["one that says that it isn't", Object.assign(new Error("Oops"), { status: 503, retryable: false }), 1],
  ["any other", new Error("Oops"), 1],
])("after %s the last error stands", async (_, error, attempts) => {
  const { call, contexts } = flaky(() => Promise.reject(error));
  expect((await call()).error?.cause).toBe(error);
  expect(contexts).toHaveLength(attempts);
});

test("an error that onToolResult makes is not retried", async () => {
  const { call, contexts } = flaky(() => 1, {}, { onToolResult: () => ({ status: "error", error: BUSY }) });
  expect([(await call()).status, contexts.length]).toEqual(["error", 1]);
});

test("the deadline ends a later attempt, and a wait that would pass it isn't begun", async () => {
  const slow = flaky((attempt) => (attempt === 1 ? Promise.reject(BUSY) : never()), { timeoutMs: 300 });
  expect((await slow.call()).status).toBe("timeout");
  expect(slow.contexts.map(({ signal }) => signal.aborted)).toEqual([false, true]);
  const late = flaky(failsTwice, { retry: { attempts: 3, backoffMs: 600_000 } });
  expect([(await late.call()).error?.message, late.contexts.length]).toEqual(["Busy.", 1]);
});

test("a call that is cancelled while it waits isn't tried again", async () => {
  const { call, contexts } = flaky(failsTwice, { retry: { attempts: 3, backoffMs: 200 } });
  expect((await call({ signal: AbortSignal.timeout(10) })).status).toBe("cancelled");
  await sleep(250);
  expect(contexts).toHaveLength(1);
});

test("an attempt that has failed can't touch the call, and leaves no partial result", async () => {
  const [contexts, second] = [[] as Context[], latch()];
  const job = tool({
    name: "job",
    ...REPEATS,
    async run(_, ctx) {
      if (contexts.push(ctx) > 1) return second.release();
      await ctx.emitResult("stale");
      await ctx.finish({ status: "error", error: BUSY });
    },
  });
  const runtime = open({ tools: [job] });
  const calling = runtime.call({ name: "job" });
  await second;
  expect([await contexts[0]?.emit("late"), await contexts[0]?.finish("stale")]).toEqual([null, null]);
  const { id, value } = await calling;
  await contexts[1]?.finish();
  expect([value, await runtime.wait(id)]).toEqual([undefined, expect.not.objectContaining({ value: "stale" })]);
  expect(await emitted(runtime, id)).toEqual([["result", "stale"]]);
});

describe.each(["alone", "as a step"])("each attempt that fails is undone before the next, %s", (how) => {
  test.each([
    [3, ["do 1", "undo 1", "do 2", "undo 2", "do 3", "send 3"]],
    [2, ["do 1", "undo 1", "do 2", "undo 2"]],
  ])("with %i attempts", async (attempts, expected) => {
    const log: string[] = [];
    const work = async (attempt: number, ctx: Context) => {
      log.push(`do ${attempt}${(await ctx.store.get("last")) ?? ""}`);
      await ctx.registerUndo("book", attempt);
      await ctx.store.put("last", attempt);
      await ctx.stageEffect("mail", attempt);
      return failsTwice(attempt);
    };
    const note = (verb: string) => (attempt: unknown) => sleep(5).then(() => void log.push(`${verb} ${attempt}`));
    const handlers = { undo: { book: note("undo") }, effects: { mail: note("send") } };
    const { runtime, call } = flaky(work, { retry: { attempts, backoffMs: 0 } }, handlers);
    await (how === "alone" ? call() : runtime.transaction((tx) => tx.call({ name: "flaky" })).catch(() => {}));
    expect(log).toEqual(expected);
  });
});

test("only a tool that is safe to repeat may have it", async () => {
  const fields = { name: "pay", retry: { attempts: 2 }, execute: () => 1 };
  expect(() => defineTool(fields)).toThrow(/"pay": retry: only a tool whose annotations say readOnly or idempotent/);
  let runs = 0;
  const own = defineTool({ name: "pay", ...REPEATS, execute: () => failsTwice(++runs) });
  await open({ tools: [override(own, { annotations: { idempotent: false } })] }).call({ name: "pay" });
  expect(runs).toBe(1);
});
