import { defineTool, jsonSchema } from "toolbay";
import { expect, test } from "vitest";
import { z } from "zod";
import { callWith, outcome } from "../support/arguments.js";
import { exec, open, root } from "../support/runtime.js";

const PATTERN_LIMIT = "over the pattern step limit (10000000)";

test.each([
  ["z.object({ r: z.array(z.object({ a: z.string(), b: z.number() })) })", "{}", 1, "r[0].a: missing"],
  [
    "z.object({ r: z.array(z.preprocess((row) => row, z.object({ a: z.string(), b: z.number(), c: z.number() }))) })",
    "{}",
    1,
    "10000 or more values are not valid, such as r.",
  ],
  ["z.object({ r: z.array(z.number()) })", '"1"', 16, "r[0]: expected a number"],
  ["z3.object({ r: z3.array(z3.string().min(1)) })", '""', 16, "r[0]: expected at least 1 character"],
  ["z.object({ r: z.union([z.array(z.number()), z.array(z.string())]) })", '""', 16, "the issue limit"],
  ["z.object({ r: z.array(z.number().refine((n) => n > 1, 'Too few')) })", "1", 16, "such as r: Too few"],
  ["v.object({ r: v.array(v.pipe(v.number(), v.check((n) => n > 1, 'Too few'))) })", "1", 16, "such as r: Too few"],
])("millions of faults fit in a small heap: %s", { timeout: 120_000 }, async (input, row, mib, expected) => {
  const program = `
    import { createRuntime, defineTool } from "toolbay";
    import * as v from "valibot";
    import { z } from "zod";
    import { z as z3 } from "zod3";
    const runtime = createRuntime({ tools: [defineTool({ name: "take", input: ${input}, execute() {} })] });
    const rows = '${row},'.repeat(${Math.floor((mib * 2 ** 20) / (row.length + 1)) - 9}) + '${row}';
    console.log((await runtime.call({ name: "take", arguments: '{"r":[' + rows + "]}" })).content);`;
  const options = ["--max-old-space-size=512", "--input-type=module", "--eval", program];
  expect((await exec(process.execPath, options, { cwd: root })).stdout).toContain(expected);
});

test("a very large input that is valid arrives whole, although its slices are not valid", async () => {
  const count = 150_000;
  const input = z.object({
    pair: z.tuple([z.array(z.string()).length(count), z.array(z.number().transform((n) => n + 1))]),
    stock: z.record(z.string(), z.number()).refine(({ last }) => (last as number).toFixed() === "1"),
  });
  const stock = { ...Array(count).fill(0), last: 1 };
  const { seen } = await callWith(input, { pair: [Array(count).fill(""), Array(count).fill(1)], stock });
  expect(JSON.stringify(seen)).toBe(JSON.stringify([{ pair: [Array(count).fill(""), Array(count).fill(2)], stock }]));
});

test("rows whose many faults only the library sees are refused, wherever they start", async () => {
  const row = z.object({ a: z.string(), b: z.string(), c: z.string() });
  const input = z.object({ s: z.any().pipe(z.array(row)) });
  const s = [...Array(40_000).fill({ a: "", b: "", c: "" }), ...Array(300_000).fill({})];
  expect(await outcome(input, { s })).toContain("10000 or more values are not valid");
});

test("refinements are counted however the values nest", async () => {
  const input = z.object({ r: z.array(z.array(z.array(z.number().refine((n) => n > 1, "Too few")))) });
  const cube = (n: number) => ({ r: Array(4).fill(Array(90).fill(Array(600).fill(n))) });
  expect(await outcome(input, cube(1))).toContain("10000 or more values are not valid, such as r: Too few");
  expect((await callWith(input, cube(2))).result.status).toBe("ok");
});

test("issues under a long key are not all sent back", async () => {
  const input = z.object({ r: z.record(z.string(), z.array(z.number().refine((n) => n > 1, "Too few"))) });
  const { result } = await callWith(input, { r: { ["k".repeat(1_000_000)]: Array(9000).fill(1) } });
  expect(result.error?.code).toBe("invalid_input");
  expect(result.content).toContain("Too few");
});

test("patterns that backtrack end at a named limit, wherever they are", async () => {
  const schema = { type: "object", properties: { words: { items: { pattern: "^(a+)+\\1b$" } } } } as const;
  const value = { words: Array(2000).fill(`${"a".repeat(30)}!`) };
  const libraries = [/^(a+)+\1b$/, /^(a+)+$/, /^(A+)+$/i].map((re) =>
    z.object({ words: z.array(z.string().regex(re)) }),
  );
  for (const input of [schema, jsonSchema(schema), ...libraries]) {
    expect(await outcome(input, value)).toContain(PATTERN_LIMIT);
  }
  expect(jsonSchema(schema)["~standard"].validate(value)).toEqual({
    issues: [{ path: [], message: expect.stringContaining(PATTERN_LIMIT) }],
  });
  for (const output of [schema, libraries[1]]) {
    const give = defineTool({ name: "give", output: output as typeof schema, execute: () => value });
    expect((await open({ tools: [give] }).call({ name: "give", arguments: {} })).error).toMatchObject({
      code: "limit_exceeded",
      message: expect.stringContaining(PATTERN_LIMIT),
    });
  }
});
