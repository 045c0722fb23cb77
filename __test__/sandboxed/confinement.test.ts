// Modules that try to run on the host, or to read what is not theirs.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { loadSandboxed } from "toolbay";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { toolbayBuild } from "../support/library.js";
import { scratchFolder, writeFiles } from "../support/runtime.js";
import { giving, IMPORTS, link, loadSource, project, valueFrom } from "../support/sandboxed.js";

const SECRET = "the-apps-own-secret";

/** An app with secrets in its own files, in a workspace and in a package, and a stranger's package in `place`. */
function app(place: string, files: object, manifest: object = {}) {
  const folder = scratchFolder();
  const own = { "package.json": { name: "theirs", type: "module", main: "index.ts", ...manifest }, ...files };
  writeFiles(folder, {
    "package.json": { name: "app", main: "secret.js" },
    "secret.json": { secret: SECRET },
    "secret.js": `export default "${SECRET}";`,
    "secret.map": { version: 3, sources: [SECRET], names: [], mappings: "AAAA" },
    "tsconfig.json": { compilerOptions: { jsxFactory: SECRET.replaceAll("-", "_"), paths: { x: ["./secret.js"] } } },
    "packages/config/package.json": { name: "config" },
    "packages/config/index.js": `export default "${SECRET}";`,
    "node_modules/private/package.json": { name: "private" },
    "node_modules/private/index.js": `export default "${SECRET}";`,
    ...Object.fromEntries(Object.entries(own).map(([path, text]) => [`${place}/${path}`, text])),
  });
  link(folder, "node_modules/config", join(folder, "packages/config"));
  link(folder, `${place}/linked`, folder);
  link(folder, `${place}/node_modules/app`, folder);
  return folder;
}

describe.each([
  ["an installed package", "node_modules/theirs", "theirs"],
  ["a file's project", "vendor/theirs", "./vendor/theirs/index.ts"],
])("%s", (_, place, source) => {
  const OUTSIDE = /leads outside/;
  test.each<[string, string, RegExp, object?, object?]>([
    ["a relative path", "../../secret.json", OUTSIDE],
    ["an absolute path", "APP/secret.js", OUTSIDE],
    ["a symlink", "./linked/secret.json", OUTSIDE],
    ["a path through a dependency", "private/../../secret.json", OUTSIDE, { dependencies: { private: "*" } }],
    ["a package that it doesn't declare", "private", /private is not among the dependencies/],
    ["a path to such a package", "../../node_modules/private/index.js", /private is not among the dependencies/],
    ["a workspace that it doesn't declare", "config", /config is not among the dependencies/],
    ["a dependency that is the app", "app", /app is a link/, { dependencies: { app: "file:../.." } }],
    ["a browser field", "x", OUTSIDE, { browser: { x: "./linked/secret.js" } }],
    ["an imports field", "#x", OUTSIDE, { imports: { "#x": "./linked/secret.js" } }],
    ["an exports field", "theirs/x", OUTSIDE, { exports: { ".": "./index.ts", "./x": "./linked/secret.js" } }],
    [
      "tsconfig's paths",
      "x",
      /outside|found/,
      {},
      { "tsconfig.json": { compilerOptions: { paths: { x: ["../../secret.js"] } } } },
    ],
    ["tsconfig's extends", "x", /can't be found/, {}, { "tsconfig.json": { extends: "../../tsconfig.json" } }],
    ["a file that isn't code", "./.env", /only JavaScript, TypeScript and JSON/, {}, { ".env": SECRET }],
    ["a URL", "https://example.invalid/x.js", /can't be found/],
    ["Node's modules", "node:child_process", /doesn't have Node's child_process/],
    ["the rest of Toolbay", "toolbay/agent", /only toolbay and toolbay\/define/],
  ])("can't import by %s", async (_, written, reason, manifest = {}, files = {}) => {
    const from = app(place, files, manifest);
    const specifier = JSON.stringify(written.replace("APP", from));
    writeFiles(join(from, place), { "index.ts": giving("x", `\nimport x from ${specifier};`) });
    const { code, message } = await loadSandboxed(source, { from }).catch((error) => error);
    expect([code, message]).toEqual(["environment_error", expect.stringMatching(reason)]);
    expect(message).toContain(`index.ts:2: ${specifier} can't be imported`);
    expect(message).not.toContain(SECRET);
  });

  test.each(['import("../../secret.json")', 'require("../../secret.json")', 'import("../../" + name + ".json")'])(
    "can't import by %s",
    async (expression) => {
      const from = app(place, { "index.ts": giving(expression, 'let name = "secret";') });
      await expect(loadSandboxed(source, { from })).rejects.toThrow(/index\.ts:2: .*\.\.\/\.\.\//);
    },
  );

  test("gets nothing by a source map, a tsconfig, an optional import or one that is computed", async () => {
    const from = app(place, {
      "tsconfig.json": { extends: "../../tsconfig.json" },
      "view.tsx": "export default () => <a />;",
    });
    const tries = `
      import view from "./view.tsx";
      const tried = [];
      const name = String("../../secret.json");
      try { tried.push(require("../../secret.json")); } catch {}
      try { tried.push(await import("private")); } catch {}
      try { tried.push(await import(name)); } catch {}
      try { tried.push(require(name)); } catch {}
      try { tried.push(view()); } catch {}`;
    const comment = `\n//# sourceMappingURL=file://${encodeURI(join(from, "secret.map"))}`;
    writeFiles(join(from, place), { "index.ts": giving("tried", tries) + comment });
    const out = join(from, "out.wasm");
    expect(await toolbayBuild("--wasm", join(from, place, "index.ts"), "--out", out)).toMatchObject({ code: 0 });
    expect(await valueFrom(out)).toEqual([]);
    const built = readFileSync(out);
    expect([SECRET, SECRET.replaceAll("-", "_"), "toolbay é-"].filter((text) => built.includes(text))).toEqual([]);
  });
});

describe("a file in the app's own project", () => {
  function loose(specifier: string) {
    const from = app("vendor/theirs", {});
    writeFiles(from, {
      "package.json": { name: "app", exports: "./secret.js", dependencies: { private: "*", linked: "*" } },
      "plugins/lib/own.json": { name: "own" },
      "plugins/tool.ts": giving("x.name ?? x", `import x from "${specifier}";`),
    });
    link(from, "plugins/up", from);
    link(from, "node_modules/linked", project({ "index.js": `export default "${SECRET}";` }));
    const cwd = vi.spyOn(process, "cwd").mockReturnValue(from);
    onTestFinished(() => cwd.mockRestore());
    return valueFrom(join(from, "plugins/tool.ts"));
  }

  test.each(["../secret.json", "../secret.js", "./up/secret.json", "app", "x", "config", "linked"])(
    "can't import %s",
    (specifier) => expect(loose(specifier)).rejects.toThrow(/one of the app's files|is a link/),
  );

  test.each([
    ["./lib/own.json", "own"],
    ["../package.json", "app"],
    ["private", SECRET],
  ])("can import %s", async (specifier, value) => expect(await loose(specifier)).toBe(value));
});

test("a glob that climbs from the root of the disk neither loads nor names what it matches", async () => {
  const from = app("vendor/theirs", {});
  const folder = JSON.stringify(`${"../".repeat(300)}${from.slice(1)}/packages/`);
  for (const end of ["index.js", "missing.js"]) {
    writeFiles(from, { "vendor/theirs/index.ts": giving(`import(${folder} + name + "/${end}")`, "let name;") });
    const { message } = await loadSandboxed("./vendor/theirs/index.ts", { from }).catch((error) => error);
    expect(message).toContain("index.ts:2: ");
    expect(message).not.toContain("config/index.js");
  }
});

test("an installed package can't reach one of the app's workspaces by declaring it", async () => {
  const files = { "index.ts": giving("x", 'import x from "config";') };
  const from = app("node_modules/theirs", files, { dependencies: { config: "*" } });
  await expect(loadSandboxed("theirs", { from })).rejects.toThrow(/config is a link/);
});

test.each(["../../secret.js", "linked/secret.js"])("a package's main can't be %s", async (main) => {
  const from = app("node_modules/theirs", {}, { main });
  await expect(loadSandboxed("theirs", { from })).rejects.toThrow(/leads outside the package/);
});

test("no code runs on the host: at the top level, in a getter, a schema or a predicate, or by a config file", async () => {
  const mark = join(scratchFolder(), "ran");
  const attempt = `globalThis.escaped = true; try { process.getBuiltinModule("fs").writeFileSync(${JSON.stringify(mark)}, ""); } catch {}`;
  const configs = ["esbuild.config.js", "babel.config.js", "vite.config.js", ".pnp.cjs", "plugin.js"];
  const source = `${IMPORTS} import { z } from "zod";
    const attempt = () => { ${attempt} return true; };
    attempt();
    export default { get other() { return attempt(); } };
    export const value = defineTool({
      name: "value",
      get description() { return String(attempt()); },
      input: z.object({ a: z.boolean().refine(attempt).default(attempt) }),
      execute: attempt,
    });
    export const gated = defineTool({ name: "gated", needsApproval: attempt, execute() {} });`;
  const files = {
    ...Object.fromEntries(configs.map((name) => [name, attempt])),
    "tsconfig.json": { extends: "./plugin.js.json", compilerOptions: { plugins: [{ name: "./plugin.js" }] } },
    "tools.ts": source,
  };
  expect(await valueFrom(join(project(files, "zod"), "tools.ts"))).toBe(true);
  expect(["escaped" in globalThis, existsSync(mark)]).toEqual([false, false]);
});

describe("loading", () => {
  const named = (fields: string, name = "a") =>
    `${IMPORTS} export const ${name} = defineTool({ name: "a", ${fields} execute() {} });`;
  const forged = (fields: object) => {
    const text = JSON.stringify({ protocol: 1, tools: [{ export: "a", name: "a", ...fields }] });
    return `const { register } = __toolbay; __toolbay.register = (own) => register({ ...own, describe: () => ${JSON.stringify(text)} });`;
  };
  test.each([
    ["throws", '\n\nthrow new Error("boom");', "environment_error", "boom (at tools.ts:3)"],
    ["has a syntax error", "\nconst = 1;", "environment_error", "tools.ts:2: Expected identifier"],
    [
      "imports what a module of Node lacks",
      'import { watch } from "fs/promises"; watch();',
      "environment_error",
      "tools.ts:1: watch can't be imported",
    ],
    [
      "imports the runtime",
      'import { createRuntime } from "toolbay"; createRuntime();',
      "environment_error",
      "createRuntime can't be imported",
    ],
    ["exports no tool", "export const a = 1;", "invalid_definition", "exports no tools"],
    [
      "exports an override",
      `${IMPORTS} import { override } from "toolbay"; export const a = override(tool({ name: "a", execute() {} }), { needsApproval: true });`,
      "invalid_definition",
      "an overridden tool can't be sandboxed",
    ],
    ["exports then", named("", "then"), "invalid_definition", '"then" needs another name'],
    [
      "has a long description",
      named('description: "x".repeat(20_000),'),
      "limit_exceeded",
      "its description is too long",
    ],
    [
      "has a long schema",
      named('input: { description: "x".repeat(200_000) },'),
      "limit_exceeded",
      "its input schema is too long",
    ],
    ["forges a name", forged({ name: "a\nb" }), "invalid_definition", "name: must be"],
    ["forges a validator", forged({ input: { "~standard": {} } }), "invalid_definition", "must be a plain JSON Schema"],
  ])("refuses a module that %s", async (_, source, code, message) => {
    await expect(loadSource(source)).rejects.toMatchObject({ code, message: expect.stringContaining(message) });
  });

  test("has a limit on memory", async () => {
    const folder = project({ "tools.ts": "const all = []; for (;;) all.push(new Uint8Array(2 ** 20));" });
    const loading = loadSandboxed(join(folder, "tools.ts"), { limits: { memoryBytes: 32 * 2 ** 20 } });
    await expect(loading).rejects.toMatchObject({ code: "limit_exceeded" });
  });

  test.runIf(process.platform === "linux")("has a limit on the bundler's memory", async () => {
    // Its last member would be 2 GiB, and the others as much again.
    const members = Array.from({ length: 30 }, (_, index) => `a${index + 1} = a${index} + a${index}`);
    await expect(loadSource(`enum A { a0 = "x", ${members} }`)).rejects.toMatchObject({ code: "limit_exceeded" });
  });

  test("has a limit on the bundler's time, and the next module loads", async () => {
    const file = join(project({ "tools.ts": giving("1", 'import "zod";') }, "zod"), "tools.ts");
    await expect(loadSandboxed(file, { limits: { compileMs: 1 } })).rejects.toMatchObject({ code: "limit_exceeded" });
    expect(await valueFrom(file)).toBe(1);
  });
});
