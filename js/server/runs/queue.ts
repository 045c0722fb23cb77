// How workers learn of runs that are ready. The store says which those are, so a queue may lose or repeat a message.

import { EventEmitter, once } from "node:events";
import type { TenantKey } from "../collection.js";

export interface Queue {
  send(runs: readonly TenantKey[]): Promise<void>;
  /** Up to `limit` runs, oldest first. If there is none it waits a while, or until the signal. */
  take(limit: number, signal: AbortSignal): Promise<TenantKey[]>;
  close(): Promise<void>;
}

/** For a process that works its own runs. A run's id is unique over all tenants. */
export class LocalQueue implements Queue {
  readonly #ready = new Map<string, TenantKey>();
  readonly #events = new EventEmitter();

  async send(runs: readonly TenantKey[]): Promise<void> {
    for (const run of runs) this.#ready.set(run.id, run);
    this.#events.emit("sent");
  }

  async take(limit: number, signal: AbortSignal): Promise<TenantKey[]> {
    // It rejects only when the signal fires.
    if (this.#ready.size === 0) await once(this.#events, "sent", { signal }).catch(() => {});
    const taken: TenantKey[] = [];
    for (const run of this.#ready.values()) {
      if (taken.push(run) === limit) break;
    }
    for (const { id } of taken) this.#ready.delete(id);
    return taken;
  }

  async close(): Promise<void> {}
}
