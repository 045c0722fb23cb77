// Leases on stored documents. The core takes and renews them, and decides who may: see `crates/toolbay/src/documents`.

import type { DocumentRevision } from "./internals.js";

/** One lease, taken by `take`, `claimRun` or `claimKey`. A write rejects with `conflict` once it has been lost. */
export interface Lease {
  /** Writes a document that lasts only while this process renews it. False if the store doesn't have what it expects. */
  take(document: DocumentRevision, leaseMs: number): Promise<boolean>;
  /** Puts a lasting value in its place, or deletes it. If the store is unavailable this rejects, and the core retries. */
  release(value?: unknown, keepMs?: number): Promise<void>;
  /** Stops renewing it, so that it runs out. */
  drop(): void;

  /** False if the run isn't ready, has changed since it was read, or is another worker's. */
  claimRun(run: DocumentRevision, leaseMs: number): Promise<boolean>;
  /** Writes all or none, and waits out an outage. */
  writeRun(run: DocumentRevision, others: readonly DocumentRevision[]): Promise<void>;
  /** As `writeRun`, and ends the lease. Gives whether the run is ready for another worker. */
  releaseRun(run: DocumentRevision, others: readonly DocumentRevision[]): Promise<boolean>;

  claimKey(tenantId: string, id: string, fingerprint: string, leaseMs: number): Promise<KeyStatus>;
  /** Records what is about to start. */
  startKey(use: KeyUse): Promise<void>;
  /** As `release`. A key that has neither started anything nor an answer is free again. */
  finishKey(use: KeyUse): Promise<void>;
}

/** What is stored for an `Idempotency-Key`. */
export interface KeyUse {
  readonly fingerprint: string;
  readonly started?: string | undefined;
  readonly answer?: { readonly status: number; readonly text: string };
}

export type KeyStatus =
  | { readonly is: "mismatch" | "inProgress" }
  | { readonly is: "answered"; readonly status: number; readonly text: string }
  | ({ readonly is: "claimed" } & KeyUse);
