// The queue between servers and workers: pg-boss, in the store's own database.

import type PgBoss from "pg-boss";
import { pause, type Report } from "./pace.js";
import type { Queue } from "./queue.js";
import type { Place } from "./stored.js";

const SCHEMA = "toolbay_queue";
const QUEUE = "runs";
const POLL_MS = 250;
const TIMEOUT_MS = 10_000;
const CONNECTIONS = 3;

export class PostgresQueue implements Queue {
  readonly #url: string;
  readonly #report: Report;
  #started: Promise<PgBoss> | undefined;
  #isClosed = false;

  constructor(url: string, report: Report) {
    this.#url = url;
    this.#report = report;
  }

  async send(runs: readonly Place[]): Promise<void> {
    if (runs.length === 0 || this.#isClosed) return;
    const jobs = runs.map(({ tenantId, id }) => ({ name: QUEUE, singletonKey: id, data: { format: 1, tenantId, id } }));
    await (await this.#boss()).insert(jobs);
  }

  /** A job only says where to look. It is over once it is fetched, and the run's claim does the rest. */
  async take(most: number, signal: AbortSignal): Promise<Place[]> {
    const boss = await this.#boss();
    const jobs = await boss.fetch<Place>(QUEUE, { batchSize: most });
    const ids = jobs.map(({ id }) => id);
    if (ids.length === 0) await pause(POLL_MS, signal);
    else await boss.deleteJob(QUEUE, ids).catch(this.#report);
    return jobs.map(({ data: { tenantId, id } }) => ({ tenantId, id }));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#started?.then((boss) => boss.stop({ graceful: false })).catch(() => {});
  }

  #boss(): Promise<PgBoss> {
    this.#started ??= this.#start().catch((error: unknown) => {
      this.#started = undefined;
      throw error;
    });
    return this.#started;
  }

  /** A boss that has failed to start can't be started again, or stopped. */
  async #start(): Promise<PgBoss> {
    const { default: Boss } = await import("pg-boss");
    const pool = { max: CONNECTIONS, connectionTimeoutMillis: TIMEOUT_MS, query_timeout: TIMEOUT_MS, keepAlive: true };
    const boss = new Boss({ connectionString: withLibpqModes(this.#url), schema: SCHEMA, schedule: false, ...pool });
    boss.on("error", this.#report);
    try {
      await boss.start();
      // Under this policy a run has one waiting job at most.
      await boss.createQueue(QUEUE, { name: QUEUE, policy: "short", retryLimit: 0 });
      return boss;
    } catch (error) {
      await boss.stop({ graceful: false }).catch(() => {});
      await (boss.getDb() as { close?(): Promise<void> }).close?.();
      throw error;
    }
  }
}

/** Makes `sslmode` mean to `pg` what it means to the store. */
function withLibpqModes(url: string): string {
  return /[?&]sslmode=/.test(url) ? `${url}&uselibpqcompat=true` : url;
}
