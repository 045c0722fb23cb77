// Schema libraries and other npm packages, inside the sandbox.

import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../support/runtime.js";
import { giving, IMPORTS, loadSource, project, valueFrom } from "../support/sandboxed.js";

const ZOD = `z.object({ n: z.number().refine((n) => n % 2 === 0, "must be even"), at: z.date(), unit: z.string().default("cm") }),
  output: z.string().transform((text) => text.length)`;

test.each([
  ["zod", 'import { z } from "zod";', ZOD],
  ["zod3", 'import { z } from "zod3";', ZOD],
  [
    "zod",
    'import * as z from "zod/mini";',
    `z.object({ n: z.number().check(z.refine((n) => n % 2 === 0, "must be even")), at: z.date(), unit: z._default(z.string(), "cm") }),
      output: z.pipe(z.string(), z.transform((text) => text.length))`,
  ],
  [
    "valibot",
    'import * as v from "valibot";',
    `v.object({ n: v.pipe(v.number(), v.check((n) => n % 2 === 0, "must be even")), at: v.date(), unit: v.optional(v.string(), "cm") }),
      output: v.pipe(v.string(), v.transform((text) => text.length))`,
  ],
  [
    "arktype",
    'import { type } from "arktype";',
    `type({ n: type("number").narrow((n, ctx) => n % 2 === 0 || ctx.mustBe("even")), at: "Date", unit: "string = 'cm'" }),
      output: type("string").pipe((text) => text.length)`,
  ],
])("%s works: %s", async (name, imports, schemas) => {
  const { measure } = await loadSource(
    `${IMPORTS} ${imports}
    export const measure = defineTool({ name: "measure", input: ${schemas}, execute: ({ n, at, unit }) => n + unit + at.getUTCFullYear() });`,
    name,
  );
  const runtime = open({ tools: [measure] });
  const call = (n: unknown) => runtime.call({ name: "measure", arguments: { n, at: "2030-01-31T00:00:00Z" } });
  expect(runtime.tools.list()[0].inputSchema).toMatchObject({
    properties: { n: { type: "number" }, unit: { default: "cm" } },
  });
  expect(await call("12")).toMatchObject({ status: "ok", value: "12cm2030".length });
  expect((await call(3)).error).toMatchObject({
    code: "invalid_input",
    message: expect.stringMatching(/n: .*must be even/),
  });
});

test("YAML, Markdown and decimal arithmetic work", async () => {
  const imports = 'import YAML from "yaml"; import { marked } from "marked"; import Decimal from "decimal.js";';
  const source = giving('[YAML.parse("a: [1, b]"), marked("*a*"), new Decimal("0.1").plus("0.2").toString()]', imports);
  const folder = project({ "tools.ts": source }, "yaml", "marked", "decimal.js");
  expect(await valueFrom(join(folder, "tools.ts"))).toEqual([{ a: [1, "b"] }, "<p><em>a</em></p>\n", "0.3"]);
});
