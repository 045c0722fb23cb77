// The work that waits in a store, of all tenants: see `crates/toolbay/src/documents/sweep`.

/** Reads what has changed since its last sweep. `failed` are the ids of resumable calls that didn't start. */
export type Sweeper = (failed?: readonly string[]) => Promise<Sweep>;

export interface Sweep {
  /** The calls that have changed. The first sweep has none. */
  readonly calls: readonly CallChange[];
  /** The runs that may have changed, those that have been ready the longest first. The first sweep has the ready ones. */
  readonly runs: readonly RunChange[];
  /** By tenant, where it has changed: the calls that haven't started, the size of their arguments, and the queued and running runs. */
  readonly backlog: Readonly<Record<string, { calls: number; inputBytes: number; runs: number }>>;
  /** All the approved calls, and the scripts that can go on, that belong to no open run. Oldest first. */
  readonly resumable: readonly ResumableCall[];
}

export interface CallChange {
  readonly tenantId: string;
  readonly id: string;
  /** `null` for a new call. */
  readonly was: "undecided" | "approved" | "suspended" | "running" | "unknown" | "ended" | null;
}

export interface RunChange {
  readonly tenantId: string;
  readonly id: string;
  /** Whether a worker could claim it now. */
  readonly isReady: boolean;
}

/** A call without its arguments, which may be large. */
export interface ResumableCall {
  readonly id: string;
  readonly name: string;
  readonly createdAt: number;
  readonly tenantId: string;
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  readonly runId?: string | undefined;
}
