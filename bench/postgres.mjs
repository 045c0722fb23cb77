// Approval cycles and transaction steps on PostgreSQL beside bare commits, with 1, 2 and 4 worker processes.
//
//   node bench/postgres.mjs [--url URL] [--seconds N]
//
// Without a URL, the database is started on this machine. With one, the role must be a superuser and the database a spare one.
// Beside each rate it shows what limits it: the cores that the workers and the database use, the commits of each operation,
// and what the database's busy connections were most often found waiting for. Every result is checked.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import pg from "pg";
import { createRuntime, defineTool } from "toolbay";

const { values } = parseArgs({
  options: { url: { type: "string" }, seconds: { type: "string", default: "2" }, worker: { type: "string" } },
});
const [WORKERS, IN_FLIGHT, POOL_SIZE, STEPS, SAMPLE_MS] = [[1, 2, 4], 32, 10, 5, 50];
const input = { type: "object", properties: { key: { type: "string" } }, required: ["key"] };

async function work(store) {
  const pool = new pg.Pool({ connectionString: store, max: POOL_SIZE });
  const table = `${new URL(store).searchParams.get("schema")}.bare`;
  const runtime = createRuntime({
    store,
    undo: { release() {} },
    effects: { mail() {} },
    tools: [
      defineTool({ name: "refund", input, needsApproval: true, execute: ({ key }) => key }),
      defineTool({
        name: "book",
        input,
        async execute({ key }, context) {
          await context.registerUndo("release", key);
          await context.store.put(key, "booked");
        },
      }),
    ],
  });
  const steps = (tenantOf) => async (key, lane) => {
    await runtime.transaction(
      async (transaction) => {
        for (let step = 0; step < STEPS; step++)
          await transaction.call({ name: "book", arguments: { key: `${key}/${step}` } });
      },
      { tenantId: tenantOf(lane) },
    );
    return STEPS;
  };
  const jobs = {
    "bare commits": async (key) =>
      (await pool.query({ name: "insert", text: `INSERT INTO ${table} VALUES ($1)`, values: [key] })).rowCount,
    async "approval cycles"(key) {
      const { id } = await runtime.call({ name: "refund", arguments: { key } }, { sessionId: key });
      await runtime.approvals.approve(id);
      assert.equal((await runtime.resume(id)).value, key);
      return 1;
    },
    "steps, many tenants": steps((lane) => `${process.pid}/${lane}`),
    "steps, one tenant": steps(() => "acme"),
  };
  let next = 0;
  process.on("message", async ({ job, ms }) => {
    const [start, before] = [performance.now(), process.cpuUsage()];
    let done = 0;
    const loop = async (_, lane) => {
      while (performance.now() - start < ms) {
        const count = await jobs[job](`${process.pid}-${next++}`, lane);
        done += count;
      }
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, loop));
    const { user, system } = process.cpuUsage(before);
    process.send({ done, cpuMs: (user + system) / 1000 });
  });
  await runtime.ready();
  process.send(Object.keys(jobs));
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const ask = (workers, message) =>
  Promise.all(workers.map(async (worker) => worker.send(message) && (await once(worker, "message"))[0]));

/** Counts what the busy connections wait for, until `work` is done. */
async function sampleWaits(database, work) {
  const [counts, over] = [new Map(), work.then(() => true)];
  const sql = `SELECT coalesce(wait_event, 'CPU') AS event FROM pg_stat_activity
               WHERE state = 'active' AND backend_type = 'client backend' AND pid <> pg_backend_pid()`;
  while (!(await Promise.race([over, sleep(SAMPLE_MS)]))) {
    for (const { event } of (await database.query(sql)).rows) counts.set(event, (counts.get(event) ?? 0) + 1);
  }
  const commonest = [...counts].sort(([, a], [, b]) => b - a).slice(0, 3);
  return commonest
    .map(([event, count]) => `${event} ${Math.round((100 * count) / sum([...counts.values()]))}%`)
    .join(", ");
}

async function measure(store) {
  const { databaseCpuMs, usedBetween } = await import("./stores.mjs");
  const database = new pg.Client(store);
  await database.connect();
  const commits = async () =>
    Number((await database.query("SELECT txid_snapshot_xmax(txid_current_snapshot()) AS n")).rows[0].n);
  const all = Array.from({ length: WORKERS.at(-1) }, () => fork(fileURLToPath(import.meta.url), ["--worker", store]));
  try {
    const [[jobs]] = await Promise.all(all.map((worker) => once(worker, "message")));
    await database.query(`CREATE TABLE ${new URL(store).searchParams.get("schema")}.bare (key text PRIMARY KEY)`);
    console.log(
      `\nPostgreSQL, with ${IN_FLIGHT} in flight and ${POOL_SIZE} connections a worker, on ${availableParallelism()} cores\n`,
    );
    console.log(
      "| Work | Workers | A second | Against bare commits | Commits each | Workers' cores | Database's cores | Waits |",
    );
    console.log("|---|---|---|---|---|---|---|---|");
    const bare = new Map();
    for (const job of jobs) {
      await ask(all, { job, ms: 500 });
      for (const count of WORKERS) {
        const [committed, cpu, start] = [await commits(), await databaseCpuMs(database), performance.now()];
        const working = ask(all.slice(0, count), { job, ms: values.seconds * 1000 });
        const [waits, answers, ms] = [await sampleWaits(database, working), await working, performance.now() - start];
        const done = sum(answers.map(({ done }) => done));
        if (!bare.has(count)) bare.set(count, done / ms);
        const ratios = [
          done / ms / bare.get(count),
          ((await commits()) - committed) / done,
          sum(answers.map(({ cpuMs }) => cpuMs)) / ms,
          usedBetween(cpu, await databaseCpuMs(database)) / ms,
        ];
        const cells = [job, count, Math.round((done * 1000) / ms), ...ratios.map((ratio) => ratio.toFixed(2)), waits];
        console.log(`| ${cells.join(" | ")} |`);
      }
    }
  } finally {
    await Promise.all(all.map((worker) => worker.kill() && once(worker, "exit")));
    await database.end();
  }
}

if (values.worker) await work(values.worker);
else if (values.url) await measure(`${values.url}${values.url.includes("?") ? "&" : "?"}schema=bench_${Date.now()}`);
else
  await (await import("./stores.mjs")).onStores(["PostgreSQL"], (_, newStore) => measure(newStore()), { fsync: true });
