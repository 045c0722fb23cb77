// A runtime keeps an ungated call only in memory, and only for a while. A conversation's next turn may come much later, or in
// another process, so what became of its background calls is stored beside it. Fields may be added, never changed.

import { isObject } from "../define/fields.js";
import { media } from "../define/media.js";
import { type Owner, ownAccess, tenantOf } from "../runtime/access.js";
import { loadIntact } from "../runtime/damaged-documents.js";
import { type DocumentAddress, type Documents, internalsOf } from "../runtime/internals.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { takeLease } from "./lease.js";

const COLLECTION = "session-results";
const LEASE_MS = 30_000;
/** How long a result is kept that no session owns. */
export const KEEP_RESULT_MS = 90 * 24 * 60 * 60 * 1000;
const STATUSES: readonly unknown[] = "running ok error denied timeout cancelled unknown".split(" ");

/** What the model is owed of a result. */
interface Kept extends Pick<CallResult, "id" | "callId" | "name" | "status" | "content" | "trust"> {
  readonly error?: { readonly code: string; readonly message: string } | undefined;
  readonly media: readonly { readonly type: string; readonly base64: string }[];
}

function isKept(value: unknown): value is Kept {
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

function kept({ id, callId, name, status, content, trust, error, media }: CallResult): Kept {
  const parts = media.map(({ type, bytes }) => ({ type, base64: Buffer.from(bytes).toString("base64") }));
  const failure = error && { code: error.code, message: content };
  return { id, callId, name, status, content, trust, error: failure, media: parts };
}

/** Resolves once the call is stored as running, which is a lease. Its result takes that place when it comes. */
export async function follow(runtime: Runtime, running: CallResult, owner: Owner, keepMs?: number): Promise<void> {
  const document = { ...addressOf(owner, running.id), value: kept(running), keepMs: leaseMsOf(runtime) };
  const taking = takeLease(internalsOf(runtime).documents, document);
  const ended = runtime.wait(running.id, ownAccess(owner)).catch(() => undefined);
  const lease = await taking;
  void ended.then((result) => (result ? lease?.replace(kept(result), keepMs) : lease?.drop()));
}

/** How a background call stands, without its `value`. */
export async function recall(runtime: Runtime, id: string, owner: Owner): Promise<CallResult | undefined> {
  const found = await loadIntact(internalsOf(runtime).documents, addressOf(owner, id), isKept);
  const parts = found?.media.map(({ type, base64 }) => media(Buffer.from(base64, "base64"), type));
  return found && ({ ...found, media: parts, repairs: [] } as CallResult);
}

export async function forget(documents: Documents, owner: Owner): Promise<void> {
  const { collection, tenantId, id: prefix } = addressOf(owner, "");
  const found = await documents.select({ collection, tenantId, prefix });
  if (found.length > 0) await documents.save(found.map(({ id }) => ({ collection, tenantId, id, value: undefined })));
}
