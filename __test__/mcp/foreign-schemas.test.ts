import { Client } from "@modelcontextprotocol/client";
import { tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { OBJECT, scriptedServer, text } from "../support/mcp-scripted.js";
import { Random } from "../support/random.mjs";
import { open, warnings } from "../support/runtime.js";

const PROVIDERS = ["openai-chat", "openai-responses", "anthropic", "gemini", "mcp"] as const;
const STRING = { type: "string" };
const INTEGER = { type: "integer" };
const holding = (v: unknown, others?: object) => ({ ...OBJECT, properties: { v }, required: ["v"], ...others });

/** A server with a tool for each schema, named by its position, that answers with the arguments it got. */
async function serving(...schemas: unknown[]) {
  const tools = schemas.map((inputSchema, position) => ({ name: `t${position}`, inputSchema }));
  const answer = (params: { arguments: unknown }) => ({ content: [text(JSON.stringify(params.arguments))] });
  const { runtime, names } = await scriptedServer(Client, { tools, answer });
  const send = async (given: object, name = "t0"): Promise<unknown> => {
    const result = await runtime.call({ name, arguments: given });
    return result.status === "ok" ? JSON.parse(result.value as string) : result.error?.code;
  };
  return { runtime, names, send };
}

async function expectReading(schema: object, taken: readonly unknown[], refused: readonly unknown[]) {
  const { runtime, names, send } = await serving(schema);
  expect(names).toEqual(["t0"]);
  for (const v of taken) expect(await send({ v })).toEqual({ v });
  for (const v of refused) expect([v, await send({ v })]).toEqual([v, "invalid_input"]);
  // What the model is sent is standard, so it would pass as an app's own.
  const input = runtime.tools.list()[0]?.inputSchema as typeof OBJECT;
  const own = open({ tools: [tool({ name: "own", input, execute: () => 1 })()] });
  for (const provider of PROVIDERS) own.provider(provider, { strict: true });
}

type Row = [schema: unknown, taken: unknown[], refused: unknown[]];

describe("a server's schema is read as its author meant it", () => {
  test.each<Row>([
    [{ ...STRING, nullable: true }, ["a", null], [{}]],
    [{ ...STRING, "x-nullable": true, enum: ["a"] }, ["a", null], ["b"]],
    [{ ...STRING, nullable: false }, ["a"], [null]],
    [{ allOf: [INTEGER], nullable: true }, [1, null], ["a"]],
    [{ anyOf: [INTEGER, STRING], nullable: true }, [1, null], [{}]],
    [{ oneOf: [INTEGER, STRING].map((each) => ({ ...each, nullable: true })) }, [1, "a", null], [{}]],
    [{ const: "a", nullable: true }, ["a", null], ["b"]],
    [{ ...INTEGER, minimum: 1, exclusiveMinimum: true, maximum: 3, exclusiveMaximum: false }, [2, 3], [1, 4]],
    [{ ...INTEGER, exclusiveMaximum: true }, [9], ["a"]],
    [{ ...STRING, minLength: "2", maxLength: -1, examples: "ab", description: null, enum: [] }, ["ab"], ["a"]],
    [{ type: "OBJECT", properties: { n: { type: "INTEGER" } } }, [{ n: 1 }], [{ n: "a" }]],
    [{ type: "dict", properties: [], required: null, additionalProperties: [] }, [{ n: 1 }], [1]],
    [{ type: "tuple", items: { type: "float" } }, [[1.5]], [["a"]]],
    [{ type: "any" }, [1, "a", null], []],
    [{ type: ["str", "String", null] }, ["a", null], [{}]],
    [{ type: "Optional[Dict[str, int]]" }, [{ a: 1 }, null], [1]],
    [{ type: "int64 | None" }, [1, null], [1.5]],
    [{ type: "bool, optional" }, [true], ["a"]],
    [{ type: "string[]", items: "string" }, [["a"]], [[{}]]],
    [{ properties: { a: { ...STRING, required: true }, b: { required: false } } }, [{ a: "a" }], [{ b: 1 }]],
    [
      { properties: { a: { required: true, properties: { b: { required: true } } } } },
      [{ a: { b: 1 } }],
      [{}, { a: {} }],
    ],
    [{ properties: { a: STRING, required: ["a", "a"] } }, [{ a: "a" }], [{}]],
    [{ ...STRING, enum: [1, 2.5] }, [1, 2.5], [3]],
    [{ type: "boolean", enum: ["yes", "either"] }, ["either"], [true]],
    [{ ...STRING, enum: ["auto", 5, null] }, ["auto", 5, null], [6]],
    [{ type: ["string", "null"], enum: ["a"] }, ["a", null], ["b"]],
    [{ ...INTEGER, const: "7" }, ["7"], [8]],
    [{ type: "array", items: STRING, enum: ["a", "b"] }, [["b", "a"]], [["c"]]],
    [{ ...STRING, format: "date-time" }, ["tomorrow"], []],
    [{ oneOf: ["date", "uuid"].map((format) => ({ ...STRING, format })) }, ["2030-01-01"], [{}]],
    [{ ...STRING, not: { format: "email" } }, ["a"], []],
    [{ oneOf: [{ required: ["a"] }, { required: ["b"] }] }, [{ a: 1 }], [{ a: 1, b: 1 }]],
    [
      { properties: { nullable: STRING, type: { const: { type: "int" } } } },
      [{ type: { type: "int" } }],
      [{ nullable: {} }],
    ],
  ])("%j", (schema, taken, refused) => expectReading(holding(schema), taken, refused));

  test.each(["04", "07", "99"])("whatever the label, such as draft-%s", async (draft) => {
    const label = { $schema: `http://json-schema.org/draft-${draft}/schema#` };
    const first = { exclusiveMinimum: 0 };
    await expectReading(holding({ prefixItems: [first], items: false }, label), [[1]], [[0], [1, 1]]);
    await expectReading(holding({ items: [first], additionalItems: false }, label), [[1]], [[0], [1, 1]]);
  });

  const pair = (reference: string, others?: object) => ({ properties: { n: { $ref: reference } }, ...others });
  test.each([
    holding(pair("#/$defs/N", { $defs: { N: INTEGER } })),
    holding(pair("#/$defs/N", { $defs: { N: INTEGER }, nullable: true, allOf: [{}] })),
    holding(pair("#/definitions/N"), { $defs: { N: INTEGER } }),
    holding(pair("#/components/schemas/N"), { $defs: { N: INTEGER } }),
    holding(pair("#/components/schemas/N"), { components: { schemas: { N: { type: "int" } } } }),
    holding(pair("#/$defs/Page«Of N»"), { $defs: { "Page«Of N»": INTEGER } }),
    holding(pair("N"), { definitions: { N: INTEGER } }),
    holding(pair("#/$defs/N", { $id: "#/properties/v" }), { $defs: { N: INTEGER } }),
    holding(pair("#/$defs/N", { $id: "urn:example:v" }), { $defs: { N: INTEGER } }),
    holding(pair("#/$defs/M/allOf/0"), { $defs: { M: { allOf: [INTEGER], nullable: true } } }),
    holding({ properties: { m: INTEGER, n: { $ref: "#/properties/m" } } }),
    { properties: { other: { $defs: { N: INTEGER } }, v: pair("#/$defs/N") } },
    { properties: { other: { $defs: { N: STRING } }, v: pair("#/$defs/N", { $defs: { N: INTEGER } }) } },
  ])("%j", (schema) => expectReading(schema, [{ n: 1 }], [{ n: "a" }]));

  test.each<Row>([
    [String.raw`^[\d-_]+\@\'$`, ["1-_@'"], ["A@'"]],
    ["^{a}]{2}$", ["{a}]]"], ["a"]],
    [String.raw`^[^]\uD83C\uDF31[\0-\37]$`, ["\n🌱\t"], ["\n🌱a"]],
    [String.raw`^\p{L}+\pN$`, ["é1"], ["1é"]],
    [String.raw`\A(?P<word>[a-z]+)\Z`, ["abc"], ["abc1"]],
    ["(?i)^abc$", ["ABC"], ["abd"]],
    ["/^[a-z]+$/", ["abc"], ["1"]],
    [String.raw`^(?!x)(\w)\1\:$`, ["aa:"], ["xx:", "ab:"]],
  ])("the pattern %s", (pattern, taken, refused) => expectReading(holding({ ...STRING, pattern }), taken, refused));

  test.each(["^[[:alpha:]]+$", "^a{,3}$", String.raw`^\Qa\E$`, "/^A$/i", "(a"])(
    "the pattern %s is left to the server, and the model is told of it",
    async (pattern) => {
      const { runtime, send } = await serving(holding({ ...STRING, description: "A word.", pattern }));
      expect(await send({ v: "a" })).toEqual({ v: "a" });
      const description = `A word. Must match the regular expression ${pattern}.`;
      expect(runtime.tools.list()[0]?.inputSchema).toEqual(holding({ ...STRING, description }));
    },
  );

  test("a type that isn't known is left to the server, and the model is told of it", async () => {
    const { runtime, send } = await serving(holding({ type: "SeedId", description: "A seed." }));
    expect(await send({ v: 7 })).toEqual({ v: 7 });
    expect(runtime.tools.list()[0]?.inputSchema).toEqual(holding({ description: "A seed. Type: SeedId." }));
    await expectReading(holding({ oneOf: [{ type: "Seed" }, STRING] }), ["a", {}], []);
    await expectReading(holding({ ...STRING, not: { type: "Weed" } }), ["a"], [{}]);
    await expectReading(holding({ type: "Bed", properties: { n: INTEGER } }), [{ n: 1 }], [{ n: "a" }]);
  });

  test("a key's pattern is read in the same way", () =>
    expectReading(
      holding({ patternProperties: { "^x\\_[\\w-.]$": INTEGER }, additionalProperties: false }),
      [{ "x_.": 1 }],
      [{ "x_.": "a" }, { y: 1 }],
    ));

  test("no pattern that JavaScript accepts costs a tool, or refuses a text that it matches", async () => {
    const random = new Random(17);
    const pick = (from: readonly string[], most: number) =>
      Array.from({ length: random.between(1, most) }, () => random.pick(from)).join("");
    const pieces = String.raw`[ [ [^ ] ] - - a 1 . \w \d \- \_ \: \< \] { } {1} + * ? ( ) | & ~`.split(" ");
    const expressions: RegExp[] = [];
    while (expressions.length < 60) {
      try {
        expressions.push(new RegExp(`^${pick(pieces, 6)}$`));
      } catch {}
    }
    const { names, send } = await serving(...expressions.map(({ source }) => holding({ ...STRING, pattern: source })));
    expect(names).toHaveLength(expressions.length);
    let matched = 0;
    for (const [position, expression] of expressions.entries()) {
      const texts = Array.from({ length: 3000 }, () => pick([..."a1-_:<[]{}.&~"], 4));
      for (const v of [...new Set(texts)].filter((each) => expression.test(each)).slice(0, 4)) {
        expect([expression, await send({ v }, names[position])]).toEqual([expression, { v }]);
        matched++;
      }
    }
    expect(matched).toBeGreaterThan(50);
  });

  test("its defaults are shown to the model, and never sent", async () => {
    const page = { ...OBJECT, properties: { size: { ...INTEGER, default: 20 } } };
    const schema = {
      $schema: "http://json-schema.org/draft-07/schema#",
      ...OBJECT,
      properties: { page, owner: { anyOf: [STRING, { type: "null" }], default: null } },
    };
    const { runtime, send } = await serving(schema);
    expect(await send({ page: {} })).toEqual({ page: {} });
    expect(runtime.tools.list()[0]?.inputSchema).toEqual(schema);
  });

  test("a root may have another name for an object, or be empty", async () => {
    const roots = [{ type: "dict" }, { type: ["object", "null"], nullable: true }, null, [], { properties: [] }];
    const { names, send } = await serving(...roots);
    expect(await Promise.all(names.map((name) => send({}, name)))).toEqual(roots.map(() => ({})));
  });
});

test("a schema with no one reading costs only its own tool", async () => {
  const warned = warnings();
  const twice = { a: { $defs: { N: STRING } }, b: { $defs: { N: INTEGER } }, v: { $ref: "#/$defs/N" } };
  const { names } = await serving(holding({ $ref: "#/$defs/Absent" }), { properties: twice }, { type: "list" }, OBJECT);
  expect(names).toEqual(["t3"]);
  expect(await warned("TOOLBAY_MCP_TOOL")).toHaveLength(3);
});

test("arguments in a wrapper that can't be repaired never reach a server", async () => {
  const { send } = await serving({ ...OBJECT, properties: { bed: STRING } });
  const inner = { bed: "north" };
  for (const given of [
    { arguments: [inner] },
    { args: JSON.stringify([inner]) },
    { input: "bed=north" },
    { function: { name: "another", arguments: inner } },
  ]) {
    expect([given, await send(given)]).toEqual([given, "invalid_input"]);
  }
  const undeclared = { ...inner, args: ["-v"], input: "depth=2" };
  expect(await send(undeclared)).toEqual(undeclared);
});

test("strict mode never makes a model send null for a key that it would leave out", async () => {
  const optional = (owner: object) => ({ ...OBJECT, properties: { owner } });
  const { runtime } = await serving(optional({ ...STRING, nullable: true }), optional(STRING));
  const { tools, warnings } = runtime.provider("openai-responses", { strict: true });
  expect(tools.slice(0, 2).map(({ strict }) => strict)).toEqual([false, true]);
  expect(tools[0]?.parameters).not.toHaveProperty("required");
  expect(warnings).toContainEqual(expect.objectContaining({ tool: "t0", path: "owner" }));
});

test("references that would grow to gigabytes are refused", async () => {
  const warned = warnings();
  const anyOf = Array(5000).fill({ $ref: "#/definitions/N" });
  const { names } = await serving({ properties: { ["k".repeat(500_000)]: { anyOf } }, $defs: { N: INTEGER } });
  expect([names, await warned("TOOLBAY_MCP_TOOL")]).toEqual([[], [expect.stringContaining("reference size limit")]]);
});

test("a provider that can't take a server's tool goes without it, and the others have it", async () => {
  const warned = warnings();
  // Only Gemini's schema is written out in full, which finds that nothing fits.
  const schema = holding({ allOf: [STRING, INTEGER] });
  const { runtime, names } = await serving(schema, OBJECT);
  expect(names).toEqual(["t0", "t1"]);
  expect(runtime.provider("anthropic").tools.map(({ name }) => name)).toEqual(["t0", "t1", "read_result"]);
  const gemini = runtime.provider("gemini");
  expect(gemini.tools).toMatchObject([{ functionDeclarations: [{ name: "t1" }, { name: "read_result" }] }]);
  expect(gemini.warnings).toContainEqual(expect.objectContaining({ tool: "t0" }));
  expect(await warned("TOOLBAY_MCP_TOOL")).toEqual([expect.stringContaining('"t0" is left out for gemini')]);
  const own = open({ tools: [tool({ name: "own", input: schema, execute: () => 1 })()] });
  expect(() => own.provider("gemini")).toThrow("can't be exported");
});

test.each([{ type: "int" }, { required: true }, { exclusiveMinimum: true }, { pattern: "[\\w-.]" }])(
  "an app's own mistake still throws: %j",
  (property) => {
    const mistaken = tool({ name: "own", input: holding(property), execute: () => 1 });
    expect(() => open({ tools: [mistaken()] })).toThrow("#/properties/v");
  },
);
