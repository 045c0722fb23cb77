import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { type CallerContext, defineTool, override, type Schema, type Tool, type ToolCall } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { open, scratchFolder } from "../support/runtime.js";

const STRING = { type: "string" };
const PLAIN = {
  type: "object",
  properties: { owner: STRING, repo: STRING, body: STRING, count: { type: "integer", default: 1 } },
  required: ["owner", "repo", "body"],
};
const ZOD = z.object({ owner: z.string(), repo: z.string(), body: z.string(), count: z.number().default(1) });
const SCHEMAS: [string, Schema][] = [
  ["JSON Schema", PLAIN],
  ["an open schema", { ...PLAIN, additionalProperties: true }],
  ["a reference", { $ref: "#/$defs/Comment", $defs: { Comment: PLAIN } }],
  ["an escaped reference", { $ref: "#/$defs/New%20comment~1v1", $defs: { "New comment/v1": PLAIN } }],
  ["allOf", { type: "object", allOf: [PLAIN, { dependentRequired: { body: ["owner"] } }] }],
  ["Zod", ZOD],
];
const echo = (input: Schema) =>
  defineTool({ name: "comment", input: input as never, execute: (given): unknown => given });
const pin = (input: Schema, more = {}) =>
  override(echo(input) as Tool, {
    fixed: { owner: "acme", repo: (ctx) => ctx.tenantId },
    ...more,
  });
const WHOLE = { owner: "acme", repo: "shop", body: "Hi", count: 1 };
const call = (args: unknown) =>
  [
    { name: "comment", arguments: args },
    { tenantId: "shop", sessionId: "s" },
  ] as const;

describe.each(SCHEMAS)("with %s", (_, schema) => {
  test("the model isn't told of them, and hooks and the tool get them", async () => {
    const seen: ToolCall[] = [];
    const runtime = open({ tools: [pin(schema)], onToolCall: (shown) => void seen.push(shown) });
    const told = (["openai-chat", "anthropic", "gemini", "mcp"] as const).map((name) => runtime.provider(name).tools);
    expect(JSON.stringify([runtime.tools.list(), told])).not.toMatch(/owner|repo"/);
    expect((await runtime.call(...call({ body: "Hi" }))).value).toEqual(WHOLE);
    expect(seen.map(({ input }) => input)).toEqual([WHOLE]);
  });

  test("the rest is still repaired, and no refusal names them", async () => {
    const runtime = open({ tools: [pin(schema)] });
    const repaired = await runtime.call(...call('```json\n{"body": "Hi", "count": "1"}\n```'));
    expect(repaired.value).toEqual(WHOLE);
    expect(repaired.repairs).toContainEqual({ path: "count", kind: "string_to_number" });
    expect((await runtime.call(...call({ text: "Hi" }))).content).not.toMatch(/owner|repo/);
  });

  test.each([
    { body: "Hi", owner: "evil" },
    { body: "Hi", owner: "acme" },
    { body: "Hi", Owner: "evil" },
    JSON.stringify(JSON.stringify({ body: "Hi", owner: "evil" })),
    '{"body":"Hi","\\u006fwner":"evil"}',
  ])("%j is refused", async (args) => {
    expect((await open({ tools: [pin(schema)] }).call(...call(args))).error?.code).toBe("invalid_input");
  });
});

test("one is refused where the model has no other argument to send", async () => {
  const runtime = open({ tools: [pin(z.object({ owner: z.string(), repo: z.string() }))] });
  expect((await runtime.call(...call({ owner: "evil" }))).content).toBe(
    "Invalid arguments: owner: is set by the app. Leave it out",
  );
  expect((await runtime.call(...call(undefined))).value).toEqual({ owner: "acme", repo: "shop" });
});

test("one that tells a union's branches apart picks the branch", async () => {
  const input = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("read"), id: z.string() }),
    z.object({ kind: z.literal("drop"), id: z.string(), force: z.boolean().optional() }),
  ]);
  const made = override(defineTool({ name: "comment", input, execute: (given) => given }), { fixed: { kind: "read" } });
  const runtime = open({ tools: [made] });
  expect((await runtime.call(...call({ id: "1" }))).value).toEqual({ kind: "read", id: "1" });
  expect((await runtime.call(...call({ id: "1", force: true }))).error?.code).toBe("invalid_input");
});

test.each([
  ["is undefined", () => undefined],
  ["throws", () => Promise.reject(new Error("No such account."))],
  ["doesn't fit the schema", () => ({ name: "acme" })],
])("one that %s is the app's fault", async (_, owner) => {
  for (const schema of [PLAIN, ZOD]) {
    const result = await open({ tools: [pin(schema, { fixed: { owner, repo: "r" } })] }).call(...call({ body: "Hi" }));
    expect(result.error?.code).toBe("policy_error");
    expect(result.content).not.toMatch(/owner|account/);
  }
});

test("a function sees the runtime's locals", async () => {
  const made = pin(PLAIN, {
    fixed: { owner: "acme", repo: async (ctx: { locals: { repo: string } }) => ctx.locals.repo },
  });
  const runtime = open({ tools: [made], locals: ({ tenantId }) => ({ repo: tenantId }) });
  expect((await runtime.call(...call({ body: "Hi" }))).value).toEqual(WHOLE);
});

test("an override of an override fixes more, but not the same again", async () => {
  const runtime = open({ tools: [override(pin(PLAIN), { fixed: { count: 7 } })] });
  expect((await runtime.call(...call({ body: "Hi" }))).value).toEqual({ ...WHOLE, count: 7 });
  expect(() => override(pin(PLAIN), { fixed: { owner: "evil" } })).toThrow(/fixed\.owner: an earlier override/);
});

test("a key that only the core can find missing throws when the tool is registered", () => {
  const made = pin({ type: "object", allOf: [PLAIN] }, { fixed: { org: "acme" } });
  expect(() => open({ tools: [made] })).toThrow(`Tool "comment": fixed.org: the tool's input has no such key.`);
});

test.each([
  { $ref: "#comment", $defs: { Comment: { $anchor: "comment", ...PLAIN } } },
  { $ref: "comment.json", $defs: { Comment: { $id: "comment.json", ...PLAIN } } },
  { $ref: "#comment", $defs: { Comment: { $anchor: "comment", ...PLAIN } }, properties: PLAIN.properties },
])("one behind a reference that is no JSON pointer throws (%#)", (schema) => {
  expect(() => open({ tools: [pin({ type: "object", ...schema })] })).toThrow(/fixed\.owner: .* as a JSON pointer/);
});

test("such a reference may describe other keys", async () => {
  const $defs = { More: { $anchor: "more", properties: { label: STRING } } };
  const runtime = open({ tools: [pin({ ...PLAIN, $ref: "#more", $defs })] });
  expect((await runtime.call(...call({ body: "Hi" }))).value).toEqual(WHOLE);
});

test("equal calls with other fixed values wait apart, and each is joined by its own repeats", async () => {
  const fixed = { owner: (ctx: { locals: unknown }) => ctx.locals, repo: () => randomUUID() };
  const runtime = open({ tools: [pin(PLAIN, { needsApproval: true, fixed })] });
  const [request, identity] = call({ body: "Hi" });
  const idFor = async (locals: string) => (await runtime.call(request, { ...identity, locals })).id;
  const [a, b] = [await idFor("a"), await idFor("b")];
  expect([await idFor("a"), await idFor("b")]).toEqual([a, b]);
  expect(await runtime.approvals.list()).toMatchObject([
    { id: a, input: { owner: "a" } },
    { id: b, input: { owner: "b" } },
  ]);
});

test.each([
  ["call_0", 2],
  ["call_a1b2c3d4e5", 1],
])("calls with other fixed values and the id %s wait as %i", async (callId, count) => {
  const fixed = { owner: (ctx: { locals: unknown }) => ctx.locals, repo: "shop" };
  const runtime = open({ tools: [pin(PLAIN, { needsApproval: true, fixed })] });
  const [request, identity] = call({ body: "Hi" });
  for (const locals of ["a", "b", "b"]) await runtime.call({ ...request, callId }, { ...identity, locals });
  expect(await runtime.approvals.list()).toHaveLength(count);
});

describe.each([SCHEMAS[0], SCHEMAS[4]] as typeof SCHEMAS)("a call that waits, with %s", (_, schema) => {
  async function parked() {
    const store = join(scratchFolder(), "calls.db");
    const made = () => pin(schema, { needsApproval: true, fixed: { owner: "acme", repo: () => randomUUID() } });
    const [first, second] = [open({ tools: [made()], store }), open({ tools: [made()], store })];
    const { id } = await first.call(...call({ body: "Hi" }));
    const shown = (await second.approvals.list())[0]?.input as typeof WHOLE;
    return { first, second, id, shown, toolless: open({ store }) };
  }

  test("runs elsewhere on the values that were shown, and a repeat joins it", async () => {
    const { first, second, id, shown } = await parked();
    expect((await first.call(...call({ body: "Hi" }))).id).toBe(id);
    expect((await second.approvals.approve(id, { resume: true })).value).toEqual(shown);
  });

  test("takes an edit that keeps them or leaves them out, and no other", async () => {
    const { second, id, shown } = await parked();
    await expect(second.approvals.approve(id, { input: { ...shown, owner: "evil" } })).rejects.toThrow(
      /owner: is fixed/,
    );
    const result = await second.approvals.approve(id, { input: { body: "Bye", owner: "acme" }, resume: true });
    expect(result.value).toEqual({ ...shown, body: "Bye" });
    expect(result.content).not.toMatch(/^\[.*repo.*\]/);
  });

  test.each([
    [{ body: "Bye" }, "ok"],
    [{ body: "Bye", owner: "evil", repo: "x" }, "pending"],
  ])("checks the edit %j when it runs, if its approver lacked the tool", async (input, status) => {
    const { second, toolless, id, shown } = await parked();
    await toolless.approvals.approve(id, { input });
    const result = await second.resume(id);
    expect([result.status, result.value]).toEqual([status, status === "ok" ? { ...shown, body: "Bye" } : undefined]);
  });
});

test("a repeat finds the call with its own fixed values, whichever others have ended", async () => {
  const fixed = { owner: ({ locals }: CallerContext) => (locals as { owner: string }).owner, repo: () => randomUUID() };
  const runtime = open({ tools: [override(echo(PLAIN), { fixed, needsApproval: true })] });
  const [{ name = "" } = {}] = runtime.tools.list();
  const park = async (owner: string) =>
    (await runtime.call({ name, arguments: { body: "Hi" } }, { sessionId: "s", locals: { owner } })).id;
  const [first, second] = [await park("ann"), await park("bob")];
  await runtime.approvals.deny(first);
  expect(await park("bob")).toBe(second);
  const third = await park("cy");
  expect([await park("bob"), await park("cy")]).toEqual([second, third]);
  expect((await runtime.approvals.list()).map(({ id }) => id)).toEqual([second, third]);
});
