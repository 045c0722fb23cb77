// What a quota adds to a call, and that a charge costs the same however many there have been.
//
//   node bench/quotas.mjs [--dir FOLDER] [--charges N]
//
// FOLDER picks SQLite's disk. PostgreSQL is started as the tests start it, and left out if it isn't installed.
// Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createJiti } from "jiti";
import pg from "pg";
import { createRuntime, defineTool } from "toolbay";
import { z } from "zod";
import { median, printRace, race } from "./measure.mjs";

const { values } = parseArgs({
  options: { dir: { type: "string", default: tmpdir() }, charges: { type: "string", default: "1000000" } },
});
const [FEW, MANY, SAMPLES] = [1000, Number(values.charges), 500];
const QUOTA = { name: "budget", per: "user", max: 1e12, amount: "cents", windowMs: 86_400_000 };
const CALLER = { tenantId: "acme", userId: "ann", sessionId: "chat" };
const BILLION = 1_000_000_000;

const input = z.object({ order: z.string(), cents: z.number().int() });
const PAY = { name: "pay", input, execute: () => "Paid." };
const tools = [defineTool(PAY)];
const pay = (runtime, cents = 1) =>
  runtime.call({ name: "pay", arguments: `{"order":"A-1","cents":${cents}}` }, CALLER);

function report(figure, ratio, most) {
  console.log(`  ${figure}: ${ratio.toFixed(2)}x, at most ${most}x: ${ratio <= most ? "met" : "MISSED"}`);
  if (ratio > most) process.exitCode = 1;
}

async function measureOverhead() {
  const hooked = (tools, ...quotas) => {
    const runtime = createRuntime({ tools, quotas, onToolCall() {} });
    return { run: () => pay(runtime), read: ({ status }) => status };
  };
  // A quota takes a call off the fast path. So does `retry`, which has no work to do here.
  const retried = [defineTool({ ...PAY, annotations: { idempotent: true }, retry: { attempts: 2 } })];
  const times = await race(
    {
      "a call with an onToolCall, in the pipeline": hooked(retried),
      "the same on the fast path": hooked(tools),
      "with a quota": hooked(retried, QUOTA),
      "with a quota that defers": hooked(retried, { ...QUOTA, over: "defer" }),
      "with a quota with sameInput": hooked(retried, { ...QUOTA, sameInput: true }),
    },
    "ok",
  );
  printRace("A quota on the memory store", times);
  const [without, ...others] = Object.values(times);
  report("The slowest, against the pipeline with no quota", Math.max(...others) / without, 1.3);
}

/** Calls would take minutes, and share rows. So the one row that there is gets `earlier` more, a millisecond apart. */
const BACKDATE = {
  SQLite(store, earlier) {
    const amount = (number) => `unhex(printf('%032x', ${number} * ${BILLION}))`;
    const sql = `UPDATE charges SET total = ${amount(earlier + 1)};
      WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < ${earlier})
      INSERT INTO charges SELECT key, at - ${earlier + 1} + n, amount, ${amount("n")}, expires_at FROM charges, series`;
    // Two copies of SQLite in one process don't see each other's locks.
    const script = "const Database = require('libsql'); new Database(process.argv[1]).exec(process.argv[2])";
    execFileSync(process.execPath, ["-e", script, store, sql]);
  },
  async PostgreSQL(store, earlier) {
    const client = new pg.Client(store);
    await client.connect();
    await client.query(`SET search_path = ${new URL(store).searchParams.get("schema")};
      UPDATE charges SET total = ${earlier + 1}::numeric * ${BILLION};
      INSERT INTO charges SELECT key, at - ${earlier + 1} + n, amount, n::numeric * ${BILLION}, expires_at
        FROM charges, generate_series(1, ${earlier}) AS n`);
    await client.end();
  },
};

async function charged(kind, store, count) {
  const runtime = createRuntime({ tools, store, quotas: [QUOTA] });
  for (let made = 0; made < (store ? 1 : count); made++) await pay(runtime);
  await BACKDATE[kind]?.(store, count - 1);
  assert.equal((await runtime.quotas.usage(QUOTA.name, CALLER)).used, count);
  return runtime;
}

async function measureGrowth(kind, storeNamed) {
  const runtimes = [await charged(kind, storeNamed("few"), FEW), await charged(kind, storeNamed("many"), MANY)];
  // A refusal also looks for the time at which there will be room.
  for (const [what, cents, status] of [
    ["A charge", 1, "ok"],
    ["A refusal", QUOTA.max - FEW / 2, "denied"],
  ]) {
    const times = runtimes.map(() => []);
    for (let sample = 0; sample < 2 * SAMPLES; sample++) {
      const start = performance.now();
      const result = await pay(runtimes[sample % 2], cents);
      times[sample % 2].push((performance.now() - start) * 1000);
      assert.equal(result.status, status);
    }
    const [few, many] = times.map(median);
    printRace(`${what}, ${kind}`, { [`after ${FEW} charges`]: few, [`after ${MANY}`]: many });
    report("Growth", many / few, 1.5);
  }
  await Promise.all(runtimes.map((runtime) => runtime.close()));
}

const { missing, startPostgres } = await createJiti(import.meta.url).import("../__test__/support/servers.ts");
const folder = mkdtempSync(join(values.dir, "toolbay-bench-"));
let server;
try {
  await measureOverhead();
  await measureGrowth("memory", () => undefined);
  await measureGrowth("SQLite", (name) => join(folder, `${name}.db`));
  if (!missing("postgresql")) {
    server = await startPostgres();
    await measureGrowth("PostgreSQL", (name) => `${server.url}?schema=${name}`);
  }
} finally {
  await server?.stop();
  rmSync(folder, { recursive: true, force: true });
}
