// Runs the project's tools, the same way for every script. As a command, it runs cargo: `toolchain.mjs clippy`.

import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

/** Outside the checkout, so that a fresh clone or a git install doesn't compile wasmtime again. */
export const targetDir = resolve(
  root,
  process.env.CARGO_TARGET_DIR || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "toolbay", "target"),
);

const UNOPTIMISED = "scripts/unoptimised.toml";

/**
 * Runs a program in the checkout, and exits as it did if it fails. Its output goes to stderr, so that a script's own
 * stdout stays clean, as `npm pack --json` needs.
 * @param {string} program
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function run(program, args, options = {}) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: ["ignore", 2, 2], ...options });
  if (error) {
    const advice = program === "cargo" ? " Building Toolbay takes Rust 1.95 or later: see https://rustup.rs" : "";
    console.error(`Could not run ${program}: ${error.message}.${advice}`);
  }
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * Always the whole workspace, in one profile: any other choice changes features, and rebuilds the dependencies.
 * @param {string} command
 * @param {string[]} [args]
 * @param {import("node:child_process").SpawnSyncOptions} [options]
 */
export function cargo(command, args = [], options = {}) {
  claimCache();
  const env = { ...process.env, CARGO_TARGET_DIR: targetDir };
  const config = process.env.TOOLBAY_UNOPTIMISED ? ["--config", UNOPTIMISED] : [];
  run("cargo", [command, "--release", "--workspace", "--locked", ...config, ...args], { env, ...options });
}

/** Cargo tells checkouts apart only by their files' times, so it could take another's build of our crates for this one's. */
function claimCache() {
  const stamp = join(targetDir, "last-checkout");
  mkdirSync(targetDir, { recursive: true });
  writeFileSync(stamp, "", { flag: "a" });
  if (readFileSync(stamp, "utf8") === root) return;
  const now = new Date();
  for (const name of readdirSync(join(root, "crates"))) utimesSync(join(root, "crates", name, "src/lib.rs"), now, now);
  writeFileSync(stamp, root);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [command = "build", ...args] = process.argv.slice(2);
  cargo(command, args, { stdio: "inherit" });
}
