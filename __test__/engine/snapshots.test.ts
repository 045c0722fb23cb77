// Each call starts from what the module left when it loaded, and from nothing else.
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadSandboxed, wasmEnv } from "toolbay";
import { expect, test } from "vitest";
import { guest, type Work } from "../support/engine.js";
import { giving, project } from "../support/sandboxed.js";
import { folder, guestTool, inProcess, root, runtimeWith } from "../support/wasm.js";
import { compactImports, emptySections } from "../support/wasm-bytes.js";

const write = (topLevel: string, expression: string): string =>
  join(project({ "tools.ts": giving(expression, topLevel) }), "tools.ts");

async function load(topLevel: string, expression: string) {
  const { value: get } = await loadSandboxed(write(topLevel, expression));
  return async (grants: Parameters<typeof wasmEnv>[0] = {}) => {
    const runtime = runtimeWith({ tools: get ? [get({ env: wasmEnv(grants) })] : [] });
    const { value, error } = await runtime.call({ name: "value", arguments: {} });
    return error ?? value;
  };
}

test("each call has fresh randomness and the real clock", async () => {
  const { run } = await guest();
  const draw: Work = () => [Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(4)).join()];
  const drawn = [await run(draw), await run(draw), await run(draw)] as unknown[][];
  expect(new Set(drawn.flat()).size).toBe(9);
  expect(drawn[0]?.[1]).toMatch(/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  const before = Date.now();
  expect(await run(() => Date.now())).toSatisfy((now: number) => before <= now && now <= Date.now());
});

test("the top level may await, and what a call changes is gone in the next", async () => {
  const get = await load("let count = await new Promise((resolve) => setTimeout(resolve, 5, 10));", "++count");
  expect([await get(), await get()]).toEqual([11, 11]);
});

test.each(["crypto.getRandomValues(new Uint32Array(4)).join()", "Math.random()"])(
  "calls don't share what the top level drew from %s",
  async (expression) => {
    const get = await load(
      `const pool = ${expression}; globalThis.loads = (globalThis.loads ?? 0) + 1;`,
      "[pool, loads]",
    );
    const [first, second] = [await get(), await get()];
    expect(first).toEqual([expect.anything(), 1]);
    expect(second).not.toEqual(first);
  },
);

test("a variable that the top level reads is the one that each call is granted", async () => {
  const get = await load("const { PIN = 'none' } = process.env;", "PIN");
  const pins = [await get({ secrets: { PIN: "1" } }), await get({ secrets: { PIN: "2" } }), await get()];
  expect(pins).toEqual(["1", "2", "none"]);
});

test("nothing is granted at the top level, and trying there costs a call none of its grants", async () => {
  const topLevel = `import fs from "node:fs/promises";
    console.log("loading");
    const refusals = [await fs.readdir("/scratch").catch(String), await fetch("http://127.0.0.1:1").catch(String)];`;
  const get = await load(topLevel, `[...refusals, await fs.readdir("/scratch")]`);
  const refused = expect.stringContaining("granted while a module loads");
  expect(await get({ filesystem: { scratch: "write" } })).toEqual([refused, refused, []]);
});

test("a top level that never settles fails at once", async () => {
  await expect(load("await new Promise(() => {});", "1")).rejects.toThrow("never settles");
});

test("a top level that spins or allocates is stopped, and the event loop goes on meanwhile", async () => {
  let ticks = 0;
  const ticker = setInterval(() => ticks++, 100);
  const loads = ["for (;;);", "const all = []; for (;;) all.push(new Uint8Array(1e8));"].map((code) => load(code, "1"));
  const errors = await Promise.all(loads.map((loading) => loading.catch((error) => error)));
  clearInterval(ticker);
  expect(errors).toMatchObject([
    { code: "limit_exceeded", message: expect.stringContaining("too long to load") },
    { code: "limit_exceeded", message: expect.stringContaining("limits.memoryBytes") },
  ]);
  expect(ticks).toBeGreaterThan(20);
});

test("the engine is compiled once for all modules, and again if the cache loses it", async () => {
  const cache = folder();
  const program = `const { loadSandboxed } = await import("toolbay");
    const values = [];
    for (const file of ${JSON.stringify([write("", "1"), write("", "2")])}) {
      const runtime = createRuntime({ tools: [(await loadSandboxed(file)).value()] });
      values.push((await runtime.call({ name: "value", arguments: {} })).value);
    }
    console.log(JSON.stringify(values));`;
  const run = () => inProcess(program, { env: { TOOLBAY_CACHE_DIR: cache } });
  const entries = () => readdirSync(join(cache, "components")).map((name) => join(cache, "components", name));
  expect(await run()).toEqual([1, 2]);
  // The engine's code is the first to be written. The rest are its empty memory, and each module's.
  const [code, ...memories] = entries().sort((a, b) => statSync(a).mtimeMs - statSync(b).mtimeMs);
  expect(memories).toHaveLength(3);
  rmSync(code as string);
  expect(await run()).toEqual([1, 2]);
  expect(entries()).toContain(code);
});

test("a component that shares the engine's code is refused like any other when it is damaged", async () => {
  const engine = readFileSync(join(root, "dist/engine/engine.wasm"));
  const marker = engine.indexOf("toolbay:shared-code");
  const overwritten = (at: number) => Buffer.from(engine).fill(0xff, at, at + 64);
  for (const bytes of [engine.subarray(0, -9), overwritten(marker - 3), overwritten(engine.length >> 1)]) {
    const { error } = await runtimeWith({ tools: [guestTool(bytes)] }).call({ name: "guest", arguments: {} });
    expect(error).toMatchObject({ code: "environment_error", message: expect.stringMatching(/cut off|be compiled/) });
  }
});

test.each([
  ["compact imports", () => compactImports(30_000)],
  ["millions of sections", () => emptySections(20e6)],
])("looking for shared code takes little memory in a component with %s", async (_, bytes) => {
  const file = join(folder(), "theirs.wasm");
  writeFileSync(file, bytes());
  const program = `const { loadSandboxed } = await import("toolbay");
    const { code } = await loadSandboxed(${JSON.stringify(file)}).catch((error) => error);
    console.log(JSON.stringify([code, process.resourceUsage().maxRSS / 1024]));`;
  const [code, mebibytes] = (await inProcess(program)) as [string, number];
  expect(code).toBe("environment_error");
  expect(mebibytes).toBeLessThan(400);
});
