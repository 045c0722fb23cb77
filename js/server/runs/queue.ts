// The runs that this process knows to be ready. The store says which those are, and a run's claim who works on it.

import { EventEmitter, once } from "node:events";
import type { TenantKey } from "../collection.js";

/** Tenants take turns, one run each, and a tenant's runs keep their order. */
export class FairQueue {
  /** The ids of each tenant's runs. The tenant whose turn it is comes first. */
  readonly #byTenant = new Map<string, Set<string>>();
  readonly #events = new EventEmitter();

  /** A run that is here already keeps its place. */
  add({ tenantId, id }: TenantKey): void {
    this.#byTenant.set(tenantId, (this.#byTenant.get(tenantId) ?? new Set<string>()).add(id));
    this.#events.emit("added");
  }

  delete({ tenantId, id }: TenantKey): void {
    const ids = this.#byTenant.get(tenantId);
    if (ids?.delete(id) && ids.size === 0) this.#byTenant.delete(tenantId);
  }

  /** Waits for a run, and gives nothing once the signal has fired. */
  async take(signal: AbortSignal): Promise<TenantKey | undefined> {
    while (!signal.aborted) {
      for (const [tenantId, ids] of this.#byTenant) {
        const [id = ""] = ids;
        ids.delete(id);
        this.#byTenant.delete(tenantId);
        if (ids.size > 0) this.#byTenant.set(tenantId, ids);
        return { tenantId, id };
      }
      // It rejects only when the signal fires.
      await once(this.#events, "added", { signal }).catch(() => {});
    }
    return undefined;
  }
}
