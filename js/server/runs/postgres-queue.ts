// The queue between servers and workers: pg-boss, in the store's own database.

import type PgBoss from "pg-boss";
import { messageOf, ToolbayError } from "../../define/errors.js";
import { codeOf, type Report } from "../../shared/errors.js";
import { sleep } from "../../shared/timers.js";
import type { TenantKey } from "../collection.js";
import { type ClientSettings, clientSettings, type Database, databaseOf } from "./postgres-url.js";
import type { Queue } from "./queue.js";

const SCHEMA = "toolbay_queue";
const POLL_MS = 250;
const INSUFFICIENT_PRIVILEGE = "42501";
/** Another process has made the tables meanwhile. */
const ALREADY_EXISTS: readonly unknown[] = ["42710", "42P06", "42P07", "23505"];
const POOL = { max: 3, connectionTimeoutMillis: 10_000, query_timeout: 30_000, keepAlive: true };

export class PostgresQueue implements Queue {
  readonly #database: Database;
  /** The queue's name. Each store of a database has its own. */
  readonly #name: string;
  readonly #report: Report;
  #started: Promise<PgBoss> | undefined;
  #isClosed = false;

  constructor(url: string, report: Report) {
    this.#database = databaseOf(url);
    this.#name = `runs-${this.#database.schema}`;
    this.#report = report;
  }

  async send(runs: readonly TenantKey[]): Promise<void> {
    if (runs.length === 0 || this.#isClosed) return;
    const name = this.#name;
    const jobs = runs.map(({ tenantId, id }) => ({ name, singletonKey: id, data: { format: 1, tenantId, id } }));
    await this.#use((boss) => boss.insert(jobs));
  }

  /** A job only names a run, so it is deleted once it is fetched. The run's claim decides who works on it. */
  async take(limit: number, signal: AbortSignal): Promise<TenantKey[]> {
    const jobs = await this.#use((boss) => boss.fetch<TenantKey>(this.#name, { batchSize: limit }));
    const ids = jobs.map(({ id }) => id);
    if (ids.length === 0) await sleep(POLL_MS, signal);
    else await this.#use((boss) => boss.deleteJob(this.#name, ids)).catch(this.#report);
    return jobs.map(({ data: { tenantId, id } }) => ({ tenantId, id }));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#started?.then(stop, () => {});
  }

  /** After a failure it connects anew, as another host may be the primary by now. */
  async #use<T>(work: (boss: PgBoss) => Promise<T>): Promise<T> {
    this.#started ??= this.#connect();
    const started = this.#started;
    try {
      return await work(await started);
    } catch (cause) {
      if (this.#started === started) {
        this.#started = undefined;
        started.then(stop, () => {});
      }
      throw new ToolbayError("store_unavailable", `The queue of runs can't be used: ${messageOf(cause)}`, { cause });
    }
  }

  async #connect(): Promise<PgBoss> {
    let failure: unknown;
    const isTlsOptional = ["prefer", "allow"].includes(this.#database.sslMode);
    for (const server of this.#database.servers) {
      try {
        const settings = await clientSettings(this.#database, server);
        return await this.#start(settings).catch((error: unknown) => {
          if (!isTlsOptional || !/does not support SSL/.test(messageOf(error))) throw error;
          return this.#start({ ...settings, ssl: false });
        });
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  }

  async #start(settings: ClientSettings): Promise<PgBoss> {
    const { default: Boss } = await import("pg-boss");
    const boss = new Boss({ ...settings, schema: SCHEMA, schedule: false, ...POOL });
    boss.on("error", (error) => this.#report(new Error(`The queue of runs: ${error.message}`, { cause: error })));
    try {
      await install(boss, Boss.getConstructionPlans(SCHEMA));
      await boss.start();
      await createQueue(boss, this.#name);
      return boss;
    } catch (error) {
      await stop(boss);
      throw error;
    }
  }
}

/** pg-boss would ask for the right to create schemas even where its own has been made for it, and garbles the error. */
async function install(boss: PgBoss, plans: string): Promise<void> {
  const db = boss.getDb() as PgBoss.Db & { open(): Promise<void> };
  await db.open();
  try {
    if (await boss.isInstalled()) return;
    const { rows } = await db.executeSql("SELECT FROM pg_namespace WHERE nspname = $1", [SCHEMA]);
    await db.executeSql(rows.length > 0 ? plans.replace(`CREATE SCHEMA IF NOT EXISTS ${SCHEMA}`, "") : plans, []);
  } catch (cause) {
    if (codeOf(cause) === INSUFFICIENT_PRIVILEGE) {
      const advice = `Make the schema for this role: CREATE SCHEMA ${SCHEMA} AUTHORIZATION the_role`;
      throw new Error(`${messageOf(cause)}. ${advice}.`, { cause });
    }
    if (!ALREADY_EXISTS.includes(codeOf(cause))) throw cause;
  }
}

/** Two of pg-boss's `createQueue` at once deadlock, as each holds the table that the other must alter. So they take turns. */
async function createQueue(boss: PgBoss, name: string): Promise<void> {
  const sql = `SELECT ${SCHEMA}.create_queue($1, $2) FROM pg_advisory_xact_lock(hashtext('${SCHEMA}'))`;
  // Under this policy a run has one waiting job at most.
  await boss.getDb().executeSql(sql, [name, { policy: "short", retryLimit: 0 }]);
}

/** A PgBoss that failed to start leaves its pool open. */
async function stop(boss: PgBoss): Promise<void> {
  await boss.stop({ graceful: false }).catch(() => {});
  await (boss.getDb() as { close?(): Promise<void> }).close?.().catch(() => {});
}
