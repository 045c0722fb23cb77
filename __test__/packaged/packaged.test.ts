// A built library's tools, run in the app's process.

import { cpSync, mkdirSync, readFileSync, realpathSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { hostEnv, nodeEnv, wasmEnv } from "toolbay";
import { describe, expect, test } from "vitest";
import { built, library, load, manifestFor } from "../support/library.js";
import { collect, exec, open, root, writeFiles } from "../support/runtime.js";

async function packaged(source: string, files = {}) {
  const { project, folder } = library(source);
  writeFiles(folder, files);
  await built(folder);
  return { project, folder, tools: load(project) };
}

const PING = `export const ping = tool({ name: "ping", input: z.object({}), execute: () => "pong" });`;
const echoWasm = readFileSync(join(root, "guests/echo.wasm"));

describe("a packaged tool", () => {
  test("answers as the library's own tool does, whatever its schemas and its kind of handler", async () => {
    const { project, tools } = await packaged(`
      import * as v from "valibot";
      import { type } from "arktype";
      import { z as z3 } from "zod3";
      const show = (input, { options }) => ({ input, options });
      export const zod = tool({ name: "zod", execute: show,
        options: z.object({ unit: z.string().default("m").transform((unit) => unit.toUpperCase()) }),
        input: z.object({
          n: z.coerce.number().refine(async (n) => n !== 13, "is unlucky"),
          tags: z.preprocess((tags) => (typeof tags === "string" ? tags.split(",") : tags), z.array(z.string())).default([]),
          at: z.date().optional(), big: z.bigint().optional(), flag: z.boolean().optional(),
          word: z.string().regex(/^(?<!x)(a)\\1$/).optional(), safe: z.number().catch(0),
        }) });
      export const zod3 = defineTool({ name: "zod3", input: z3.object({ n: z3.number().default(1), at: z3.date().optional() }), execute: show });
      export const valibot = defineTool({ name: "valibot", input: v.object({ n: v.pipe(v.number(), v.transform((n) => n + 1)) }), execute: show });
      export const ark = defineTool({ name: "ark", input: type({ n: "number > 1" }), execute: show });
      export const plain = tool({ name: "plain", execute: show,
        options: { type: "object", properties: { unit: { default: "m" } } },
        input: { type: "object", properties: { n: { type: "integer", default: 7 } } } });
      export const placed = zod({ unit: "km" });
      export const checked = tool({ name: "checked", input: z.object({ n: z.number() }),
        output: z.number().max(5).transform((n) => new Date(n)), run: ({ n }, { finish }) => finish(n, { content: "Done." }) });
      export const data = defineTool({ name: "data", input: { type: "object" }, execute: () => ({ status: "cancelled" }) });
      export const nothing = defineTool({ name: "nothing", execute: () => {} });
      export const thrower = defineTool({ name: "thrower", input: { type: "object" }, execute: () => { throw new Error("No."); } });`);
    const attempts = [
      {},
      { n: 2 },
      { n: 13 },
      { n: "3", tags: "a,b", safe: "4", flag: "true" },
      { n: 2, at: "2030-01-02T03:04:05Z", big: "12345678901234567890", word: "aa" },
      { n: 2, tgs: [] },
    ];
    const outcomes = async (tool: never) => {
      const runtime = open({ tools: [tool] });
      const [listed] = runtime.tools.list();
      const results = [];
      for (const args of attempts) {
        const { status, value, content, repairs, error } = await runtime.call({ name: listed.name, arguments: args });
        results.push({ status, value, content, repairs, code: error?.code });
      }
      return { listed, results };
    };
    const bound = [];
    for (const name of Object.keys(tools)) bound.push([name, await outcomes(tools[name] as never)] as const);
    const own = load(project, "@acme/tools/runtime");
    for (const [name, outcome] of bound) expect(outcome, name).toEqual(await outcomes(own[name] as never));
    expect(Object.fromEntries(bound).placed?.results.slice(2, 5)).toMatchObject([
      { code: "invalid_input" },
      { value: { input: { n: 3, tags: ["a", "b"], safe: 4, flag: true }, options: { unit: "KM" } } },
      { value: { input: { at: new Date("2030-01-02T03:04:05Z"), big: 12345678901234567890n } } },
    ]);
  });

  test("is loaded once, by its first call", async () => {
    const { tools } = await packaged(`process.env.TOOLBAY_TEST_LOADS += "x"; ${PING}`);
    process.env.TOOLBAY_TEST_LOADS = "";
    const runtime = open({ tools: [tools.ping({ env: hostEnv() })] });
    runtime.provider("anthropic");
    expect(process.env.TOOLBAY_TEST_LOADS).toBe("");
    const results = await Promise.all([1, 2, 3].map(() => runtime.call({ name: "ping", arguments: {} })));
    expect(results.map((result) => result.value)).toEqual(["pong", "pong", "pong"]);
    expect(process.env.TOOLBAY_TEST_LOADS).toBe("x");
  });

  test("is loaded by ready(), which rejects for options that only the library can refuse", async () => {
    const { tools } = await packaged(
      `export const even = tool({ name: "even", options: z.object({ n: z.number().refine((n) => n % 2 === 0) }), execute() {} });`,
    );
    await open({ tools: [tools.even({ n: 2 })] }).ready();
    await expect(open({ tools: [tools.even({ n: 3 })] }).ready()).rejects.toMatchObject({
      code: "environment_error",
      message: expect.stringContaining("options: n"),
      details: { reason: "placement" },
    });
  });

  test("doesn't start if its call ends while it loads", async () => {
    const { tools } = await packaged(`
      await globalThis.toolbayTestGate?.();
      let runs = 0;
      export const count = defineTool({ name: "count", execute: () => ++runs });`);
    const runtime = open({ tools: [tools.count] });
    const controller = new AbortController();
    Object.assign(globalThis, { toolbayTestGate: () => controller.abort() });
    expect((await runtime.call({ name: "count", arguments: {} }, { signal: controller.signal })).status).toBe(
      "cancelled",
    );
    expect((await runtime.call({ name: "count", arguments: {} })).value).toBe(1);
  });

  test("keeps its annotations, trust, limits, events and approval rules", async () => {
    const { tools } = await packaged(`
      export const refund = tool({ name: "refund", annotations: { destructive: true }, resultTrust: "untrusted",
        timeoutMs: Infinity, results: { inlineBytes: 600, keepMs: Infinity },
        options: z.object({ limit: z.number().default(10).transform((euros) => euros * 100) }),
        input: z.object({ euros: z.number() }).transform(({ euros }) => ({ cents: euros * 100 })),
        needsApproval: async ({ cents }, { options }) => cents > options.limit,
        async run({ cents }, { emit, finish, deadline }) {
          await emit("progress", cents);
          await finish({ endless: deadline === undefined, rows: Array(200).fill("filler") });
        } });
      export const always = defineTool({ name: "always", requiresApproval: true, execute: () => 1 });`);
    const runtime = open({ tools: [tools.refund({ limit: 50 }), tools.always] });
    const small = await runtime.call({ name: "refund", arguments: { euros: 50 } });
    expect(small).toMatchObject({ status: "ok", trust: "untrusted", value: { endless: true } });
    expect(small.content).toContain("read_result");
    expect(await collect(runtime.events(small.id))).toContainEqual(
      expect.objectContaining({ kind: "progress", data: 5000 }),
    );

    const large = await runtime.call({ name: "refund", arguments: { euros: 51 } });
    expect(await runtime.approvals.list()).toMatchObject([
      { input: { euros: 51 }, annotations: { destructive: true } },
    ]);
    expect((await runtime.approvals.approve(large.id, { resume: true })).status).toBe("ok");
    expect((await runtime.call({ name: "always", arguments: {} })).status).toBe("pending");
  });

  test("has its options validated by the library, at once where they look wrong", async () => {
    const { tools } = await packaged(`
      export const page = tool({ name: "page", options: z.object({ size: z.coerce.number().max(9) }), execute: (_, { options }) => options });
      export const hook = tool({ name: "hook", options: z.object({ names: z.map(z.string(), z.string()) }), execute: (_, { options }) => options.names.get("a") });`);
    expect(() => open({ tools: [tools.page({ size: 10 })] })).toThrow(/"page": options: size/);
    expect(() => open({ tools: [tools.page] })).toThrow(/"page": options: size/);
    const runtime = open({ tools: [tools.page({ size: "3" }), tools.hook({ names: new Map([["a", "b"]]) })] });
    expect((await runtime.call({ name: "page", arguments: {} })).value).toEqual({ size: 3 });
    expect((await runtime.call({ name: "hook", arguments: {} })).value).toBe("b");
  });

  test("says when its version is wrong, its package.json is unreadable or its code is gone, and recovers", async () => {
    const { folder, tools } = await packaged(PING);
    const runtime = open({ tools: [tools.ping] });
    const call = () => runtime.call({ name: "ping", arguments: {} });
    writeFiles(folder, { "package.json": manifestFor(["ping"], { version: "2.0.0" }) });
    expect((await call()).error).toMatchObject({ code: "environment_error", details: { reason: "version_mismatch" } });
    writeFiles(folder, { "package.json": Buffer.from('{"author":"é"}', "latin1") });
    expect((await call()).error?.message).toMatch(/package\.json.*not UTF-8/);
    writeFiles(folder, { "package.json": manifestFor(["ping"]) });
    renameSync(join(folder, "dist/runtime.js"), join(folder, "away.js"));
    expect((await call()).error).toMatchObject({ details: { reason: "package_unavailable" } });
    renameSync(join(folder, "away.js"), join(folder, "dist/runtime.js"));
    expect((await call()).value).toBe("pong");
  });

  test.each(["execute: () => 1", 'implementation: component(new URL("./echo.wasm", import.meta.url))'])(
    "whose validator can't be loaded fails before any hook or person is asked (%s)",
    async (work) => {
      const { folder, tools } = await packaged(
        `export const pay = tool({ name: "pay", input: z.object({ n: z.number() }), needsApproval: () => false, ${work} });`,
        { "dist/echo.wasm": echoWasm },
      );
      rmSync(join(folder, "dist/runtime.js"));
      const seen: unknown[] = [];
      const runtime = open({ tools: [tools.pay], onToolCall: ({ input }) => void seen.push(input) });
      expect(await runtime.call({ name: "pay", arguments: { n: 1 } })).toMatchObject({
        status: "error",
        error: { code: "environment_error", details: { reason: "package_unavailable" } },
      });
      expect(seen).toEqual([]);
    },
  );

  test("is found from its own client entry, beside another version and behind a link", async () => {
    const { project, folder } = library(PING);
    await built(folder);
    const stored = join(project, "node_modules/.store/tools@1.2.3/node_modules/@acme/tools");
    cpSync(folder, stored, { recursive: true });
    symlinkSync(stored, join(project, "node_modules/old-tools"), "junction");
    writeFiles(folder, { "package.json": manifestFor(["ping"], { version: "2.0.0" }) });
    const runtime = open({ tools: [load(project, "old-tools").ping] });
    expect((await runtime.call({ name: "ping", arguments: {} })).value).toBe("pong");
  });

  test("is found from an app that is bundled for Node", async () => {
    const { project, folder } = library(PING);
    await built(folder);
    writeFiles(project, {
      "app.mjs": `import { createRuntime } from "toolbay"; import { ping } from "@acme/tools";
        createRuntime({ tools: [ping] }).call({ name: "ping", arguments: {} }).then((result) => console.log(result.content));`,
    });
    for (const [format, outfile] of [
      ["esm", "out/app.mjs"],
      ["cjs", "out/app.cjs"],
    ] as const) {
      const options = { bundle: true, platform: "node", logLevel: "silent", absWorkingDir: project } as const;
      await build({ ...options, entryPoints: ["app.mjs"], external: ["toolbay"], format, outfile });
      expect((await exec(process.execPath, [outfile], { cwd: project })).stdout).toBe("pong\n");
    }
  });
});

describe("a packaged tool in nodeEnv", () => {
  test("keeps what its preprocess accepts, and gets no undeclared key or unrepaired value", async () => {
    const { project, tools } = await packaged(`
      export const tag = tool({ name: "tag", execute: (input) => input, input: z.object({
        tags: z.preprocess((tags) => (typeof tags === "string" ? tags.split(",") : tags), z.array(z.string())),
        on: z.coerce.boolean() }) });`);
    const runtime = open({ tools: [tools.tag({ env: nodeEnv({ workspace: project }) })] });
    const call = (args: object) => runtime.call({ name: "tag", arguments: args });
    expect((await call({ tags: "a,b", on: "false" })).value).toEqual({ tags: ["a", "b"], on: false });
    expect((await call({ tags: 7, on: true })).error?.code).toBe("invalid_input");
    expect((await call({ tags: [], on: true, dryRun: true })).content).toContain("dryRun: unknown key");
  });

  test("gets its defaults, formats and output from the library, and always needs approval for a predicate", async () => {
    const { project, tools } = await packaged(`
      export const stamp = tool({ name: "stamp", execute: (input, { options }) => ({ ...input, ...options }),
        options: z.object({ folder: z.string().default(() => process.cwd()) }),
        input: z.object({ key: z.string().default(() => crypto.randomUUID()), n: z.number(), link: z.url(), big: z.bigint(),
          word: z.string().regex(/^(?<!x)(a)\\1$/).optional() }),
        output: z.looseObject({ link: z.url() }) });
      export const pay = defineTool({ name: "pay", needsApproval: () => false, execute() {} });`);
    const env = nodeEnv({ workspace: project });
    const runtime = open({ tools: [tools.stamp({ env }), tools.pay({ env })] });
    const args = { n: "3", link: "https://example.com/a b", big: "12", word: "aa" };
    const [first, second] = [
      await runtime.call({ name: "stamp", arguments: args }),
      await runtime.call({ name: "stamp", arguments: args }),
    ];
    expect(first).toMatchObject({ status: "ok", value: { n: 3, link: args.link, folder: realpathSync(project) } });
    expect(second.value).not.toEqual(first.value);
    expect((await runtime.call({ name: "stamp", arguments: { ...args, link: "x" } })).error?.code).toBe(
      "invalid_input",
    );
    expect((await runtime.call({ name: "pay", arguments: {} })).status).toBe("pending");
  });
});

describe("a packaged component", () => {
  test("is found wherever its package is installed, however the library named it", async () => {
    const { project, folder } = library(`
      import { readFileSync } from "node:fs";
      const [file, input] = [new URL("../wasm/é cho.wasm", import.meta.url), { type: "object" }];
      export const url = tool({ name: "url", input, implementation: component(file) });
      export const path = tool({ name: "path", input, implementation: component("wasm/é cho.wasm") });
      export const bytes = tool({ name: "bytes", input, implementation: component(readFileSync(file)) });
      export const outside = tool({ name: "outside", input, implementation: component(new URL("../../echo.wasm", import.meta.url)) });`);
    writeFiles(folder, { "wasm/é cho.wasm": echoWasm, "../echo.wasm": echoWasm });
    await built(folder);
    mkdirSync(join(project, "moved/node_modules"), { recursive: true });
    renameSync(folder, join(project, "moved/node_modules/tools"));
    rmSync(join(folder, "../echo.wasm"));
    const tools = load(join(project, "moved"), "tools");
    const runtime = open({ tools: Object.values(tools) as never[] });
    for (const name of ["url", "path", "bytes", "outside"])
      expect((await runtime.call({ name, arguments: { n: 1 } })).value, name).toEqual({ n: 1 });
    expect(() => tools.url({ env: hostEnv() })).toThrow("a component runs only in wasmEnv()");
  });

  test("has the library's validators and predicate, and the app's grants", async () => {
    const { tools } = await packaged(
      `export const echo = tool({ name: "echo", implementation: component(new URL("./echo.wasm", import.meta.url)),
        options: z.object({ limit: z.number().default(5) }),
        input: z.object({ n: z.number().refine((n) => n !== 3) }), needsApproval: ({ n }, { options }) => n > options.limit });`,
      { "dist/echo.wasm": echoWasm },
    );
    const statuses = async (env: ReturnType<typeof wasmEnv>) => {
      const runtime = open({ tools: [tools.echo({ env })] });
      const results = await Promise.all([1, 3, 6].map((n) => runtime.call({ name: "echo", arguments: { n } })));
      return results.map(({ status, error }) => error?.code ?? status);
    };
    expect(await statuses(wasmEnv())).toEqual(["ok", "invalid_input", "pending"]);
    expect(await statuses(wasmEnv({ memoryBytes: 65_536 }))).toEqual(["limit_exceeded", "invalid_input", "pending"]);
  });
});
