import { type } from "arktype";
import { type CallResult, defineTool, type Runtime } from "toolbay";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod3";
import { open } from "../support/runtime.js";

/** A runtime with one tool, and the inputs that it ran on. */
function recorder(input: object): { runtime: Runtime; seen: unknown[] } {
  const seen: unknown[] = [];
  const execute = (given: unknown) => void seen.push(given);
  const tool = defineTool({ name: "take", description: "Takes.", input: input as Record<string, unknown>, execute });
  return { runtime: open({ tools: [tool] }), seen };
}

/** What the tool got, or else what the model was told. */
async function outcome(input: object, given: object | string): Promise<unknown> {
  const { runtime, seen } = recorder(input);
  const result = await runtime.call({ name: "take", arguments: given });
  return result.status === "ok" ? seen[0] : result.content;
}

function exported(input: object): Record<string, Record<string, unknown>> {
  const [tool] = recorder(input).runtime.provider("anthropic").tools;
  return tool?.input_schema.properties as Record<string, Record<string, unknown>>;
}

async function callAnthropic(input: object, given: object, strict = false): Promise<CallResult | undefined> {
  const content = [{ type: "tool_use", id: "c", name: "take", input: given }];
  return (await recorder(input).runtime.provider("anthropic", { strict }).respond({ content })).results[0];
}

/** The two versions of Zod agree on all that is used here. */
function withZod(zod: typeof z) {
  const tree: z.ZodType = zod.object({ n: zod.number(), kids: zod.array(zod.lazy(() => tree)).optional() });
  return {
    order: zod
      .object({
        flag: zod.boolean(),
        code: zod.string(),
        limit: zod.number().default(3),
        step: zod.discriminatedUnion("op", [
          zod.object({ op: zod.literal("add"), qty: zod.number() }),
          zod.object({ op: zod.literal("drop"), why: zod.string().optional() }),
        ]),
        stock: zod.record(zod.string(), zod.number()),
        pair: zod.tuple([zod.number(), zod.string()]),
        due: zod.date(),
        ticket: zod.bigint(),
      })
      .partial({ flag: true, code: true, step: true, stock: true, pair: true, due: true, ticket: true }),
    tree: zod.object({ tree }),
    both: zod.intersection(zod.object({ a: zod.number() }), zod.object({ b: zod.boolean() })),
    five: zod.object({ n: zod.literal(5n) }),
    word: zod.object({ word: zod.string().regex(/^[a-z]+$/i) }),
  };
}

const valibotTree: v.GenericSchema = v.object({ n: v.number(), kids: v.optional(v.array(v.lazy(() => valibotTree))) });

const libraries = {
  "Zod 4": withZod(z),
  "Zod 3": withZod(z3 as unknown as typeof z),
  Valibot: {
    order: v.object({
      flag: v.optional(v.boolean()),
      code: v.optional(v.string()),
      limit: v.optional(v.number(), 3),
      step: v.optional(
        v.variant("op", [
          v.object({ op: v.literal("add"), qty: v.number() }),
          v.object({ op: v.literal("drop"), why: v.optional(v.string()) }),
        ]),
      ),
      stock: v.optional(v.record(v.string(), v.number())),
      pair: v.optional(v.tuple([v.number(), v.string()])),
      due: v.optional(v.date()),
      ticket: v.optional(v.bigint()),
    }),
    tree: v.object({ tree: valibotTree }),
    both: v.intersect([v.object({ a: v.number() }), v.object({ b: v.boolean() })]),
    five: v.object({ n: v.literal(5n) }),
    word: v.object({ word: v.pipe(v.string(), v.regex(/^[a-z]+$/i)) }),
  },
  ArkType: {
    order: type({
      "flag?": "boolean",
      "code?": "string",
      limit: "number = 3",
      "step?": type({ op: "'add'", qty: "number" }).or({ op: "'drop'", "why?": "string" }),
      "stock?": "Record<string, number>",
      "pair?": ["number", "string"],
      "due?": "Date",
      "ticket?": "bigint",
    }),
    tree: type.module({ node: { n: "number", "kids?": "node[]" }, root: { tree: "node" } }).root,
    both: type({ a: "number" }).and({ b: "boolean" }),
    five: type({ n: "5n" }),
  },
};

describe.each(Object.entries(libraries))("%s", (_, { order, tree, both, five }) => {
  test.each([
    ["scalars", { flag: "false", code: 12, limit: "4" }, { flag: false, code: "12", limit: 4 }],
    ["null for an optional key or a default", { flag: null, limit: null }, {}],
    ["a union's branch", { step: { op: "add", qty: "2" } }, { step: { op: "add", qty: 2 } }],
    ["JSON text for a union", { step: '{"op":"drop","why":null}' }, { step: { op: "drop" } }],
    ["a record and a tuple", { stock: { oak: "1" }, pair: '["1", 2]' }, { stock: { oak: 1 }, pair: [1, "2"] }],
    ["a date", { due: "2030-01-31" }, { due: new Date("2030-01-31") }],
    ["a big integer", '{"ticket": 9007199254740993}', { ticket: 9007199254740993n }],
  ])("repairs %s", async (_, given, wanted) => {
    expect(await outcome(order, given)).toEqual({ limit: 3, ...wanted });
  });

  test("repairs through recursion and intersections", async () => {
    const given = { tree: { n: "1", kids: '[{"n": "2", "kids": null}]' } };
    expect(await outcome(tree, given)).toEqual({ tree: { n: 1, kids: [{ n: 2 }] } });
    expect(await outcome(both, { a: "1", b: "true" })).toEqual({ a: 1, b: true });
  });

  test.each([
    [{ limit: "many" }, 'limit: expected a number, got "many"'],
    [{ limt: 1 }, 'limt: unknown key; did you mean "limit"?'],
    [{ step: { op: "add", qty: "two" } }, 'step.qty: expected a number, got "two" (closest option: op "add")'],
    [{ step: { op: "zap" } }, 'step.op: expected "add" or "drop", got "zap"'],
    [{ due: "2030-02-30" }, 'due: expected an ISO 8601 date such as "2030-01-31T09:00:00Z", got "2030-02-30"'],
  ])("refuses %j", async (given, line) => {
    expect(await outcome(order, given)).toBe(`Invalid arguments: ${line}`);
  });

  test("a literal big integer can be sent", async () => {
    expect(exported(five).n).toMatchObject({ type: "string", enum: ["5"] });
    expect(await outcome(five, { n: "5" })).toEqual({ n: 5n });
  });

  test("an error names the places that the model was sent", async () => {
    const stock = [
      { key: "oak", value: 1 },
      { key: "elm", value: "few" },
    ];
    const result = await callAnthropic(order, { stock, pair: { item0: "one", item1: "a" } }, true);
    expect(result?.content).toContain('stock[1].value: expected a number, got "few"');
    expect(result?.content).toContain('pair.item0: expected a number, got "one"');
    expect(result?.error?.details).toEqual({
      issues: expect.arrayContaining([{ path: ["stock", "elm"], message: 'expected a number, got "few"' }]),
    });
  });
});

describe("errors after an export", () => {
  const renamed = { type: "object", properties: { "user id": { type: "integer" } }, required: ["user id"] };
  const rest = z.object({ row: z.tuple([z.string()]).rest(z.number()) });
  const step = z.discriminatedUnion("op", [
    z.object({ op: z.literal("add"), by: z.array(z.number()) }),
    z.object({ op: z.literal("move"), by: z.tuple([z.number(), z.string()]) }),
  ]);

  test.each([
    [renamed, {}, "user_id: missing; expected an integer"],
    [renamed, { user_idd: 1 }, 'user_idd: unknown key; did you mean "user_id"?'],
    [rest, { row: { item0: "a", rest: [1, "x"] } }, 'row.rest[1]: expected a number, got "x"'],
    [rest, {}, "row: missing; expected an object"],
    [z.object({ stock: z.record(z.string(), z.number()) }), {}, "stock: missing; expected an array of {key, value}"],
    [step, { input: { op: "add", by: ["x"] } }, "input.by[0]: expected a number"],
    [step, { input: { op: "move", by: { item0: "x", item1: "" } } }, "input.by.item0: expected a number"],
  ])("case %#", async (input, given, line) => {
    expect((await callAnthropic(input, given, true))?.content).toContain(`Invalid arguments: ${line}`);
  });
});

test("an export is undone inside JSON text, but not inside a real string", async () => {
  const user = z.object({ "user id": z.number() });
  const { runtime, seen } = recorder(z.object({ user, either: z.union([user, z.string()]), note: z.string() }));
  const text = '{"user_id": 7}';
  const content = [{ type: "tool_use", id: "c", name: "take", input: { user: text, either: text, note: text } }];
  const { results } = await runtime.provider("anthropic").respond({ content });
  expect(seen).toEqual([{ user: { "user id": 7 }, either: text, note: text }]);
  expect(results[0]?.repairs).toEqual([{ path: "user", kind: "string_to_object" }]);
});

test("a library's own message says what came, once", async () => {
  const tags = z.object({ tags: z.array(z.string()).min(2, "Give two tags") });
  expect(await outcome(tags, { tags: ["oak"] })).toBe("Invalid arguments: tags: Give two tags (got 1 item)");
  const to = v.object({ to: v.pipe(v.string(), v.email()) });
  expect(await outcome(to, { to: "no" })).toBe('Invalid arguments: to: Invalid email: Received "no"');
});

describe("what a library's exporter would lose", () => {
  test.each(["Zod 4", "Zod 3", "Valibot"] as const)("%s: a pattern's flags", (library) => {
    const description = "Must match the regular expression /^[a-z]+$/i.";
    expect(exported(libraries[library].word).word).toEqual({ type: "string", description });
  });

  test("a description after a transform", () => {
    const count = v.pipe(v.string(), v.transform(Number), v.description("How many."));
    expect(exported(v.object({ a: count, b: v.optional(count) }))).toEqual({
      a: { type: "string", description: "How many." },
      b: { type: "string", description: "How many." },
    });
  });

  test("the type beside undefined in a union", async () => {
    expect(await outcome(z.object({ n: z.union([z.number(), z.undefined()]) }), { n: "2" })).toEqual({ n: 2 });
  });

  test.each([
    ["ArkType", type({ beds: type({ stock: "Map" }).array() })],
    [
      "Zod",
      z.object({ beds: z.array(z.object({ stock: z.map(z.string(), z.number()).describe("All.").optional() })) }),
    ],
    ["Zod 3", z3.object({ beds: z3.array(z3.object({ stock: z3.map(z3.string(), z3.number()).nullish() })) })],
    ["Valibot", v.object({ beds: v.array(v.object({ stock: v.optional(v.map(v.string(), v.number())) })) })],
    [
      "a definition",
      z.object({ beds: z.array(z.object({ stock: z.map(z.string(), z.number()) }).meta({ id: "Bed" })) }),
    ],
  ])("that JSON has no Map, and where it is in %s", (_, input) => {
    expect(() => exported(input)).toThrow("beds[].stock: a model sends JSON, which has no map");
  });
});

describe("an integer that an SDK's parsing has rounded", () => {
  const input = { type: "object", properties: { id: { type: ["number", "string"] } } };
  const turns = {
    anthropic: (given: object) => ({ content: [{ type: "tool_use", id: "c", name: "take", input: given }] }),
    gemini: (args: object) => ({ parts: [{ functionCall: { name: "take", args } }] }),
    mcp: (given: object) => ({ name: "take", arguments: given }),
  };

  test.each(["anthropic", "gemini", "mcp"] as const)("is refused for %s, unless it is a round one", async (name) => {
    const { runtime, seen } = recorder(input);
    const respond = async (text: string) =>
      (await runtime.provider(name).respond(turns[name](JSON.parse(text)))).results;
    expect((await respond('{"id": 1234567890123456789}'))[0]?.content).toMatch(/id: .*rounded/);
    await respond('{"id": 2e18}');
    await respond('{"id": "1234567890123456789"}');
    expect(seen).toEqual([{ id: 2e18 }, { id: "1234567890123456789" }]);
  });
});

test("a pattern's word boundaries are JavaScript's", async () => {
  const texts = ["id", "éid", "号id号", "aid", "é", "a-b", "\\b", "\b"];
  for (const pattern of ["\\bid\\b", "\\Bid", "^\\B.\\B$", "(?<=\\b)a\\b-", "^\\\\b$", "^[\\b]$"]) {
    const byValue = recorder({ type: "object", properties: { enum: { type: "string", pattern } } }).runtime;
    const byKey = recorder({
      type: "object",
      patternProperties: { [pattern]: {} },
      additionalProperties: false,
    }).runtime;
    for (const text of texts) {
      const value = await byValue.call({ name: "take", arguments: { enum: text } });
      const key = await byKey.call({ name: "take", arguments: { [text]: 1 } });
      const status = new RegExp(pattern, "u").test(text) ? "ok" : "error";
      expect([pattern, text, value.status, key.status]).toEqual([pattern, text, status, status]);
    }
  }
});
