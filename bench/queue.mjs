// How long one tenant's flood of queued runs holds up another tenant's run.
//
//   node bench/queue.mjs [--runs N]
//
// On SQLite the server works on the runs, and on PostgreSQL two `toolbay worker`s do.
// The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { SLOW_MS, serve } from "./desk.mjs";
import { median } from "./measure.mjs";
import { inFlight, onStores } from "./stores.mjs";

const { values } = parseArgs({ options: { runs: { type: "string", default: "10000" } } });
const [BIN, DESK] = ["../dist/cli/bin.js", "./desk.mjs"].map((path) => fileURLToPath(new URL(path, import.meta.url)));
const [WORKERS, SAMPLES] = [2, 5];
/** Waiting for a slot takes a round at most, and a worker looks for new runs four times a second. */
const MOST_MS = SLOW_MS + 250;

async function timeRun(request) {
  const { id } = await (await request("/v1/runs", { prompt: "look" })).json();
  for (; ; await sleep(20)) {
    const { status, createdAt, updatedAt } = await (await request(`/v1/runs/${id}`)).json();
    if (status === "done") return updatedAt - createdAt;
    assert.ok(status === "queued" || status === "running");
  }
}

async function medianRun(request) {
  const times = [];
  while (times.length < SAMPLES) times.push(await timeRun(request));
  return median(times);
}

async function measure(kind, newStore) {
  console.log(`\nAnother tenant's run on ${kind}, where a round takes ${SLOW_MS} ms`);
  for (const runs of [values.runs / 10, Number(values.runs)]) {
    const [store, workers] = [newStore(), kind !== "SQLite"];
    const server = serve({ store }, { workers });
    const [flood, other] = [await server.client("flood"), await server.client("other")];
    const children = Array.from({ length: workers ? WORKERS : 0 }, () =>
      spawn(process.execPath, [BIN, "worker", DESK, "--store", store], { stdio: "ignore" }),
    );
    try {
      const alone = await medianRun(other);
      let last;
      await inFlight(runs, 64, async () => {
        last = (await (await flood("/v1/runs", { prompt: "slow" })).json()).id;
      });
      const delay = (await medianRun(other)) - alone;
      assert.equal((await (await flood(`/v1/runs/${last}`)).json()).status, "queued");
      console.log(
        `  behind ${runs} runs: ${delay} ms more than the ${alone} ms alone (at most ${MOST_MS}: ${delay <= MOST_MS ? "met" : "MISSED"})`,
      );
      if (delay > MOST_MS) process.exitCode = 1;
    } finally {
      await Promise.all(children.map((child) => child.kill("SIGKILL") && once(child, "exit")));
      await server.close();
    }
  }
}

await onStores(["SQLite", "PostgreSQL"], measure);
