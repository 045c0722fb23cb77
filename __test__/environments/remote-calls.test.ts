import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Environment, httpEnv, nodeEnv, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import * as tools from "../fixtures/env-tools.mjs";
import { bound, fault, serve, USAGE, waiting, withModel } from "../support/environments.js";
import { collect, eventually, latch, open, scratchFolder } from "../support/runtime.js";

const PLACES: Record<string, () => Promise<Environment>> = {
  nodeEnv: async () => nodeEnv({ workspace: scratchFolder(), graceMs: 20_000 }),
  httpEnv: async () => {
    const { url } = await serve(createToolHandler({ tools: Object.values(tools), authorize: () => true }));
    return httpEnv({ url });
  },
};

describe.each(Object.entries(PLACES))("in %s", (_, place) => {
  const probing = async (metadata = {}) => open({ tools: [bound("probe", metadata)({ env: await place() })] });
  const op = (name: string, fields = {}) => ({ name: "probe", arguments: { op: name, ...fields } });

  test("outcomes and errors are what they would be in the app's process", async () => {
    const [here, there] = [open({ tools: [tools.probe] }), await probing()];
    const outcomes = [
      "text",
      null,
      undefined,
      { id: 1, status: "cancelled" },
      { status: "ok", value: { status: "timeout" } },
      { status: "timeout" },
      { status: "cancelled" },
      { status: "unknown", message: "The line dropped." },
      { status: "error", error: "Out of stock." },
      { status: "error", error: { code: "sold_out", message: "None left.", retryable: false, details: { left: 0 } } },
      JSON.parse('{"__proto__":{"admin":true},"line":"a\\nb\\u2028"}'),
    ];
    const calls = [
      ...outcomes.flatMap((value) => [op("finish", { value }), op("finish", { value, content: "In words." })]),
      ...["failed", "internal", "refused"].map((name) => op(name)),
    ];
    for (const call of calls) {
      const [expected, actual] = [await here.call(call), await there.call(call)].map(
        ({ status, value, content, error }) => ({ status, value, content, error: { ...error, cause: undefined } }),
      );
      expect(actual, JSON.stringify(call)).toEqual(expected);
    }
    const { error } = await there.call(op("refused"));
    expect(error?.details).toMatchObject({ category: "connection_refused" });
    expect(error?.cause).toMatchObject({ name: "TypeError", cause: { code: "ECONNREFUSED" } });
  });

  test("media and bytes keep their places in the value", async () => {
    const result = await (await probing()).call(op("media"));
    const png = (byte: number) => ({ type: "image/png", bytes: Buffer.of(byte, 2, 3) });
    expect(result.media).toEqual([png(1), png(9)]);
    expect(result.value).toEqual({
      shots: [png(1), { b: png(9) }],
      raw: Buffer.of(7),
      at: new Date(0).toISOString(),
      big: "5",
    });
  });

  test("identity, trust and the deadline cross, and locals don't", async () => {
    const outside = tool({ name: "outside", resultTrust: "untrusted", execute: () => "a web page" });
    const runtime = open({ tools: [outside, bound("probe", { timeoutMs: 500_000 })({ env: await place() })] });
    const identity = { tenantId: "café", userId: "u", sessionId: "s", runId: "r" };
    await runtime.call({ name: "outside" }, identity);
    const before = Date.now();
    const { id, value } = await runtime.call(op("context"), { ...identity, locals: { secret: 1 } });
    const { deadline, ...others } = value as { deadline: string };
    expect(others).toEqual({ ...identity, id, idempotencyKey: id, trust: "untrusted", locals: {} });
    expect(Date.parse(deadline) - 500_000).toBeGreaterThanOrEqual(before - 5);
    expect(Date.parse(deadline) - 500_000).toBeLessThanOrEqual(Date.now());
  });

  test("progress and partial results come in order", async () => {
    const runtime = await probing();
    const result = await runtime.call(op("progress"));
    expect(result).toMatchObject({ status: "ok", value: { half: true, first: 1 }, content: "Half way." });
    expect((await collect(runtime.events(result.id))).slice(1, -1)).toMatchObject([
      { seq: 1, kind: "step", data: { done: 1 } },
      { seq: 2, kind: "result", data: { half: true } },
    ]);
  });

  test("a tool can go on in the background", async () => {
    const leave = latch<string>();
    const runtime = withModel(await probing(), () => leave);
    const result = await runtime.call(op("background"));
    expect(result).toMatchObject({ status: "running", value: "begun" });
    leave.release("at last");
    expect(await runtime.wait(result.id)).toMatchObject({ status: "ok", value: "at last" });
  });

  test("the app's model answers, and state, undo and effects are unsupported", async () => {
    const runtime = await probing();
    const asked = await withModel(runtime, ({ system, messages }) => `${system} ${messages[0]?.content}`).call(
      op("ask"),
    );
    expect(asked.value).toEqual({ text: "Be brief. Hi", usage: USAGE });
    expect((await runtime.call(op("ask"))).error?.cause).toMatchObject({ code: "unsupported" });
    expect((await runtime.call(op("state"))).value).toEqual(Array(4).fill("unsupported"));
  });

  test("a refusal that the handler never looks at fails the call, and not the process", async () => {
    const runtime = await probing();
    expect(await runtime.call(op("careless"))).toMatchObject({ status: "error", error: { code: "unsupported" } });
    expect((await runtime.call(op("careful"))).value).toBe("did without");
  });

  test("bytes in a request reach the model", async () => {
    const runtime = withModel(await probing(), ({ messages }) => JSON.stringify(messages[0]?.content));
    const { content } = await runtime.call(op("look"));
    expect(JSON.parse(content)).toEqual(["AQI=", "AwQ=", "BQY="].map((image) => ({ type: "image", image })));
  });

  test("a cancellation and a deadline reach the tool's signal", async () => {
    const file = join(scratchFolder(), "reason");
    const env = await place();
    const runtime = open({ tools: [bound("probe")({ env })] });
    const call = runtime.call(op("heed", { file }));
    await runtime.cancel((await waiting(runtime)).id);
    expect((await call).status).toBe("cancelled");
    await eventually(() => expect(readFileSync(file, "utf8")).toBe("AbortError"));

    const hasty = open({ tools: [bound("probe", { timeoutMs: 2000 })({ env })] });
    await hasty.ready();
    expect((await hasty.call(op("heed", { file }))).status).toBe("timeout");
    await eventually(() => expect(readFileSync(file, "utf8")).toBe("TimeoutError"));
  });

  test("the library's validators check the input, the output and the options", async () => {
    const [env, shout] = [await place(), bound("shout")];
    const call = (options: object, input: object) =>
      open({ tools: [shout({ ...options, env })] }).call({ name: "shout", arguments: input });
    expect((await call({ prefix: "a" }, { word: "hi", at: "2020-05-01T00:00:00Z" })).value).toEqual({
      text: "a>hi!",
      year: 2020,
    });
    expect((await call({}, { word: "hi" })).value).toEqual({ text: ">hi!" });
    expect(await call({}, { word: "hush" })).toMatchObject({
      error: { code: "invalid_input" },
      content: expect.stringMatching(/word.*too quiet/),
    });
    expect((await call({}, { word: "bad" })).error?.code).toBe("invalid_output");
    expect((await call({ prefix: "?" }, { word: "hi" })).error).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("prefix"),
    });
    await expect(open({ tools: [shout({ prefix: "?", env })] }).ready()).rejects.toThrow("prefix");
  });

  test("a call that needs approval runs only if the caller's runtime asked for it", async () => {
    const env = await place();
    const [small, large] = [{ cents: 5 }, { cents: 500 }].map((input) => ({ name: "refund", arguments: input }));
    const careless = open({ tools: [bound("refund")({ env })] });
    expect((await careless.call(small)).value).toEqual({ status: "cancelled", cents: 5 });
    expect((await careless.call(large)).error).toMatchObject(fault("approval_required"));

    const careful = open({ tools: [bound("refund", { needsApproval: true })({ env })] });
    const parked = await careful.call(large);
    expect(parked.status).toBe("pending");
    expect((await careful.approvals.approve(parked.id, { resume: true })).value).toMatchObject({ cents: 500 });
  });

  test("a large result meets the app's size policy, and one past a frame is refused", async () => {
    const runtime = await probing();
    const large = await runtime.call(op("large", { bytes: 3_000_000 }));
    expect(large.value === "é".repeat(1_500_000)).toBe(true);
    expect(large.artifact?.bytes).toBe(3_000_002);
    expect((await runtime.call(op("large", { bytes: 2 ** 26 }))).error).toMatchObject({
      code: "limit_exceeded",
      message: expect.stringContaining("64 MiB"),
    });
    expect((await runtime.call(op("finish", { value: 1 }))).value).toBe(1);
  });
});
