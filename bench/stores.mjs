// The durable stores, for benchmarks that measure each. Servers are started as the tests start them.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createJiti } from "jiti";

const { missing, startPgBouncer, startPostgres } = await createJiti(import.meta.url).import(
  "../__test__/support/servers.ts",
);

/**
 * Calls `measure` with the name of each kind of store that is installed, and a function that gives a new, empty one.
 * @param {readonly string[]} kinds Of `SQLite`, `PostgreSQL` and `PgBouncer`.
 * @param {(kind: string, newStore: () => string) => Promise<void>} measure
 */
export async function onStores(kinds, measure, { fsync = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-bench-"));
  let [count, postgres, pooler] = [0];
  try {
    for (const kind of kinds) {
      if (kind === "SQLite") await measure(kind, () => join(folder, `${count++}.db`));
      else if (!missing("postgresql") && !(kind === "PgBouncer" && missing("pgbouncer"))) {
        postgres ??= await startPostgres({ fsync });
        if (kind === "PgBouncer") pooler ??= await startPgBouncer(postgres);
        const { url } = kind === "PgBouncer" ? pooler : postgres;
        await measure(kind, () => `${url}?schema=bench_${count++}`);
      }
    }
  } finally {
    await pooler?.stop();
    await postgres?.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Does `work` for each number below `count`, so many at once. */
export async function inFlight(count, atOnce, work) {
  let next = 0;
  const loop = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: atOnce }, loop));
}

/** The CPU time so far of the PostgreSQL server, by process, in milliseconds. It reads Linux's `/proc`. */
export async function databaseCpuMs(client) {
  const sql = `SELECT pid, split_part(pg_read_file('/proc/' || pid || '/schedstat', 0, 64, true), ' ', 1) AS ns
               FROM pg_stat_activity`;
  return new Map((await client.query(sql)).rows.map(({ pid, ns }) => [pid, Number(ns) / 1e6]));
}

/** What was used between two readings of `databaseCpuMs`. */
export const usedBetween = (before, after) =>
  [...after].reduce((sum, [pid, ms]) => sum + ms - (before.get(pid) ?? 0), 0);
