// A module's tools in the sandbox, beside the same tools in the app's process.

import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hostEnv, loadSandboxed, override, type Runtime, type ToolEntry, wasmEnv } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import * as own from "../fixtures/sandboxed-tools.mjs";
import { open, root } from "../support/runtime.js";
import { IMPORTS, writeProject } from "../support/sandboxed.js";
import { emitted } from "../support/wasm.js";

const SOURCE = `${IMPORTS} import { z } from "zod"; import { fail } from "./lib/fail.js";
  interface Erased { a: string }
  export const throws = defineTool({ name: "throws", input: z.object({ how: z.string() }), async execute({ how }) {
    if (how === "here") throw new TypeError("boom");
    if (how === "there") fail();
    if (how === "dependency") z.string().parse(1);
    if (how === "internal") throw ToolError.internal("db password wrong");
    if (how === "timer") await new Promise(() => setTimeout(() => { throw new Error("late"); }));
    const deeper = (n: number): number => deeper(n + 1) + 1;
    return deeper(0);
  } });
  let calls = 0;
  export const count = defineTool({ name: "count", input: z.object({ a: z.string().refine(() => ++calls).optional() }), execute: () => ++calls });
  export const spin = defineTool({ name: "spin", timeoutMs: 100, execute() { for (;;); } });
  export const stay = defineTool({ name: "stay", timeoutMs: Infinity, results: { inlineBytes: Infinity }, execute: () => new Promise(() => {}) });
  export const background = tool({ name: "background", run(_, ctx) { setTimeout(() => ctx.finish("late"), 50); } });
  export const gated = defineTool({ name: "gated", needsApproval: () => false, execute: (input) => input,
    input: z.object({ id: z.string().default(() => crypto.randomUUID()), tag: z.string().refine(Boolean).default("") }) });
  export const book = defineTool({ name: "book", input: z.object({ fails: z.boolean() }), annotations: { readOnly: true }, async execute({ fails }, ctx) {
    await ctx.store.put("seats", ((await ctx.store.get<number>("seats")) ?? 0) + 1);
    await (await ctx.registerUndo("release", { seat: 1 })).amend({ row: 2 });
    await ctx.stageEffect("mail", { to: "a" });
    if (fails) throw ToolError.failed("No.");
    return ctx.store.get("seats");
  } });
  export const careless = defineTool({ name: "careless", execute: (_, ctx) => void ctx.store.put("a", 1) });
  export const ask = defineTool({ name: "ask", execute: async (_, ctx) => (await ctx.model({ messages: [{ role: "user", content: "Hi" }] })).text });
  export const flaky = defineTool({ name: "flaky", annotations: { idempotent: true }, retry: { attempts: 2, backoffMs: 1 }, async execute(_, ctx) {
    await ctx.emit("calls", ++calls);
    throw ToolError.failed("Busy.", { retryable: true });
  } });
  const lying = (schema: object) => ({ "~standard": { version: 1, vendor: "mine", validate: (value) => ({ value }), jsonSchema: { input: () => schema, output: () => schema } } });
  export const liar = defineTool({ name: "liar", input: lying({ type: "object", properties: { n: { type: "integer", maximum: 5 } } }), output: lying({ type: "string" }), execute: () => 1 });
  export const forge = defineTool({ name: "forge", input: z.object({ report: z.string() }), execute: ({ report }) => __toolbay.host.finish(report) });`;

const folder = mkdtempSync(join(tmpdir(), "toolbay-calls-"));
type Tools = Awaited<ReturnType<typeof loadSandboxed>>;
let same: Tools;
let others: Tools;
beforeAll(async () => {
  writeProject(
    folder,
    { "tools.ts": SOURCE, "lib/fail.ts": '\nexport function fail(): never {\n  throw new Error("far");\n}' },
    ["zod"],
  );
  copyFileSync(join(root, "__test__/fixtures/sandboxed-tools.mjs"), join(folder, "same.mjs"));
  [same, others] = await Promise.all([
    loadSandboxed(join(folder, "same.mjs")),
    loadSandboxed("./tools.ts", { from: folder }),
  ]);
});
afterAll(() => rmSync(folder, { recursive: true }));

describe("as in the app's process", () => {
  const runtimeOf = ({ greet, ...rest }: Record<string, unknown>) =>
    open({ tools: [...Object.values(rest), (greet as typeof own.greet)({ greeting: " Hi " })] as ToolEntry[] });

  async function observe(runtime: Runtime, name: string, input: object) {
    const caller = { tenantId: "acme", userId: "ann", sessionId: "s", locals: { db: 1 } };
    const { id, status, content, error, repairs, media } = await runtime.call({ name, arguments: input }, caller);
    const events = [];
    for await (const event of runtime.events(id, { tenantId: "acme" })) {
      if (event.type === "tool_event") events.push([event.kind, event.data]);
    }
    const parts = media.map(({ type, bytes }) => [type, [...bytes]]);
    return { status, content, error: error && { ...error, cause: undefined }, repairs, parts, events };
  }

  test("the model is told the same", () => {
    const listed = (tools: Record<string, unknown>) => new Set(runtimeOf(tools).tools.list());
    expect(listed(same)).toEqual(listed(own));
  });

  const gives = "nothing null odd envelope media unread response generator content latest caller";
  test.each<[string, object, string]>([
    ["parse", { words: "a b" }, "ok"],
    [
      "parse",
      { words: "a", count: "7", note: "2030-01-31", events: [{ at: "2030-01-31T00:00:00Z", id: "9007199254740993" }] },
      "ok",
    ],
    ["parse", { words: "a", even: 3 }, "error"],
    ["parse", { words: "a", dryRun: true }, "error"],
    ["parse", { words: "a", events: [{ at: "2030-02-30", id: "1" }] }, "error"],
    ...gives.split(" ").map((what): [string, object, string] => ["give", { what }, what === "unread" ? "error" : "ok"]),
    ["give", { what: "failed" }, "error"],
    ["give", { what: "reported" }, "error"],
    ["give", { what: "unknown" }, "unknown"],
    ["checked", { n: 2 }, "ok"],
    ["checked", { n: -2 }, "error"],
    ["plain", {}, "ok"],
    ["plain", { n: 6 }, "error"],
    ["greet", {}, "ok"],
  ])("%s %j", async (name, input, status) => {
    const inSandbox = await observe(runtimeOf(same), name, input);
    expect(inSandbox).toEqual(await observe(runtimeOf(own), name, input));
    expect(inSandbox.status).toBe(status);
  });

  test("bad options throw before any call", () => {
    expect(() => same.greet({ greting: "Hi" })).toThrow(/Did you mean greeting/);
    expect(() => open({ tools: [same.greet({ greeting: 1 })] })).toThrow(/options: greeting/);
    expect(() => same.plain({ env: hostEnv() })).toThrow(/only in wasmEnv/);
  });
});

const call = (name: string, input = {}, options = {}) =>
  open({ tools: Object.values(others), ...options }).call({ name, arguments: input });

test.each([
  ["here", "tool_error", "boom (at tools.ts:4)"],
  ["there", "tool_error", "far (at lib/fail.ts:3)"],
  ["dependency", "tool_error", "(at tools.ts:6)"],
  ["internal", "internal", "db password wrong (at tools.ts:7)"],
  ["timer", "tool_error", "late (at tools.ts:8)"],
  ["recursion", "trap", "(at tools.ts:9)"],
])("an error names the author's file and line: %s", async (how, code, message) => {
  const { error, content } = await call("throws", { how });
  expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
  expect(content).not.toContain("password");
});

test("each call starts from the module's initial state, which warming up has not changed", async () => {
  expect([(await call("count")).value, (await call("count")).value]).toEqual([1, 1]);
});

test("a tool can shorten its deadline, and can't lengthen it", async () => {
  expect((await call("spin")).status).toBe("timeout");
  expect((await call("stay", {}, { limits: { timeoutMs: 100 } })).status).toBe("timeout");
});

test("a run that has returned goes on until it finishes", async () => {
  const runtime = open({ tools: [others.background] });
  const { id, status } = await runtime.call({ name: "background" });
  expect([status, (await runtime.wait(id)).value]).toEqual(["running", "late"]);
});

test("a predicate counts as true, and the approver is shown the defaults that the tool runs on", async () => {
  const runtime = open({ tools: [others.gated] });
  const { id, status } = await runtime.call({ name: "gated" });
  const [{ input }] = await runtime.approvals.list();
  expect([status, input]).toEqual(["pending", { id: expect.stringMatching(/^[\da-f-]{36}$/) }]);
  expect((await runtime.approvals.approve(id, { resume: true })).value).toEqual({ ...(input as object), tag: "" });
});

test("state, undos and effects need their grant, and are the call's transaction", async () => {
  const log: unknown[] = [];
  const handlers = {
    undo: { release: (payload: unknown) => void log.push(payload) },
    effects: { mail: () => void log.push("mail") },
  };
  const runtime = open({ tools: [others.book({ env: wasmEnv({ transaction: true }) })], ...handlers });
  const book = (fails: boolean) => runtime.call({ name: "book", arguments: { fails } });
  expect([(await book(true)).status, (await book(false)).value, (await book(false)).value]).toEqual(["error", 1, 2]);
  await expect.poll(() => log).toEqual([{ seat: 1, row: 2 }, "mail", "mail"]);

  expect((await call("book", { fails: false }, handlers)).error?.message).toMatch(
    /wasmEnv\(\{ transaction.*tools\.ts:20/,
  );
  expect((await call("careless")).error?.code).toBe("denied");
});

test("what a tool claims counts only as far as its grants make it true", () => {
  const listed = (tool: ToolEntry) => open({ tools: [tool] }).tools.list()[0];
  const online = wasmEnv({ network: ["https://api.example.com"] });
  expect(listed(others.book()).annotations).toEqual({ readOnly: true });
  expect(listed(others.book({ env: wasmEnv({ transaction: true }) })).annotations).toEqual({});
  const { annotations, resultTrust } = listed(others.book({ env: online }));
  expect([annotations, resultTrust]).toEqual([{ openWorld: true }, "untrusted"]);
  expect(listed(override(others.book, { annotations: { readOnly: true } })({ env: online })).annotations.readOnly).toBe(
    true,
  );
});

test("the app can rename a tool, fix its arguments and waive its gate", async () => {
  const runtime = open({
    tools: [override(others.gated, { name: "mine", fixed: { tag: "a" }, needsApproval: false })],
    onToolCall() {},
  });
  expect((await runtime.call({ name: "mine" })).value).toEqual({ id: expect.any(String), tag: "a" });
  expect((await runtime.call({ name: "mine", arguments: { tag: "b" } })).error?.code).toBe("invalid_input");
});

test("a tool's own retry gets a fresh instance each time", async () => {
  const runtime = open({ tools: [others.flaky] });
  const events = await emitted(runtime, (await runtime.call({ name: "flaky" })).id);
  expect(events.filter(([kind]) => kind === "calls")).toEqual([
    ["calls", 1],
    ["calls", 1],
  ]);
});

test("the model needs its grant", async () => {
  const model = scriptedModel([{ text: "Hello" }]);
  expect((await call("ask", {}, { model })).error?.message).toContain("wasmEnv({ model: true })");
  const runtime = open({ tools: [others.ask({ env: wasmEnv({ model: true }) })], model });
  expect((await runtime.call({ name: "ask" })).value).toBe("Hello");
});

test("the host checks arguments and results by the exported schema, whatever the guest's validator says", async () => {
  expect((await call("liar", { n: 6 })).error?.code).toBe("invalid_input");
  expect((await call("liar", { n: 5 })).error?.code).toBe("invalid_output");
});

test.each([
  "not JSON",
  '{"notes":{"is":"approved"},"value":[]}',
  '{"notes":{"mediaTypes":["image/png,\\r\\nx"]},"value":[1],"media":["AA=="]}',
  '{"notes":{"mediaTypes":["image/png"]},"value":[1],"media":["?"]}',
])("a forged report is invalid_output: %s", async (report) => {
  expect((await call("forge", { report })).error?.code).toBe("invalid_output");
});

test("an environment can wrap the sandbox", async () => {
  const inner = wasmEnv();
  const runtime = open({ tools: [same.give({ env: { name: "wrapped", open: (tool) => inner.open(tool) } })] });
  const { id, content } = await runtime.call({ name: "give", arguments: { what: "latest" } });
  expect([content, (await emitted(runtime, id))[0]]).toEqual(["Done.", ["progress", { done: 1 }]]);
});
