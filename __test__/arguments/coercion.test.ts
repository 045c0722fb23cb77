import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";
import { callWith, outcome } from "../support/arguments.js";

const ISO_DATE = 'an ISO 8601 date such as "2030-01-31T09:00:00Z"';
const split = (value: unknown): unknown => (typeof value === "string" ? value.split(",") : value);

describe.each([
  ["Zod 4", z],
  ["Zod 3", z3 as unknown as typeof z],
])("%s", (_, zod) => {
  const field = (schema: z.ZodType, x: unknown) => outcome(zod.object({ x: schema }), { x });

  test("a coercion or a fallback gets repaired input", async () => {
    const { seen, result } = await callWith(zod.object({ on: zod.coerce.boolean() }), { on: "false" });
    expect([seen, result.repairs]).toEqual([[{ on: false }], [{ path: "on", kind: "string_to_boolean" }]]);
    expect(await field(zod.number().catch(10), "3")).toEqual({ x: 3 });
    expect(await field(zod.coerce.number().optional(), null)).toEqual({});
    expect(await field(zod.coerce.string(), 12)).toEqual({ x: "12" });
    expect(await field(zod.coerce.bigint(), 12)).toEqual({ x: 12n });
    expect(await field(zod.union([zod.coerce.boolean(), zod.literal("auto")]), "false")).toEqual({ x: false });
  });

  test.each([
    [zod.coerce.number(), null, "a number, got null"],
    [zod.coerce.number(), "", 'a number, got ""'],
    [zod.coerce.number(), [], "a number, got an array"],
    [zod.coerce.boolean(), "no", 'a boolean, got "no"'],
    [zod.coerce.boolean(), null, "a boolean, got null"],
    [zod.coerce.string(), {}, "a string, got an object"],
    [zod.coerce.string().transform((text) => text.trim()), null, "a string, got null"],
    [zod.coerce.bigint(), "", `an integer's digits in a string, got ""`],
    [zod.coerce.date(), "2030-01-31T09:00:00", `${ISO_DATE}, got "2030-01-31T09:00:00"`],
    [zod.coerce.date().nullable(), "2030-02-30", `${ISO_DATE} or null, got "2030-02-30"`],
    [zod.number().catch(10), "many", 'a number, got "many"'],
  ])("what it would have to guess at is refused (%#)", async (schema, given, expected) => {
    expect(await field(schema, given)).toBe(`Invalid arguments: x: expected ${expected}`);
  });

  test("a fallback still replaces a wrong value of the right type", async () => {
    expect(await field(zod.enum(["oak", "elm"]).catch("oak"), "teak")).toEqual({ x: "oak" });
  });

  test("a preprocess keeps the inputs that it accepts", async () => {
    const list = zod.preprocess(split, zod.array(zod.string()));
    for (const schema of [list, list.optional(), list.nullable(), list.describe("Woods."), list.or(zod.number())]) {
      expect(await field(schema, "oak,elm")).toEqual({ x: ["oak", "elm"] });
    }
    const isYes = zod.preprocess((value) => value === "true" || value === "yes", zod.boolean());
    const given = { a: "true", b: "yes", n: "1" };
    expect(await outcome(zod.object({ a: isYes, b: isYes, n: zod.number() }), given)).toEqual({
      a: true,
      b: true,
      n: 1,
    });
    const renamed = zod.preprocess(
      (old) => ({ name: (old as { title: string }).title }),
      zod.object({ name: zod.string() }),
    );
    expect(await field(renamed, { title: "Oak" })).toEqual({ x: { name: "Oak" } });
  });

  test("what a preprocess rejects is repaired", async () => {
    expect(
      await field(
        zod.preprocess((value) => value, zod.number()),
        "3",
      ),
    ).toEqual({ x: 3 });
  });

  test("a union keeps the inputs that it accepts", async () => {
    expect(await field(zod.union([zod.number(), zod.string()]), "3")).toEqual({ x: "3" });
    expect(await field(zod.union([zod.number(), zod.custom<string>()]), "3")).toEqual({ x: "3" });
    expect(await field(zod.literal(null), null)).toEqual({ x: null });
  });
});

test("Valibot's fallback gets repaired input, and its pipe keeps what it accepts", async () => {
  const input = v.object({ n: v.fallback(v.number(), 10), woods: v.pipe(v.unknown(), v.transform(split)) });
  expect(await outcome(input, { n: "3", woods: "oak,elm" })).toEqual({ n: 3, woods: ["oak", "elm"] });
  expect(await outcome(input, { n: "many", woods: "" })).toBe('Invalid arguments: n: expected a number, got "many"');
});
