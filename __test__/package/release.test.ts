// The packages of a release, installed as from a registry: the main one has no addon, and npm picks a platform's.

import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { exec, root, scratchFolder, writeFiles } from "../support/runtime.js";

const base = realpathSync(mkdtempSync(join(tmpdir(), "toolbay-")));
const [addons, tarballs, app] = ["addons", "tarballs", "app é"].map((name) => join(base, name));
const installed = (...path: string[]) => join(app, "node_modules", ...path);
const manifestIn = (folder: string) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

const { version } = manifestIn(root);
const platforms = readdirSync(join(root, "npm"));
const here = platforms.find((name) => existsSync(join(root, `toolbay.${name}.node`)));
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/i.test(name)),
  ),
  TOOLBAY_CACHE_DIR: join(base, "cache"),
};

async function succeed(program: string, args: string[], cwd = app) {
  const { code, stdout, stderr } = await exec(program, args, { env, cwd, timeout: 600_000 });
  expect(code, `${program} ${args.join(" ")}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

const MAIN = `
  import { component, createRuntime } from "toolbay";
  import { tool } from "toolbay/define";
  const input = { type: "object", properties: { n: { type: "number" } } };
  const runtime = createRuntime({ tools: [
    tool({ name: "double", input, execute: ({ n }) => n * 2 }),
    tool({ name: "echo", input, implementation: component("echo.wasm") }),
  ] });
  Promise.all(["double", "echo"].map((name) => runtime.call({ name, arguments: '{"n":21}' })))
    .then((results) => console.log(results.map((result) => result.content).join(" ")));`;
const PRINTED = '42 {"n":21}\n';

beforeAll(async () => {
  // Only this platform's addon is real. The others are there for npm to pass over.
  writeFiles(addons, Object.fromEntries(platforms.map((name) => [`toolbay.${name}.node`, "another platform's"])));
  copyFileSync(join(root, `toolbay.${here}.node`), join(addons, `toolbay.${here}.node`));
  await succeed(process.execPath, ["scripts/release.mjs", addons, tarballs], root);

  const tarball = (name: string) => `file:${join(tarballs, `${name}-${version}.tgz`)}`;
  const overrides = Object.fromEntries(platforms.map((name) => [`toolbay-${name}`, tarball(`toolbay-${name}`)]));
  writeFiles(app, { "package.json": { dependencies: { toolbay: tarball("toolbay") }, overrides }, "app.mjs": MAIN });
  copyFileSync(join(root, "guests/echo.wasm"), join(app, "echo.wasm"));
  await succeed("npm", ["install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]);
}, 1_200_000);

afterAll(() => rmSync(base, { recursive: true, force: true }));

describe("a release", () => {
  test("has a main package with no addon or script, which asks for every platform at its own version", () => {
    const { optionalDependencies, scripts } = manifestIn(installed("toolbay"));
    const { esbuild } = manifestIn(root).devDependencies;
    const bundlers = Object.fromEntries(platforms.map((name) => [`@esbuild/${name.split("-", 2).join("-")}`, esbuild]));
    const ours = Object.fromEntries(platforms.map((name) => [`toolbay-${name}`, version]));
    expect(optionalDependencies).toEqual({ ...bundlers, ...ours });
    expect(scripts).toBeUndefined();
    expect(readdirSync(installed("toolbay")).filter((name) => name.endsWith(".node"))).toEqual([]);
    expect(manifestIn(root).optionalDependencies).toEqual(bundlers);
  });

  test("installs only this platform's package, which may be published", () => {
    // An older npm takes no notice of the C library.
    const ours = `toolbay-${process.platform}-${process.arch}`;
    expect(readdirSync(installed()).filter((name) => name.startsWith("toolbay-") && !name.startsWith(ours))).toEqual(
      [],
    );
    expect(manifestIn(installed(`toolbay-${here}`))).toMatchObject({ version, license: "MIT" });
    expect(manifestIn(installed(`toolbay-${here}`))).not.toHaveProperty("private");
  });

  test("runs a JavaScript and a wasm tool", async () => {
    expect(await succeed(process.execPath, ["app.mjs"])).toBe(PRINTED);
  });

  test("lets a child of nodeEnv load the addon through the app's copy", async () => {
    const library = writeFiles(scratchFolder(), {
      "package/package.json": {
        name: "nested",
        version: "1.0.0",
        type: "module",
        exports: { "./runtime": "./runtime.js" },
        peerDependencies: { toolbay: "*" },
      },
      "package/runtime.js": `import { createRuntime, tool } from "toolbay";
        export const outer = tool({ name: "outer", async execute() {
          const inner = createRuntime({ tools: [tool({ name: "pid", execute: () => process.pid })] });
          return (await inner.call({ name: "pid" })).value;
        } });`,
    });
    execFileSync("tar", ["-czf", "nested.tgz", "package"], { cwd: library });
    const source = `import { bindTool, createRuntime, nodeEnv } from "toolbay";
      const env = nodeEnv({ workspace: ".", packages: { nested: ${JSON.stringify(join(library, "nested.tgz"))} } });
      const outer = bindTool({ name: "outer" }, { package: "nested", version: "1.0.0", entry: "./runtime", export: "outer" });
      const runtime = createRuntime({ tools: [outer({ env })] });
      const { value, error } = await runtime.call({ name: "outer" });
      console.log(error ?? (Number.isInteger(value) && value !== process.pid));
      await runtime.close();`;
    writeFileSync(join(app, "child.mjs"), source);
    expect(await succeed(process.execPath, ["child.mjs"])).toBe("true\n");
  });

  test("is not packed while a platform's addon is missing", async () => {
    const empty = scratchFolder();
    const { code, stderr } = await exec(process.execPath, ["scripts/release.mjs", empty, empty]);
    expect([code, stderr, readdirSync(empty)]).toEqual([1, expect.stringContaining("toolbay.darwin-arm64.node"), []]);
  });

  test("is built by the workflow, and looked for by the loader, for each platform in npm/", () => {
    const workflow = readFileSync(join(root, ".github/workflows/release.yml"), "utf8");
    expect([...workflow.matchAll(/\{ platform: ([\w-]+)/g)].map(([, name]) => name).sort()).toEqual(platforms);
    const loader = readFileSync(join(root, "js/native/addon.ts"), "utf8");
    expect(loader.match(/(?<=require\.resolve\("toolbay-)[\w-]+/g)).toEqual(platforms);
  });

  test("is built with the Rust that the crates ask for, and published with no secret", () => {
    const workflow = readFileSync(join(root, ".github/workflows/release.yml"), "utf8");
    const [, rust] = /^rust-version = (".*")/m.exec(readFileSync(join(root, "Cargo.toml"), "utf8")) ?? [];
    expect(workflow).toContain(`RUST_VERSION: ${rust}`);
    expect(workflow).not.toMatch(/\bstable\b|secrets\./);
  });
});

describe("the loader", () => {
  const failure = async (...args: string[]) => {
    const { code, stderr } = await exec(process.execPath, args, { cwd: app });
    expect([code, stderr]).toEqual([1, expect.stringContaining("addon_unavailable")]);
    return stderr;
  };

  test("refuses a platform package of another version", async () => {
    const folder = installed(`toolbay-${here}`);
    const manifest = manifestIn(folder);
    onTestFinished(() => void writeFiles(folder, { "package.json": manifest }));
    writeFiles(folder, { "package.json": { ...manifest, version: "0.0.1" } });
    expect(await failure("app.mjs")).toContain(`toolbay-${here} is version 0.0.1, but toolbay is ${version}.`);
  });

  test("names the platform package that was left out", async () => {
    for (const name of readdirSync(installed()).filter((name) => name.startsWith("toolbay-"))) {
      renameSync(installed(name), join(base, name));
      onTestFinished(() => renameSync(join(base, name), installed(name)));
    }
    expect(await failure("app.mjs")).toMatch(new RegExp(`toolbay-${here}.*optional dependencies`));
  });

  test("names the bundler's package, if that was left out", async () => {
    renameSync(installed("@esbuild"), join(base, "@esbuild"));
    onTestFinished(() => renameSync(join(base, "@esbuild"), installed("@esbuild")));
    const load = 'import { loadSandboxed } from "toolbay"; await loadSandboxed("./theirs.mjs");';
    writeFiles(app, { "load.mjs": load, "theirs.mjs": "" });
    const { stderr } = await exec(process.execPath, ["load.mjs"], { cwd: app });
    expect(stderr).toMatch(/@esbuild\/\S+ is missing.*optional dependencies/);
  });

  test("lists the platforms that there are, on one that has no binary", async () => {
    const elsewhere = 'data:text/javascript,Object.defineProperty(process, "arch", { value: "riscv64" })';
    expect(await failure("--import", elsewhere, "app.mjs")).toContain(
      `no native binary for ${process.platform}-riscv64, only for ${platforms.join(", ")}.`,
    );
  });
});

describe("an esbuild bundle", () => {
  const documented =
    /^npx esbuild (.*)$/m.exec(readFileSync(join(root, "docs/guides/production.md"), "utf8"))?.[1] ?? "";
  const bundle = (args: string) => succeed(join(root, "node_modules/.bin/esbuild"), args.split(" "));

  test.each([
    ["out/app.mjs", documented],
    ["out/app.cjs", documented.replace("=esm", "=cjs").replace("out/app.mjs", "out/app.cjs")],
  ])("runs from %s, made as the docs say", async (output, args) => {
    await bundle(args);
    expect(await succeed(process.execPath, [output])).toBe(PRINTED);
  });

  test("that has Toolbay inside it says to mark it as external", async () => {
    await bundle(documented.replace(" --external:toolbay", ""));
    expect((await exec(process.execPath, ["out/app.mjs"], { cwd: app })).stderr).toContain("mark toolbay as external");
  });
});
