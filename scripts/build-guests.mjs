// Builds the wasm guests of the tests and examples.
//
//   node scripts/build-guests.mjs [rust|python]
//
// Rust guests are small, and are checked in beside their source; they need `rustup target add wasm32-wasip2`.
// Python guests are not, and go to the cache folder; they need Python 3.10 or later.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "toolbay");
const COMPONENTIZE_PY = "0.25.1";

const guestTarget = join(cache, "guest-target");

const rustGuests = {
  guests: ["clerk", "echo", "fickle", "finisher", "probe", "typed"],
  "examples/guests/countdown": ["countdown"],
  "examples/support-desk/guest": ["redact"],
};

const pythonGuests = {
  wordCount: { source: "examples/guests/word-count", flags: [] },
  wordCountStubbed: { source: "examples/guests/word-count", flags: ["--stub-wasi"] },
};

/** @type {(command: string, args: string[], options?: import("node:child_process").ExecFileSyncOptions) => void} */
function run(command, args, options) {
  execFileSync(command, args, { stdio: ["ignore", 2, 2], ...options });
}

function buildRust() {
  for (const folder of Object.keys(rustGuests)) run("cargo", ["fetch", "--quiet"], { cwd: join(root, folder) });
  // Panic messages hold source paths, which must not depend on the machine.
  const registries = join(process.env.CARGO_HOME || join(homedir(), ".cargo"), "registry", "src");
  const prefixes = [root, ...readdirSync(registries).map((registry) => join(registries, registry))];
  const flags = prefixes.map((prefix) => `--remap-path-prefix=${prefix}=`);
  const env = { ...process.env, CARGO_TARGET_DIR: guestTarget, CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f") };
  for (const [folder, names] of Object.entries(rustGuests)) {
    run("cargo", ["build", "--quiet", "--release", "--target", "wasm32-wasip2"], { cwd: join(root, folder), env });
    for (const name of names) {
      copyFileSync(join(guestTarget, "wasm32-wasip2/release", `${name}.wasm`), join(root, folder, `${name}.wasm`));
      console.log(`${folder}/${name}.wasm`);
    }
  }
}

/** The path of componentize-py, which is installed into a venv of its own on first use. */
function componentizePy() {
  const venv = join(cache, `componentize-py-${COMPONENTIZE_PY}`);
  const programs = join(venv, process.platform === "win32" ? "Scripts" : "bin");
  const installed = join(venv, "installed");
  if (!existsSync(installed)) {
    run(process.platform === "win32" ? "python" : "python3", ["-m", "venv", venv]);
    run(join(programs, "python"), ["-m", "pip", "install", "--quiet", `componentize-py==${COMPONENTIZE_PY}`]);
    writeFileSync(installed, "");
  }
  return join(programs, "componentize-py");
}

/**
 * The path of a Python guest, which is built unless this very source has been before.
 * @param {keyof typeof pythonGuests} name
 */
export function pythonGuest(name) {
  const { source, flags } = pythonGuests[name];
  const inputs = [join(source, "app.py"), "wit/tool.wit"].map((file) => readFileSync(join(root, file), "utf8"));
  const digest = createHash("sha256").update(JSON.stringify([COMPONENTIZE_PY, flags, inputs]));
  const built = join(cache, "python-guests", `${name}-${digest.digest("hex").slice(0, 16)}.wasm`);
  if (!existsSync(built)) {
    mkdirSync(join(cache, "python-guests"), { recursive: true });
    const partial = `${built}.${process.pid}`;
    const world = ["-d", join(root, "wit"), "-w", "tool"];
    run(componentizePy(), ["--quiet", ...world, "componentize", ...flags, "app", "-o", partial], {
      cwd: join(root, source),
    });
    renameSync(partial, built);
  }
  return built;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const only = process.argv[2];
  if (only !== undefined && only !== "rust" && only !== "python") {
    console.error("Usage: node scripts/build-guests.mjs [rust|python]");
    process.exit(2);
  }
  if (only !== "python") buildRust();
  if (only !== "rust") console.log(`${pythonGuest("wordCount")}\n${pythonGuest("wordCountStubbed")}`);
}
