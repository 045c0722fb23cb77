// How workers hear of runs that are ready. The store says which those are, so a queue may lose or repeat a message.

import type { TenantKey } from "../collection.js";

export interface Queue {
  send(runs: readonly TenantKey[]): Promise<void>;
  /** Up to `most` runs, oldest first. If there is none it waits a while, or until the signal. */
  take(most: number, signal: AbortSignal): Promise<TenantKey[]>;
  close(): Promise<void>;
}

/** For a process that works its own runs. A run's id is unique over all tenants. */
export class LocalQueue implements Queue {
  readonly #ready = new Map<string, TenantKey>();
  #wake = (): void => {};

  async send(runs: readonly TenantKey[]): Promise<void> {
    for (const run of runs) this.#ready.set(run.id, run);
    this.#wake();
  }

  async take(most: number, signal: AbortSignal): Promise<TenantKey[]> {
    if (this.#ready.size === 0 && !signal.aborted) {
      const woken = new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      const wake = this.#wake;
      signal.addEventListener("abort", wake);
      await woken;
      signal.removeEventListener("abort", wake);
    }
    const taken: TenantKey[] = [];
    for (const run of this.#ready.values()) {
      if (taken.push(run) === most) break;
    }
    for (const { id } of taken) this.#ready.delete(id);
    return taken;
  }

  async close(): Promise<void> {}
}
