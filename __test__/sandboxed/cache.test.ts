// Builds that are kept: in the cache, and in a file.

import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { loadComponent } from "toolbay";
import { afterEach, expect, test, vi } from "vitest";
import { toolbayBuild } from "../support/library.js";
import { scratchFolder, script, writeFiles } from "../support/runtime.js";
import { giving, link, project, valueFrom } from "../support/sandboxed.js";

afterEach(() => vi.unstubAllEnvs());

/** The top level runs only when it is built, so the time tells one build from another. */
const STAMPED = giving("builtAt", "const builtAt = Date.now();");

test("a second process takes the build from the cache, and starts no bundler", async () => {
  const file = join(project({ "tools.ts": STAMPED }), "tools.ts");
  const builtAt = await valueFrom(file);
  const { stdout, stderr } = await script(`
    import { subscribe } from "node:diagnostics_channel";
    import { createRuntime, loadSandboxed } from "toolbay";
    let children = 0;
    subscribe("child_process", () => children++);
    const { value } = await createRuntime({ tools: Object.values(await loadSandboxed(${JSON.stringify(file)})) }).call({ name: "value" });
    console.log(value, children);`);
  expect(stdout, stderr).toBe(`${builtAt} 0\n`);
});

test("an edit to any file is noticed, and so is an import that leads elsewhere", async () => {
  const folder = project({
    "package.json": { type: "module", dependencies: { dep: "*" } },
    "src/tools.ts": giving("own + dep", 'import own from "./own"; import dep from "dep";'),
    "src/own/index.ts": 'export default "a";',
    "src/aliased.ts": 'export default "5";',
    "node_modules/.store/node_modules/one/package.json": { type: "module", exports: "./1.js" },
    "node_modules/.store/node_modules/one/1.js": 'export default "1";',
    "node_modules/.store/node_modules/one/2.js": 'export default "2";',
    "node_modules/.store/node_modules/two/index.js": 'export default "3";',
  });
  const store = join(folder, "node_modules/.store/node_modules");
  link(folder, "node_modules/dep", join(store, "one"));
  const after = (change: () => void) => {
    change();
    return valueFrom(join(folder, "src/tools.ts"));
  };
  const keepingSizeAndTime = () => {
    const path = join(folder, "src/own/index.ts");
    const { atime, mtime } = statSync(path);
    writeFileSync(path, 'export default "b";');
    utimesSync(path, atime, mtime);
  };
  const relink = () => {
    rmSync(join(folder, "node_modules/dep"));
    link(folder, "node_modules/dep", join(store, "two"));
  };
  const writing = (files: Parameters<typeof writeFiles>[1]) => () => writeFiles(folder, files);

  expect(await after(() => {})).toBe("a1");
  expect(await after(keepingSizeAndTime)).toBe("b1");
  expect(await after(writing({ "src/own.ts": 'export default "c";' }))).toBe("c1");
  expect(await after(writing({ "node_modules/dep/package.json": { type: "module", exports: "./2.js" } }))).toBe("c2");
  expect(await after(relink)).toBe("c3");
  expect(await after(writing({ "src/node_modules/dep/index.js": 'export default "4";' }))).toBe("c4");
  expect(await after(writing({ "tsconfig.json": { compilerOptions: { paths: { dep: ["./src/aliased.ts"] } } } }))).toBe(
    "c5",
  );
});

test("a damaged entry is built again, and a cache that others can write is not used", async () => {
  const [file, cache] = [join(project({ "tools.ts": STAMPED }), "tools.ts"), scratchFolder()];
  vi.stubEnv("TOOLBAY_CACHE_DIR", cache);
  const first = await valueFrom(file);
  expect(await valueFrom(file)).toBe(first);

  const entry = join(cache, "modules", readdirSync(join(cache, "modules"))[0]);
  const bytes = readFileSync(entry);
  bytes[bytes.length - 1000] ^= 1;
  writeFileSync(entry, bytes);
  const second = await valueFrom(file);
  expect(second).not.toBe(first);
  expect(await valueFrom(file)).toBe(second);

  chmodSync(join(cache, "modules"), 0o777);
  expect(await valueFrom(file)).not.toBe(second);
});

test("the cache keeps the newest 512 MiB", async () => {
  const cache = scratchFolder();
  vi.stubEnv("TOOLBAY_CACHE_DIR", cache);
  mkdirSync(join(cache, "modules"), { mode: 0o700 });
  for (const [time, name] of ["older", "newer"].entries()) {
    const entry = join(cache, "modules", name);
    writeFileSync(entry, "");
    truncateSync(entry, 300 * 2 ** 20);
    utimesSync(entry, time, time);
  }
  await valueFrom(join(project({ "tools.ts": STAMPED }), "tools.ts"));
  expect(readdirSync(join(cache, "modules"))).toEqual([expect.stringMatching(/^[\da-f]{64}$/), "newer"]);
});

test("with no cache to write, a module still loads, and a file built ahead of time needs no source", async () => {
  const [folder, out] = [project({ "tools.ts": giving("1") }), join(scratchFolder(), "new/tools.wasm")];
  const { stdout } = await toolbayBuild("--wasm", join(folder, "tools.ts"), "--out", out, "--json");
  expect(JSON.parse(stdout)).toEqual({ file: out, exports: ["value"] });
  vi.stubEnv("TOOLBAY_CACHE_DIR", join(out, "beneath a file"));
  expect(await valueFrom(join(folder, "tools.ts"))).toBe(1);
  rmSync(folder, { recursive: true });
  expect(await valueFrom(out)).toBe(1);
  await expect(loadComponent(out)).rejects.toThrow(/Use loadSandboxed/);
});

test.each([
  [["--wasm", "tools.ts"], 2, "Give both"],
  [["--wasm", "tools.ts", "--out", "tools.ts"], 2, "ends in .wasm"],
  [["--wasm", "missing.ts", "--out", "missing.wasm"], 1, "There is no file"],
])("toolbay build %j fails", async (args, code, message) => {
  expect(await toolbayBuild(...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
});
