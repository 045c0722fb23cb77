// Uses the packed library as a stranger would, from an empty project.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";
import { build } from "esbuild";

const NAME = "packaged-tools-example";
const library = fileURLToPath(new URL("..", import.meta.url));
const { resolve } = createRequire(import.meta.url);
const base = mkdtempSync(join(tmpdir(), "fresh consumer é-"));
const [app, workspace] = [join(base, "app"), join(base, "workspace")];
let tarball = "";

function node(cwd, ...args) {
  // `npm test` leaves variables that would point npm back at the library.
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_config_local_prefix$/i.test(name));
  const env = { ...Object.fromEntries(inherited), TOOLBAY_CACHE_DIR: join(base, "cache") };
  try {
    return execFileSync(process.execPath, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
  } catch (error) {
    assert.fail(`${args.join(" ")}\n${error.stdout}${error.stderr}`);
  }
}

const npm = (cwd, ...args) => node(cwd, process.env.npm_execpath ?? assert.fail("Run this as npm test."), ...args);
const pack = (folder) => join(base, npm(folder, "pack", "--pack-destination", base).trim().split("\n").at(-1));

/** Packs a copy of the installed Toolbay without its scripts, which would build a checkout again. */
function packToolbay() {
  const [installed, copy] = [dirname(resolve("toolbay/package.json")), join(base, "toolbay")];
  for (const name of readdirSync(installed).filter((name) => name === "dist" || name.endsWith(".node"))) {
    cpSync(join(installed, name), join(copy, name), { recursive: true, dereference: true });
  }
  const manifest = JSON.parse(readFileSync(join(installed, "package.json"), "utf8"));
  writeFileSync(join(copy, "package.json"), JSON.stringify({ ...manifest, scripts: {} }));
  return pack(copy);
}

before(() => {
  tarball = pack(library);
  cpSync(join(library, "test/consumer"), app, { recursive: true });
  writeFileSync(join(app, "package.json"), "{}");
  npm(app, "install", "--prefer-offline", "--no-audit", "--no-fund", packToolbay(), tarball, "@types/node@20");
  mkdirSync(workspace);
  writeFileSync(join(workspace, "note.txt"), "Héllo");
});

after(() => rmSync(base, { recursive: true, force: true }));

test("a consumer type-checks", () => {
  node(app, resolve("typescript/bin/tsc"), "--strict", "--module", "nodenext", "--types", "node", "app.mts");
});

test("a bundle for a browser holds no implementation and no Node module", async () => {
  const { outputFiles, metafile } = await build({
    stdin: { contents: `import { readText } from "${NAME}"; globalThis.tool = readText();`, resolveDir: app },
    absWorkingDir: app,
    bundle: true,
    platform: "browser",
    metafile: true,
    write: false,
    logLevel: "error",
  });
  const others = Object.keys(metafile.inputs).filter((path) => !path.includes("toolbay/dist/define/"));
  assert.deepEqual(others, [`node_modules/${NAME}/dist/index.js`, "<stdin>"]);
  assert.doesNotMatch(outputFiles[0].text, /node:|readFile/);
  const page = {};
  runInNewContext(outputFiles[0].text, page);
  assert.equal(page.tool.name, "read_text");
});

test("the tool runs in the app's process, in nodeEnv and in wasmEnv", () => {
  node(app, "app.mjs", workspace, tarball);
});

test("it also does when the library has a copy of Toolbay to itself", () => {
  const installed = join(app, "node_modules", NAME);
  cpSync(join(app, "node_modules/toolbay"), join(installed, "node_modules/toolbay"), { recursive: true });
  const [theirs, ours] = [installed, app].map((from) => resolve("toolbay/define", { paths: [from] }));
  assert.notEqual(theirs, ours);
  node(app, "app.mjs", workspace, tarball);
});
