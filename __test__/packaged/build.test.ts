import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { built, library, load, manifestFor, toolbayBuild } from "../support/library.js";
import { exec, open, root, writeFiles } from "../support/runtime.js";

const PING = `export const ping = tool({ name: "ping", input: z.object({}), execute: () => "pong" });`;
const entry = (changes: object) => ({
  toolbay: { tools: { ".": { runtime: "./runtime", exports: ["ping"], ...changes } } },
});
const exporting = (client: unknown, runtime: unknown = "./dist/runtime.js") => ({
  exports: { ".": client, "./runtime": runtime },
});
const ping = async (tool: unknown) =>
  (await open({ tools: [tool as never] }).call({ name: "ping", arguments: {} })).value;

describe("toolbay build", () => {
  test("writes a client entry with no code of the library's, and changes nothing the second time", async () => {
    const { folder } = library(PING);
    expect(await built(folder)).toBe("Wrote dist/index.js, dist/index.d.ts with ping.\n");
    const client = join(folder, "dist/index.js");
    const [source, { mtimeMs }] = [readFileSync(client, "utf8"), statSync(client)];
    expect(source.match(/^import .*|import\(|require\(|pong/gm)).toEqual([
      'import { bindTool } from "toolbay/define";',
    ]);
    expect(JSON.parse((await toolbayBuild(folder, "--json")).stdout)).toMatchObject({
      entries: [{ export: ".", tools: [{ export: "ping", name: "ping" }] }],
      warnings: [],
    });
    expect(statSync(client).mtimeMs).toBe(mtimeMs);
  });

  test("reads brain.tools, from a package.json that Windows saved", async () => {
    const { project, folder } = library(PING);
    const manifest = manifestFor([], { toolbay: undefined, brain: entry({}).toolbay });
    writeFiles(folder, {
      "package.json": `\ufeff${JSON.stringify(manifest, undefined, "\t").replaceAll("\n", "\r\n")}`,
    });
    await built(folder);
    expect(await ping(load(project).ping)).toBe("pong");
  });

  test("follows conditions and patterns, and writes each file in its own module format", async () => {
    const { project, folder } = library(PING, {
      type: undefined,
      exports: {
        ".": {
          source: "./src/index.ts",
          import: { types: "./types/index.d.mts", default: "./dist/index.mjs" },
          require: "./dist/index.js",
        },
        "./*": { browser: "./dist/empty.js", node: "./cjs/*.js" },
      },
    });
    writeFiles(folder, {
      "src/index.ts": "// Mine.",
      "cjs/runtime.js": `module.exports = { ...{ ping: require("toolbay/define").defineTool({ name: "ping", execute: () => "pong" }) } };`,
    });
    expect(await built(folder)).toContain("dist/index.mjs, dist/index.js, dist/index.d.ts, types/index.d.mts with");
    expect(await ping(load(project).ping)).toBe("pong");
    expect(await ping(load(project, join(folder, "dist/index.mjs")).ping)).toBe("pong");
    expect(readFileSync(join(folder, "src/index.ts"), "utf8")).toBe("// Mine.");
  });

  test("keeps a tool's text as text, and types the factories for a consumer who has only TypeScript", async () => {
    const text = '*/ oops("`") /*\r\n@deprecated \\ \u2028 </script> \u202e \u0000 $& é';
    const { project, folder } = library(
      `const text = ${JSON.stringify(text)};
      const node = z.object({ name: z.string(), get children() { return z.array(node); } });
      export const tree = tool({ name: "a.tree", description: text, execute: () => {},
        input: JSON.parse('{ "type": "object", "properties": { "__proto__": { "type": "string" } } }'),
        options: z.object({ mode: z.enum(["fast", text]).describe(text), since: z.date().optional(), tags: z.array(z.string()).default([]) }),
        output: z.object({ root: node, at: z.date(), [text]: z.tuple([z.int(), z.null()]), size: z.union([z.literal(-1), z.string()]),
          counts: z.record(z.string(), z.number()) }) });
      const loop = tool({ name: "loop", execute: () => 1, output: { anyOf: [{ type: "number" }, { type: "array", items: { $ref: "#" } }] },
        options: z.record(z.string(), z.string()) });
      const bare = defineTool({ name: "bare", execute: () => 1 });
      export { loop as delete, bare as default, bare as bindTool };`,
      entry({ exports: ["tree", "delete", "default", "bindTool"] }),
    );
    await built(folder);
    const tools = load(project);
    const [listed] = open({ tools: [tools.tree({ mode: "fast" }), tools.delete, tools.default] }).tools.list();
    expect(listed?.description).toBe(text);
    expect(JSON.stringify(listed)).toContain('"properties":{"__proto__":{"type":"string"}}');
    expect(readFileSync(join(folder, "dist/index.d.ts"), "utf8")).not.toMatch(/ @deprecated|[\u2028\u202e]|<\/script/);

    writeFiles(project, {
      "tsconfig.json": { compilerOptions: { module: "nodenext", strict: true, noEmit: true, types: [] } },
      "consumer.mts": `
        import bare, { bindTool, delete as loop, tree } from "@acme/tools";
        import type { Environment, Tool } from "toolbay/define";
        declare const env: Environment;
        type Node = { name: string; children: Node[] };
        type Value = { root: Node; at: Date | string; size: -1 | string; counts: Record<string, number> };
        const planted: Tool<"a.tree", Value> = tree({ mode: "fast", since: new Date(), tags: ["a"] as const, env });
        type Loop = number | Loop[];
        const others: [Tool<"loop", Loop>, Tool<"bare">, Tool<"bare">] = [loop({ any: "x", env }), bare({ env }), bindTool()];
        // @ts-expect-error
        tree();
        // @ts-expect-error
        tree({ mode: "slow" });
        // @ts-expect-error
        tree({ mode: "fast", tagz: [] });
        // @ts-expect-error
        const wrong: Tool<"a.tree", { at: number }> = planted;`,
    });
    const checked = await exec(process.execPath, [join(root, "node_modules/typescript/bin/tsc")], { cwd: project });
    expect(checked).toMatchObject({ stdout: "", code: 0 });
  });

  test("publishes no option's default, and no default that is made afresh", async () => {
    const { folder } = library(`export const send = tool({ name: "send", execute() {},
      options: z.object({ default: z.object({ key: z.string().default("a secret") }) }),
      input: z.object({ id: z.string().default(() => crypto.randomUUID()) }) });`);
    await built(folder);
    expect(readFileSync(join(folder, "dist/index.js"), "utf8").match(/"default":.*/g)).toEqual(['"default": {']);
    expect(readFileSync(join(folder, "dist/index.d.ts"), "utf8")).toMatch(/default: \{\s+key\?: string/);
  });

  test("says that a predicate counts as true elsewhere", async () => {
    const { folder } = library(
      `export const pay = defineTool({ name: "pay", needsApproval: () => false, execute() {} });`,
    );
    expect(await built(folder)).toMatch(/Warning: pay: .*predicate.*needsApproval: true/);
    expect(readFileSync(join(folder, "dist/index.js"), "utf8")).toContain("needsApproval: true");
  });

  test.each([
    [{ files: ["./dist/"] }, {}, []],
    [{ files: ["dist/**/*.{js,ts}"] }, {}, []],
    [{ files: ["dist/*.js"] }, {}, ["dist/index.d.ts"]],
    [{ files: ["dist", "!**/runtime.*"] }, {}, ["dist/runtime.js"]],
    [{ files: ["dist"] }, { ".gitignore": "dist" }, []],
    [{}, { ".gitignore": "# Built\r\n*.js\r\n!index.js\r\n" }, ["dist/runtime.js"]],
  ])("warns of what %j %j leaves out", async (changes, files, missing) => {
    const { folder } = library(PING, changes);
    writeFiles(folder, files);
    expect(Array.from((await built(folder)).matchAll(/leaves out (\S+),/g), ([, path]) => path)).toEqual(missing);
  });

  test("never overwrites a file that it didn't write, and then writes nothing", async () => {
    const { folder } = library(PING);
    writeFiles(folder, { "dist/index.d.ts": "// Mine." });
    expect(await toolbayBuild(folder)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("dist/index.d.ts exists"),
    });
    expect(readFileSync(join(folder, "dist/index.d.ts"), "utf8")).toBe("// Mine.");
    expect(existsSync(join(folder, "dist/index.js"))).toBe(false);
  });

  test.each([
    ["name:", { name: undefined }],
    ["version:", { version: "latest" }],
    ["toolbay.tools: it is missing", { toolbay: undefined }],
    ["brain.tools: must map", { toolbay: undefined, brain: { tools: ["ping"] } }],
    ['toolbay.tools["fs"]:', { toolbay: { tools: { fs: {} } } }],
    ['toolbay.tools["."].runtime: must name', entry({ runtime: undefined })],
    ['toolbay.tools["."].runtime: must be another', entry({ runtime: "." })],
    ['toolbay.tools["."].runtime: exports["./impl"]', entry({ runtime: "./impl" })],
    ['toolbay.tools["."].export: there is no such field', entry({ export: [] })],
    ['toolbay.tools["."].exports: must list', entry({ exports: "ping" })],
    ['toolbay.tools["."].exports[0]: must be', entry({ exports: ["a; b"] })],
    [
      'toolbay.tools["."].exports[1]: there is no export pong in ./dist/runtime.js. Its tools are ping.',
      entry({ exports: ["ping", "pong"] }),
    ],
    ['toolbay.tools["."]: exports["."] gives no JavaScript', exporting("./src/index.ts")],
    ['exports["."]: ../index.js must', exporting("../index.js")],
    ['exports["."]: dist/runtime.js would be generated', exporting("./dist/./runtime.js")],
    ["doesn't exist. Run tsc", exporting("./dist/index.js", "./dist/later.js")],
  ])("names the mistake in %s", async (message, changes) => {
    const { folder } = library(PING, changes);
    expect(await toolbayBuild(folder)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });

  test.each([
    ["could not be loaded: Broken.", `export const a = 1; throw new Error("Broken.");`],
    ["a is not a tool", "export const a = () => {};"],
    ['Tool "a": input', `export const a = tool({ name: "a", input: { type: "text" }, execute() {} });`],
    ["the component can't be read", `export const a = tool({ name: "a", implementation: component("a.wasm") });`],
    [
      "only an app may choose",
      `import { wasmEnv } from "toolbay";
      export const a = tool({ name: "a", implementation: component("a.wasm") })({ env: wasmEnv({ network: ["https://example.com"] }) });`,
    ],
  ])("refuses a library where %s", async (message, source) => {
    const { folder } = library(source);
    expect(await toolbayBuild(folder)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });
});
