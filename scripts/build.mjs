// Builds whatever is missing or stale: npm's dependencies, the addon and dist/. It needs only Node and Rust.
//
// A git install runs this as `postprepare`. npm 12 warns of any dependency that has a `prepare`, even in a built tarball.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { cargo, root, run, targetDir } from "./toolchain.mjs";

/** @param {string} path */
const modified = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** @param {string} folder */
const within = (folder) =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" }).map((file) => join(folder, file));

function installDependencies() {
  // As `postprepare`, this runs inside an install that has just done so.
  const installing = process.env.npm_lifecycle_event === "postprepare";
  const stale = !installing && modified("node_modules/.package-lock.json") < modified("package-lock.json");
  if (stale || !modified("node_modules/rolldown")) {
    // npm would warn of the packages that only tests load, some of which ask for a newer Node than they need there.
    run("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"], {
      shell: process.platform === "win32",
    });
  }
}

/**
 * A digest of all that the addon is built from.
 * @param {string} compiler
 */
function fingerprint(compiler) {
  const settings = Object.entries(process.env).filter(([name]) =>
    /^(RUSTFLAGS|TOOLBAY_UNOPTIMISED|CARGO_(BUILD|PROFILE|ENCODED)_)/.test(name),
  );
  const hash = createHash("sha256").update(JSON.stringify([compiler, settings.sort()]));
  const sources = ["crates", "wit"].flatMap(within).filter((file) => !/[\\/](target|tests|examples)[\\/]/.test(file));
  for (const file of ["Cargo.toml", "Cargo.lock", "scripts/unoptimised.toml", ...sources.sort()]) {
    if (statSync(join(root, file)).isFile()) hash.update(`\0${file}\0`).update(readFileSync(join(root, file)));
  }
  return hash.digest("hex");
}

/**
 * Cargo goes by files' times, and would take minutes over a fresh clone of sources that it has built already.
 * @param {string} compiler
 */
function builtLibrary(compiler) {
  const kept = join(targetDir, "addon", fingerprint(compiler));
  if (existsSync(kept)) return kept;
  if (!existsSync(join(targetDir, "release")))
    console.error(`The first build takes some minutes. Its cache is ${targetDir}.`);
  cargo("build");
  const library =
    { darwin: "libtoolbay_node.dylib", win32: "toolbay_node.dll" }[String(process.platform)] ?? "libtoolbay_node.so";
  rmSync(dirname(kept), { recursive: true, force: true });
  mkdirSync(dirname(kept));
  copyFileSync(join(targetDir, "release", library), `${kept}.new`);
  renameSync(`${kept}.new`, kept);
  return kept;
}

function buildAddon() {
  const compiler = spawnSync("rustc", ["-vV"], { encoding: "utf8" }).stdout ?? "";
  const built = builtLibrary(compiler);
  const abi = /^host: .*-(gnu|musl|msvc)/m.exec(compiler)?.[1];
  const addon = join(root, `toolbay.${[process.platform, process.arch, abi].filter(Boolean).join("-")}.node`);
  if (existsSync(addon) && readFileSync(addon).equals(readFileSync(built))) return;
  // Writing over a library that a running process has loaded would crash that process.
  copyFileSync(built, `${addon}.new`);
  renameSync(`${addon}.new`, addon);
}

/** @param {string[]} args */
function compile(...args) {
  run(process.execPath, [join(root, "node_modules/typescript/bin/tsc"), "--project", ...args]);
}

function buildJavaScript() {
  const engine = ["guests/javascript/engine.wasm", "scripts/bundle-engine.mjs", ...within("guests/javascript/js")];
  const sources = [...within("js"), "scripts/bundle-page.mjs", ...engine];
  const bin = "dist/cli/bin.js";
  const built = Math.min(modified(bin), modified("dist/page/main.js"));
  if (["js", "tsconfig.build.json", "scripts/bundle.mjs", ...sources].every((source) => modified(source) < built))
    return;
  rmSync(join(root, "dist"), { recursive: true, force: true });
  compile("tsconfig.build.json", "--emitDeclarationOnly");
  run(process.execPath, [join(root, "scripts/bundle.mjs")]);
  chmodSync(join(root, bin), 0o755);
}

installDependencies();
buildAddon();
buildJavaScript();
