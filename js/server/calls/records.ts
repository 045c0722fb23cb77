// Calls as the store has them, and as they are shown outside the process: in a response or in a run's stored events.

import { maskJson, maskText } from "../../native/index.js";
import type { CallRecord, Documents, RuntimeInternals } from "../../runtime/internals.js";
import type { CallError, CallResult } from "../../runtime/types.js";
import { ifNotFound, type Report } from "../../shared/errors.js";
import { DAY_MS } from "../../shared/timers.js";
import { serialize } from "../../values/serialize.js";
import { Collection, isText, type TenantKey } from "../collection.js";

const PRIVATE = new Set(["internal", "policy_error", "store_unavailable", "environment_error"]);
const BRIEF_VALUE_CHARS = 100 * 1024;
const OWNER_KEEP_MS = 30 * DAY_MS;
export const LOST = "The process that had this call stopped. It may or may not have run: check before you repeat it.";

/** Whether an error's own wording is about the server, or has something that was cleaned out of the model's hint. */
function isPrivate({ code, message }: CallError, content: string): boolean {
  return PRIVATE.has(code) || (code === "tool_error" && !content.includes(message));
}

/** A copy that JSON can hold, with its secrets masked. */
export function masked(value: unknown): unknown {
  const json = value === undefined ? undefined : serialize(value).json;
  return json === undefined ? undefined : JSON.parse(maskJson(json));
}

/** A private error says only what the model is told, any other has its secrets masked, and none says what was thrown. */
export function publicError({ error, content }: { error?: CallError | undefined; content: string }) {
  if (!error) return undefined;
  const { code, message, retryable, details } = error;
  if (PRIVATE.has(code)) return { code, message: content, retryable };
  // The core has masked what the model is told, and has left alone such lines as "password: expected a string".
  const said = content.includes(message) ? message : isPrivate(error, content) ? content : maskText(message);
  return { code, message: said, retryable, details: masked(details) };
}

/** Reports a private error in full, for the server's log. */
export function reportPrivate({ id, name, error, content }: CallResult, report: Report): void {
  if (!error || !isPrivate(error, content)) return;
  report(new Error(`Call ${id} to ${name} failed with ${error.code}: ${error.message}`, { cause: error.cause }));
}

/** A result as JSON can hold it. */
export function publicResult(result: CallResult): object {
  const media = result.media.map(({ type, bytes }) => ({ type, base64: Buffer.from(bytes).toString("base64") }));
  const value = plain(result.value);
  const isUnchanged = value === result.value && !result.error && media.length === 0;
  return isUnchanged ? result : { ...result, value, error: publicError(result), media };
}

/** A result that is small enough to keep: without media, and without a value that only an artifact should hold. */
export function briefResult(result: CallResult): object {
  return { ...result, value: plain(result.value, BRIEF_VALUE_CHARS), error: publicError(result), media: [] };
}

function plain(value: unknown, maxChars = Infinity): unknown {
  if (value === undefined) return undefined;
  const { json, exact } = serialize(value);
  if (json === undefined || json.length > maxChars) return undefined;
  return exact ? value : JSON.parse(json);
}

/** The answer to a call that may have started, and of which the store has no record. */
export function lostResult(id: string, name: string, callId?: string): CallResult {
  const error = { code: "unknown", message: LOST };
  return { id, callId, name, status: "unknown", content: LOST, error, media: [], trust: "trusted", repairs: [] };
}

export function recordOf(internals: RuntimeInternals, { tenantId, id }: TenantKey): Promise<CallRecord | undefined> {
  return internals.calls.record(id, { tenantId }).catch(ifNotFound);
}

/** The user that each artifact belongs to. An artifact may outlive its call's record, and be requested from any server. */
export function artifactOwners(documents: Documents): Collection<{ userId: string }> {
  return new Collection(documents, "artifact-owners", ({ userId }) => isText(userId));
}

export function ownerRevision(documents: Documents, callKey: TenantKey, userId: string) {
  return artifactOwners(documents).put(callKey, { userId }, { keepMs: OWNER_KEEP_MS });
}
