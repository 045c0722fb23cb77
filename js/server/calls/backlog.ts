// How much each tenant has waiting, so that one tenant's flood of calls or runs can't fill the store.

import type { Sweep } from "../../runtime/sweep-types.js";
import { Refusal } from "../http/errors.js";

/** What a record takes besides its arguments. */
const RECORD_BYTES = 1024;
/** The calls of all tenants together may take this many times one's limit. */
const SHARES = 8;

class Tally {
  readonly byTenant = new Map<string, number>();
  total = 0;

  of(tenantId: string): number {
    return this.byTenant.get(tenantId) ?? 0;
  }

  add(tenantId: string, size: number): void {
    const sum = this.of(tenantId) + size;
    if (sum === 0) this.byTenant.delete(tenantId);
    else this.byTenant.set(tenantId, sum);
    this.total += size;
  }
}

/** Ends a reservation. Call it once it is known whether the call or run was stored. */
type Settle = (isStored: boolean) => void;

/** What the store had at the last count, and what this server has added since, or is about to. */
class Usage {
  readonly #counted = new Tally();
  readonly #uncounted = new Tally();
  /** The part of `#uncounted` that has reached the store. */
  readonly #stored = new Tally();

  get total(): number {
    return this.#counted.total + this.#uncounted.total;
  }

  of(tenantId: string): number {
    return this.#counted.of(tenantId) + this.#uncounted.of(tenantId);
  }

  reserve(tenantId: string, size: number): Settle {
    this.#uncounted.add(tenantId, size);
    return (isStored) => (isStored ? this.#stored.add(tenantId, size) : this.#uncounted.add(tenantId, -size));
  }

  /** To be called before the store is read. Gives the function that takes what was found. */
  beginCount(): (found: Sweep["backlog"], sizeOf: (backlog: Sweep["backlog"][string]) => number) => void {
    const included = [...this.#stored.byTenant];
    return (found, sizeOf) => {
      for (const [tenantId, backlog] of Object.entries(found)) {
        this.#counted.add(tenantId, sizeOf(backlog) - this.#counted.of(tenantId));
      }
      for (const tally of [this.#stored, this.#uncounted]) {
        for (const [tenantId, size] of included) tally.add(tenantId, -size);
      }
    };
  }
}

interface Limits {
  readonly waitingBytes: number;
  readonly queuedRuns: number;
}

export class Backlog {
  readonly #limits: Limits;
  readonly #calls = new Usage();
  readonly #runs = new Usage();

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** Why the tenant may park no more calls, if it may not. */
  callRefusal(tenantId: string): Refusal | undefined {
    const limit = this.#limits.waitingBytes;
    if (this.#calls.of(tenantId) >= limit) {
      return full(`This tenant's waiting calls are at the limit of ${limit} bytes. Decide or cancel some.`);
    }
    if (this.#calls.total >= SHARES * limit) return full("Too many calls are waiting on this server. Try again later.");
    return undefined;
  }

  /** Why the tenant may queue no more runs, if it may not. Any run may park a call. */
  runRefusal(tenantId: string): Refusal | undefined {
    const limit = this.#limits.queuedRuns;
    if (this.#runs.of(tenantId) < limit) return this.callRefusal(tenantId);
    return full(`This tenant's queued and running runs are at the limit of ${limit}. Wait for some, or cancel them.`);
  }

  /** Reserves room for a call that may be parked. */
  reserveCall(tenantId: string, input = ""): Settle {
    return this.#calls.reserve(tenantId, RECORD_BYTES + Buffer.byteLength(input));
  }

  reserveRun(tenantId: string): Settle {
    return this.#runs.reserve(tenantId, 1);
  }

  /** Updates the counts from a sweep, and gives the sweep. */
  async recount(sweep: () => Promise<Sweep>): Promise<Sweep> {
    const [countCalls, countRuns] = [this.#calls.beginCount(), this.#runs.beginCount()];
    const found = await sweep();
    countCalls(found.backlog, ({ calls, inputBytes }) => calls * RECORD_BYTES + inputBytes);
    countRuns(found.backlog, ({ runs }) => runs);
    return found;
  }
}

function full(problem: string): Refusal {
  return new Refusal("rate_limited", problem, { "retry-after": "1" });
}
