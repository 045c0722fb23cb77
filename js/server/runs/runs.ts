// A process's part in the runs of a store: finding those that are ready, and working on them if it is a worker.

import { setMaxListeners } from "node:events";
import type { AgentInternals } from "../../agent/internals.js";
import type { RuntimeInternals } from "../../runtime/internals.js";
import { awaitsDecision } from "../../runtime/status.js";
import type { Runtime } from "../../runtime/types.js";
import type { Report } from "../../shared/errors.js";
import { sleep, waitAtMost } from "../../shared/timers.js";
import { type Entry, recordOf, recordsOf } from "../calls/records.js";
import type { TenantKey } from "../collection.js";
import { RunAttempt, type WorkerContext } from "./attempt.js";
import { Claim } from "./claim.js";
import type { Queue } from "./queue.js";
import { hasEnded, KEEP_MS, pendingCalls, type Run, RunStore } from "./run.js";

/** How long a run that was queued is left before it is queued again. */
const RESEND_MS = 5000;
const RETRY_MS = 1000;
/** How long runs get to be handed back, once their calls have been cancelled. */
const HALT_MS = 3000;

export interface RunsOptions {
  readonly runtime: Runtime;
  readonly inside: RuntimeInternals;
  readonly queue: Queue;
  readonly leaseMs: number;
  readonly report: Report;
  readonly onCall?: WorkerContext["onCall"];
}

/** What a sweep found in the store, of all tenants. */
export interface Swept {
  /** The calls that haven't started, decided or not. */
  readonly pending: Entry[];
  /** Those of them that are approved, and belong to no open run. */
  readonly approved: Entry[];
  /** The runs that are queued or running. */
  readonly active: TenantKey[];
}

export class Runs {
  readonly store: RunStore;
  readonly #queue: Queue;
  readonly #worker: WorkerContext;
  readonly #stopping = new AbortController();
  readonly #halting = new AbortController();
  readonly #attempts = new Set<Promise<void>>();
  /** The runs whose last attempt failed and was reported. A sweep sends them again and again. */
  readonly #failing = new Set<string>();
  #sentAt = new Map<string, number>();
  #working: Promise<void> | undefined;

  constructor({ queue, ...options }: RunsOptions) {
    const [stopping, halt] = [this.#stopping.signal, this.#halting.signal];
    setMaxListeners(0, stopping, halt);
    this.store = new RunStore(options.inside.documents);
    this.#queue = queue;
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
    const claim = found && !hasEnded(found.value) ? await Claim.take(this.#worker, found) : undefined;
    if (claim) await new RunAttempt(this.#worker, claim).cancel().finally(() => claim.drop());
  }

  /** The records of a run's calls that wait for a decision. */
  async undecided({ tenantId }: TenantKey, run: Run): Promise<Entry[]> {
    const records = await Promise.all(
      pendingCalls(run).map(({ id }) => recordOf(this.#worker.inside, { tenantId, id })),
    );
    return records.filter((record): record is Entry => record !== undefined && awaitsDecision(record));
  }

  /**
   * Queues every run that is ready and that nobody has: one whose message was lost, whose worker died, or whose call was
   * decided elsewhere or has expired.
   */
  async sweep(): Promise<Swept> {
    const { open, claims, cancels } = this.store;
    // Calls are read first, so that the run of each is seen if it is open.
    const pending = await recordsOf(this.#worker.inside, { status: "pending" }, { allTenants: true });
    const runs = await open.select();
    const idsOf = (found: readonly { id: string }[]): Set<string> => new Set(found.map(({ id }) => id));
    const [undecided, isOpen] = [idsOf(pending.filter(awaitsDecision)), idsOf(runs)];
    const [claimed, cancelled] = runs.length > 0 ? await Promise.all([claims.select(), cancels.select()]) : [[], []];
    const [isClaimed, isCancelled, now] = [idsOf(claimed), idsOf(cancelled), performance.now()];

    const unattended = runs.filter(({ id, value: { waitingFor } }) => {
      const isWaiting = waitingFor.length > 0 && waitingFor.every((call) => undecided.has(call));
      return !isClaimed.has(id) && (!isWaiting || isCancelled.has(id));
    });
    const isUnattended = idsOf(unattended);
    this.#sentAt = new Map([...this.#sentAt].filter(([id, at]) => isUnattended.has(id) && now - at < RESEND_MS));
    for (const id of this.#failing) if (!isOpen.has(id)) this.#failing.delete(id);
    const ready = unattended.filter(({ id }) => !this.#sentAt.has(id));
    for (const { id } of ready) this.#sentAt.set(id, now);
    this.#queue.send(ready.map(({ tenantId, id }) => ({ tenantId, id }))).catch(this.#worker.report);
    return {
      pending,
      approved: pending.filter(({ decision, runId = "" }) => decision && !isOpen.has(runId)),
      active: runs.filter(({ value }) => value.waitingFor.length === 0),
    };
  }

  /** Works on up to `most` runs at once, until `close`. */
  work(agent: AgentInternals, most: number): void {
    this.#working = this.#work(agent, most);
  }

  /** Hands each run back at its next checkpoint. After `graceMs`, its calls are cancelled first. */
  async close(graceMs: number): Promise<void> {
    this.#stopping.abort();
    const idle = Promise.resolve(this.#working).then(() => Promise.all(this.#attempts));
    await waitAtMost(graceMs, idle);
    this.#halting.abort();
    await waitAtMost(HALT_MS, idle);
    await waitAtMost(HALT_MS, this.#queue.close());
  }

  async #work(agent: AgentInternals, most: number): Promise<void> {
    const { stopping, report } = this.#worker;
    let onRoom = (): void => {};
    while (!stopping.aborted) {
      if (this.#attempts.size >= most) {
        await new Promise<void>((resolve) => {
          onRoom = resolve;
        });
        continue;
      }
      const runs = await this.#queue.take(Math.min(most - this.#attempts.size, 1000), stopping).catch(async (error) => {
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
          onRoom();
        });
      }
    }
  }

  async #attempt(run: TenantKey, agent: AgentInternals): Promise<void> {
    const [found, isCancelled] = await Promise.all([this.store.runs.load(run), this.store.cancels.load(run)]);
    if (!found || this.#worker.stopping.aborted || !(await this.#isReady(run, found.value, isCancelled !== undefined)))
      return;
    // Read before the claim, so that a run whose checkpoint is damaged is left as it is. The claim fails if it has changed.
    const saved = isCancelled ? undefined : await this.store.states.load(run);
    const claim = await Claim.take(this.#worker, found);
    if (!claim) return;
    const attempt = new RunAttempt(this.#worker, claim);
    await (isCancelled ? attempt.cancel() : attempt.work(agent, saved?.value.state)).finally(() => claim.drop());
    // A decision that came while the run was claimed found nobody to take it.
    if (await this.#isReady(run, claim.run, false)) this.wake(run);
  }

  async #isReady(key: TenantKey, run: Run, isCancelled: boolean): Promise<boolean> {
    if (hasEnded(run)) return false;
    if (isCancelled || run.status !== "waiting") return true;
    const { length } = pendingCalls(run);
    return length === 0 || (await this.undecided(key, run)).length < length;
  }
}
