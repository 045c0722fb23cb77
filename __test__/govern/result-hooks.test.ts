import { AsyncLocalStorage } from "node:async_hooks";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { defineTool, media, override, type ResultHook, ToolError, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, latch, never, open, scratchFolder } from "../support/runtime.js";
import { emitted } from "../support/wasm.js";

const shown = (value: unknown) => inspect(value, { depth: 20, maxStringLength: null });
const giving = (execute: () => unknown, more = {}) => defineTool({ name: "get", execute, ...more });
const run = (execute: () => unknown, onToolResult: ResultHook, more = {}) =>
  open({ tools: [giving(execute, more)], onToolResult }).call({ name: "get" });
const fail = () => Promise.reject(new Error("The secret is out."));
const hide: ResultHook = async (_, outcome) => {
  await sleep(1);
  if (outcome.status === "error") return { ...outcome, error: { ...outcome.error, message: "hidden" } };
  return { status: "ok", value: JSON.parse(JSON.stringify(outcome.value).replaceAll("secret", "hidden")) };
};

test("it gets the call and the parsed value, and the tool's hooks run first, innermost first", async () => {
  const seen: unknown[] = [];
  const add =
    (word: string): ResultHook =>
    (call, outcome) => {
      seen.push([call.name, call.input, call.tenantId]);
      return outcome.status === "ok" ? { status: "ok", value: `${outcome.value} ${word}` } : undefined;
    };
  const own = defineTool({
    name: "a",
    input: z.object({ n: z.number().default(1) }),
    output: z.string().trim(),
    execute: () => " own ",
  });
  const made = override(override(own, { onToolResult: add("inner") }), { name: "b", onToolResult: add("outer") });
  const result = await open({ tools: [made], onToolResult: add("runtime") }).call({ name: "b" }, { tenantId: "t" });
  expect([result.value, result.content]).toEqual(["own inner outer runtime", "own inner outer runtime"]);
  expect(seen).toEqual(Array(3).fill(["b", { n: 1 }, "t"]));
});

test.each<[string, ResultHook]>([
  ["nothing", () => {}],
  ["its outcome", (_, outcome) => outcome],
  ["a copy", (_, outcome) => ({ ...outcome })],
])("%s keeps dates, media and errors as they are", async (_, hook) => {
  const value = { at: new Date(0), chart: media(new Uint8Array([1]), "image/png") };
  expect(await run(() => value, hook)).toMatchObject({ value, media: [{ type: "image/png" }] });
  const thrown = ToolError.internal("Down.", { retryable: true });
  const failed = await run(() => Promise.reject(thrown), hook);
  expect(failed.error).toMatchObject({ code: "internal", message: "Down.", retryable: true, cause: thrown });
  expect(failed.content).not.toContain("Down");
});

test("it can drop media, word the content, or change the value in place", async () => {
  const value = () => ({ ssn: "secret", chart: media(new Uint8Array([1]), "image/png") });
  expect(await run(value, () => ({ status: "ok", value: 1, content: "One." }))).toMatchObject({
    value: 1,
    content: "One.",
    media: [],
  });
  const changed = await run(
    value,
    (_, outcome) => void Reflect.deleteProperty((outcome as { value: object }).value, "ssn"),
  );
  expect(shown(changed)).not.toContain("secret");
  expect(changed.media).toHaveLength(1);
});

test("it can turn a value into an error, an error into a value, and reword an error", async () => {
  const refused = await run(
    () => 1,
    () => ({ status: "error", error: { code: "too_big", message: "Ask for less." } }),
  );
  expect(refused).toMatchObject({ status: "error", error: { code: "too_big" }, content: "Ask for less." });
  expect(await run(fail, () => ({ status: "ok", value: [] }))).toMatchObject({ status: "ok", value: [] });
  expect(shown(await run(fail, hide))).not.toContain("secret");
});

test.each<[string, ResultHook]>([
  ["throws", (_, outcome) => JSON.parse((outcome as { value: string }).value)],
  ["answers with a bare value", () => "secret" as never],
  ["answers null", () => null as never],
  ["answers timeout", () => ({ status: "timeout" }) as never],
  ["never answers", never],
])("one that %s withholds the result", async (_, hook) => {
  const result = await run(() => "secret", hook, { timeoutMs: 100 });
  expect(result).toMatchObject({ status: "error", error: { code: "policy_error", retryable: false } });
  expect(result.content).toMatch(/^The tool ran, but its result is withheld/);
  expect(JSON.stringify(result)).not.toContain("secret");
});

test("it isn't asked about a call that didn't run, or that timed out", async () => {
  const seen: unknown[] = [];
  const runtime = open({ tools: [giving(never, { timeoutMs: 10 })], onToolResult: (call) => void seen.push(call) });
  await runtime.call({ name: "other" });
  await runtime.call({ name: "get", arguments: "[" });
  await runtime.call({ name: "get" });
  expect(seen).toEqual([]);
});

test("a large result is stored as it left it, and read_result isn't shown to it again", async () => {
  const names: string[] = [];
  const onToolResult: ResultHook = (call, ...rest) => (names.push(call.name) ? hide(call, ...rest) : undefined);
  const runtime = open({ tools: [giving(() => Array(50_000).fill("secret"))], onToolResult });
  const { id, content } = await runtime.call({ name: "get" });
  const page = await runtime.call({ name: "read_result", arguments: { id } });
  expect(page.content).toContain("hidden");
  expect(content + page.content + Buffer.from(await runtime.artifacts.read(id))).not.toContain("secret");
  expect(names).toEqual(["get"]);
});

test("it sees its caller's async context", async () => {
  const storage = new AsyncLocalStorage<string>();
  const result = await storage.run("mine", () =>
    run(
      () => sleep(5),
      () => ({ status: "ok", value: storage.getStore() }),
    ),
  );
  expect(result.value).toBe("mine");
});

describe("a tool that streams", () => {
  function streaming(onToolResult: ResultHook, store?: string) {
    const go = latch();
    const job = tool({
      name: "job",
      run(_, ctx) {
        void ctx.emit("log", "secret 1");
        void ctx.emitResult("secret 2");
        void go.then(() => ctx.finish("secret 3"));
      },
    });
    return { go, runtime: open({ tools: [job], onToolResult, store, journal: "all" }) };
  }

  test("has each event, its running result and its late result seen once, before listeners and the store", async () => {
    const [store, heard, sources] = [join(scratchFolder(), "calls.db"), [] as unknown[], [] as unknown[]];
    const { go, runtime } = streaming((...args) => (sources.push(args[2].event) ? hide(...args) : undefined), store);
    for (const type of ["tool_event", "tool_result"] as const) runtime.on(type, (event) => heard.push(event));
    const first = await runtime.call({ name: "job" });
    expect(first).toMatchObject({ status: "running", value: "hidden 2" });
    expect((await runtime.get(first.id)).value).toBe("hidden 2");
    go.release();
    expect((await runtime.wait(first.id)).value).toBe("hidden 3");
    const stored = await collect(open({ store }).events(first.id));
    expect(stored.slice(1)).toMatchObject([{ data: "hidden 1" }, { data: "hidden 2" }, { value: "hidden 3" }]);
    expect(shown([first, heard, stored])).not.toContain("secret");
    expect(sources).toEqual(["log", "result", undefined]);
  });

  test("goes on when an event is withheld", async () => {
    const { go, runtime } = streaming((_call, _outcome, { event }) => (event ? fail() : undefined));
    const first = await runtime.call({ name: "job" });
    expect([first.status, first.value]).toEqual(["running", undefined]);
    go.release();
    const withheld = { status: "error", error: { code: "policy_error" } };
    expect(await emitted(runtime, first.id)).toMatchObject([
      ["log", withheld],
      ["result", withheld],
    ]);
    expect((await runtime.wait(first.id)).value).toBe("secret 3");
  });

  test("shows nothing that it has yet to pass when the call is cancelled", async () => {
    const asked = latch<string>();
    const { runtime } = streaming(({ id }) => (asked.release(id) as never) ?? never());
    const calling = runtime.call({ name: "job" });
    await runtime.cancel(await asked);
    expect(shown([await calling, await emitted(runtime, await asked)])).not.toContain("secret");
  });
});

test("it can reword an unknown outcome but not settle it, and sees what an operator resolves", async () => {
  const lost = tool({ name: "lost", run: (_, ctx) => ctx.finish({ status: "unknown", message: "secret" }) });
  const runtime = open({ tools: [override(lost, { onToolResult: hide })] });
  const result = await runtime.call({ name: "lost" });
  expect(result).toMatchObject({ status: "unknown", error: { message: "hidden" } });
  expect((await runtime.resolve(result.id, { status: "ok", value: "secret" })).value).toBe("hidden");
});

test("it sees the input that an approver edited", async () => {
  const made = defineTool({ name: "pay", input: z.object({ n: z.number() }), needsApproval: true, execute: () => 0 });
  const runtime = open({ tools: [made], onToolResult: ({ input }) => ({ status: "ok", value: input }) });
  const { id } = await runtime.call({ name: "pay", arguments: { n: 1 } });
  expect((await runtime.approvals.approve(id, { input: { n: 2 }, resume: true })).value).toEqual({ n: 2 });
});

describe.each(["alone", "as a step"])("a commit goes by the tool's own outcome, %s", (how) => {
  test.each<[string, boolean, ResultHook]>([
    ["error", true, () => ({ status: "error", error: "No." })],
    ["error", true, fail],
    ["ok", false, () => ({ status: "ok", value: "Fine." })],
  ])("%s, where the tool's success is %s", async (status, works, onToolResult) => {
    const log: string[] = [];
    const book = defineTool({
      name: "book",
      async execute(_, ctx) {
        await ctx.registerUndo("release");
        await ctx.stageEffect("mail");
        if (!works) throw new Error("Full.");
      },
    });
    const handlers = {
      undo: { release: () => void log.push("undone") },
      effects: { mail: () => void log.push("sent") },
    };
    const runtime = open({ tools: [book], onToolResult, ...handlers });
    const statuses: string[] = [];
    const call = async (caller: Pick<typeof runtime, "call">) =>
      void statuses.push((await caller.call({ name: "book" })).status);
    const ended = await (how === "alone" ? call(runtime) : runtime.transaction(call)).catch((error) => error.message);
    expect([statuses, log]).toEqual([[status], [works ? "sent" : "undone"]]);
    expect(ended).toEqual(how === "alone" || works ? undefined : expect.stringContaining("The tool failed"));
  });
});
