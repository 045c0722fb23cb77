// How frames travel over HTTP.

import { type Identity, isIdentity } from "./frames.js";

export const CONTENT_TYPE = "application/vnd.toolbay.frames+jsonl";
/** On every request, so that a server can authorize it before it reads the body. */
export const CLAIM_HEADER = "toolbay-claim";
/** On the response to a call, and on the requests that reply to it. */
export const CHANNEL_HEADER = "toolbay-channel";

/** Which tool a request is about, and who it says that it is for. `runtime.ready()` asks for nobody. */
export interface ToolClaim extends Partial<Identity> {
  readonly name: string;
}

export function writeClaim({ name, tenantId, userId, sessionId, runId }: ToolClaim): string {
  return encodeURIComponent(JSON.stringify({ name, tenantId, userId, sessionId, runId }));
}

export function readClaim(header: string | null): ToolClaim | undefined {
  try {
    const { name, tenantId, userId, sessionId, runId } = JSON.parse(decodeURIComponent(header ?? ""));
    const identity = { tenantId, userId, sessionId, runId };
    if (typeof name !== "string") return undefined;
    if (Object.values(identity).every((field) => field === undefined)) return Object.freeze({ name });
    return isIdentity(identity) ? Object.freeze({ name, ...identity }) : undefined;
  } catch {
    return undefined;
  }
}
