import { type } from "arktype";
import { component, createRuntime, defineTool, hostEnv, jsonSchema, tool, wasmEnv } from "toolbay";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import * as zm from "zod/mini";
import { z as z3 } from "zod3";
import { z as earlyZod4 } from "zod3/v4";
import { open } from "../support/runtime.js";

const execute = (input: unknown) => input;
const echoing = (input: object) => open({ tools: [defineTool({ name: "t", input, execute })] });

describe("defines a tool with", () => {
  const input = z.object({ n: z.number() });
  const factory = tool({ name: "double", description: "Doubles n.", input, run: ({ n }, ctx) => ctx.finish(n * 2) });
  const ways = {
    "an uncalled factory": factory,
    "a called factory": factory(),
    "a factory placed in hostEnv": factory({ env: hostEnv() }),
    "tool and execute": tool({ name: "double", input, execute: ({ n }) => n * 2 }),
    defineTool: defineTool({ name: "double", input, execute: ({ n }) => n * 2 }),
    inputSchema: defineTool({ name: "double", inputSchema: input, requiresApproval: false, execute: ({ n }) => n * 2 }),
    "the builder": tool
      .custom()
      .setName("double")
      .setDescription("Doubles n.")
      .setAnnotations({ readOnly: true })
      .setSchema({ type: "object", properties: { n: { type: "integer" } }, required: ["n"] })
      .setExecutor((args) => args.n * 2),
  };
  test.each(Object.entries(ways))("%s", async (_, entry) => {
    const runtime = open({ tools: [entry] });
    expect(await runtime.call({ name: "double", arguments: '{"n":21}' })).toMatchObject({
      status: "ok",
      value: 42,
      content: "42",
    });
    expect((await runtime.call({ name: "double", arguments: '{"n":true}' })).error?.code).toBe("invalid_input");
  });

  test("no input, which means no arguments", async () => {
    const runtime = open({
      tools: [
        tool
          .custom()
          .setName("ping")
          .setExecutor(() => "pong"),
      ],
    });
    for (const given of [undefined, "", "{}", null, {}]) {
      expect((await runtime.call({ name: "ping", arguments: given })).content).toBe("pong");
    }
  });

  test("tools.register, later", async () => {
    const runtime = open();
    runtime.tools.register(factory);
    expect((await runtime.call({ name: "double", arguments: { n: 1 } })).value).toBe(2);
    expect(runtime.tools.list()).toMatchObject([{ name: "double", description: "Doubles n.", approval: "never" }]);
  });
});

describe("a schema library", () => {
  // Each has a description, a default, a transform, a refinement, a Date and a BigInt.
  const schemas = {
    "Zod 4": z.object({
      code: z
        .string()
        .describe("The code")
        .refine((code) => code !== "none", "is taken")
        .transform((code) => code.toUpperCase()),
      copies: z.number().default(3),
      due: z.array(z.date()).optional(),
      serial: z.bigint().optional(),
    }),
    "early Zod 4": earlyZod4.object({
      code: earlyZod4
        .string()
        .refine((code) => code !== "none", "is taken")
        .describe("The code")
        .transform((code) => code.toUpperCase()),
      copies: earlyZod4.number().default(3),
      due: earlyZod4.array(earlyZod4.date()).optional(),
      serial: earlyZod4.bigint().optional(),
    }),
    "Zod Mini": zm.object({
      code: zm.pipe(
        zm.string().check(
          zm.refine((code) => code !== "none", "is taken"),
          zm.describe("The code"),
        ),
        zm.transform((code) => code.toUpperCase()),
      ),
      copies: zm._default(zm.number(), 3),
      due: zm.optional(zm.array(zm.date())),
      serial: zm.optional(zm.bigint()),
    }),
    "Zod 3": z3.object({
      code: z3
        .string()
        .describe("The code")
        .refine((code) => code !== "none", "is taken")
        .transform((code) => code.toUpperCase()),
      copies: z3.number().default(3),
      due: z3.array(z3.date()).optional(),
      serial: z3.bigint().optional(),
    }),
    Valibot: v.object({
      code: v.pipe(
        v.string(),
        v.description("The code"),
        v.check((code) => code !== "none", "is taken"),
        v.transform((code) => code.toUpperCase()),
      ),
      copies: v.optional(v.number(), 3),
      due: v.optional(v.array(v.date())),
      serial: v.optional(v.bigint()),
    }),
    ArkType: type({
      code: type("string")
        .describe("The code")
        .pipe((code, ctx) => (code === "none" ? ctx.error({ message: "is taken" }) : code.toUpperCase())),
      copies: "number = 3",
      "due?": "Date[]",
      "serial?": "bigint",
    }),
  };

  describe.each(Object.entries(schemas))("%s", (_, schema) => {
    test("is exported by its input side, with descriptions", () => {
      const [{ inputSchema }] = echoing(schema).tools.list();
      expect(inputSchema).toMatchObject({
        type: "object",
        required: ["code"],
        properties: {
          code: { type: "string", description: "The code" },
          due: { items: { type: "string", format: "date-time" } },
          serial: { type: "string" },
        },
      });
      expect(JSON.stringify(inputSchema)).not.toContain("x-toolbay");
    });

    test("does the final validation", async () => {
      const runtime = echoing(schema);
      expect((await runtime.call({ name: "t", arguments: '{"code":"ab"}' })).value).toEqual({ code: "AB", copies: 3 });
      expect((await runtime.call({ name: "t", arguments: '{"code":"none"}' })).content).toMatch(/code.*is taken/);
    });

    test("gets Dates and BigInts", async () => {
      const text = '{"code":"a","due":["2030-01-02T03:04:05Z"],"serial":"9007199254740993"}';
      const { value } = await echoing(schema).call({ name: "t", arguments: text });
      expect(value).toMatchObject({ due: [new Date("2030-01-02T03:04:05Z")], serial: 9007199254740993n });
    });

    test("is helped by repair, and told of near misses", async () => {
      const runtime = echoing(schema);
      expect(await runtime.call({ name: "t", arguments: { code: "a", copies: "12", due: null } })).toMatchObject({
        value: { copies: 12 },
        repairs: [{ path: "copies" }, { path: "due" }],
      });
      expect((await runtime.call({ name: "t", arguments: { code: "a", copeis: 1 } })).content).toContain("copies");
      expect((await runtime.call({ name: "t", arguments: { code: "a", copies: "many" } })).content).toMatch(
        /copies.*number.*many/,
      );
    });
  });

  test.each([
    (check) => z.object({ n: z.number().refine(check) }),
    (check) => z.object({ n: z.union([z.string(), z.number().refine(check)]).optional() }),
    (check) => z3.object({ n: z3.number().refine(check).optional() }),
    (check) => zm.object({ n: zm.number().check(zm.refine(check)) }),
    (check) => v.objectAsync({ n: v.pipeAsync(v.number(), v.checkAsync(check)) }),
  ])("may be asynchronous, and may throw: %#", async (schemaWith) => {
    let checks = 0;
    const runtime = echoing(
      schemaWith(async (n: number) => {
        checks++;
        if (n === 0) throw new Error("the lookup failed");
        return n > 0;
      }),
    );
    expect([(await runtime.call({ name: "t", arguments: { n: 1 } })).status, checks]).toEqual(["ok", 1]);
    expect((await runtime.call({ name: "t", arguments: { n: -1 } })).error?.code).toBe("invalid_input");
    expect((await runtime.call({ name: "t", arguments: { n: 0 } })).error).toMatchObject({
      message: "the lookup failed",
    });
  });

  test("may be recursive", async () => {
    const node3: z3.ZodType = z3.object({ n: z3.number(), kids: z3.array(z3.lazy(() => node3)) });
    const node4: z.ZodType = z.object({ n: z.number(), kids: z.array(z.lazy(() => node4)) });
    for (const node of [node3, node4]) {
      const { value } = await echoing(node).call({ name: "t", arguments: { n: 1, kids: [{ n: "2", kids: [] }] } });
      expect(value).toEqual({ n: 1, kids: [{ n: 2, kids: [] }] });
    }
  });

  test("that can't describe itself says what to pass", () => {
    const mute = { "~standard": { version: 1, vendor: "homemade", validate: (value: unknown) => ({ value }) } };
    expect(() => echoing(mute)).toThrow(/Tool "t": input: this homemade schema .* plain JSON Schema/);
    expect(() => echoing(z.object({ seen: z.set(z.string()) }))).toThrow(/Tool "t": input: .*no set/);
  });
});

describe("plain JSON Schema", () => {
  const schema = {
    type: "object",
    properties: { to: { type: "string", format: "email" }, copies: { type: "integer", default: 3 } },
    required: ["to"],
  } as const;

  test("is validated by the core, with formats and defaults", async () => {
    const runtime = echoing(schema);
    expect((await runtime.call({ name: "t", arguments: { to: "a@example.com" } })).value).toEqual({
      to: "a@example.com",
      copies: 3,
    });
    expect((await runtime.call({ name: "t", arguments: { to: "nobody" } })).content).toMatch(/to.*email/);
  });

  test("becomes a Standard Schema that only validates", async () => {
    const { validate } = jsonSchema(schema)["~standard"];
    const value = { to: "a@example.com" };
    expect(validate(value)).toEqual({ value });
    expect(validate({ to: "nobody", copies: "3" })).toMatchObject({ issues: [{ path: ["to"] }, { path: ["copies"] }] });
    expect(validate(undefined)).toHaveProperty("issues");
    expect(jsonSchema(schema, { formats: false })["~standard"].validate({ to: "nobody" })).toEqual({
      value: { to: "nobody" },
    });
    expect((await echoing(jsonSchema(schema)).call({ name: "t", arguments: value })).value).toEqual(value);
  });

  test("never fetches a $ref", () => {
    expect(() => jsonSchema({ $ref: "http://127.0.0.1:9/schema.json" })).toThrow(/never fetch/i);
  });
});

describe("options", () => {
  const run = (_: unknown, ctx: { options: unknown; finish(value: unknown): unknown }) => ctx.finish(ctx.options);
  const json = {
    type: "object",
    properties: { region: { type: "string" }, tags: { type: "array", default: ["a"] } },
    required: ["region"],
  };

  test.each([z.object({ region: z.string(), tags: z.array(z.string()).default(["a"]) }), json])(
    "are parsed and frozen",
    async (options) => {
      const factory = tool({ name: "t", options, run });
      const { value } = await open({ tools: [factory({ region: "eu" })] }).call({ name: "t" });
      expect(value).toEqual({ region: "eu", tags: ["a"] });
      expect([value, value.tags].every(Object.isFrozen)).toBe(true);
      expect(() => createRuntime({ tools: [factory({ region: 1 })] })).toThrow(/Tool "t": options: .*region/);
      expect(() => createRuntime({ tools: [factory] })).toThrow(/Tool "t": options: .*region/);
    },
  );

  test("are parsed once, and leave the caller's objects alone", async () => {
    let parses = 0;
    const client = new Map();
    const given = { client, list: [1] };
    const options = z.object({ client: z.instanceof(Map), list: z.custom() }).refine(() => ++parses);
    const runtime = open({ tools: [tool({ name: "t", options, run })(given)] });
    await runtime.call({ name: "t" });
    expect((await runtime.call({ name: "t" })).value.client).toBe(client);
    expect([parses, Object.isFrozen(given.list), Object.isFrozen(client)]).toEqual([1, false, false]);
  });

  test("can't be called env, or be given to a tool that has none", () => {
    expect(() => tool({ name: "t", options: z.object({ env: z.string() }), run })).toThrow(/options: env is reserved/);
    expect(() => tool({ name: "t", run })({ region: "eu" })).toThrow(/Tool "t": options: .*region/);
  });
});

describe("a bad definition names the tool and the field", () => {
  test.each([
    [{ name: "has space" }, /Tool "has space": name/],
    [{ name: "x".repeat(129) }, /name: .*128/],
    [{ name: undefined }, /name: it is missing/],
    [{ needApproval: true }, /Tool "t": needApproval: .*no such field.*needsApproval/],
    [{ needsApproval: "yes" }, /Tool "t": needsApproval/],
    [{ needsApproval: false, requiresApproval: true }, /either needsApproval or requiresApproval/],
    [{ input: { code: z.string() } }, /Tool "t": input: .*z\.object/],
    [{ timeoutMs: 0 }, /Tool "t": timeoutMs/],
    [{ timeoutMs: Number.NaN }, /Tool "t": timeoutMs/],
    [{ resultTrust: "untrused" }, /Tool "t": resultTrust/],
    [{ annotations: { readonly: true } }, /Tool "t": annotations/],
    [{ execute: undefined }, /Tool "t": execute: it is missing/],
  ])("%j", (fields, message) => {
    expect(() => defineTool({ name: "t", execute, ...fields })).toThrow(message);
  });

  test("what is mistaken for a tool is named, with what to do", () => {
    const one = defineTool({ name: "one", execute });
    const registering = (tools: unknown) => () => createRuntime({ tools } as never);
    expect(registering(Promise.resolve([one]))).toThrow("must be an array. Await the promise first.");
    expect(registering([Promise.resolve(one)])).toThrow("got a promise. Await it");
    expect(registering([[one]])).toThrow("got an array. Spread it");
    expect(registering([{ one }])).toThrow("Object.values");
    expect(registering([{ inputSchema: {}, execute }])).toThrow("fromAiSdk");
  });

  test("another library's key leads to Toolbay's, and an unrelated one to none", async () => {
    expect(() => defineTool({ name: "t", handler: execute } as never)).toThrow("Did you mean execute?");
    const misplaced = { name: "t", tenantId: "acme" };
    await expect(createRuntime().call(misplaced)).rejects.toThrow("no option tenantId. It takes");
  });

  test("in a runtime", () => {
    const one = defineTool({ name: "a.b:c-d_1", execute });
    expect(() => createRuntime({ tools: [one, one] })).toThrow(/Tool "a.b:c-d_1": name: duplicate/);
    expect(() => createRuntime({ tools: [defineTool({ name: "read_result", execute })] })).toThrow(/built-in/);
    expect(() => echoing({ type: "objekt" })).toThrow(/Tool "t": input: /);
    expect(() => createRuntime({ tools: [{ name: "t", execute }] })).toThrow(/expected a tool/);
    expect(() => createRuntime({ limits: { timeout: 5 } })).toThrow(/limits\.timeout/);
    expect(() => createRuntime({ limits: { depth: -1 } })).toThrow(/limits\.depth.*whole number/);
    expect(() => createRuntime({ onAproval: () => true })).toThrow(
      expect.objectContaining({ code: "invalid_definition" }),
    );
  });

  test("in a place where it can't run", () => {
    const wasm = tool({ name: "w", implementation: component("tool.wasm") });
    expect(() => wasm({ env: hostEnv() })).toThrow(/Tool "w": env: .*wasmEnv/);
    expect(() => tool({ name: "t", execute })({ env: wasmEnv() })).toThrow(/Tool "t": env: .*JavaScript/);
    expect(() => tool({ name: "t", execute, run: execute })).toThrow(/either run or execute/);
  });
});
