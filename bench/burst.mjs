// That the memory which a burst of guests took is given back.
//
//   node --expose-gc bench/burst.mjs
//
// Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createRuntime, loadSandboxed } from "toolbay";

const [BURSTS, MOST_KEPT_MIB, LONGEST_MS] = [[500, 5000], 150, 60_000];
const { hoard } = await loadSandboxed(fileURLToPath(new URL("./javascript/hoard.mjs", import.meta.url)));
const runtime = createRuntime({ tools: [hoard()] });
const call = async (waitMs) =>
  assert.equal((await runtime.call({ name: "hoard", arguments: { waitMs } })).status, "ok");

function residentMib() {
  globalThis.gc?.();
  return Math.round(process.memoryUsage.rss() / 2 ** 20);
}

await call(0);
console.log("\nResident memory around a burst of guests that each fill 2 MiB");
const before = residentMib();
for (const guests of BURSTS) {
  await Promise.all(Array.from({ length: guests }, () => call(1000)));
  const [after, start] = [residentMib(), performance.now()];
  // A trickle of calls goes on, as on a server.
  while (residentMib() - before > MOST_KEPT_MIB && performance.now() - start < LONGEST_MS) await call(500);
  const seconds = (performance.now() - start) / 1000;
  await sleep(1000);
  const isMet = seconds < LONGEST_MS / 1000;
  console.log(
    `  ${guests} guests: ${before} MiB before, ${after} after, and ${residentMib()} ${seconds.toFixed(0)} s later`,
    `(within ${MOST_KEPT_MIB} MiB in a minute: ${isMet ? "met" : "MISSED"})`,
  );
  if (!isMet) process.exitCode = 1;
}
await runtime.close();
