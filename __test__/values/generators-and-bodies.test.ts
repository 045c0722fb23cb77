import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { defineTool, type Environment, hostEnv, httpEnv, nodeEnv, type RuntimeOptions, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { executes, finishes, returns, runs } from "../fixtures/yielding-tools.mjs";
import { bound, library, serve } from "../support/environments.js";
import { listen } from "../support/loopback.js";
import { collect, eventually, latch, open, scratchFolder } from "../support/runtime.js";

const FIXTURE = new URL("../fixtures/yielding-tools.mjs", import.meta.url);
const tools = { executes, runs, returns, finishes };
type Name = keyof typeof tools;

const packaged = (name: Name, metadata: object, env?: Environment) =>
  bound(name, metadata, library(`export * from "${FIXTURE}";`))({ env });

const PLACES = {
  "the app's process": async (name: Name) => tools[name](),
  "a package": async (name: Name) => packaged(name, {}),
  "an environment that wraps hostEnv": async (name: Name) =>
    tools[name]({ env: { name: "wrapper", open: (placed) => hostEnv().open(placed) } }),
  nodeEnv: async (name: Name) => packaged(name, {}, nodeEnv({ workspace: scratchFolder(), graceMs: 20_000 })),
  async httpEnv(name: Name) {
    const { url } = await serve(createToolHandler({ tools: Object.values(tools), authorize: () => true }));
    return packaged(name, {}, httpEnv({ url }));
  },
};

describe.each(Object.entries(PLACES))("in %s", (_, place) => {
  async function calling(name: Name, options: RuntimeOptions = {}) {
    const runtime = open({ ...options, tools: [await place(name)] });
    return { runtime, call: (given: object) => runtime.call({ name, arguments: given }) };
  }

  describe.each(["executes", "runs"] as const)("a generator that %s", (name) => {
    test("gives each yield as a partial result, and the last as the value", async () => {
      const { runtime, call } = await calling(name);
      const yields = [1, { status: "timeout" }, { rows: 2 }];
      const result = await call({ yields });
      expect(result).toMatchObject({ status: "ok", value: { rows: 2 }, content: '{"rows":2}' });
      const events = (await collect(runtime.events(result.id))).filter((event) => event.type === "tool_event");
      expect(events.map(({ kind, data }) => [kind, data])).toEqual(yields.map((data) => ["result", data]));

      expect(await call({ yields, returns: "done" })).toMatchObject({ status: "ok", value: "done" });
      expect(await call({ yields: [{ status: "timeout" }] })).toMatchObject({ value: { status: "timeout" } });
      const silent = await call({});
      expect([silent.status, silent.value]).toEqual(["ok", undefined]);
      expect((await call({ yields, throws: "Out of paper." })).error).toMatchObject({
        code: "tool_error",
        message: "Out of paper.",
      });
    });

    test("is closed when its call is cancelled", async () => {
      const { runtime, call } = await calling(name);
      const closed = join(scratchFolder(), "closed");
      runtime.on("tool_event", ({ id }) => void setTimeout(() => runtime.cancel(id)));
      expect((await call({ yields: [1], waits: true, closed })).status).toBe("cancelled");
      await eventually(() => expect(existsSync(closed)).toBe(true));
      expect(existsSync(`${closed}.continued`)).toBe(false);
    });

    test("is stopped at eventBytes if it has no end", async () => {
      const { call } = await calling(name, { limits: { eventBytes: 10_000 } });
      const closed = join(scratchFolder(), "closed");
      expect((await call({ endless: true, closed })).error).toMatchObject({
        code: "limit_exceeded",
        message: expect.stringContaining("limits.eventBytes"),
      });
      await eventually(() => expect(existsSync(closed)).toBe(true));
    });
  });

  test.each(["returns", "finishes"] as const)("a body that a tool %s is read", async (name) => {
    const { call } = await calling(name);
    const response = (text: string, type: string, rest = {}) => call({ kind: "response", text, type, ...rest });
    expect((await response('{"n":1}', "application/json")).value).toEqual({ n: 1 });
    expect((await response("café", "text/plain")).content).toBe("café");
    expect((await response("PNG", "image/png")).media).toEqual([{ type: "image/png", bytes: Buffer.from("PNG") }]);
    expect((await call({ kind: "blob", text: "[1]", type: "application/ld+json" })).value).toEqual([1]);
    expect((await call({ kind: "web", text: "a b" })).value).toBe("a b");
    expect((await call({ kind: "node", chunks: ["a", "b"] })).value).toBe("ab");
    expect((await call({ kind: "node", chunks: [{ n: 1 }, { n: 2 }] })).value).toEqual([{ n: 1 }, { n: 2 }]);

    const failed = await response("Slow down.", "text/plain", { status: 429, content: "Saved." });
    expect(failed.error).toMatchObject({ retryable: true, details: { category: "rate_limited" } });
    expect(failed.content).not.toContain("Saved.");
    const missing = await call({ kind: "file", path: join(scratchFolder(), "absent") });
    expect(missing.error?.details).toMatchObject({ category: "file_not_found" });

    for (const [kind, words] of Object.entries({ nested: "a Response at pages.0", promise: "a Promise at total" })) {
      expect((await call({ kind })).error).toMatchObject({
        code: "invalid_output",
        message: expect.stringContaining(words),
      });
    }
  });
});

const running = (execute: () => unknown, options: RuntimeOptions = {}) =>
  open({ ...options, tools: [defineTool({ name: "t", execute })] }).call({ name: "t" });

describe("a generator", () => {
  test("may be synchronous, or any async iterable, and may yield a body", async () => {
    const sync = function* () {
      yield 1;
      yield Promise.resolve(2);
    };
    const iterable = {
      async *[Symbol.asyncIterator]() {
        yield Response.json({ n: 3 });
      },
    };
    expect((await running(sync)).value).toBe(2);
    expect((await running(async () => iterable)).value).toEqual({ n: 3 });
  });

  test("that never awaits still stops at its deadline", async () => {
    const closed = latch();
    const endless = function* () {
      try {
        for (;;) yield 1;
      } finally {
        closed.release();
      }
    };
    expect((await running(endless, { limits: { timeoutMs: 200, eventBytes: Infinity } })).status).toBe("timeout");
    await closed;
  });

  test("has only its last value checked by the output schema", async () => {
    const counting = (last: unknown) =>
      defineTool({
        name: "t",
        output: z.object({ n: z.number() }),
        async *execute() {
          yield "working" as never;
          yield last as never;
        },
      });
    expect((await open({ tools: [counting({ n: 1, extra: 2 })] }).call({ name: "t" })).value).toEqual({ n: 1 });
    expect((await open({ tools: [counting("no")] }).call({ name: "t" })).error?.code).toBe("invalid_output");
  });

  test("may finish early", async () => {
    const early = tool({
      name: "t",
      async *run(_, ctx) {
        await ctx.finish("early");
        yield "late";
      },
    });
    expect((await open({ tools: [early] }).call({ name: "t" })).value).toBe("early");
  });
});

describe("a body", () => {
  function endless(chunk: unknown) {
    const cancelled = latch();
    const pull = (controller: ReadableStreamDefaultController) => controller.enqueue(chunk);
    return { cancelled, stream: new ReadableStream({ pull, cancel: () => cancelled.release() }) };
  }

  test.each([new Uint8Array(100), "text", { row: 1 }])("without end stops at resultBytes: %#", async (chunk) => {
    const { stream, cancelled } = endless(chunk);
    expect((await running(() => stream, { limits: { resultBytes: 10_000 } })).error).toMatchObject({
      code: "limit_exceeded",
      message: expect.stringContaining("limits.resultBytes"),
    });
    await cancelled;
  });

  test("that is endlessly empty, silent or late is closed at the deadline", async () => {
    const limits = { timeoutMs: 100 };
    const empty = endless(new Uint8Array());
    expect((await running(() => new Response(empty.stream), { limits })).status).toBe("timeout");
    await empty.cancelled;

    const silent = new Readable({ read() {} });
    expect((await running(() => silent, { limits })).status).toBe("timeout");
    await eventually(() => expect(silent.destroyed).toBe(true));

    const [late, answer] = [endless("text"), latch<Response>()];
    expect((await running(() => answer, { limits })).status).toBe("timeout");
    answer.release(new Response(late.stream));
    await late.cancelled;
  });

  test("is decoded by its type", async () => {
    const read = (body: string | Uint8Array | null, type = "") =>
      running(() => new Response(body as string, { headers: { "content-type": type } }));
    expect((await read(Uint8Array.of(0xe9), "text/plain; charset=iso-8859-1")).value).toBe("é");
    expect((await read("{oops", "application/json")).value).toBe("{oops");
    expect((await read('[9007199254740993,"9007199254740993",1.5,7]', "application/json")).value).toEqual([
      "9007199254740993",
      "9007199254740993",
      1.5,
      7,
    ]);
    expect((await read(Uint8Array.of(0, 255))).media[0]?.type).toBe("application/octet-stream");
    expect(await read(null)).toMatchObject({ status: "ok", value: undefined });
  });

  test("may come from fetch, node:http or a child process", async () => {
    const { url } = await listen((request, response) =>
      response.writeHead(request.url === "/" ? 200 : 404, { "content-type": "application/json" }).end('{"n":1}'),
    );
    for (const ask of [fetch, (address: string) => new Promise((resolve) => get(address, resolve))]) {
      expect((await running(() => ask(url))).value).toEqual({ n: 1 });
      expect((await running(() => ask(`${url}/gone`))).error?.details).toMatchObject({ category: "not_found" });
    }
    expect((await running(() => spawn(process.execPath, ["--print", "7"]).stdout)).value).toBe("7\n");
  });

  test("that has been read is refused", async () => {
    const [response, stream] = [new Response("a"), Readable.from(["a"])];
    await Promise.all([response.text(), stream.toArray()]);
    for (const used of [response, stream]) expect((await running(() => used)).error?.code).toBe("invalid_output");
  });
});

describe("what has yet to be read", () => {
  class Page {
    data = [1];
    async *[Symbol.asyncIterator]() {}
  }

  test.each([
    [{ a: (function* () {})() }, "a generator at a"],
    [{ a: { async *[Symbol.asyncIterator]() {} } }, "a generator at a"],
    [new Map([["a", [new Blob([])]]]), "a Blob at a.0"],
    [[new ReadableStream()], "a stream at 0"],
    [{ body: Readable.from([]) }, "a stream at body"],
    [new Set([1]).values(), "an iterator"],
    [new Page(), "an async iterable"],
  ])("is refused inside a value or an event: %#", async (value, words) => {
    const { error } = await running(() => value);
    expect(error).toMatchObject({ code: "invalid_output", message: expect.stringContaining(words) });
    const emits = tool({ name: "t", execute: (_, ctx) => ctx.emit("data", value) });
    expect((await open({ tools: [emits] }).call({ name: "t" })).error?.message).toContain(words);
  });

  test("may be stripped by an output schema, but not let through", async () => {
    const execute = () => ({ n: 1, raw: new Response("a") });
    const checked = (output: z.ZodType) =>
      open({ tools: [defineTool({ name: "t", output, execute })] }).call({ name: "t" });
    expect((await checked(z.object({ n: z.number() }))).value).toEqual({ n: 1 });
    expect((await checked(z.looseObject({}))).error?.code).toBe("invalid_output");
  });
});
