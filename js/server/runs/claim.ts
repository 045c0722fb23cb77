// A worker's claim on a run. It batches the changes to the run, which are written under a lease that the core keeps.

import type { DocumentRevision } from "../../runtime/internals.js";
import type { Lease } from "../../runtime/lease-types.js";
import { createLock } from "../../shared/lock.js";
import type { TenantKey, Versioned } from "../collection.js";
import type { Run, RunEvent, RunStore } from "./run.js";

export class Claim {
  readonly key: TenantKey;
  readonly #store: RunStore;
  readonly #lease: Lease;
  readonly #locked = createLock();
  readonly #revisions = new Map<string, DocumentRevision>();
  #run: Run;
  /** The flush that waits for the lock. It has yet to collect the changes, so it serves all who ask until then. */
  #nextFlush: Promise<void> | undefined;
  #isChanged = false;
  /** Why a write failed. Its changes are gone, so nothing more may be written or started. */
  #failure: unknown;

  private constructor(store: RunStore, lease: Lease, { tenantId, id, value }: Versioned<Run>) {
    this.key = { tenantId, id };
    this.#store = store;
    this.#lease = lease;
    this.#run = value;
  }

  /** Gives nothing if the run isn't ready, has changed since it was read, or is another worker's. */
  static async take(store: RunStore, found: Versioned<Run>, leaseMs: number): Promise<Claim | undefined> {
    const lease = store.documents.createLease();
    const isTaken = await lease.claimRun(store.runs.put(found, found.value, { expect: found.version }), leaseMs);
    return isTaken ? new Claim(store, lease, found) : undefined;
  }

  get run(): Run {
    return this.#run;
  }

  get hasFailed(): boolean {
    return this.#failure !== undefined;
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
    this.attach(this.#store.putEvent(this.key, seq, event));
    this.update({ events: seq + 1 });
  }

  /** Resolves once all changes so far are stored. Rejects if the lease is lost, and then nothing may start. */
  flush(): Promise<void> {
    this.#nextFlush ??= this.#locked(async () => {
      this.#nextFlush = undefined;
      if (this.#isChanged || this.hasFailed) await this.#write(this.#lease.writeRun);
    });
    return this.#nextFlush;
  }

  /**
   * Writes the last changes and ends the lease. `finish` makes them under the lock, so that no earlier write has them.
   * Gives whether the run is ready for another worker.
   */
  release(finish: () => void): Promise<boolean> {
    return this.#locked(() => {
      finish();
      return this.#write(this.#lease.releaseRun);
    });
  }

  /** Writes no more. A lease that wasn't released runs out. */
  drop(): void {
    this.#lease.drop();
  }

  async #write<Answer>(write: (run: DocumentRevision, others: DocumentRevision[]) => Promise<Answer>): Promise<Answer> {
    if (this.hasFailed) throw this.#failure;
    const others = [...this.#revisions.values()];
    this.#revisions.clear();
    this.#isChanged = false;
    try {
      return await write(this.#store.runs.put(this.key, this.#run), others);
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }
}
