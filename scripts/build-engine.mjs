// Builds guests/javascript/engine.wasm, and records what it was built from so that a test can tell when it is stale.
//
//   node scripts/build-engine.mjs
//
// It needs `rustup target add wasm32-wasip2`, and Debian's clang-19, llvm-19 and wasi-libc.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { notices } from "./notices.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const FOLDER = "guests/javascript";
const TARGET = "wasm32-wasip2";

export const RECORD = join(root, FOLDER, "engine.sha256");

/** The engine and all that it is built from, as `sha256sum` lists them. */
export function digests() {
  const sources = readdirSync(join(root, FOLDER, "src")).map((file) => `src/${file}`);
  const own = ["engine.wasm", "engine.wit", "Cargo.toml", "Cargo.lock", ...sources.sort()];
  const shared = ["wit/tool.wit", "wit/deps/toolbay/toolbay.wit", "scripts/build-engine.mjs"];
  const digest = (/** @type {string} */ file) =>
    createHash("sha256")
      .update(readFileSync(join(root, file)))
      .digest("hex");
  return [...own.map((file) => `${FOLDER}/${file}`), ...shared].map((file) => `${digest(file)}  ${file}\n`).join("");
}

/** @type {(args: string[], env?: NodeJS.ProcessEnv) => string} */
function cargo(args, env) {
  const options = { cwd: join(root, FOLDER), env: { ...process.env, ...env }, maxBuffer: 2 ** 26 };
  return execFileSync("cargo", [...args, "--quiet"], { ...options, encoding: "utf8", stdio: ["ignore", "pipe", 2] });
}

function compile() {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "toolbay");
  const target = process.env.CARGO_TARGET_DIR || join(cache, "guest-target");
  // Panic messages hold source paths, which must not depend on the machine.
  const registries = join(process.env.CARGO_HOME || join(homedir(), ".cargo"), "registry", "src");
  const prefixes = [root, target, ...readdirSync(registries).map((registry) => join(registries, registry))];
  cargo(["build", "--release", "--target", TARGET], {
    CARGO_TARGET_DIR: target,
    CARGO_ENCODED_RUSTFLAGS: prefixes.map((prefix) => `--remap-path-prefix=${prefix}=`).join("\x1f"),
    RQUICKJS_SYS_NO_WASI_SDK: "1",
    CC_wasm32_wasip2: "clang-19",
    AR_wasm32_wasip2: "llvm-ar-19",
    CFLAGS_wasm32_wasip2: `-isystem /usr/include/wasm32-wasi -mbulk-memory -mnontrapping-fptoint -ffile-prefix-map=${target}=`,
  });
  copyFileSync(join(target, TARGET, "release/engine.wasm"), join(root, FOLDER, "engine.wasm"));
}

/** The licences of the crates that are linked in, and of the C code. */
function credits() {
  /** @type {{ name: string, version: string, license: string, manifest_path: string }[]} */
  const crates = JSON.parse(cargo(["metadata", "--format-version=1", `--filter-platform=${TARGET}`])).packages;
  const tree = cargo(["tree", "--edges=normal,no-proc-macro", "--prefix=none", `--target=${TARGET}`]).split("\n");
  const linked = crates
    .filter(({ name, version }) => name !== "engine" && tree.some((line) => line.startsWith(`${name} v${version}`)))
    .map(({ name, version, license, manifest_path }) => ({ name, version, license, folder: dirname(manifest_path) }));
  const quickjs = join(linked.find(({ name }) => name === "rquickjs-sys")?.folder ?? "", "quickjs");
  return notices("engine.wasm", [
    { name: "QuickJS-ng", license: "MIT", folder: quickjs },
    { name: "wasi-libc", license: "MIT, with parts under BSD-2-Clause and CC0", folder: "/usr/share/doc/wasi-libc" },
    { name: "The Rust standard library", license: "MIT OR Apache-2.0" },
    ...linked,
  ]);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  cargo(["fetch"]);
  compile();
  writeFileSync(join(root, FOLDER, "NOTICES.txt"), credits());
  writeFileSync(RECORD, digests());
}
