// What a sandboxed JavaScript tool costs: to call, to load, to keep in flight and to compute with.
//
// The exit code is 1 if a figure misses its target.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { bindTool, createRuntime, loadSandboxed, nodeEnv } from "toolbay";
import { median, printRace, race } from "./measure.mjs";
import { installPeers } from "./peers/install.mjs";

const SLUGIFY = fileURLToPath(new URL("./javascript/slugify.ts", import.meta.url));
const COMPUTE = new URL("./javascript/compute.mjs", import.meta.url);
const REQUEST = { name: "slugify", arguments: '{"text":"Hello, World"}' };
const SLUG = "hello-world";
const IN_FLIGHT = 100;

function report(figure, value, unit, isMet = true) {
  console.log(`  ${figure.padEnd(52)}${value.toFixed(2).padStart(9)} ${unit}${isMet ? "" : "  MISSED"}`);
  if (!isMet) process.exitCode = 1;
}

async function sandboxed(file) {
  const runtime = createRuntime({ tools: Object.values(await loadSandboxed(file)).map((factory) => factory()) });
  await runtime.ready();
  return runtime;
}

/** The same tool, in a child process that is reused. */
async function inNodeEnv(workspace) {
  const { transform } = await import("esbuild");
  const { code } = await transform(readFileSync(SLUGIFY, "utf8"), { loader: "ts" });
  const located = code.replace(/(?<=from )"(.+)"/g, (_, name) => JSON.stringify(import.meta.resolve(name)));
  writeFileSync(join(workspace, "index.js"), located);
  writeFileSync(join(workspace, "package.json"), JSON.stringify({ name: "slug", version: "1.0.0", type: "module" }));
  const input = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };
  const source = { package: "slug", version: "1.0.0", entry: ".", export: "slugify" };
  const slugify = bindTool({ name: "slugify", input }, source, { from: workspace });
  const runtime = createRuntime({ tools: [slugify({ env: nodeEnv({ workspace }) })] });
  await runtime.ready();
  return runtime;
}

async function calls(folder) {
  installPeers();
  const { run } = await import("./peers/run.mjs");
  const [sandbox, child] = [await sandboxed(SLUGIFY), await inNodeEnv(folder)];
  const read = ({ value }) => value;
  const contenders = {
    "wasmEnv: a fresh instance": { run: () => sandbox.call(REQUEST), read },
    "nodeEnv: a process that is reused": { run: () => child.call(REQUEST), read },
    "Vercel's run: a script that returns a constant": { run: () => run({ source: `return "${SLUG}";` }), read },
  };
  const times = await race(contenders, SLUG);
  await Promise.all([sandbox.close(), child.close()]);
  printRace("A small Zod tool, awaited", times);
  const [ours, node, vercel] = Object.values(times);
  report("Target: under 0.5 ms", ours / 1000, "ms", ours < 500);
  report("Target: faster than nodeEnv", node / ours, "x", ours < node);
  report("Target: 15x faster than run", vercel / ours, "x", vercel / ours >= 15);
}

/** Each has a process of its own, so that only the disk is shared. */
function loadsAndMemory(folder) {
  const env = { ...process.env, TOOLBAY_CACHE_DIR: join(folder, "cache") };
  const measure = (what) => JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), what], { env }));
  const cold = measure("firstResult");
  const cached = median(Array.from({ length: 7 }, () => measure("firstResult")));
  console.log("\nFrom a .ts file to its first result");
  report("With an empty cache (target: under 5,000)", cold, "ms", cold < 5000);
  report("From the cache (target: under 100)", cached, "ms", cached < 100);
  if (process.platform !== "linux") return;
  const { Rss, Pss } = measure("memoryPerCall");
  console.log(`\n${IN_FLIGHT} calls in flight`);
  report("Memory for each, as PSS (target: under 3)", Pss, "MiB", Pss < 3);
  report("As RSS, which counts shared pages for each call", Rss, "MiB");
}

/** In MiB. */
function memory() {
  const totals = readFileSync("/proc/self/smaps_rollup", "utf8").matchAll(/^(Rss|Pss): +(\d+)/gm);
  return Object.fromEntries([...totals].map(([, kind, kB]) => [kind, kB / 1024]));
}

const inOwnProcess = {
  async firstResult() {
    const start = performance.now();
    assert.equal((await (await sandboxed(SLUGIFY)).call(REQUEST)).value, SLUG);
    return performance.now() - start;
  },

  async memoryPerCall() {
    const runtime = await sandboxed(SLUGIFY);
    await runtime.call(REQUEST);
    const before = memory();
    const request = { name: "slugify", arguments: { text: "Hello, World", waitMs: 2000 } };
    const results = Promise.all(Array.from({ length: IN_FLIGHT }, () => runtime.call(request)));
    await sleep(1500);
    const during = memory();
    for (const { value } of await results) assert.equal(value, SLUG);
    return Object.fromEntries(Object.keys(before).map((kind) => [kind, (during[kind] - before[kind]) / IN_FLIGHT]));
  },
};

async function computing() {
  const { compute, JOBS } = await import(COMPUTE);
  const [host, sandbox] = [createRuntime({ tools: [compute()] }), await sandboxed(COMPUTE)];
  for (const [job, work] of Object.entries(JOBS)) {
    const on = (runtime) => ({
      run: () => runtime.call({ name: "compute", arguments: { job } }),
      read: ({ value }) => value,
    });
    printRace(`A tool that computes: ${job}`, await race({ "hostEnv: V8": on(host), wasmEnv: on(sandbox) }, work()));
  }
  await Promise.all([host.close(), sandbox.close()]);
}

if (process.argv[2]) {
  console.log(JSON.stringify(await inOwnProcess[process.argv[2]]()));
} else {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-bench-"));
  try {
    await calls(folder);
    loadsAndMemory(folder);
    await computing();
  } finally {
    rmSync(folder, { recursive: true });
  }
}
