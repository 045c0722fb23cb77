// The routes around a decision: reviewing a call, previewing an edit, and resolving an unknown outcome.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { tool } from "toolbay";
import { expect, test } from "vitest";
import { z } from "zod";
import { handle, sampleApi, turns } from "../support/api.js";
import { open, scratchFolder } from "../support/runtime.js";

const pay = tool({
  name: "pay",
  description: "Pay.",
  input: z.object({ amount: z.number(), reference: z.string().default(() => randomUUID()) }),
  needsApproval: true,
  run: (input, ctx) => ctx.finish(input.amount === 13 ? { status: "unknown", message: "No reply." } : input),
});

async function parked(input: string, options = {}) {
  const store = join(scratchFolder(), "calls.db");
  const runtime = open({ tools: [pay], store, ...options });
  const { id } = await runtime.call({ name: "pay", arguments: input }, { tenantId: "acme", userId: "ann" });
  return { ...(await handle(runtime)), runtime, store, id, path: `/v1/calls/${id}` };
}

test("a review has every digit, the tool's description, and the quotas that hold the call", async () => {
  const quota = { max: 0, over: "defer" } as const;
  const { acme, path } = await parked('{"amount":0.12345678901234567890123,"reference":"r"}', {
    quotas: [
      { ...quota, name: "own", per: "user", amount: "amount" },
      { ...quota, name: "shared", per: "all", amount: () => 2 },
      { name: "roomy", per: "user", max: 9 },
    ],
  });
  const { body } = await acme.get(`${path}/review`);
  expect(body).toMatchObject({ call: { name: "pay", userId: "ann" }, description: "Pay." });
  expect(body.inputJson).toBe('{"amount":0.12345678901234567890123,"reference":"r"}');
  expect(body.quotas.map(({ name, used, cost }: Record<string, unknown>) => [name, used, cost])).toEqual([
    ["own", 0, "amount"],
    ["shared", undefined, undefined],
  ]);
});

test("a review has a queued run's prompt, and finds a call that wasn't stored", async () => {
  const { acme } = await sampleApi();
  const asked = turns([["refund", { tag: "a" }]]);
  const run = await acme.until(`/v1/runs/${(await acme.post("/v1/runs", asked)).body.id}`, "waiting");
  expect((await acme.get(`/v1/calls/${run.waiting[0].id}/review`)).body.prompt).toBe(asked.prompt);
  const { id } = (await acme.post("/v1/calls", { name: "look" })).body;
  expect((await acme.get(`/v1/calls/${id}/review`)).body).toMatchObject({ call: { status: "ok" }, inputJson: "{}" });
});

test("a run waits for a script that is itself held", async () => {
  const { acme } = await sampleApi({ scripts: true, onToolCall: () => ({ action: "defer" }) });
  const { id } = (await acme.post("/v1/runs", turns([["run_script", { code: "return 1" }]]))).body;
  expect((await acme.until(`/v1/runs/${id}`, "waiting")).waiting).toMatchObject([{ name: "run_script" }]);
});

test("a preview completes an edit and decides nothing, and what it shows is what runs", async () => {
  const { acme, path } = await parked('{"amount":5,"reference":"r"}');
  const preview = async (input: unknown) => (await acme.post(`${path}/preview-edit`, { input })).body;
  expect(await preview('{ "reference": "r", "amount": 5.0 }')).toMatchObject({ changed: false });
  const { inputJson, ...rest } = await preview({ amount: 4 });
  expect(rest).toEqual({ changed: true, complete: true });
  expect(JSON.parse(inputJson)).toEqual({ amount: 4, reference: expect.stringMatching(/^.{36}$/) });
  expect((await acme.get(path)).body.decision).toBeUndefined();

  await acme.post(`${path}/approve`, { input: inputJson });
  expect((await acme.until(path, "ok")).value).toEqual(JSON.parse(inputJson));
  expect((await acme.get(`${path}/review`)).body.editedInputJson).toBe(inputJson);
  expect((await preview({ amount: 3 })).error.code).toBe("already_decided");
});

test.each([
  [100, undefined],
  [50_000, { bytes: 50_027 }],
  [200_000, { bytes: 200_027, url: expect.stringMatching(/^toolbay:/) }],
])("a review says whether a result of %i characters has more to it, on any server", async (chars, result) => {
  const { runtime, store, id, path } = await parked(JSON.stringify({ amount: 1, reference: "r".repeat(chars) }));
  await runtime.approvals.approve(id, { resume: true });
  const { acme } = await handle(open({ tools: [], store }));
  expect((await acme.get(`${path}/review`)).body.result).toEqual(result);
});

test("a server without the tool says so", async () => {
  const { store, path } = await parked('{"amount":5}');
  const { acme } = await handle(open({ tools: [], store }));
  expect((await acme.get(`${path}/review`)).body).not.toHaveProperty("description");
  expect((await acme.post(`${path}/preview-edit`, { input: { amount: 4 } })).body.complete).toBe(false);
});

test("an edit's syntax errors are worded for a person", async () => {
  const { runtime, id } = await parked('{"amount":5}');
  for (const [input, problem] of [
    [" ", "it is empty. Write {} for no arguments"],
    ['{"amount": 4', "a closing quote or bracket is missing"],
    ['{\n  "é": 1,\n  "é", 4}', "at line 3, column 6"],
  ]) {
    const message = expect.stringMatching(/^The edit is not valid JSON: /);
    const refusal = await runtime.approvals.approve(id, { input }).catch((error) => error);
    expect(refusal).toMatchObject({ code: "invalid_input", message });
    expect(refusal.message).toContain(problem);
  }
  expect((await runtime.approvals.approve(id, { input: '\ufeff{"amount":4}' })).decision?.edited).toBe(true);
});

test.each([
  [{ status: "ok", note: "Receipt 7." }, "Receipt 7."],
  [{ status: "error" }, "it did not take effect"],
])("an unknown call is resolved once, with %j", async (outcome, content) => {
  const { acme, path } = await parked('{"amount":13}');
  expect((await acme.post(`${path}/resolve`, outcome)).body.error.code).toBe("conflict");
  await acme.post(`${path}/approve`);
  await acme.until(path, "unknown");
  expect((await acme.post(`${path}/resolve`, { status: "denied" })).status).toBe(400);
  const { body } = await acme.post(`${path}/resolve`, outcome);
  expect(body).toMatchObject({ status: outcome.status, content: expect.stringContaining(content) });
  expect((await acme.get(`${path}/review`)).body.call.resolution.by).toBe("desk");
  expect((await acme.post(`${path}/resolve`, outcome)).status).toBe(409);
});
