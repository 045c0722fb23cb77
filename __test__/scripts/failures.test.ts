// A script that fails says where, and what it had done.

import { defineTool } from "toolbay";
import { describe, expect, test, vi } from "vitest";
import { latch, never } from "../support/runtime.js";
import { run, scriptTools, waitedFor } from "../support/scripts.js";
import { onSqlStores } from "../support/sql-stores.js";

test("a throw gives the line, the calls that took effect and the logs, and cancels waiting calls", async () => {
  const { start, started } = scriptTools();
  const runtime = start();
  const code = `await tools.read({ n: 1 });
    await tools.pay({ n: 2 }); console.log("paid");
    await Promise.all([tools.refund({ n: 3 }), tools.decline({ n: 4 })]);`;
  const { status, error, content } = await run(runtime, code);
  expect([status, error]).toMatchObject([
    "error",
    { retryable: false, details: { line: 3, tookEffect: [{ name: "pay", line: 2 }] } },
  ]);
  expect(content).toMatch(/declined.*line 3.*took effect.*pay\(\{"n":2\}\), at line 2\nLogged:\npaid$/s);
  expect([await runtime.approvals.list(), started]).toEqual([[], ["read:1", "pay:2", "decline:4"]]);
});

test("a failure withdraws a call that onApproval is being asked about", async () => {
  const { start, started } = scriptTools({ onApproval: never });
  const result = await run(start(), "await Promise.all([tools.refund({ n: 1 }), tools.decline({ n: 2 })])");
  expect([result.status, started]).toEqual(["error", ["decline:2"]]);
});

test("no catch can repeat a call that timed out, unless it is idempotent", async () => {
  const { start, started } = scriptTools();
  const retrying = (name: string) =>
    run(start(), `for (const n of [1, 2]) await tools.${name}({ n }).catch(() => {}); return 1`);
  const { error, content } = await retrying("hang");
  expect(error).toMatchObject({ code: "timeout", details: { inDoubt: [{ name: "hang" }] } });
  expect(content).toContain("may have taken effect");
  expect((await retrying("hang_safely")).status).toBe("ok");
  expect(started).toEqual(["hang:1", "hang_safely:1", "hang_safely:2"]);
});

test.each(["timeout", "cancelled"])("a %s stops the call under way, and names it", async (status) => {
  const [aborted, controller] = [latch(), new AbortController()];
  const slow = defineTool({
    name: "slow",
    timeoutMs: 60_000,
    execute(_, { signal }) {
      signal.addEventListener("abort", () => aborted.release());
      if (status === "cancelled") controller.abort();
      return never();
    },
  });
  const runtime = scriptTools().start({ tools: [slow], limits: { timeoutMs: 1000 } });
  const result = await run(runtime, "await tools.pay({});\nawait tools.slow();", { signal: controller.signal });
  expect(result).toMatchObject({
    status,
    error: { details: { line: 2, tookEffect: [{ name: "pay" }], inDoubt: [{ name: "slow" }] } },
  });
  await aborted;
});

test("an endless loop times out, and doesn't block the event loop", async () => {
  const runtime = scriptTools().start({ limits: { timeoutMs: 300 } });
  await runtime.ready();
  const tick = vi.fn();
  const timer = setInterval(tick, 10);
  expect((await run(runtime, "for (;;) {}")).status).toBe("timeout");
  clearInterval(timer);
  expect(tick.mock.calls.length).toBeGreaterThan(2);
});

test.each([
  ["ran line 3", "let n: number = 0;\nwhile (true) n++;"],
  ["ran line 3", "let n = 0;\nfor (;;) try { n = Math.abs(n); } catch {}"],
  [
    "waited for a timer, at line 3",
    "const sleep = (ms) => new Promise((go) => setTimeout(go, ms));\nawait sleep(1e6);",
  ],
])("a timeout says that it %s", async (place, code) => {
  const runtime = scriptTools().start({ limits: { timeoutMs: 1500 } });
  const { status, error, content } = await run(runtime, `console.log(await tools.pay({ n: 7 }));\n${code}`);
  expect([status, error?.details]).toMatchObject(["timeout", { line: 3, tookEffect: [{ name: "pay" }] }]);
  expect(content).toMatch(new RegExp(`${place}.*Logged:\n7`, "s"));
});

test("closing lets a script finish", async () => {
  const runtime = scriptTools().start();
  const began = latch();
  runtime.on("tool_result", () => began.release());
  const script = run(
    runtime,
    "for (const n of [1, 2]) await tools.pay({ n }), await new Promise((wake) => setTimeout(wake, 20)); return 1",
  );
  await began;
  await runtime.close({ graceMs: 30_000 });
  expect((await script).status).toBe("ok");
});

test.each([
  ["scriptBytes", `// ${"x".repeat(300_000)}`],
  ["scriptCalls", "for (;;) await tools.read({}).catch(() => {})"],
  ["scriptCalls", "for (;;) try { tools.read({}) } catch {}"],
  ["scriptJournalBytes", "for (;;) await tools.read({ n: 'x'.repeat(100_000) })"],
  ["eventBytes", "for (;;) console.log('x'.repeat(1000))"],
  ["memoryBytes", "const all = []; for (;;) all.push(new Uint8Array(1e6))"],
])("a flood ends at %s (%#)", async (limit, code) => {
  const limits = { scriptCalls: 100, scriptJournalBytes: 2 ** 20, eventBytes: 2 ** 20, memoryBytes: 2 ** 26 };
  const { error, content } = await run(scriptTools().start({ limits }), code);
  expect([error?.code, content]).toEqual(["limit_exceeded", expect.stringContaining(`limits.${limit}`)]);
});

test.each(["const deeper = () => deeper(); deeper()", `return ${"(".repeat(50_000)}1${")".repeat(50_000)}`])(
  "endless nesting ends at a limit (%#)",
  async (code) => expect((await run(scriptTools().start(), code)).error?.code).toBe("limit_exceeded"),
);

test("a promise that never settles is an error at once", async () => {
  expect((await run(scriptTools().start(), "await new Promise(() => {})")).content).toContain("never settles");
});

describe("a journal that can't be replayed", () =>
  onSqlStores((newStore) => {
    test.each([
      ["is from a later version", () => '{"format":2,"entries":{}}'],
      ["is damaged", () => '{"format":1,"entries":7}'],
      ["records other calls", (page: string) => page.replace('"digest":"', '"digest":"other')],
    ])("ends in conflict, with what took effect, if it %s", async (_, change) => {
      const { store, sql, bytes } = newStore();
      const runtime = scriptTools().start({ store });
      const script = await run(runtime, "await tools.pay({ n: 1 }); await tools.refund({ n: 2 })");
      const firstPage = `id = ${bytes(`${script.id}:0000000000`)}`;
      // PostgreSQL gives bytes in hex.
      const text = (column: string) =>
        column.startsWith("\\x") ? Buffer.from(column.slice(2), "hex").toString() : column;
      const [page = ""] = sql(`SELECT json FROM documents WHERE ${firstPage}`);
      sql(`UPDATE documents SET json = ${bytes(change(text(page)))} WHERE ${firstPage}`);
      await runtime.approvals.approve(waitedFor(script));
      const { error, content } = await runtime.resume(script.id);
      expect([error?.code, content]).toEqual(["conflict", expect.stringMatching(/can't be continued.*\n.*\n- pay/)]);
      expect((await runtime.get(waitedFor(script))).status).toBe("cancelled");
    });
  }));
