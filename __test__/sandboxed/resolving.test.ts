// What `loadSandboxed` can be given, and the imports that must work.

import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { loadSandboxed, wasmEnv } from "toolbay";
import { expect, test } from "vitest";
import { built, library, load } from "../support/library.js";
import { open, scratchFolder, writeFiles } from "../support/runtime.js";
import { giving, link, project, valueFrom } from "../support/sandboxed.js";
import { ECHO } from "../support/wasm.js";

test("a project's imports work as its author wrote them", async () => {
  const imports = `import { a } from "./a.js"; import { b } from "@/b"; import data from "./data.json"; import c from "#c";
    import legacy from "./legacy.cjs"; import { basename } from "path"; import { Named } from "./named";
    const marked = (target: unknown, key: string) => { Object(target).marked = key; };
    class Decorated { @marked field = 1; }`;
  const folder = project({
    "package.json": '\uFEFF{ "type": "module", "imports": { "#c": "./src/c.js" } }',
    "tsconfig.json":
      '\uFEFF{\r\n  // A comment\r\n  "extends": "./config/base", "compilerOptions": { "experimentalDecorators": true, },\r\n}',
    "config/base.json": { compilerOptions: { paths: { "@/*": ["../missing/*", "../src/lib/*"] } } },
    "src/tools.ts": giving(
      '[a, b, data.d, c, legacy.default, basename("/x/y"), Named.name, new Decorated().marked, (await import("./a.js")).a]',
      imports,
    ),
    "src/a.ts": "#!/usr/bin/env node\r\nexport const a: number = await Promise.resolve(1);\r\n",
    "src/lib/b/index.ts": "\uFEFFenum B { Two = 2 } export const b = B.Two; // no line break",
    "src/data.json": '\uFEFF{ "d": 3 }',
    "src/c.js": "export default 4; class Named {} globalThis.kept = Named;",
    "src/legacy.cjs": 'exports.__esModule = true; exports.default = require("node:path").sep;',
    "src/named.ts": "export class Named {}",
  });
  expect(await valueFrom(pathToFileURL(join(folder, "src/tools.ts")))).toEqual([
    1,
    2,
    3,
    4,
    "/",
    "y",
    "Named",
    "field",
    1,
  ]);
});

const dependent = (name: string, dependencies: object, source: string) => ({
  "package.json": { name, type: "module", exports: "./index.js", dependencies },
  "index.js": source,
});
const THEIRS = dependent("@acme/theirs", { one: "*" }, giving("one", 'import one from "one";'));
const ONE = dependent("one", { two: "*" }, 'import two from "two"; export default two;');
const two = (version: string) => dependent("two", {}, `export default "${version}";`);

test("a package works in npm's layout, with the nested version of a dependency", async () => {
  const from = scratchFolder();
  const places = { "@acme/theirs": THEIRS, one: ONE, two: two("hoisted"), "one/node_modules/two": two("nested") };
  for (const [place, files] of Object.entries(places)) writeFiles(join(from, "node_modules", place), files);
  expect(await valueFrom("@acme/theirs", { from: pathToFileURL(join(from, "src/app.js")) })).toBe("nested");
});

test("a package works in pnpm's layout", async () => {
  const from = scratchFolder();
  const store = (name: string) => join(from, "node_modules/.pnpm", `${name.replace("/", "+")}@1/node_modules`);
  for (const [name, files] of Object.entries({ "@acme/theirs": THEIRS, one: ONE, two: two("pnpm") }))
    writeFiles(join(store(name), name), files);
  link(from, "node_modules/@acme/theirs", join(store("@acme/theirs"), "@acme/theirs"));
  link(store("@acme/theirs"), "one", join(store("one"), "one"));
  link(store("one"), "two", join(store("two"), "two"));
  expect(await valueFrom("@acme/theirs", { from })).toBe("pnpm");
});

test("linked packages work, as in a workspace", async () => {
  const from = scratchFolder();
  for (const [name, files] of Object.entries({ "@acme/theirs": THEIRS, one: ONE })) {
    writeFiles(join(from, "packages", name), files);
    link(from, `node_modules/${name}`, join(from, "packages", name));
  }
  writeFiles(join(from, "node_modules/two"), two("linked"));
  expect(await valueFrom("@acme/theirs", { from })).toBe("linked");
});

test("CommonJS and a default export give their tools", async () => {
  const source = `const { tool } = require("toolbay/define"); module.exports = { a: tool({ name: "a", execute() {} }), b: 1 };`;
  const from = project({ "a.cjs": source, "b.js": 'export { a as default } from "./a.cjs";' });
  expect(Object.keys(await loadSandboxed("a.cjs", { from }))).toEqual(["a"]);
  expect(Object.keys(await loadSandboxed("b.js", { from }))).toEqual(["default"]);
});

test.each([
  ["no-such-package", /npm package no-such-package can't be found/],
  ["./missing.ts", /There is no file .*missing\.ts/],
  ["missing.ts", /There is no file .*missing\.ts/],
  [ECHO, /can't be described/],
  [undefined as never, /source must be/],
])("%s is refused", async (source, message) => {
  await expect(loadSandboxed(source, { from: scratchFolder() })).rejects.toThrow(message);
});

const LIBRARY = `
  import { readFile } from "node:fs/promises";
  globalThis.libraryRan = true;
  export const read = tool({
    name: "read",
    annotations: { readOnly: true },
    input: z.object({ path: z.string().default("note.txt") }),
    options: z.object({ suffix: z.string().default("!") }),
    execute: async ({ path }, { options }) => (await readFile(path, "utf8")) + options.suffix,
  });
  export const gated = tool({ name: "gated", needsApproval: () => false, execute() {} });`;

test("a tool library gives the runtime entries that it names, and its packaged tools run in wasmEnv", async () => {
  const { project: from, folder } = library(LIBRARY, { dependencies: { zod: "*" } });
  await built(folder);
  const workspaceDir = project({ "note.txt": "Hello" });
  const env = wasmEnv({ filesystem: { workspace: "read" }, workspaceDir });
  for (const { read, gated } of [await loadSandboxed("@acme/tools", { from }), load(from)]) {
    const runtime = open({ tools: [read({ env, suffix: "?" }), gated({ env })] });
    expect((await runtime.call({ name: "read" })).value).toBe("Hello?");
    expect((await runtime.call({ name: "read", arguments: { path: join(workspaceDir, "note.txt") } })).status).toBe(
      "error",
    );
    expect((await runtime.call({ name: "gated" })).status).toBe("pending");
    const writing = read({ env: wasmEnv({ filesystem: { workspace: "write" }, workspaceDir }) });
    expect([runtime, open({ tools: [writing] })].map(({ tools }) => tools.list()[0].annotations)).toEqual([
      { readOnly: true },
      {},
    ]);
    expect(() => open({ tools: [read({ env, suffix: 1 })] })).toThrow(/suffix/);
  }
  expect("libraryRan" in globalThis).toBe(false);
});

test("a packaged tool that can't be built says why, and is tried again", async () => {
  const { project: from, folder } = library('export const one = tool({ name: "one", execute: () => 1 });');
  await built(folder);
  const runtime = open({ tools: [load(from).one({ env: wasmEnv() })] });
  await expect(runtime.ready()).rejects.toThrow(/zod is not among the dependencies/);
  expect((await runtime.call({ name: "one" })).error?.code).toBe("environment_error");

  const rewrite = (fields: string) =>
    writeFiles(folder, {
      "dist/runtime.js": `import { tool } from "toolbay"; export const one = tool({ name: "one", ${fields} execute: () => 1 });`,
    });
  rewrite("needsApproval: true,");
  expect((await runtime.call({ name: "one" })).error?.message).toContain("its metadata doesn't say so");
  rewrite("");
  expect((await runtime.call({ name: "one" })).value).toBe(1);
});
