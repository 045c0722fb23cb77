// Queues the runs of a store that are ready, and works on them if this process is a worker.

import { EventEmitter, once, setMaxListeners } from "node:events";
import type { AgentInternals } from "../../agent/internals.js";
import type { CallRecord, RuntimeInternals } from "../../runtime/internals.js";
import { awaitsDecision } from "../../runtime/status.js";
import type { RunChange } from "../../runtime/sweep-types.js";
import type { Runtime } from "../../runtime/types.js";
import type { Report } from "../../shared/errors.js";
import { waitAtMost } from "../../shared/timers.js";
import { recordOf } from "../calls/records.js";
import type { TenantKey } from "../collection.js";
import { RunAttempt, type WorkerContext } from "./attempt.js";
import { Claim } from "./claim.js";
import { FairQueue } from "./queue.js";
import { hasEnded, KEEP_MS, type Run, RunStore } from "./run.js";

/** How long a run is left after an attempt at it has failed. */
const RETRY_MS = 5000;
/** How long runs get to be queued again, once their calls have been cancelled. */
const HALT_MS = 3000;

export interface RunsOptions {
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  readonly leaseMs: number;
  readonly report: Report;
  readonly onCall?: WorkerContext["onCall"];
}

export class Runs {
  readonly store: RunStore;
  readonly #queue = new FairQueue();
  /** Emits the id of a run that may have changed. */
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #leaseMs: number;
  readonly #worker: WorkerContext;
  readonly #stopping = new AbortController();
  readonly #halting = new AbortController();
  readonly #attempts = new Set<Promise<void>>();
  /** The ready runs whose last attempt failed and was reported, and when each is queued again. */
  readonly #failing = new Map<string, TenantKey & { readonly retryAt: number }>();
  #working: Promise<void> | undefined;

  constructor({ leaseMs, ...options }: RunsOptions) {
    const [stopping, halt] = [this.#stopping.signal, this.#halting.signal];
    setMaxListeners(0, stopping, halt);
    this.store = new RunStore(options.internals.documents);
    this.#leaseMs = leaseMs;
    this.#worker = { ...options, store: this.store, stopping, halt };
  }

  /** Queues a run that may be ready, ahead of the next sweep. */
  wake(run: TenantKey): void {
    if (this.#working) this.#queue.add(run);
    this.#changes.emit(run.id);
  }

  /** Resolves when any process may have changed the run, or the signal fires. */
  async changed({ id }: TenantKey, signal: AbortSignal): Promise<void> {
    await once(this.#changes, id, { signal }).catch(() => {});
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

  /** Takes what a sweep has found. */
  note(changes: readonly RunChange[]): void {
    for (const run of changes) {
      if (run.isReady) this.wake(run);
      else {
        this.#queue.delete(run);
        this.#failing.delete(run.id);
        this.#changes.emit(run.id);
      }
    }
    for (const run of this.#failing.values()) {
      if (run.retryAt > performance.now()) continue;
      this.#failing.set(run.id, { ...run, retryAt: Infinity });
      this.#queue.add(run);
    }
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
  }

  async #work(agent: AgentInternals, limit: number): Promise<void> {
    const { stopping, report } = this.#worker;
    const events = new EventEmitter();
    while (!stopping.aborted) {
      if (this.#attempts.size >= limit) {
        await once(events, "ended");
        continue;
      }
      const run = await this.#queue.take(stopping);
      if (!run) return;
      const attempt = this.#attempt(run, agent).then(
        () => void this.#failing.delete(run.id),
        (error: unknown) => {
          if (!this.#failing.has(run.id)) report(error);
          this.#failing.set(run.id, { ...run, retryAt: performance.now() + RETRY_MS });
        },
      );
      this.#attempts.add(attempt);
      void attempt.then(() => {
        this.#attempts.delete(attempt);
        events.emit("ended");
      });
    }
  }

  async #attempt(run: TenantKey, agent: AgentInternals): Promise<void> {
    // Every worker knows of every ready run, so most find that another has been quicker.
    const [found, isClaimed] = await Promise.all([this.store.runs.load(run), this.store.claims.load(run)]);
    if (!found || isClaimed || hasEnded(found.value)) return;
    const isCancelled = await this.store.cancels.load(run);
    if (this.#worker.stopping.aborted) return;
    // Read before the claim, so that a run whose checkpoint is damaged is left as it is. The claim fails if it has changed.
    const saved = isCancelled ? undefined : await this.store.states.load(run);
    const claim = await Claim.take(this.store, found, this.#leaseMs);
    if (!claim) return;
    this.#changes.emit(run.id);
    const attempt = new RunAttempt(this.#worker, claim);
    const work = isCancelled ? attempt.cancel() : attempt.work(agent, saved?.value.state);
    if (await work.finally(() => claim.drop())) this.wake(run);
  }
}
