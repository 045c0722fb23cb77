// Runs one of this folder's targets on changed seeds, or on the one input in a file. See ../README.md.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { buildSync } from "esbuild";
import { Mutator } from "./mutate.mjs";

const TARGETS = [
  "runner",
  "caller",
  "values",
  "foreign",
  "openapi",
  "patterns",
  "redact",
  "script",
  "config",
  "queries",
  "requests",
  "turns",
];
/** An input that takes longer counts as a failure. */
const TIMEOUT_MS = 10_000;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "180" }, seed: { type: "string", default: `${Date.now() % 1e9}` } },
});
const [target, file] = positionals;
assert.ok(TARGETS.includes(target), `Name a target: ${TARGETS.join(", ")}.`);

// dist/ exports only the public API. The target is built two folders deep, as dist/chunks is, and so finds the addon.
const [source, built] = [`./${target}.mjs`, `../target/${target}.mjs`].map((path) => new URL(path, import.meta.url));
buildSync({
  entryPoints: [fileURLToPath(source)],
  outfile: fileURLToPath(built),
  bundle: true,
  packages: "external",
  format: "esm",
  platform: "node",
});
const { fuzz, close } = await import(built);

let input;
let runs = 0;

// Any failure ends up here, whether a target throws it or it escapes from the code under test.
process.on("uncaughtExceptionMonitor", () => {
  if (file || !input) return;
  const name = `crash-${target}-${values.seed}`;
  writeFileSync(new URL(`../${name}`, import.meta.url), input);
  console.error(`Run ${runs} failed. Its input is in fuzz/${name}.`);
});

async function attempt(bytes) {
  [input, runs] = [bytes, runs + 1];
  const start = performance.now();
  const timer = setTimeout(() => assert.fail("It hangs."), TIMEOUT_MS);
  await fuzz(bytes);
  clearTimeout(timer);
  assert.ok(performance.now() - start < TIMEOUT_MS, "It is too slow.");
}

if (file) {
  await attempt(readFileSync(file));
} else {
  const folder = new URL(`../seeds/${target}/`, import.meta.url);
  const seeds = readdirSync(folder).map((name) => readFileSync(new URL(name, folder), "utf8"));
  for (const seed of seeds) await attempt(Buffer.from(seed));
  const mutator = new Mutator(Number(values.seed), seeds);
  const end = performance.now() + Number(values.seconds) * 1000;
  while (performance.now() < end) await attempt(mutator.next());
  console.log(`${target}: nothing found in ${runs.toLocaleString("en")} runs, from seed ${values.seed}`);
}
await close?.();
