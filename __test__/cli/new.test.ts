import { exec } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { loadComponent, loadSandboxed, type ToolEntry } from "toolbay";
import { expect, test } from "vitest";
import { cannotBuild, cli, folder, runtimeWith } from "../support/wasm.js";

const BUILD_MS = 600_000;
const shell = promisify(exec);

function create(lang: string, name: string) {
  const { stdout } = cli("new", "--lang", lang, join(folder(), name), "--json");
  return JSON.parse(stdout) as { name: string; directory: string; setup: string[]; build: string; component: string };
}

async function expectToCountWords(tool: ToolEntry) {
  const runtime = runtimeWith({ tools: [tool] });
  const call = (input: object) => runtime.call({ name: "word_count", arguments: input });
  expect(await call({ text: "one two three" })).toMatchObject({ status: "ok", value: { words: 3 } });
  expect((await call({})).error?.code).toBe("invalid_input");
}

test.skipIf(cannotBuild("rust"))("the Rust guest builds and runs as it is", { timeout: BUILD_MS }, async () => {
  const { directory, build, component } = create("rust", "Word count");
  // Its dependencies are built once, for every run of this test.
  const target = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "toolbay", "guest-target", "new");
  const { stderr } = await shell(build, { cwd: directory, env: { ...process.env, CARGO_TARGET_DIR: target } });
  expect(stderr).not.toContain("warning");
  await expectToCountWords(await loadComponent(join(target, relative(join(directory, "target"), component))));
});

test.skipIf(cannotBuild("python"))("the Python guest builds and runs as it is", { timeout: BUILD_MS }, async () => {
  const { directory, setup, build, component } = create("python", "word-count");
  for (const command of [...setup, build]) await shell(command, { cwd: directory });
  await expectToCountWords(await loadComponent(component));
});

test("the TypeScript guest builds and runs as it is", { timeout: BUILD_MS }, async () => {
  const { directory, setup, build, component } = create("typescript", "word-count");
  // `npm test` leaves a variable that would point npm back at the checkout.
  const env = { ...process.env, npm_config_local_prefix: undefined, npm_config_prefer_offline: "true" };
  for (const command of [...setup, build]) await shell(command, { cwd: directory, env });
  for (const source of [component, directory]) await expectToCountWords((await loadSandboxed(source)).countWords);
});

test("prints the next steps, which the project's README repeats", () => {
  const directory = folder();
  const { status, stdout } = cli("new", "--lang", "rust", directory);
  const build = "cargo build --release --target wasm32-wasip2";
  expect(status).toBe(0);
  expect(stdout).toContain(build);
  expect(readFileSync(join(directory, "README.md"), "utf8")).toContain(build);
  expect(readdirSync(directory)).toEqual([".gitignore", "Cargo.toml", "README.md", "crates", "src", "wit"]);
});

test.each([
  ["nested/2fa-check", "tool_2fa_check"],
  ['a"$(b)', "a_b"],
  ["工具", "my_tool"],
])("the folder %j gives the name %j", (path, name) => {
  expect(create("python", path).name).toBe(name);
});

test("writes nothing into a folder that is in use, or for an unknown language", () => {
  const directory = folder();
  writeFileSync(join(directory, "app.py"), "mine");
  for (const taken of [directory, join(directory, "app.py")]) {
    const refusal = { status: 1, stderr: expect.stringContaining("already exists") };
    expect(cli("new", "--lang", "python", taken)).toMatchObject(refusal);
  }
  expect(readdirSync(directory)).toEqual(["app.py"]);
  for (const lang of [[], ["--lang", "go"]]) {
    const refusal = { status: 2, stderr: expect.stringContaining("--lang rust or --lang python") };
    expect(cli("new", ...lang, join(directory, "new"))).toMatchObject(refusal);
  }
  expect(existsSync(join(directory, "new"))).toBe(false);
});
