// A runtime keeps an ungated call only in memory, and only for a while. A session's next turn may come much later, or in
// another process, so what became of its background calls is stored beside it. Fields may be added, never changed.

import { media } from "../define/media.js";
import type { DocumentAddress, Documents } from "../internals.js";
import type { CallOptions, CallResult, Runtime } from "../runtime-types.js";
import { insideOf } from "./internals.js";
import { takeLease } from "./lease.js";
import { accessOf } from "./standing.js";

const COLLECTION = "session-results";

type Owner = Pick<CallOptions, "tenantId" | "userId" | "sessionId">;

/** What the model is owed of a result. */
interface Kept extends Pick<CallResult, "id" | "callId" | "name" | "status" | "content" | "trust"> {
  readonly error?: { readonly code: string; readonly message: string } | undefined;
  readonly media: readonly { readonly type: string; readonly base64: string }[];
}

function addressOf(owner: Owner, id: string): DocumentAddress {
  return { collection: COLLECTION, ...accessOf(owner), id: JSON.stringify([owner.sessionId, owner.userId]) + id };
}

function kept({ id, callId, name, status, content, trust, error, media }: CallResult): Kept {
  const parts = media.map(({ type, bytes }) => ({ type, base64: Buffer.from(bytes).toString("base64") }));
  const failure = error && { code: error.code, message: content };
  return { id, callId, name, status, content, trust, error: failure, media: parts };
}

/** Resolves once the call is stored as running, which is a lease. Its result takes that place when it comes. */
export async function follow(runtime: Runtime, running: CallResult, owner: Owner, leaseMs: number): Promise<void> {
  const document = { ...addressOf(owner, running.id), value: kept(running), keepMs: leaseMs };
  const taking = takeLease(insideOf(runtime).documents, document);
  const ended = runtime.wait(running.id).catch(() => undefined);
  const lease = await taking;
  void ended.then((result) => (result ? lease?.replace(kept(result)) : lease?.drop()));
}

/** How a session's background call stands, without its `value`. */
export async function recall(runtime: Runtime, id: string, owner: Owner): Promise<CallResult | undefined> {
  if (owner.sessionId === undefined) return undefined;
  const found = (await insideOf(runtime).documents.load(addressOf(owner, id)))?.value as Kept | undefined;
  const parts = found?.media.map(({ type, base64 }) => media(Buffer.from(base64, "base64"), type));
  return found && ({ ...found, media: parts, repairs: [] } as CallResult);
}

export async function forget(documents: Documents, owner: Owner): Promise<void> {
  const { collection, tenantId, id: prefix } = addressOf(owner, "");
  const found = await documents.select({ collection, tenantId, prefix });
  if (found.length > 0) await documents.save(found.map(({ id }) => ({ collection, tenantId, id, value: undefined })));
}
