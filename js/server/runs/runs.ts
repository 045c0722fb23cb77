// Queues the runs of a store that are ready, and works on them if this process is a worker.

import { EventEmitter, once, setMaxListeners } from "node:events";
import type { AgentInternals } from "../../agent/internals.js";
import type { CallRecord, RuntimeInternals } from "../../runtime/internals.js";
import type { Sweep } from "../../runtime/lease-types.js";
import { awaitsDecision } from "../../runtime/status.js";
import type { Runtime } from "../../runtime/types.js";
import type { Report } from "../../shared/errors.js";
import { sleep, waitAtMost } from "../../shared/timers.js";
import { recordOf } from "../calls/records.js";
import type { TenantKey } from "../collection.js";
import { RunAttempt, type WorkerContext } from "./attempt.js";
import { Claim } from "./claim.js";
import type { Queue } from "./queue.js";
import { KEEP_MS, type Run, RunStore } from "./run.js";

/** How long a run that was queued is left before it is queued again. */
const RESEND_MS = 5000;
const RETRY_MS = 1000;
/** How long runs get to be queued again, once their calls have been cancelled. */
const HALT_MS = 3000;

export interface RunsOptions {
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  readonly queue: Queue;
  readonly leaseMs: number;
  readonly report: Report;
  readonly onCall?: WorkerContext["onCall"];
}

export class Runs {
  readonly store: RunStore;
  readonly #queue: Queue;
  readonly #leaseMs: number;
  readonly #worker: WorkerContext;
  readonly #stopping = new AbortController();
  readonly #halting = new AbortController();
  readonly #attempts = new Set<Promise<void>>();
  /** The runs whose last attempt failed and was reported. A sweep sends them again and again. */
  readonly #failing = new Set<string>();
  #sentAt = new Map<string, number>();
  #working: Promise<void> | undefined;

  constructor({ queue, leaseMs, ...options }: RunsOptions) {
    const [stopping, halt] = [this.#stopping.signal, this.#halting.signal];
    setMaxListeners(0, stopping, halt);
    this.store = new RunStore(options.internals.documents);
    this.#queue = queue;
    this.#leaseMs = leaseMs;
    this.#worker = { ...options, store: this.store, stopping, halt };
  }

  /** Tells the workers of a run. If that fails, a sweep does. */
  wake(run: TenantKey): void {
    this.#queue.send([run]).catch(this.#worker.report);
  }

  /** Ends a run now if nobody is working on it. Otherwise its worker does, within about a second. */
  async cancel(run: TenantKey): Promise<void> {
    await this.store.documents.save([this.store.cancels.put(run, {}, { keepMs: KEEP_MS })]);
    const found = await this.store.runs.load(run);
    const claim = found && (await Claim.take(this.store, found, this.#leaseMs));
    if (claim) await new RunAttempt(this.#worker, claim).cancel().finally(() => claim.drop());
  }

  /** The records of a run's calls that wait for a decision. */
  async undecided({ tenantId }: TenantKey, run: Run): Promise<CallRecord[]> {
    const pending = run.calls.filter(({ status }) => status === "pending");
    const records = await Promise.all(pending.map(({ id }) => recordOf(this.#worker.internals, { tenantId, id })));
    return records.filter((record): record is CallRecord => record !== undefined && awaitsDecision(record));
  }

  /** Queues every run that is ready and that no worker has. */
  async sweep(): Promise<Sweep> {
    const found = await this.store.documents.sweepRuns();
    const [ready, now] = [new Set(found.ready.map(([, id]) => id)), performance.now()];
    this.#sentAt = new Map([...this.#sentAt].filter(([id, at]) => ready.has(id) && now - at < RESEND_MS));
    for (const id of this.#failing) if (!ready.has(id)) this.#failing.delete(id);
    const unsent = found.ready.filter(([, id]) => !this.#sentAt.has(id));
    for (const [, id] of unsent) this.#sentAt.set(id, now);
    this.#queue.send(unsent.map(([tenantId, id]) => ({ tenantId, id }))).catch(this.#worker.report);
    return found;
  }

  /** Works on up to `limit` runs at once, until `close`. */
  work(agent: AgentInternals, limit: number): void {
    this.#working = this.#work(agent, limit);
  }

  /** Queues each run again at its next checkpoint. After `graceMs`, its calls are cancelled first. */
  async close(graceMs: number): Promise<void> {
    this.#stopping.abort();
    const idle = Promise.resolve(this.#working).then(() => Promise.all(this.#attempts));
    await waitAtMost(graceMs, idle);
    this.#halting.abort();
    await waitAtMost(HALT_MS, idle);
    await waitAtMost(HALT_MS, this.#queue.close());
  }

  async #work(agent: AgentInternals, limit: number): Promise<void> {
    const { stopping, report } = this.#worker;
    const events = new EventEmitter();
    while (!stopping.aborted) {
      if (this.#attempts.size >= limit) {
        await once(events, "ended");
        continue;
      }
      const runs = await this.#queue
        .take(Math.min(limit - this.#attempts.size, 1000), stopping)
        .catch(async (error) => {
          report(error);
          await sleep(RETRY_MS, stopping);
          return [];
        });
      for (const run of runs) {
        const attempt = this.#attempt(run, agent).then(
          () => void this.#failing.delete(run.id),
          (error: unknown) => {
            if (!this.#failing.has(run.id)) report(error);
            this.#failing.add(run.id);
          },
        );
        this.#attempts.add(attempt);
        void attempt.then(() => {
          this.#attempts.delete(attempt);
          events.emit("ended");
        });
      }
    }
  }

  async #attempt(run: TenantKey, agent: AgentInternals): Promise<void> {
    const [found, isCancelled] = await Promise.all([this.store.runs.load(run), this.store.cancels.load(run)]);
    if (!found || this.#worker.stopping.aborted) return;
    // Read before the claim, so that a run whose checkpoint is damaged is left as it is. The claim fails if it has changed.
    const saved = isCancelled ? undefined : await this.store.states.load(run);
    const claim = await Claim.take(this.store, found, this.#leaseMs);
    if (!claim) return;
    const attempt = new RunAttempt(this.#worker, claim);
    const work = isCancelled ? attempt.cancel() : attempt.work(agent, saved?.value.state);
    if (await work.finally(() => claim.drop())) this.wake(run);
  }
}
