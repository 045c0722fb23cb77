import { type } from "arktype";
import { jsonSchema } from "toolbay";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";
import { callWith, outcome } from "../support/arguments.js";

function withZod(zod: typeof z) {
  const purge = zod.object({ table: zod.string(), before: zod.string().optional() });
  const more = zod.object({ limit: zod.number() });
  return {
    purge,
    nested: zod.object({ jobs: zod.array(purge.nullable()) }),
    both: zod.intersection(purge, more),
    either: zod.union([purge, more]),
    empty: zod.object({}),
    open: [
      purge.passthrough(),
      purge.catchall(zod.unknown()),
      zod.record(zod.string(), zod.unknown()),
      zod.intersection(purge, zod.object({ before: zod.string().optional() }).passthrough()),
    ],
  };
}

const valibot = v.object({ table: v.string(), before: v.optional(v.string()) });
const ark = type({ table: "string", "before?": "string" });
const plain = {
  type: "object",
  properties: { table: { type: "string" }, before: { type: "string" } },
  required: ["table"],
} as const;
const plainMore = { type: "object", properties: { limit: { type: "number" } }, required: ["limit"] } as const;

function withPlain(wrap: (schema: Record<string, unknown>) => object) {
  return {
    purge: wrap(plain),
    nested: wrap({ type: "object", properties: { jobs: { items: { anyOf: [plain, { type: "null" }] } } } }),
    both: wrap({ allOf: [plain, plainMore] }),
    either: wrap({ anyOf: [plain, plainMore] }),
    empty: wrap({ type: "object", properties: {} }),
    open: [wrap({ ...plain, additionalProperties: true }), wrap({ type: "object" })],
  };
}

const kinds = {
  "Zod 4": withZod(z),
  "Zod 3": withZod(z3 as unknown as typeof z),
  Valibot: {
    purge: valibot,
    nested: v.object({ jobs: v.array(v.nullable(valibot)) }),
    both: v.intersect([valibot, v.object({ limit: v.number() })]),
    either: v.union([valibot, v.object({ limit: v.number() })]),
    empty: v.object({}),
    open: [v.looseObject(valibot.entries), v.objectWithRest(valibot.entries, v.any()), v.record(v.string(), v.any())],
  },
  ArkType: {
    purge: ark,
    nested: type({ jobs: ark.or("null").array() }),
    both: ark.and({ limit: "number" }),
    either: ark.or({ limit: "number" }),
    empty: type({}),
    open: [ark.and({ "[string]": "unknown" }), type("Record<string, unknown>")],
  },
  "JSON Schema": withPlain((schema) => schema),
  "jsonSchema()": withPlain((schema) => jsonSchema(schema)),
};

describe.each(Object.entries(kinds))("%s", (_, { purge, nested, both, either, empty, open }) => {
  test("an undeclared key is refused, with the keys that there are", async () => {
    const expected = /unknown key; expected ("table" or "before"|"before" or "table")$/;
    expect(await outcome(purge, { table: "logs", dryRun: true })).toMatch(expected);
    expect(await outcome(purge, { table: "logs", older_than: "2020" })).toMatch(expected);
    expect(await outcome(nested, { jobs: [null, { table: "logs", dryRun: true }] })).toMatch(
      /jobs\[1\].dryRun: unknown/,
    );
  });

  test("an intersection declares the keys of each side, and a union those of the branch", async () => {
    expect(await outcome(both, { table: "logs", limit: 1 })).toEqual({ table: "logs", limit: 1 });
    expect(await outcome(both, { table: "logs", limit: 1, dryRun: true })).toMatch(/dryRun: unknown key.*"limit"/);
    expect(await outcome(either, { limit: "1" })).toEqual({ limit: 1 });
    expect(await outcome(either, { limit: 1, dryRun: true })).toMatch(/dryRun: unknown key; expected "limit"/);
  });

  test("one that holds null, or is sent to an object with no properties, is a listed repair", async () => {
    expect(await callWith(purge, { table: "logs", dryRun: null })).toMatchObject({
      seen: [{ table: "logs" }],
      result: { repairs: [{ path: "dryRun", kind: "null_to_absent" }] },
    });
    const { seen, result } = await callWith(empty, { reason: "asked" });
    expect([seen, result.repairs]).toEqual([[{}], [{ path: "reason", kind: "undeclared_key" }]]);
  });

  test("an object that allows other keys gets them", async () => {
    const given = { table: "logs", dryRun: true, note: null };
    for (const input of open) expect(await outcome(input, given)).toEqual(given);
  });
});

test("a tool with no input drops what it is sent", async () => {
  const { seen, result } = await callWith(undefined, { reason: "asked" });
  expect([seen, result.repairs]).toEqual([[{}], [{ path: "reason", kind: "undeclared_key" }]]);
});

test("ArkType's object takes any keys", async () => {
  expect(await outcome(type({ body: "object" }), { body: { n: 1 } })).toEqual({ body: { n: 1 } });
});

test("a key that an earlier branch of a union would drop is refused", async () => {
  const given = { table: "logs", dryRun: true };
  for (const zod of [z, z3 as unknown as typeof z]) {
    const narrow = zod.object({ table: zod.string() });
    const wide = zod.object({ table: zod.string(), dryRun: zod.boolean() });
    expect(await outcome(zod.union([narrow, wide]), given)).toMatch(/dryRun: unknown key/);
    expect(await outcome(zod.union([wide, narrow]), given)).toEqual(given);
    expect(await outcome(zod.union([narrow.strict(), wide]), given)).toEqual(given);
    expect(await outcome(zod.union([zod.object({ table: zod.string().min(9) }), wide]), given)).toEqual(given);
  }
  const wide = v.object({ table: v.string(), dryRun: v.boolean() });
  expect(await outcome(v.union([valibot, wide]), given)).toMatch(/dryRun: unknown key/);
});

test("an item that Valibot's tuple would drop is refused", async () => {
  const input = v.object({ at: v.tuple([v.number()]) });
  expect(await outcome(input, { at: [1, 2] })).toBe("Invalid arguments: at: expected at most 1 items, got 2");
});

test("jsonSchema() as a validator keeps the standard's meaning", () => {
  const value = { table: "logs", dryRun: true };
  expect(jsonSchema(plain)["~standard"].validate(value)).toEqual({ value });
  expect(() => jsonSchema(plain, { format: false } as never)).toThrow(/formats/);
});
