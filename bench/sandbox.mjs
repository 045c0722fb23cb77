// How promptly guests are stopped, how fairly they share the machine, and what the disk cache saves.
//
//   node bench/sandbox.mjs [--no-python]
//
// Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { component, createRuntime, tool } from "toolbay";
import { pythonGuest } from "../scripts/build-guests.mjs";

const DEADLINE_MS = 50;
const SPIN = { steps: [{ op: "spin" }] };

function guest(name, source, timeoutMs) {
  const input = { type: "object", additionalProperties: true };
  return tool({ name, description: "A guest.", input, implementation: component(source), timeoutMs });
}

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function sample(count, measure) {
  const values = [];
  for (let round = 0; round < count; round++) values.push(await measure(round));
  values.sort((a, b) => a - b);
  return { median: values[count >> 1], p99: values[Math.ceil(count * 0.99) - 1] };
}

const rows = [];
function report(figure, value, unit, target) {
  const met = !target || ("atMost" in target ? value <= target.atMost : value >= target.atLeast);
  const wanted = target && ("atMost" in target ? `at most ${target.atMost}` : `at least ${target.atLeast}`);
  const verdict = target ? `${wanted} ${unit}: ${met ? "met" : "MISSED"}` : "";
  rows.push(`| ${figure} | ${Number(value.toPrecision(3))} ${unit} | ${verdict} |`);
  if (!met) process.exitCode = 1;
}

async function stopping(runtime) {
  const late = await sample(100, async () => {
    const spin = async () => assert.equal((await runtime.call({ name: "brief", arguments: SPIN })).status, "timeout");
    return (await timed(spin)) - DEADLINE_MS;
  });
  report("A spinner's result after its deadline, median", late.median, "ms");
  report("A spinner's result after its deadline, p99", late.p99, "ms", { atMost: 10 });

  // On a busy or virtual machine, the tail above is mostly the machine's own.
  const stalls = await sample(100, async () => {
    let longest = 0;
    for (let last = performance.now(), end = last + DEADLINE_MS; last < end; ) {
      const now = performance.now();
      [longest, last] = [Math.max(longest, now - last), now];
    }
    return longest;
  });
  report("For comparison, the longest stall of a plain loop of that length, p99", stalls.p99, "ms");

  // The result alone doesn't show that the guest has stopped.
  const burnt = await sample(20, async () => {
    await runtime.call({ name: "brief", arguments: SPIN });
    const before = process.cpuUsage();
    await sleep(100);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000;
  });
  report("CPU time in the 100 ms after that result, median", burnt.median, "ms", { atMost: 10 });
}

async function echo(runtime, n) {
  assert.equal((await runtime.call({ name: "echo", arguments: { n } })).value.n, n);
}

async function fairness(runtime) {
  const stop = new AbortController();
  const spin = () => runtime.call({ name: "endless", arguments: SPIN }, { signal: stop.signal });
  const spinners = Array.from({ length: 8 }, spin);
  await sleep(50);
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  const short = await sample(500, async (n) => {
    await sleep(2);
    return timed(() => echo(runtime, n));
  });
  delay.disable();
  stop.abort();
  for (const spinner of await Promise.all(spinners)) assert.equal(spinner.status, "cancelled");
  report("A short call beside 8 spinners, median", short.median, "ms", { atMost: 10 });
  report("A short call beside 8 spinners, p99", short.p99, "ms");
  report("Event-loop delay meanwhile, p99, with the 1 ms timer", delay.percentile(99) / 1e6, "ms", { atMost: 5 });
}

async function throughput(runtime) {
  await sample(5000, (n) => timed(() => echo(runtime, n)));
  const alone = await sample(20_000, (n) => timed(() => echo(runtime, n)));
  report("A short call alone, median", alone.median * 1000, "µs");
  const burst = () => Promise.all(Array.from({ length: 5000 }, (_, n) => echo(runtime, n)));
  report("5,000 short calls at once, all finished", (await sample(5, () => timed(burst))).median, "ms");
  const nap = { name: "endless", arguments: { steps: [{ op: "sleep", ms: 20 }] } };
  const sleeper = async () => assert.equal((await runtime.call(nap)).status, "ok");
  const queued = await timed(() => Promise.all(Array.from({ length: 5000 }, sleeper)));
  report("5,000 calls at once that each sleep 20 ms, all finished", queued, "ms");
}

/** Each load has a process of its own, so that only the disk is shared. */
async function caching() {
  const args = [fileURLToPath(import.meta.url), "--load", pythonGuest("wordCount")];
  const cache = mkdtempSync(join(tmpdir(), "toolbay-bench-"));
  const load = () =>
    Number(execFileSync(process.execPath, args, { env: { ...process.env, TOOLBAY_CACHE_DIR: cache } }));
  try {
    const compiled = load();
    const cached = (await sample(7, load)).median;
    report("A Python component, compiled", compiled, "ms");
    report("A Python component, from the cache, median", cached, "ms");
    report("The cache's gain", compiled / cached, "times", { atLeast: 100 });
  } finally {
    rmSync(cache, { recursive: true });
  }
}

const { values: flags } = parseArgs({ options: { "no-python": { type: "boolean" }, load: { type: "string" } } });
if (flags.load) {
  const runtime = createRuntime({ tools: [guest("python", flags.load)] });
  console.log(await timed(() => runtime.ready()));
  assert.equal((await runtime.call({ name: "python", arguments: { text: "a b a" } })).value.words, 3);
  await runtime.close();
} else {
  const [echoGuest, probe] = ["echo", "probe"].map((name) => new URL(`../guests/${name}.wasm`, import.meta.url));
  const tools = [guest("echo", echoGuest), guest("brief", probe, DEADLINE_MS), guest("endless", probe, Infinity)];
  const runtime = createRuntime({ tools });
  await runtime.ready();
  for (const measure of [throughput, stopping, fairness]) await measure(runtime);
  await runtime.close();
  if (!flags["no-python"]) await caching();
  console.log("\nThe sandbox\n");
  console.log(["| Figure | Measured | Target |", "|---|---|---|", ...rows].join("\n"));
}
