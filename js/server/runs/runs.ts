// A process's part in the runs of a store: finding those that are ready, and working on them if it is a worker.

import { setMaxListeners } from "node:events";
import type { AgentInternals } from "../../agent/internals.js";
import type { RuntimeInternals } from "../../runtime/internals.js";
import { awaitsDecision } from "../../runtime/status.js";
import type { Runtime } from "../../runtime/types.js";
import type { Report } from "../../shared/errors.js";
import { sleep, waitAtMost } from "../../shared/timers.js";
import { type Entry, recordOf, recordsOf } from "../calls/records.js";
import type { Place } from "../collection.js";
import { Stint, type Workplace } from "./attempt.js";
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
  readonly onCall?: Workplace["onCall"];
}

/** What a sweep found in the store, of all tenants. */
export interface Swept {
  /** The calls that haven't started, decided or not. */
  readonly pending: Entry[];
  /** Those of them that are approved, and belong to no open run. */
  readonly approved: Entry[];
  /** The runs that are queued or running. */
  readonly active: Place[];
}

export class Runs {
  readonly store: RunStore;
  readonly #queue: Queue;
  readonly #at: Workplace;
  readonly #leaving = new AbortController();
  readonly #halting = new AbortController();
  readonly #stints = new Set<Promise<void>>();
  /** The runs whose last attempt failed and was reported. A sweep sends them again and again. */
  readonly #failing = new Set<string>();
  #sentAt = new Map<string, number>();
  #working: Promise<void> | undefined;

  constructor({ queue, ...options }: RunsOptions) {
    const [leave, halt] = [this.#leaving.signal, this.#halting.signal];
    setMaxListeners(0, leave, halt);
    this.store = new RunStore(options.inside.documents);
    this.#queue = queue;
    this.#at = { ...options, store: this.store, leave, halt };
  }

  /** Tells the workers of a run. If that fails, a sweep does. */
  wake(run: Place): void {
    this.#queue.send([run]).catch(this.#at.report);
  }

  /** Ends a run now if nobody is working on it. Otherwise its worker does, within about a second. */
  async cancel(run: Place): Promise<void> {
    await this.store.documents.save([this.store.cancels.put(run, {}, { keepMs: KEEP_MS })]);
    const found = await this.store.runs.load(run);
    const claim = found && !hasEnded(found.value) ? await Claim.take(this.#at, found) : undefined;
    if (claim) await new Stint(this.#at, claim).cancel().finally(() => claim.drop());
  }

  /** The records of a run's calls that wait for a decision. */
  async undecided({ tenantId }: Place, run: Run): Promise<Entry[]> {
    const records = await Promise.all(pendingCalls(run).map(({ id }) => recordOf(this.#at.inside, { tenantId, id })));
    return records.filter((record): record is Entry => record !== undefined && awaitsDecision(record));
  }

  /**
   * Queues every run that is ready and that nobody has: one whose message was lost, whose worker died, or whose call was
   * decided elsewhere or has expired.
   */
  async sweep(): Promise<Swept> {
    const { open, claims, cancels } = this.store;
    // Calls are read first, so that the run of each is seen if it is open.
    const pending = await recordsOf(this.#at.inside, { status: "pending" }, { allTenants: true });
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
    this.#queue.send(ready.map(({ tenantId, id }) => ({ tenantId, id }))).catch(this.#at.report);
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
    this.#leaving.abort();
    const idle = Promise.resolve(this.#working).then(() => Promise.all(this.#stints));
    await waitAtMost(graceMs, idle);
    this.#halting.abort();
    await waitAtMost(HALT_MS, idle);
    await waitAtMost(HALT_MS, this.#queue.close());
  }

  async #work(agent: AgentInternals, most: number): Promise<void> {
    const { leave, report } = this.#at;
    let onRoom = (): void => {};
    while (!leave.aborted) {
      if (this.#stints.size >= most) {
        await new Promise<void>((resolve) => {
          onRoom = resolve;
        });
        continue;
      }
      const runs = await this.#queue.take(Math.min(most - this.#stints.size, 1000), leave).catch(async (error) => {
        report(error);
        await sleep(RETRY_MS, leave);
        return [];
      });
      for (const run of runs) {
        const stint = this.#takeUp(run, agent).then(
          () => void this.#failing.delete(run.id),
          (error: unknown) => {
            if (!this.#failing.has(run.id)) report(error);
            this.#failing.add(run.id);
          },
        );
        this.#stints.add(stint);
        void stint.then(() => {
          this.#stints.delete(stint);
          onRoom();
        });
      }
    }
  }

  async #takeUp(run: Place, agent: AgentInternals): Promise<void> {
    const [found, isCancelled] = await Promise.all([this.store.runs.load(run), this.store.cancels.load(run)]);
    if (!found || this.#at.leave.aborted || !(await this.#isReady(run, found.value, isCancelled !== undefined))) return;
    // Read before the claim, so that a run whose checkpoint is damaged is left as it is. The claim fails if it has changed.
    const saved = isCancelled ? undefined : await this.store.states.load(run);
    const claim = await Claim.take(this.#at, found);
    if (!claim) return;
    const stint = new Stint(this.#at, claim);
    await (isCancelled ? stint.cancel() : stint.work(agent, saved?.value.state)).finally(() => claim.drop());
    // A decision that came while the run was claimed found nobody to take it.
    if (await this.#isReady(run, claim.run, false)) this.wake(run);
  }

  async #isReady(place: Place, run: Run, isCancelled: boolean): Promise<boolean> {
    if (hasEnded(run)) return false;
    if (isCancelled || run.status !== "waiting") return true;
    const { length } = pendingCalls(run);
    return length === 0 || (await this.undecided(place, run)).length < length;
  }
}
