import { runInNewContext } from "node:vm";
import { defineTool, media, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { open } from "../support/runtime.js";

const returning = (value: unknown) =>
  open({ tools: [defineTool({ name: "t", execute: () => value })] }).call({ name: "t" });

function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

describe("a value gets a faithful form", () => {
  class Parcel {
    code = "P1";
  }
  const shared = { n: 1 };
  const cyclic: Record<string, unknown> = { a: shared, b: shared };
  cyclic.self = cyclic;

  test.each([
    [
      [undefined, Number.NaN, Number.NEGATIVE_INFINITY, 2n ** 64n],
      [null, "NaN", "-Infinity", "18446744073709551616"],
    ],
    [
      { at: new Date(0), bad: new Date(Number.NaN), skipped: undefined },
      { at: "1970-01-01T00:00:00.000Z", bad: "Invalid Date" },
    ],
    [
      [new Map([["a", new Set([1])]]), new Map([[1, 2]])],
      [{ a: [1] }, [[1, 2]]],
    ],
    [cyclic, { a: { n: 1 }, b: { n: 1 }, self: "[Circular]" }],
    [
      Object.assign(new RangeError("full", { cause: "rain" }), { code: 7 }),
      { name: "RangeError", message: "full", code: 7, cause: "rain" },
    ],
    [
      [Buffer.alloc(3), new ArrayBuffer(2), new Float32Array([0.5])],
      ["[3 bytes]", "[2 bytes]", [0.5]],
    ],
    [
      [new Parcel(), new URL("http://localhost/a"), /a/g, new URLSearchParams("a=1")],
      [{ code: "P1" }, "http://localhost/a", "/a/g", { a: "1" }],
    ],
    [[new WeakMap()], ["[WeakMap]"]],
    [runInNewContext("({ seen: new Set([1]), at: new Date(0) })"), { seen: [1], at: "1970-01-01T00:00:00.000Z" }],
    [{ "half \ud83c": "leaf \ud83c" }, { "half \ufffd": "leaf \ufffd" }],
  ])("%#: as %$", async (value, written) => {
    const result = await returning(value);
    expect(JSON.parse(result.content)).toEqual(written);
    expect(result.value).toBe(value);
  });

  test("that is a string, though the value isn't", async () => {
    expect(await returning(new Date(0))).toMatchObject({ value: new Date(0), content: "1970-01-01T00:00:00.000Z" });
  });

  test("where a part can't be read", async () => {
    const value = {
      fine: 1,
      get broken() {
        throw new Error("no");
      },
      gone: revoked(),
    };
    expect(JSON.parse((await returning(value)).content)).toEqual({
      fine: 1,
      broken: "[Unreadable: no]",
      gone: expect.stringContaining("Unreadable"),
    });
  });

  test("where it is very deep, or unfolds without end", async () => {
    const deep = Array.from({ length: 1e5 }).reduce((inner) => [inner], 1);
    expect(await returning(deep)).toMatchObject({ status: "ok", content: expect.stringContaining("[Too deep]") });
    for (const huge of [Array.from({ length: 60 }).reduce((half) => [half, half], 1), new Array(2 ** 32 - 1)]) {
      const { status, content } = await returning(huge);
      expect([status, content]).toEqual(["ok", expect.stringContaining("resultBytes")]);
    }
  });

  test("with media beside the text", async () => {
    const bytes = new Uint8Array([1, 2, 3]);
    const result = await returning({ chart: media(bytes, "image/png") });
    expect(result).toMatchObject({
      content: '{"chart":"[image/png, 3 bytes, attached]"}',
      media: [{ type: "image/png", bytes }],
    });
    expect(() => media(bytes, "png")).toThrow(/media type/);
  });
});

describe("nothing breaks a call", () => {
  const cyclic = new Error("round");
  cyclic.cause = new Error("and round", { cause: cyclic });
  const hostile = new Proxy(
    {},
    new Proxy(
      {},
      {
        get: () => () => {
          throw revoked();
        },
      },
    ),
  );
  const oddities = [
    undefined,
    null,
    0,
    "",
    "\ud800",
    "x".repeat(1e6),
    Symbol("s"),
    1n,
    () => {},
    Object.create(null),
    { message: 7 },
    cyclic,
    hostile,
    revoked(),
  ];

  test.each(oddities.map((_, index) => index))("oddity %i, wherever it comes from", async (index) => {
    const oddity = oddities[index];
    const raise = () => {
      throw oddity;
    };
    const runtime = open({
      tools: [
        defineTool({ name: "throws", execute: raise }),
        defineTool({ name: "returns", execute: () => oddity }),
        tool({ name: "finishes", run: (_, ctx) => ctx.emit("odd", oddity).then(() => ctx.finish(oddity)) }),
        tool({ name: "reports", run: (_, ctx) => ctx.finish({ status: "error", error: oddity }) }),
        defineTool({ name: "predicate", needsApproval: raise, execute: () => 1 }),
        defineTool({ name: "validator", input: z.object({}).refine(raise), execute: () => 1 }),
        defineTool({ name: "output", output: z.number().refine(raise), execute: () => 1 }),
        defineTool({ name: "takes", input: { type: "object" }, execute: () => 1 }),
      ],
    });
    runtime.on("tool_event", raise);
    const results = await Promise.all([
      ...runtime.tools.list().map(({ name }) => runtime.call({ name })),
      runtime.call({ name: "takes", arguments: oddity }),
      runtime.call({ name: oddity, callId: oddity }),
      runtime.call({ name: "takes" }, { onToolCall: raise }),
    ]);
    for (const { status, content } of results) {
      expect(["ok", "error"]).toContain(status);
      expect(content.isWellFormed() && Buffer.byteLength(content) <= 10 * 1024).toBe(true);
    }
  });
});

describe("arguments", () => {
  const runtime = () =>
    open({
      tools: [
        defineTool({
          name: "t",
          input: { type: "object", properties: { n: { type: "number" }, id: { type: "string" } } },
          execute: (input) => input,
        }),
      ],
    });
  const cyclic: Record<string, unknown> = {};
  cyclic.self = cyclic;

  test.each([
    ['{"id":"leaf \ud83c"}', "surrogate"],
    [{ id: "leaf \ud83c" }, "surrogate"],
    [{ n: Number.NaN }, "NaN"],
    [{ other: new Map() }, "Map"],
    [cyclic, "circular"],
    // An SDK has parsed these, so their last digits are already lost.
    [JSON.parse('{"n":9007199254740993}'), "n: "],
    [JSON.parse('{"id":1234567890123456789}'), "id: "],
  ])("that would lose something are refused: %#", async (given, word) => {
    expect(await runtime().call({ name: "t", arguments: given })).toMatchObject({
      error: { code: "invalid_input" },
      content: expect.stringContaining(word),
    });
  });

  test("keep __proto__ as a key of their own", async () => {
    const input = { type: "object", properties: { n: { type: "number" } }, additionalProperties: true } as const;
    const takesAny = open({ tools: [defineTool({ name: "t", input, execute: (given) => given })] });
    const { value } = await takesAny.call({ name: "t", arguments: '{"__proto__":{"admin":true},"n":"1"}' });
    expect([Object.keys(value), value.admin]).toEqual([["__proto__", "n"], undefined]);
  });

  test("are left alone with repair: false", async () => {
    const strict = open({
      repair: false,
      tools: [defineTool({ name: "t", input: z.object({ n: z.number() }), execute: () => 1 })],
    });
    expect((await strict.call({ name: "t", arguments: { n: "1" } })).error?.code).toBe("invalid_input");
  });
});
