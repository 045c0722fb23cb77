import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { component, loadComponent, tool, wasmEnv } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { zodToJsonSchema } from "zod-to-json-schema";
import { z as z3 } from "zod3";
import {
  ANY_OBJECT,
  ECHO,
  emitted,
  folder,
  guestTool,
  PROBE,
  probe,
  root,
  runtimeWith,
  TYPED,
} from "../support/wasm.js";

const ok = (value: unknown, content?: string) => JSON.stringify({ status: "ok", value, content });

describe("run", () => {
  test("gets the arguments, and what it returns is the value", async () => {
    const runtime = runtimeWith({ tools: [guestTool(ECHO)] });
    const input = { text: "naïve 🙂 \u0000", nested: [{ n: 1.5 }, null], long: "x".repeat(3_000_000) };
    const result = await runtime.call({ name: "guest", arguments: input });
    expect(result.status).toBe("ok");
    expect(result.value).toEqual(input);
  });

  test("gets the factory's options and the deadline", async () => {
    const definition = { description: "Obeys.", input: ANY_OBJECT, implementation: component(PROBE) };
    const options = z.object({ region: z.string(), retries: z.number().default(2) });
    const timed = tool({ ...definition, name: "timed", options, timeoutMs: 60_000 });
    const endless = tool({ ...definition, name: "endless", timeoutMs: Infinity });
    const runtime = runtimeWith({ tools: [timed({ region: "eu" }), endless] });
    const ask = async (name: string) => {
      const { value } = await runtime.call({ name, arguments: { steps: [{ op: "invocation" }] } });
      return (value as [{ ok: { options: string; deadline: number } }])[0].ok;
    };

    const before = Date.now();
    const seen = await ask("timed");
    expect(JSON.parse(seen.options)).toEqual({ region: "eu", retries: 2 });
    expect(seen.deadline).toBeGreaterThanOrEqual(before + 59_990);
    expect(seen.deadline).toBeLessThanOrEqual(Date.now() + 60_010);
    expect(await ask("endless")).toEqual({ options: "{}", deadline: 0 });
  });

  test("returns data, even in the shape of an outcome", async () => {
    const { call } = await probe();
    const result = await call({ op: "return", text: '{"status":"cancelled"}' });
    expect(result).toMatchObject({ status: "ok", value: { status: "cancelled" } });
  });

  test.each(["", "{", "1 2", "NaN"])("can't return %j", async (text) => {
    const { call } = await probe();
    expect((await call({ op: "return", text })).error?.code).toBe("invalid_output");
  });

  test("fails under its own code", async () => {
    const { call } = await probe();
    const result = await call({ op: "fail", code: "out_of_stock", message: "No parcels are left." });
    expect(result).toMatchObject({ status: "error", error: { code: "out_of_stock", message: "No parcels are left." } });
    expect(result.content).toContain("No parcels are left.");
    expect((await call({ op: "fail", code: "", message: "No." })).error?.code).toBe("tool_error");
    expect((await call({ op: "fail", code: "internal", message: "db-7 is down" })).content).not.toContain("db-7");
  });
});

describe("the host interface", () => {
  test("records events in order, with what the guest prints between them", async () => {
    const { runtime, call } = await probe();
    const result = await call(
      { op: "emit", kind: "progress", json: '{"done":1}' },
      { op: "print", text: "half a line" },
      { op: "emitResult", json: ok("draft") },
      { op: "telemetry", json: '{"ms":3}' },
      { op: "telemetry", json: "not json" },
    );
    expect(await emitted(runtime, result.id)).toEqual([
      ["progress", { done: 1 }],
      ["stdout", { text: "half a line" }],
      ["result", "draft"],
      ["telemetry", { ms: 3 }],
      ["telemetry", "not json"],
    ]);
    const [first, , third] = result.value as { ok: number }[];
    expect(third?.ok).toBe((first?.ok ?? Number.NaN) + 2);
  });

  test("refuses malformed reports, and lets the guest go on", async () => {
    const { steps } = await probe();
    expect(
      await steps(
        { op: "emit", kind: "progress", json: "{" },
        { op: "emit", kind: "", json: "1" },
        { op: "emit", kind: "k".repeat(129), json: "1" },
        { op: "emitResult", json: "{" },
        { op: "returned", json: "{" },
      ),
    ).toEqual([...Array(3).fill({ err: "invalid_argument" }), ...Array(2).fill({ err: "invalid_output" })]);
  });

  test("survives JSON that is nested very deeply", async () => {
    const { call } = await probe();
    const deep = "[".repeat(200_000) + "]".repeat(200_000);
    const result = await call({ op: "emit", kind: "deep", json: deep }, { op: "return", text: deep });
    expect(["ok", "error"]).toContain(result.status);
    expect((await call()).status).toBe("ok");
  });

  test("finish wins over the return value, a crash and a later finish", async () => {
    const { call } = await probe();
    for (const after of [
      { op: "return", text: '"returned"' },
      { op: "panic", message: "late" },
      { op: "finish", json: ok("second") },
      { op: "spin" },
    ]) {
      const result = await call({ op: "finish", json: ok({ n: 1 }, "One.") }, after);
      expect(result).toMatchObject({ status: "ok", value: { n: 1 }, content: "One." });
    }
  });

  test.each([
    [
      { status: "error", error: { code: "declined", message: "No." } },
      { status: "error", error: { code: "declined" } },
    ],
    [{ status: "timeout" }, { status: "timeout" }],
    [{ status: "cancelled" }, { status: "cancelled" }],
    [{ status: "unknown", message: "Lost." }, { status: "unknown" }],
    [
      { id: 7, status: "cancelled" },
      { status: "ok", value: { id: 7, status: "cancelled" } },
    ],
  ])("finish takes %j", async (outcome, expected) => {
    const { call } = await probe();
    expect(await call({ op: "finish", json: JSON.stringify(outcome) })).toMatchObject(expected);
  });

  test("finish with no outcome keeps the last result, and with a malformed one fails", async () => {
    const { call } = await probe();
    const kept = await call({ op: "emitResult", json: ok(1) }, { op: "emitResult", json: ok(2) }, { op: "finish" });
    expect(kept).toMatchObject({ status: "ok", value: 2 });
    expect((await call({ op: "finish", json: "{" })).error?.code).toBe("invalid_output");
  });

  test("returned lets the caller go while the guest works on", async () => {
    const { runtime, call } = await probe();
    const early = await call(
      { op: "returned", json: ok("started") },
      { op: "sleep", ms: 500 },
      { op: "finish", json: ok("done") },
    );
    expect(early).toMatchObject({ status: "running", value: "started" });
    expect(await runtime.wait(early.id)).toMatchObject({ status: "ok", value: "done" });
  });

  test("model and environments answer unsupported", async () => {
    const { steps } = await probe();
    expect(await steps({ op: "model" }, { op: "environments" })).toEqual(Array(2).fill({ err: "unsupported" }));
  });

  test.each(["0.2.0", "0.2.3", "0.2.8"])("a guest built for WASI %s links", async (version) => {
    const original = readFileSync(PROBE, "latin1");
    const built = /wasi:cli\/stdout(@0\.2\.\d)(?!\d)/.exec(original)?.[1] ?? "no version";
    const patched = original.replaceAll(built, `@${version}`);
    expect(patched).toContain(`wasi:cli/stdout@${version}`);
    const runtime = runtimeWith({ tools: [guestTool(Buffer.from(patched, "latin1"))] });
    const result = await runtime.call({ name: "guest", arguments: { steps: [{ op: "print", text: "hello\n" }] } });
    expect(await emitted(runtime, result.id)).toEqual([["stdout", { text: "hello\n" }]]);
  });

  test("the example on bare wit-bindgen, which imports only part of it, runs", async () => {
    const runtime = runtimeWith({ tools: [guestTool(join(root, "examples/guests/countdown/countdown.wasm"))] });
    const result = await runtime.call({ name: "guest", arguments: { from: 2 } });
    expect(result).toMatchObject({ status: "ok", value: { ticks: 2 }, content: "Lift-off." });
    expect(await emitted(runtime, result.id)).toEqual([2, 1].map((left) => ["tick", { left }]));
  });
});

describe("toolbay-guest", () => {
  const lines = [{ count: 2, price: 1.5 }];

  test("describes a tool as zod-to-json-schema would", async () => {
    const line = z3.object({ count: z3.number().int().min(0), price: z3.number() });
    const order = z3.object({
      customer: z3.string().describe("Who ordered."),
      lines: z3.array(line),
      note: z3.string().optional(),
      speed: z3.enum(["standard", "express"]).optional(),
      gift: line.optional(),
      labels: z3.record(z3.string()).optional(),
    });
    const runtime = runtimeWith({ tools: [await loadComponent(TYPED)] });
    const [listed] = runtime.provider("mcp").tools;
    const { payment: _, ...properties } = listed?.inputSchema.properties ?? {};
    const { $schema, ...expected } = zodToJsonSchema(order as never, { $refStrategy: "none" });
    expect(listed).toMatchObject({ name: "quote", description: "Prices an order." });
    expect({ $schema, ...listed?.inputSchema, properties }).toEqual({ $schema, ...expected });
    expect(listed?.annotations).toEqual({ readOnlyHint: true, destructiveHint: false });
  });

  test("has its arguments repaired and validated by that schema", async () => {
    const runtime = runtimeWith({ tools: [await loadComponent(TYPED)] });
    const call = (input: object) => runtime.call({ name: "quote", arguments: { customer: "Ana", ...input } });
    expect((await call({ lines: [{ count: "2", price: 1.5 }], note: null })).value).toEqual({
      total: 3,
      currency: null,
    });
    expect((await call({ lines: [{ count: -1, price: 1 }] })).content).toContain("lines[0].count");
    expect((await call({ lines: [{ count: 2 ** 40, price: 1 }] })).error?.code).toBe("invalid_input");
    expect((await call({ lines: [] })).error).toMatchObject({ code: "empty_order", message: "Ana ordered nothing." });
  });

  test("reaches options, secrets, the deadline and the host", async () => {
    const quote = await loadComponent(TYPED);
    expect(() => runtimeWith({ tools: [quote({ currency: [] })] })).toThrow(/currency/);
    const runtime = runtimeWith({ tools: [quote({ currency: "EUR", env: wasmEnv({ secrets: { VOUCHER: "V1" } }) })] });
    const payment = { payer: "Ana", method: "voucher", code: "V1" };
    const input = { customer: "Ana", lines, labels: { a: "b" }, payment, speed: "express", note: "Three euros." };
    const { id } = await runtime.call({ name: "quote", arguments: input });
    const value = { total: 3, currency: "EUR" };
    expect(await runtime.wait(id)).toMatchObject({ status: "ok", value, content: "Three euros." });
    expect(await emitted(runtime, id)).toEqual([
      ["telemetry", { a: "b" }],
      ["voucher", ["Ana", true]],
      ["deadline", expect.any(Number)],
      ["result", { total: 0, currency: null }],
      ["result", value],
    ]);
  });

  test.each([
    ["Pay 4242 4242 4242 4242 now", "Pay [card] now", 1, 0],
    ["378282246310005, 5555-5555-5555-4444 12/27", "[card], [card] 12/27", 2, 0],
    ["Order 4242424242424241 or 42424242424242424242424", "Order 4242424242424241 or 42424242424242424242424", 0, 0],
    ["Écrivez à a.b+c@mail.example.com. Or x@y, @home", "Écrivez à [email]. Or x@y, @home", 0, 1],
  ])("the redact example masks %j", async (input, text, cards, emails) => {
    const runtime = runtimeWith({
      tools: [await loadComponent(join(root, "examples/support-desk/guest/redact.wasm"))],
    });
    const result = await runtime.call({ name: "redact", arguments: { text: input } });
    expect(result.value).toEqual({ text, found: { cards, emails } });
  });
});

test("a gated component runs once, under its grants, when another runtime resumes it", async () => {
  const workspaceDir = folder();
  const store = join(folder(), "agent.db");
  const env = wasmEnv({ filesystem: { workspace: "write" }, workspaceDir });
  const gated = tool({
    name: "gated",
    description: "Waits.",
    input: ANY_OBJECT,
    implementation: component(PROBE),
    needsApproval: true,
  });
  const open = () => runtimeWith({ tools: [gated({ env })], store });
  writeFileSync(join(workspaceDir, "unpaid"), "");

  const first = open();
  const steps = [{ op: "rename", from: "/workspace/unpaid", to: "/workspace/paid" }];
  const { id } = await first.call({ name: "gated", arguments: { steps } });
  await first.close();
  const second = open();
  await second.approvals.approve(id, { by: "operator" });
  expect(readdirSync(workspaceDir)).toEqual(["unpaid"]);

  const ran = { status: "ok", value: [{ ok: null }] };
  expect(await second.resume(id)).toMatchObject(ran);
  expect(await open().resume(id)).toMatchObject(ran);
  expect(readdirSync(workspaceDir)).toEqual(["paid"]);
});
