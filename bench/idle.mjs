// What a server costs while everything waits: calls, scripts, paused runs, `wait`s and open streams.
//
//   node bench/idle.mjs [--store SQLite|PostgreSQL|PgBouncer] [--calls N]
//
// It measures with a tenth of N calls, and then with N. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import pg from "pg";
import { createRuntime } from "toolbay";
import { serve, tools } from "./desk.mjs";
import { median } from "./measure.mjs";
import { databaseCpuMs, inFlight, onStores, usedBetween } from "./stores.mjs";

const { values } = parseArgs({
  options: {
    store: { type: "string", multiple: true, default: ["SQLite", "PostgreSQL"] },
    calls: { type: "string", default: "100000" },
  },
});
const [SETTLE_MS, WINDOW_MS, WINDOWS, MOST_PERCENT, TENANTS] = [2000, 2000, 7, 1, 1000];
const CODE = "return await tools.refund({ order: 1 });";

async function measure(kind, newStore) {
  const store = newStore();
  const [server, elsewhere] = [serve({ store, scripts: true, notify() {} }), createRuntime({ tools, store })];
  // The other runtime parks the calls, so that they have no notices. Its cost is counted too.
  const { runtime } = server;
  const database = kind === "SQLite" ? undefined : new pg.Client(store);
  await database?.connect();
  const request = await server.client("tenant-0");
  const [ids, waits] = [[], []];
  const drain = async (path) => void (await request(path)).body.pipeTo(new WritableStream());
  await drain("/v1/events");

  console.log(`\nAn idle server on ${kind}, with /v1/events open`);
  for (const total of [values.calls / 10, Number(values.calls)]) {
    const [from, added] = [ids.length, total - ids.length];
    await inFlight(added, 128, async (n) => {
      const call = { name: "refund", arguments: { order: from + n } };
      ids[from + n] = (await elsewhere.call(call, { tenantId: `tenant-${n % TENANTS}` })).id;
    });
    await inFlight(added / 100, 16, async (n) => {
      const script = await runtime.call(
        { name: "run_script", arguments: { code: CODE } },
        { sessionId: `${from + n}` },
      );
      assert.equal(script.status, "pending");
      const { id } = await (await request("/v1/runs", { prompt: "refund" })).json();
      while ((await (await request(`/v1/runs/${id}`)).json()).status !== "waiting") await sleep(10);
      if (n % 10 === 0) await drain(`/v1/runs/${id}/events`);
    });
    while (waits.length < total / 50) waits.push(runtime.wait(ids[waits.length], { allTenants: true }).catch(() => {}));
    while ((await runtime.outbox.list({ allTenants: true })).length > 0) await sleep(100);
    globalThis.gc?.();
    await sleep(SETTLE_MS);

    // V8 tidies its heap some seconds after a burst of work, so the figure is the median of several windows.
    const [windows, databaseBefore] = [[], database && (await databaseCpuMs(database))];
    while (windows.length < WINDOWS) {
      const before = process.cpuUsage();
      await sleep(WINDOW_MS);
      const { user, system } = process.cpuUsage(before);
      windows.push((user + system) / 10 / WINDOW_MS);
    }
    const percent = median(windows);
    const inDatabase =
      database && (usedBetween(databaseBefore, await databaseCpuMs(database)) * 100) / WINDOWS / WINDOW_MS;

    const [place, start] = [total / 50 - 1, performance.now()];
    await elsewhere.approvals.approve(ids[place], { allTenants: true });
    assert.equal((await waits[place]).status, "ok");
    console.log(
      `  ${total} calls, ${total / 100} scripts, ${total / 100} runs, ${total / 50} waits, ${total / 1000} run streams:`,
      `${percent.toFixed(2)}% of a core (under ${MOST_PERCENT}%: ${percent < MOST_PERCENT ? "met" : "MISSED"})` +
        `${database ? `, and ${inDatabase.toFixed(2)}% in the database` : ""}.`,
      `Each window: ${windows.map((one) => one.toFixed(1)).join(" ")}.`,
      `A yes from elsewhere ran in ${(performance.now() - start).toFixed(0)} ms`,
    );
    if (percent >= MOST_PERCENT) process.exitCode = 1;
  }
  await Promise.all([server.close(), elsewhere.close(), database?.end()]);
}

await onStores(values.store, measure);
