// The package as a user gets it: from a tarball with no Rust at hand, and from git with Rust.

import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { targetDir } from "../../scripts/toolchain.mjs";
import {
  commitAll,
  documented,
  installedApp,
  packed,
  succeed as run,
  SLOW,
  userEnv,
  warningsIn,
  withoutRust,
  writeApp,
} from "../support/packed.js";
import { exec, root, scratchFolder } from "../support/runtime.js";

const base = mkdtempSync(join(tmpdir(), "toolbay é-"));
let app: string;
let tarball: string;

const env = withoutRust();

const succeed = async (program: string, args: string[], options: object = {}) =>
  (await run(program, args, { env, ...options })).stdout;

const PROGRAM = `
  const runtime = createRuntime({ tools: [
    defineTool({ name: "double", input: { type: "object", properties: { n: { type: "number" } } }, execute: ({ n }) => n * 2 }),
    tool({ name: "echo", input: { type: "object" }, implementation: component("echo.wasm") }),
  ] });
  Promise.all(["double", "echo"].map((name) => runtime.call({ name, arguments: '{"n":21}' })))
    .then((results) => console.log(results.map((result) => result.content).join(" ")));`;

function writePrograms(folder: string) {
  const names = "{ component, createRuntime, defineTool, tool }";
  writeFileSync(join(folder, "main.mjs"), `import ${names} from "toolbay"; ${PROGRAM}`);
  writeFileSync(join(folder, "main.cjs"), `const ${names} = require("toolbay"); ${PROGRAM}`);
}

/** The files of the checkout that git would commit, which leaves out all that is built. */
async function copySources(to: string) {
  const listed = await succeed("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  const deleted = (await succeed("git", ["ls-files", "-z", "--deleted"])).split("\0");
  for (const file of listed.split("\0").filter((file) => !deleted.includes(file)))
    cpSync(join(root, file), join(to, file));
}

beforeAll(async () => {
  [tarball, app] = [await packed(), await installedApp()];
  writePrograms(app);
}, SLOW);

afterAll(() => rmSync(base, { recursive: true, force: true }));

describe("the tarball", () => {
  test.each(["main.mjs", "main.cjs"])("runs a JavaScript and a wasm tool from %s, with no Rust", async (main) => {
    expect((await exec("cargo", ["--version"], { env })).code).toBe("ENOENT");
    expect(await succeed(process.execPath, [main], { cwd: app })).toBe('42 {"n":21}\n');
  });

  test("has a CLI that loads TypeScript", async () => {
    writeFileSync(
      join(app, "tools.ts"),
      'import { defineTool } from "toolbay"; export const hi = defineTool({ name: "hi", execute: (): string => "hello" });',
    );
    expect(await succeed(join(app, "node_modules/.bin/toolbay"), ["call", "tools.ts", "hi"], { cwd: app })).toBe(
      "hello\n",
    );
  });

  test("sandboxes a TypeScript tool, from its source and from a built file", async () => {
    const source = `import { createRuntime, loadSandboxed } from "toolbay";
      for (const file of ["theirs.ts", "theirs.wasm"])
        console.log((await createRuntime({ tools: Object.values(await loadSandboxed(file)) }).call({ name: "where" })).content);`;
    await succeed(join(app, "node_modules/.bin/toolbay"), ["build", "--wasm", "theirs.ts", "--out", "theirs.wasm"], {
      cwd: app,
    });
    expect(await succeed(process.execPath, ["--input-type=module", "--eval", source], { cwd: app })).toBe(
      "/workspace\n/workspace\n",
    );
  });

  test("passes publint and attw", { timeout: 180_000 }, async () => {
    await succeed(join(root, "node_modules/.bin/publint"), ["run", tarball, "--strict"]);
    // Every supported Node can require an ES module, which attw's oldest mode doesn't know.
    await succeed(join(root, "node_modules/.bin/attw"), [
      tarball,
      "--no-definitely-typed",
      "--ignore-rules",
      "cjs-resolves-to-esm",
    ]);
  });

  test("lets a library emit declarations for its tools and its runtime", async () => {
    const source = `import { createRuntime } from "toolbay"; import { defineTool, tool } from "toolbay/define";
      export const a = tool({ name: "a", execute: () => 1 });
      export const b = defineTool({ name: "b", input: { type: "object", properties: { n: { type: "number" } } }, execute: (input) => input });
      export const runtime = createRuntime({ tools: [a, b] });
      export const { approvals, resume, tools, on, call } = runtime, events = runtime.events(""), openai = runtime.provider("openai-chat"), begun = runtime.begin(), { outbox, skills, transaction } = runtime;`;
    writeFileSync(join(app, "library.mts"), source);
    const flags = ["--strict", "--declaration", "--emitDeclarationOnly", "--module", "nodenext", "--target", "es2022"];
    await succeed(join(root, "node_modules/.bin/tsc"), [...flags, "library.mts"], { cwd: app });
  });

  test("has no `any` in its types", () => {
    const dist = join(app, "node_modules/toolbay/dist");
    const declarations = readdirSync(dist, { recursive: true, encoding: "utf8" }).filter((file) =>
      file.endsWith(".d.ts"),
    );
    expect(declarations).toContain("index.d.ts");
    for (const file of declarations) {
      expect(readFileSync(join(dist, file), "utf8").replace(/\/\*.*?\*\//gs, ""), file).not.toMatch(/\bany\b/);
    }
  });

  test("has a define entry that imports nothing from outside itself", () => {
    const define = join(app, "node_modules/toolbay/dist/define");
    const sources = readdirSync(define).filter((file) => file.endsWith(".js"));
    const imports = sources.flatMap((file) => [
      ...readFileSync(join(define, file), "utf8").matchAll(/^(?:import|export) .*from "(.*)"/gm),
    ]);
    expect(imports.length).toBeGreaterThan(0);
    expect(imports.map(([, path]) => path).filter((path) => !path.startsWith("./"))).toEqual([]);
  });

  test("makes tools that another copy of Toolbay runs", async () => {
    const library = pathToFileURL(join(app, "node_modules/toolbay/dist/define/index.js"));
    const source = `import { createRuntime } from "toolbay"; import { media, tool, ToolError } from "${library}";
      const runtime = createRuntime({ tools: [
        tool({ name: "a", execute: () => media(new Uint8Array(1), "image/png") }),
        tool({ name: "b", execute: () => { throw ToolError.internal("secret"); } }) ] });
      console.log((await runtime.call({ name: "a" })).media.length, (await runtime.call({ name: "b" })).error.code);`;
    expect(await succeed(process.execPath, ["--input-type=module", "--eval", source])).toBe("1 internal\n");
  });

  test.each([
    ["valibot", 'import * as v from "LIBRARY"; const input = v.object({});', "npm install @valibot/to-json-schema"],
    ["zod3", 'import { z } from "LIBRARY"; const input = z.object({});', "npm install zod-to-json-schema"],
  ])("says what %s needs installed", async (library, schema, advice) => {
    const source = `import { createRuntime, defineTool } from "toolbay"; ${schema.replace("LIBRARY", import.meta.resolve(library))}
      createRuntime({ tools: [defineTool({ name: "t", input, execute() {} })] });`;
    expect((await exec(process.execPath, ["--input-type=module", "--eval", source], { cwd: app })).stderr).toContain(
      advice,
    );
  });

  test.each([
    ["missing", (path: string) => rmSync(path), /is missing/],
    ["not a library", (path: string) => writeFileSync(path, "text ".repeat(100)), /could not be loaded.*\.node: \S+/s],
    ...(process.platform === "linux" ? [["cut off", (path: string) => truncateSync(path, 1e6), /cut off/]] : []),
  ])("gives the platform and the cause when its binary is %s", async (_, damage, cause) => {
    const copy = scratchFolder();
    cpSync(app, copy, { recursive: true });
    const installed = join(copy, "node_modules/toolbay");
    damage(join(installed, readdirSync(installed).find((name) => name.endsWith(".node")) ?? ""));
    const { code, stderr } = await exec(process.execPath, ["main.mjs"], { cwd: copy });
    expect([code, stderr]).toEqual([1, expect.stringMatching(cause)]);
    expect(stderr).toContain(`${process.platform}-${process.arch}`);
  });
});

test("an install from git builds itself, and runs both kinds of tool", { timeout: SLOW }, async () => {
  // npm can't clone from a path with a space in it.
  const repository = mkdtempSync(join(tmpdir(), "toolbay-"));
  try {
    await copySources(repository);
    await commitAll(repository);
    const cwd = await writeApp(join(base, "from-git"));
    writePrograms(cwd);
    const { stderr } = await run("npm", documented("git+", `git+${pathToFileURL(repository)}`), {
      cwd,
      env: { ...userEnv, CARGO_TARGET_DIR: targetDir },
    });
    expect(warningsIn(stderr)).toEqual([]);
    for (const main of ["main.mjs", "main.cjs"])
      expect(await succeed(process.execPath, [main], { cwd })).toBe('42 {"n":21}\n');
  } finally {
    rmSync(repository, { recursive: true, force: true });
  }
});
