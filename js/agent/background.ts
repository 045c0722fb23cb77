// The results of a conversation's background calls, stored beside it. A runtime keeps an ungated call only in memory and
// only for a while, but the next turn may come much later, or in another process. Fields may be added, never changed.

import { isObject } from "../define/fields.js";
import { media } from "../define/media.js";
import { type Owner, ownAccess, tenantOf } from "../runtime/access.js";
import { loadIntact } from "../runtime/damaged-documents.js";
import { type DocumentAddress, type Documents, internalsOf } from "../runtime/internals.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { DAY_MS } from "../shared/timers.js";

const COLLECTION = "session-results";
const LEASE_MS = 30_000;
/** How long a result is kept if no session owns it. */
export const KEEP_RESULT_MS = 90 * DAY_MS;
const STATUSES: readonly unknown[] = "running ok error denied timeout cancelled unknown".split(" ");

/** The part of a result that the model needs. */
interface StoredResult extends Pick<CallResult, "id" | "callId" | "name" | "status" | "content" | "trust"> {
  readonly error?: { readonly code: string; readonly message: string } | undefined;
  readonly media: readonly { readonly type: string; readonly base64: string }[];
}

function isStoredResult(value: unknown): value is StoredResult {
  if (!isObject(value) || !Array.isArray(value.media)) return false;
  const { id, name, status, content, trust, media } = value;
  return (
    /^tc_[\da-f]{32}$/.test(String(id)) &&
    [name, content].every((text) => typeof text === "string") &&
    STATUSES.includes(status) &&
    (trust === "trusted" || trust === "untrusted") &&
    media.every((part) => typeof part?.base64 === "string" && /^[^/\s]+\/\S/.test(part.type))
  );
}

/** How long a lease outlasts a process that has died. */
export function leaseMsOf(runtime: Runtime): number {
  return Math.min(internalsOf(runtime).settings.limits?.leaseMs ?? LEASE_MS, LEASE_MS);
}

function addressOf(owner: Owner, id: string): DocumentAddress {
  return {
    collection: COLLECTION,
    tenantId: tenantOf(owner),
    id: JSON.stringify([owner.sessionId, owner.userId]) + id,
  };
}

function toStored({ id, callId, name, status, content, trust, error, media }: CallResult): StoredResult {
  const parts = media.map(({ type, bytes }) => ({ type, base64: Buffer.from(bytes).toString("base64") }));
  const failure = error && { code: error.code, message: content };
  return { id, callId, name, status, content, trust, error: failure, media: parts };
}

/** Stores a call as running, under a lease, and resolves then. Its result replaces that when it comes. */
export async function follow(runtime: Runtime, running: CallResult, owner: Owner, keepMs?: number): Promise<void> {
  const lease = internalsOf(runtime).documents.createLease();
  const taking = lease.take({ ...addressOf(owner, running.id), value: toStored(running) }, leaseMsOf(runtime));
  const ended = runtime.wait(running.id, ownAccess(owner)).catch(() => undefined);
  await taking;
  // The core retries while the lease lasts. A lost lease must write nothing, since the session may have been deleted.
  void ended.then((result) => (result ? lease.release(toStored(result), keepMs).catch(() => {}) : lease.drop()));
}

/** A background call's stored result, which has no `value`. */
export async function recall(runtime: Runtime, id: string, owner: Owner): Promise<CallResult | undefined> {
  const found = await loadIntact(internalsOf(runtime).documents, addressOf(owner, id), isStoredResult);
  const parts = found?.media.map(({ type, base64 }) => media(Buffer.from(base64, "base64"), type));
  return found && ({ ...found, media: parts, repairs: [] } as CallResult);
}

export async function forget(documents: Documents, owner: Owner): Promise<void> {
  const { collection, tenantId, id: prefix } = addressOf(owner, "");
  const found = await documents.select({ collection, tenantId, prefix });
  if (found.length > 0) await documents.save(found.map(({ id }) => ({ collection, tenantId, id, value: undefined })));
}
