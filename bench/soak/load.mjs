// The process that is soaked: every workload runs in a loop of its own, on one runtime. Samples go to the parent.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { openGateway } from "./gateway.mjs";
import { openRuntime } from "./runtime.mjs";
import { workloads } from "./workloads.mjs";

const { store, artifacts, only, samples, minutes } = JSON.parse(process.argv[2]);
const TENANTS = 200;

const runtime = openRuntime({ store, artifacts });
let calls = 0;
runtime.on("tool_result", () => calls++);
runtime.on("tool_event", () => {});
process.on("warning", (warning) => assert.fail(warning));
await runtime.ready();
const closeGateway = await openGateway(runtime);

const names = only ? only.split(",") : Object.keys(workloads);
const done = Object.fromEntries(names.map((name) => [name, 0]));
// One signal that outlives every call, as a server's would, shows listeners that are left on it.
const { signal } = new AbortController();
let isOver = false;

async function loop(name) {
  assert.ok(
    Object.hasOwn(workloads, name),
    `There is no workload ${name}. There are ${Object.keys(workloads).join(", ")}.`,
  );
  while (!isOver) {
    const n = ++done[name];
    const caller = { tenantId: `tenant-${n % TENANTS}`, userId: `user-${n}`, sessionId: `${name}-${n}`, signal };
    await workloads[name](runtime, n, caller);
    await nextTurn();
  }
}

const count = (what) => (process.platform === "linux" ? readdirSync(`/proc/self/${what}`).length : undefined);

async function sample() {
  const start = performance.now();
  for (let taken = 1; taken <= samples; taken++) {
    await sleep(Math.max(0, start + (taken * minutes * 60_000) / samples - performance.now()));
    globalThis.gc();
    const seconds = Math.round((performance.now() - start) / 1000);
    process.send({
      sample: { seconds, calls, ...process.memoryUsage(), threads: count("task"), handles: count("fd") },
    });
  }
  isOver = true;
}

await Promise.all([sample(), ...names.map(loop)]);
assert.deepEqual([await runtime.approvals.list(), await runtime.outbox.list()], [[], []]);
await closeGateway();
await runtime.close();
process.send({ done });
