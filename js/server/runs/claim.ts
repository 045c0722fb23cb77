// The right to work on a run. Each write expects the version of the last, so whoever takes over shuts the old holder out.

import { randomUUID } from "node:crypto";
import { ToolbayError } from "../../define/errors.js";
import type { DocumentRevision } from "../../runtime/internals.js";
import { codeOf, type Report } from "../../shared/errors.js";
import { createLock } from "../../shared/lock.js";
import { sleep } from "../../shared/timers.js";
import type { TenantKey, Versioned } from "../collection.js";
import { hasEnded, KEEP_MS, pendingCalls, type Run, type RunEvent, type RunStore } from "./run.js";

const RETRY_MS = 500;

export interface Terms {
  readonly store: RunStore;
  readonly leaseMs: number;
  /** Until this fires, a write waits for a store that is away. */
  readonly halt: AbortSignal;
  readonly report: Report;
}

/** Changes are gathered, and `flush` writes all of them or none. */
export class Claim {
  readonly key: TenantKey;
  readonly #terms: Terms;
  readonly #next = createLock();
  readonly #revisions = new Map<string, DocumentRevision>();
  readonly #renewal: NodeJS.Timeout;
  #run: Run;
  #version: string;
  /** The flush that waits its turn. It has yet to gather the changes, so it serves all who ask until then. */
  #nextFlush: Promise<void> | undefined;
  #isChanged = false;
  #isHeld = true;

  private constructor(terms: Terms, key: TenantKey, run: Run, version: string) {
    this.key = key;
    this.#terms = terms;
    this.#run = run;
    this.#version = version;
    this.#renewal = setInterval(() => {
      this.#isChanged = true;
      this.flush().catch(() => {});
    }, terms.leaseMs / 3);
  }

  /** Gives nothing if someone else has the run, or it has changed since it was read. */
  static async take(terms: Terms, { tenantId, id, value, version }: Versioned<Run>): Promise<Claim | undefined> {
    const [{ store, leaseMs }, key] = [terms, { tenantId, id }];
    const taken = await store.documents.save([
      store.runs.put(key, { ...value, stamp: randomUUID() }, { expect: version }),
      store.claims.put(key, {}, { expect: null, keepMs: leaseMs }),
      store.open.put(key, { waitingFor: [] }),
    ]);
    return taken === undefined ? undefined : new Claim(terms, key, value, taken);
  }

  get run(): Run {
    return this.#run;
  }

  get isHeld(): boolean {
    return this.#isHeld;
  }

  update(change: Partial<Run>): void {
    this.#run = { ...this.#run, ...change, updatedAt: Date.now() };
    this.#isChanged = true;
  }

  /** Adds another document to the next write. */
  attach(revision: DocumentRevision): void {
    this.#revisions.set(`${revision.collection}/${revision.id}`, revision);
    this.#isChanged = true;
  }

  emit(event: RunEvent): void {
    const seq = this.#run.events;
    this.attach(this.#terms.store.putEvent(this.key, seq, event));
    this.update({ events: seq + 1 });
  }

  /** Resolves once all changes so far are stored. Rejects if the claim is gone, and then nothing may start. */
  flush(): Promise<void> {
    this.#nextFlush ??= this.#next(async () => {
      this.#nextFlush = undefined;
      if (!this.#isHeld) throw gone();
      const { store, leaseMs } = this.#terms;
      if (this.#isChanged) await this.#write([store.claims.put(this.key, {}, { keepMs: leaseMs })]);
    });
    return this.#nextFlush;
  }

  /** Writes the last changes, and leaves the run to whoever is next. `finish` makes them, so no other write has them. */
  release(finish: () => void): Promise<void> {
    return this.#next(async () => {
      if (!this.#isHeld) throw gone();
      finish();
      const { claims, open, states, cancels } = this.#terms.store;
      const waitingFor = this.#run.status === "waiting" ? pendingCalls(this.#run).map(({ id }) => id) : [];
      const others = hasEnded(this.#run)
        ? [open, states, cancels].map((collection) => collection.delete(this.key))
        : [open.put(this.key, { waitingFor })];
      await this.#write([claims.delete(this.key), ...others]);
      this.drop();
    });
  }

  /** Writes no more. The lease runs out by itself. */
  drop(): void {
    this.#isHeld = false;
    clearInterval(this.#renewal);
  }

  async #write(others: readonly DocumentRevision[]): Promise<void> {
    const run = { ...this.#run, stamp: randomUUID() };
    const terms = { expect: this.#version, keepMs: hasEnded(run) ? KEEP_MS : undefined };
    for (const revision of others) this.attach(revision);
    const revisions = [this.#terms.store.runs.put(this.key, run, terms), ...this.#revisions.values()];
    this.#revisions.clear();
    this.#isChanged = false;
    try {
      this.#version = await this.#save(revisions, run.stamp);
    } catch (error) {
      this.drop();
      throw error;
    }
  }

  async #save(revisions: readonly DocumentRevision[], stamp: string): Promise<string> {
    const { store, halt, report } = this.#terms;
    for (let isRetry = false; ; isRetry = true) {
      try {
        const version = await store.documents.save(revisions);
        if (version !== undefined) return version;
        const found = await store.runs.load(this.key);
        if (found?.value.stamp !== stamp) throw gone();
        return found.version;
      } catch (error) {
        if (codeOf(error) !== "store_unavailable" || halt.aborted) throw error;
        if (!isRetry) report(error);
        await sleep(RETRY_MS, halt);
      }
    }
  }
}

function gone(): ToolbayError {
  return new ToolbayError("conflict", "A run's lease ran out, and another worker has taken it over.");
}
