// Whether memory, threads, file handles and disk stay flat under a long mixed load, and the process then exits.
//
//   node bench/soak.mjs [--minutes 10] [--only WORKLOAD,...] [--dir FOLDER]
//
// The workloads are in soak/workloads.mjs, and each checks its results. `--only` narrows a leak down. FOLDER picks the disk,
// and is the temporary folder by default. The exit code is 1 if anything is wrong, grows or is left behind.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { median } from "./measure.mjs";

const SAMPLES = 30;
const EXIT_MS = 10_000;
const MIB = 2 ** 20;

const { values } = parseArgs({
  options: {
    minutes: { type: "string", default: "10" },
    only: { type: "string", default: "" },
    dir: { type: "string", default: tmpdir() },
  },
});
const minutes = Number(values.minutes);
if (!(minutes >= 1)) {
  console.error("--minutes takes a number from 1: a shorter run is all warm-up.");
  process.exit(2);
}

const folder = mkdtempSync(join(values.dir, "toolbay-soak-"));
const [store, artifacts, temporary] = ["store", "artifacts", "temporary"].map((name) => join(folder, name));
for (const path of [store, artifacts, temporary]) mkdirSync(path);

const sizeOf = (path) =>
  readdirSync(path).reduce((sum, name) => sum + (statSync(join(path, name), { throwIfNoEntry: false })?.size ?? 0), 0);

/**
 * What is sampled. The first third of the run is warm-up. A gauge is flat if its median over the last third is within
 * `slack`, or within that `share`, of its median over the second. What is on disk follows the rate of calls, so it has more room.
 */
const GAUGES = [
  { name: "resident MiB", read: ({ rss }) => rss / MIB, slack: 8, share: 0.05 },
  { name: "heap MiB", read: ({ heapUsed, external }) => (heapUsed + external) / MIB, slack: 2 },
  // The pool for file work keeps as many threads as were ever busy at once, while it has work.
  { name: "threads", read: ({ threads }) => threads, slack: 6 },
  { name: "handles", read: ({ handles }) => handles, slack: 4 },
  { name: "store MiB", read: () => sizeOf(store) / MIB, slack: 2, share: 0.3 },
  // It doubles between one sweep and the next.
  { name: "artifacts MiB", read: () => sizeOf(artifacts) / MIB, slack: 8 },
];

const show = (figure) => (figure === undefined ? "-" : Number(figure.toFixed(1)).toLocaleString("en"));
const printRow = (cells) => console.log(cells.map((cell) => cell.padStart(14)).join(""));

function check(what, isMet) {
  console.log(`  ${what}${isMet ? "" : "  FAILED"}`);
  if (!isMet) process.exitCode = 1;
}

/** Runs the load in a process of its own, so that its exit can be watched. */
async function soak() {
  const settings = { store: join(store, "soak.db"), artifacts, only: values.only, samples: SAMPLES, minutes };
  const child = fork(new URL("./soak/load.mjs", import.meta.url), [JSON.stringify(settings)], {
    execArgv: ["--expose-gc"],
    env: { ...process.env, TMPDIR: temporary, TEMP: temporary, TMP: temporary },
  });
  const rows = [];
  let workloads;
  let watchdog;
  child.on("message", ({ sample, done }) => {
    if (sample) {
      rows.push(GAUGES.map(({ read }) => read(sample)));
      printRow([sample.seconds, sample.calls, ...rows.at(-1)].map(show));
    }
    workloads = done;
    // A load that falls silent is hanging, in a workload or in `close()`.
    clearTimeout(watchdog);
    watchdog = setTimeout(() => child.kill("SIGKILL"), done ? EXIT_MS : (minutes * 60_000) / SAMPLES + 60_000);
  });
  const [code, signal] = await once(child, "close");
  clearTimeout(watchdog);
  return { rows, workloads, ending: signal ?? code };
}

function report({ rows, workloads, ending }) {
  console.log();
  if (!workloads) return check(`the load stopped early, with ${ending}`, false);
  const counts = Object.entries(workloads).map(([name, count]) => `${show(count)} ${name}`);
  console.log(`  workloads, each checked: ${counts.join(", ")}`);
  for (const [column, { name, slack, share = 0 }] of GAUGES.entries()) {
    const [, second, last] = [0, 1, 2].map((third) =>
      median(rows.slice((third * SAMPLES) / 3, ((third + 1) * SAMPLES) / 3).map((row) => row[column])),
    );
    const most = second + Math.max(slack, second * share);
    if (Number.isNaN(most)) console.log(`  ${name}: not measured, as this system has no /proc`);
    else check(`${name}: ${show(second)}, then ${show(last)} (flat: at most ${show(most)})`, last <= most);
  }
  const left = readdirSync(temporary);
  check(`left in the temporary folder: ${left.join(", ") || "nothing"}`, left.length === 0);
  check(ending === 0 ? "the process exited by itself" : `after close(), it was ended by ${ending}`, ending === 0);
}

console.log(`\nA mixed load for ${minutes} minutes. The heap is measured after a collection, with its buffers\n`);
printRow(["seconds", "calls", ...GAUGES.map(({ name }) => name)]);
try {
  report(await soak());
} finally {
  rmSync(folder, { recursive: true, force: true });
}
