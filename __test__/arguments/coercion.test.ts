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

  test("a coercion makes nothing of an absent value", async () => {
    const text = zod.coerce.string();
    for (const x of [text, zod.coerce.boolean(), text.or(zod.number()), zod.lazy(() => text), text.nullable()]) {
      expect(await outcome(zod.object({ x }), {})).toMatch(/^Invalid arguments: x: missing/);
    }
    let count = 0;
    const input = zod.object({ a: text.catch("none"), b: text.optional(), c: text.default(() => `call ${++count}`) });
    const [first, second] = [await outcome(input, {}), await outcome(input, {})];
    expect(first).toEqual({ a: "none", c: expect.stringContaining("call") });
    expect(second).not.toEqual(first);
    expect(text.parse(undefined)).toBe("undefined");
  });

  test("a coercion in a union takes only what spells its type", async () => {
    const [number, flag] = [zod.coerce.number(), zod.coerce.boolean()];
    expect(await field(number.or(zod.string()), "")).toEqual({ x: "" });
    expect(await field(number.or(zod.string()), "007")).toEqual({ x: "007" });
    expect(await field(number.or(zod.string()), "7")).toEqual({ x: 7 });
    expect(await field(number.or(zod.null()), null)).toEqual({ x: null });
    expect(await field(zod.coerce.date().or(zod.null()), null)).toEqual({ x: null });
    expect(await field(flag.or(zod.literal("auto")), "auto")).toEqual({ x: "auto" });
    expect(await field(flag.or(zod.literal("auto")), "no")).toMatch(/^Invalid arguments: x: expected/);
    expect(await field(zod.string().email().or(flag), "no")).toMatch(/^Invalid arguments: x: /);
  });

  test("a schema that coerces keeps its other parts", async () => {
    const n = zod.coerce.number().min(1);
    const tree: z.ZodType = zod.object({ n: n.or(zod.null()), kids: zod.array(zod.lazy(() => tree)).optional() });
    expect(await field(tree, { n: "1", kids: [{ n: null }] })).toEqual({ x: { n: 1, kids: [{ n: null }] } });
    const step = zod.discriminatedUnion("op", [zod.object({ op: zod.literal("add"), n })]);
    const even = step.refine((given) => given.n % 2 === 0, "Must be even");
    expect(await field(even, { op: "add", n: 3 })).toBe("Invalid arguments: x: Must be even");
    expect(await field(even, { op: "add", n: 0 })).toMatch(/^Invalid arguments: x.n: /);
    expect(await field(zod.string().pipe(n as never), "1e3")).toEqual({ x: 1000 });
  });

  test("a key that a preprocess makes no use of is refused", async () => {
    const rename = ({ title, ...rest }: { title?: string }) => ({ name: title, ...rest });
    const book = zod.preprocess(rename as never, zod.object({ name: zod.string() }));
    const refusal = 'unknown key; expected "name"';
    expect(await field(book, { title: "Oak", note: null })).toEqual({ x: { name: "Oak" } });
    expect(await field(zod.array(book), [{ title: "Oak" }, { title: "Elm", dryRun: true }])).toBe(
      `Invalid arguments: x[1].dryRun: ${refusal}`,
    );
    expect(await outcome(book, { name: "Oak", dryRun: true })).toBe(`Invalid arguments: dryRun: ${refusal}`);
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
