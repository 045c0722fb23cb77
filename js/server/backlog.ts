// How much each tenant has waiting. Every process reads all the waiting calls again and again, so one tenant's flood of
// them would slow, and in the end stop, every server and worker on the store.

import type { Entry } from "../runs/calls.js";
import { Refusal } from "./errors.js";

/** What a record takes besides its arguments. */
const RECORD_CHARS = 1024;
/** All tenants together may have this many times one's limit. */
const SHARES = 8;

class Tally {
  readonly byTenant = new Map<string, number>();
  total = 0;

  of(tenantId: string): number {
    return this.byTenant.get(tenantId) ?? 0;
  }

  add(tenantId: string, size: number): void {
    const sum = this.of(tenantId) + size;
    if (sum > 0) this.byTenant.set(tenantId, sum);
    else this.byTenant.delete(tenantId);
    this.total += size;
  }
}

export class Backlog {
  readonly #limit: number;
  /** As of the last count. */
  #stored = new Tally();
  /** This server's calls that are on their way, or were parked after the last count began. */
  readonly #uncounted = new Tally();
  /** Those of them that were parked. */
  readonly #parked = new Tally();

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Why the tenant may park no more, if it may not. */
  refusal(tenantId: string): Refusal | undefined {
    const isFull = this.#stored.of(tenantId) + this.#uncounted.of(tenantId) >= this.#limit;
    if (!isFull && this.#stored.total + this.#uncounted.total < SHARES * this.#limit) return undefined;
    const problem = isFull
      ? `This tenant's waiting calls are at the limit of ${this.#limit} bytes. Decide or cancel some.`
      : "Too many calls are waiting on this server. Try again later.";
    return new Refusal("rate_limited", problem, { "retry-after": "1" });
  }

  /** Holds room for a call that may be parked. Gives the function to call once that is known. */
  reserve(tenantId: string, input = ""): (isParked: boolean) => void {
    const size = RECORD_CHARS + input.length;
    this.#uncounted.add(tenantId, size);
    return (isParked) => (isParked ? this.#parked.add(tenantId, size) : this.#uncounted.add(tenantId, -size));
  }

  /** Goes by the store's pending calls, which `read` gives. */
  async recount(read: () => Promise<Entry[]>): Promise<Entry[]> {
    const before = [...this.#parked.byTenant];
    const pending = await read();
    this.#stored = new Tally();
    for (const { tenantId, input } of pending) this.#stored.add(tenantId, RECORD_CHARS + JSON.stringify(input).length);
    for (const [tenantId, size] of before)
      for (const each of [this.#parked, this.#uncounted]) each.add(tenantId, -size);
    return pending;
  }
}
