// Hooks and approvers see what the tool runs on, and nothing else runs.

import { randomUUID } from "node:crypto";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { type } from "arktype";
import { defineTool, type RuntimeOptions, type ToolCall } from "toolbay";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";
import { open, root, scratchFolder, warnings } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

const gated = (input: object, name = "purge") =>
  defineTool({
    name,
    description: "Gives its input.",
    input: input as never,
    needsApproval: true,
    execute: (given) => given,
  });

async function shownAndRun(input: object, written: object) {
  const runtime = open({ tools: [gated(input)] });
  const { id } = await runtime.call({ name: "purge", arguments: written });
  const [call] = await runtime.approvals.list();
  const result = await runtime.approvals.approve(id, { resume: true });
  expect(result.error).toBeUndefined();
  return { shown: call.input as Record<string, unknown>, ran: result.value as Record<string, unknown> };
}

describe("a library's defaults", () => {
  test.each([
    ["Zod 4", z.object({ table: z.string(), rows: z.array(z.object({ hard: z.boolean().default(true) })) })],
    ["Zod 3", z3.object({ table: z3.string(), rows: z3.array(z3.object({ hard: z3.boolean().default(true) })) })],
    ["Valibot", v.object({ table: v.string(), rows: v.array(v.object({ hard: v.optional(v.boolean(), true) })) })],
    ["ArkType", type({ table: "string", rows: type({ hard: "boolean = true" }).array() })],
  ])("are shown, with %s", async (_, schema) => {
    const { shown, ran } = await shownAndRun(schema, { table: "logs", rows: [{}, { hard: false }] });
    expect(shown).toEqual({ table: "logs", rows: [{ hard: true }, { hard: false }] });
    expect(ran).toEqual(shown);
  });

  test("a random one, a date and a BigInt run as they were shown", async () => {
    const schema = z.object({
      key: z.string().default(() => randomUUID()),
      at: z.date().default(() => new Date()),
      most: z.bigint().default(2n ** 70n),
    });
    const { shown, ran } = await shownAndRun(schema, {});
    expect(ran).toEqual({ key: shown.key, at: new Date(shown.at as string), most: 2n ** 70n });
    expect(shown.most).toBe(String(2n ** 70n));
    expect((await shownAndRun(schema, {})).shown.key).not.toBe(shown.key);
  });

  test("are shown before their transforms, whose own keys are not", async () => {
    const schema = z
      .object({
        dollars: z
          .number()
          .default(5)
          .transform((dollars) => dollars * 100),
        key: z.string().default(() => randomUUID()),
        tag: z.string().transform(() => randomUUID()),
      })
      .transform((input) => ({ ...input, derived: "yes" }));
    const { shown, ran } = await shownAndRun(schema, { tag: "t" });
    expect(shown).toEqual({ dollars: 5, key: expect.any(String), tag: "t" });
    expect(ran).toMatchObject({ dollars: 500, key: shown.key, derived: "yes" });
  });

  const cents = z
    .number()
    .default(5)
    .transform((dollars) => dollars * 100);
  const force = z.object({ force: z.boolean().default(true) });
  test.each([
    ["renames it", force.transform(({ force }) => ({ hard: force })), {}, { force: true }],
    ["makes text of it", force.transform(({ force }) => `--force=${force}`), {}, { force: true }],
    [
      "drops an item",
      z.array(force).transform((rows) => rows.slice(1)),
      [{ force: false }, {}],
      [{ force: false }, { force: true }],
    ],
    ["hides the object's schema", z.unknown().pipe(force), {}, { force: true }],
    ["is in a union", z.object({ cents }).nullable(), {}, { cents: 5 }],
    ["is in a record", z.record(z.string(), z.object({ cents })), { a: {} }, { a: { cents: 5 } }],
  ])("are shown where a transform %s", async (_, x, written, shown) => {
    expect((await shownAndRun(z.object({ x }), { x: written })).shown).toEqual({ x: shown });
  });

  test("a random one that a transform hides is not frozen", async () => {
    const schema = z.object({ id: z.string().default(() => randomUUID()) }).transform(({ id }) => ({ key: id }));
    expect((await shownAndRun(schema, {})).ran.key).not.toBe((await shownAndRun(schema, {})).ran.key);
  });

  test.each([1, 2, 3, 4, 5])("are shown beside a transform's time, which ticks every %i readings", async (period) => {
    let readings = 0;
    const now = () => Math.floor(readings++ / period);
    const days = z.number().default(7);
    const schema = force.extend({ days: days.transform((days) => `${now() - days}`) });
    expect((await shownAndRun(schema, {})).shown).toEqual({ force: true, days: 7 });
    const stamped = force.loose().transform((input) => ({ ...input, at: now() }));
    expect((await shownAndRun(stamped, {})).shown).toEqual({ force: true });
  });

  test.each([
    [z.object({ x: z.enum(["dry", "real"]).catch("real") }), "dry_run", { x: "real" }],
    [z.object({ x: z.number().max(10).optional().catch(undefined) }), 500, {}],
    [
      z3.object({ x: z3.object({ n: z3.number().min(1), in: z3.string() }).catch({ n: 1, in: "all" }) }),
      { n: 0, in: "a" },
      { x: { n: 1, in: "all" } },
    ],
    [v.object({ x: v.fallback(v.picklist(["oak", "elm"]), "oak") }), "teak", { x: "oak" }],
    [v.object({ x: v.nullish(v.number(), 7) }), null, { x: 7 }],
  ])("one that replaces a value is shown in its place (%#)", async (schema, x, expected) => {
    expect(await shownAndRun(schema, { x })).toEqual({ shown: expected, ran: expected });
  });

  test("a valid value is shown as it was written", async () => {
    const schema = z.object({ tag: z.string().toLowerCase(), day: z.date() });
    const written = { tag: "Oak", day: "2030-01-31" };
    expect((await shownAndRun(schema, written)).shown).toEqual(written);
  });

  test("one that would change the output by being written is left out", async () => {
    const schema = z
      .object({ limit: z.int().optional(), mode: z.string().optional() })
      .transform(({ limit, mode }) => ({ limit: limit ?? 10, mode: `${mode}, ${limit ? "given" : "absent"}` }));
    const { shown, ran } = await shownAndRun(schema, { mode: "a" });
    expect([shown, ran]).toEqual([{ mode: "a" }, { limit: 10, mode: "a, absent" }]);
  });

  test("reach hooks and listeners, and the tool runs on the same ones", async () => {
    const input = z.object({ key: z.string().default(() => randomUUID()) });
    const seen: unknown[] = [];
    const tools = [defineTool({ name: "send", description: "Sends.", input, execute: (given) => given })];
    const runtime = open({ tools, onToolCall: (call) => void seen.push(call.input) });
    runtime.on("tool_call", (call) => seen.push(call.input));
    const { value } = await runtime.call({ name: "send" });
    expect(seen).toEqual([value, value]);
  });

  test("are refused if they are too large to show, but a transform's large output is not", async () => {
    const rows = z.array(z.object({ note: z.string().default("x".repeat(100)) }));
    const tools = [gated(z.object({ rows })), gated(z.object({ n: z.int().transform((n) => "x".repeat(n)) }), "grow")];
    const runtime = open({ tools, limits: { argumentBytes: 1000 } });
    const refused = await runtime.call({ name: "purge", arguments: { rows: Array(50).fill({}) } });
    expect(refused.error).toMatchObject({ code: "limit_exceeded", message: expect.stringContaining("defaults") });
    expect((await runtime.call({ name: "grow", arguments: { n: 5000 } })).status).toBe("pending");
  });

  test("a repeat is compared as the model wrote it", async () => {
    const runtime = open({ tools: [gated(z.object({ key: z.string().default(() => randomUUID()) }))] });
    const call = () => runtime.call({ name: "purge" }, { sessionId: "s" });
    expect((await call()).id).toBe((await call()).id);
  });

  test("a later deploy changes none, and one that it adds is a conflict", async () => {
    const store = join(scratchFolder(), "calls.db");
    const deploy = (shape: z.ZodRawShape) => open({ store, tools: [gated(z.object(shape))] });
    const first = deploy({ dryRun: z.boolean().default(true) });
    const [one, two] = [await first.call({ name: "purge" }), await first.call({ name: "purge" })];

    const changed = deploy({ dryRun: z.boolean().default(false) });
    expect((await changed.approvals.approve(one.id, { resume: true })).value).toEqual({ dryRun: true });
    const added = deploy({ dryRun: z.boolean().default(true), cascade: z.boolean().default(true) });
    const refused = await added.approvals.approve(two.id, { resume: true });
    expect(refused).toMatchObject({ status: "error", error: { code: "conflict" } });
    expect(refused.content).toContain("cascade set to true");
  });

  test("a call that format 2 parked gets them when it runs", async () => {
    const store = join(scratchFolder(), "calls.db");
    copyFileSync(join(root, "__test__/fixtures/format-2-parked.db"), store);
    const input = z.object({ table: z.string(), days: z.coerce.number().optional(), batch: z.int().default(100) });
    const runtime = open({ store, tools: [gated(input)] });
    const [call] = await runtime.approvals.list();
    expect(call.input).toEqual({ table: "logs", days: "7" });
    expect((await runtime.approvals.approve(call.id, { resume: true })).value).toEqual({
      table: "logs",
      days: 7,
      batch: 100,
    });
  });
});

onEveryStore((store) => {
  test("heldFor lists every gate, and the call has its run", async () => {
    const runtime = open({
      store: store(),
      tools: [gated(z.object({}))],
      onToolCall: () => ({ action: "defer", reason: "Out of hours." }),
    });
    const heard: ToolCall[] = [];
    runtime.on("tool_awaiting_approval", (call) => heard.push(call));
    await runtime.call({ name: "purge" }, { runId: "r", onToolCall: () => ({ action: "defer" }) });
    const heldFor = [{ gate: "tool" }, { gate: "hook", reason: "Out of hours." }, { gate: "hook" }];
    expect([...(await runtime.approvals.list()), ...heard]).toMatchObject(Array(2).fill({ runId: "r", heldFor }));
  });
});

test("a hook that says to run on other arguments runs nothing", async () => {
  const tools = [defineTool({ name: "send", description: "Sends.", execute: () => "Sent." })];
  const runtime = open({ tools, onToolCall: () => ({ action: "run", input: { dryRun: true } }) });
  expect((await runtime.call({ name: "send" })).error?.code).toBe("policy_error");
});

describe("an edit", () => {
  const refund = gated(
    z.object({ cents: z.int(), note: z.string().optional(), fast: z.boolean().default(false) }),
    "refund",
  );
  const request = { name: "refund", arguments: { cents: 100, note: "a gift" } };
  const onToolCall: RuntimeOptions["onToolCall"] = ({ input }) =>
    (input as { cents: number }).cents > 500 ? { action: "deny", reason: "Over the cap." } : undefined;

  test("is completed, and the model is told how it differs", async () => {
    const runtime = open({ tools: [refund], onToolCall });
    const { id } = await runtime.call(request);
    const result = await runtime.approvals.approve(id, { input: { cents: 50 }, resume: true });
    expect(result).toMatchObject({ value: { cents: 50, fast: false }, decision: { edited: true } });
    expect(result.content).toBe(
      '[A person changed the arguments when approving this call: cents from 100 to 50; note removed.]\n{"cents":50,"fast":false}',
    );
  });

  test("that changes nothing is no edit", async () => {
    const runtime = open({ tools: [refund] });
    const { id } = await runtime.call(request);
    const result = await runtime.approvals.approve(id, { input: { note: "a gift", cents: 100 }, resume: true });
    expect(result.decision?.edited).toBe(false);
    expect(JSON.parse(result.content)).toEqual(result.value);
  });

  test("that onToolCall denies is refused, and the call stays undecided", async () => {
    const runtime = open({ tools: [refund], onToolCall });
    const { id } = await runtime.call(request);
    await expect(runtime.approvals.approve(id, { input: { cents: 900 } })).rejects.toMatchObject({
      code: "denied",
      message: expect.stringContaining("Over the cap."),
    });
    expect(await runtime.approvals.list()).toMatchObject([{ id }]);
  });

  test("from onApproval is put to both hooks", async () => {
    const onApproval = () => ({ edit: { cents: 900 } });
    const denied = { status: "denied", content: expect.stringContaining("Over the cap.") };
    expect(await open({ tools: [refund], onToolCall, onApproval }).call(request)).toMatchObject(denied);
    expect(await open({ tools: [refund], onApproval }).call(request, { onToolCall })).toMatchObject(denied);
  });

  test("from onApproval parks the call if the hook throws on it", async () => {
    const warned = warnings();
    const runtime = open({
      tools: [refund],
      onApproval: () => ({ edit: { cents: 900 } }),
      onToolCall({ heldFor }) {
        if (heldFor) throw new Error("The policy service is down.");
      },
    });
    expect((await runtime.call(request)).status).toBe("pending");
    expect(await warned("TOOLBAY_HOOK")).toEqual([expect.stringContaining("The policy service is down.")]);
  });

  test.each([
    ["no tools", []],
    ["the tool but no hook", [refund]],
  ])("made by a process with %s meets the hook when it runs", async (_, tools) => {
    const store = join(scratchFolder(), "calls.db");
    const [app, admin] = [open({ store, tools: [refund], onToolCall }), open({ store, tools })];
    const [large, small] = [await app.call(request), await app.call(request)];
    await admin.approvals.approve(large.id, { input: { cents: 900 } });
    await admin.approvals.approve(small.id, { input: { cents: 50 } });
    expect((await app.resume(large.id)).status).toBe("pending");
    expect(await admin.approvals.list()).toMatchObject([
      { id: large.id, editRefusal: expect.stringContaining("Over the cap.") },
    ]);
    expect((await app.resume(small.id)).value).toEqual({ cents: 50, fast: false });
    expect((await admin.calls.list({ text: "900" })).calls).toEqual([]);
    await admin.approvals.approve(large.id, { input: { cents: 400 } });
    expect((await app.resume(large.id)).value).toEqual({ cents: 400, fast: false });
  });

  test("that is refused later is announced, with a new notice", async () => {
    const [store, notices, warned] = [join(scratchFolder(), "calls.db"), new Map<string, string>(), warnings()];
    const app = open({ store, tools: [refund], notify: ({ noticeId, type }) => void notices.set(noticeId, type) });
    const { id } = await app.call(request);
    await open({ store }).approvals.approve(id, { input: { cents: "many" } });
    await app.resume(id);
    expect(await warned("TOOLBAY_EDIT")).toEqual([expect.stringContaining("cents")]);
    await app.approvals.deny(id);
    const types = ["tool_awaiting_approval", "tool_awaiting_approval", "tool_result"];
    await expect.poll(() => [...notices.values()], { timeout: 30_000 }).toEqual(types);
  });

  test("keeps its note within the size policy, and the whole result within reach", async () => {
    const text = "x".repeat(990);
    const input = z.object({ n: z.int() });
    const tools = [
      defineTool({ name: "long", description: "Is long.", input, needsApproval: true, execute: () => text }),
    ];
    const runtime = open({ tools, results: { inlineBytes: 1000 }, onApproval: () => ({ edit: { n: 2 } }) });
    const { id, content } = await runtime.call({ name: "long", arguments: { n: 1 } });
    expect(content).toMatch(/^\[A person changed/);
    expect(Buffer.byteLength(content)).toBeLessThanOrEqual(1000);
    expect(content).toContain(id);
    expect(Buffer.from(await runtime.artifacts.read(id)).toString()).toBe(JSON.stringify(text));
  });
});

describe("the runtime's locals", () => {
  const whose = (needsApproval: boolean) =>
    defineTool({
      name: needsApproval ? "gated" : "plain",
      description: "Gives its locals.",
      needsApproval: needsApproval && ((_, { locals }) => "db" in locals),
      execute: (_, { locals }) => locals,
    });
  const tools = [whose(true), whose(false)];

  test("reach any call that brings none, a resumed one too", async () => {
    const runtime = open({ tools, locals: async ({ tenantId, userId }) => ({ db: `${tenantId}/${userId}` }) });
    const who = { tenantId: "acme", userId: "u" };
    expect((await runtime.call({ name: "plain" }, who)).value).toEqual({ db: "acme/u" });
    expect((await runtime.call({ name: "plain" }, { locals: { own: 1 } })).value).toEqual({ own: 1 });
    const { id, status } = await runtime.call({ name: "gated" }, who);
    expect(status).toBe("pending");
    expect((await runtime.approvals.approve(id, { resume: true })).value).toEqual({ db: "acme/u" });
  });

  test("a failure to make them fails the call, and tells the model nothing of it", async () => {
    const runtime = open({ tools, locals: () => Promise.reject(new Error("no database")) });
    const result = await runtime.call({ name: "plain" });
    expect(result.error).toMatchObject({ code: "internal", message: expect.stringContaining("no database") });
    expect(result.content).not.toContain("database");
  });
});

describe("a cancel from a tool_call listener", () => {
  test.each(["ungated", "parked", "asked"])("stops a call that would be %s", async (kind) => {
    const reached: string[] = [];
    const runtime = open({
      tools: [
        defineTool({
          name: "pay",
          description: "Pays.",
          needsApproval: kind !== "ungated",
          execute: () => reached.push("tool"),
        }),
      ],
      onApproval: kind === "asked" ? () => reached.push("onApproval") > 0 : undefined,
    });
    runtime.on("tool_call", ({ id }) => runtime.cancel(id));
    expect((await runtime.call({ name: "pay" })).status).toBe("cancelled");
    const { results } = await runtime.provider("mcp").respond({ name: "pay" });
    expect([results[0].status, reached, await runtime.approvals.list()]).toEqual(["cancelled", [], []]);
  });
});
