// MCP has no call id, so a parked call is remembered here until its client has been given the outcome. A repeat then gets
// the same `callId`, with which the core resumes the call at any stage: even one that was denied, or that the app ran.

import { createHash, randomUUID } from "node:crypto";
import { isObject } from "../define/fields.js";
import type { RelayedCall } from "../internals.js";
import type { CallOptions, CallResult } from "../runtime-types.js";

const MOST_REMEMBERED = 10_000;

/** Stands for who asked for what, whatever the order of keys. It is worked out when first needed. */
export type Fingerprint = () => string;

export function fingerprintOf(call: RelayedCall, { tenantId, userId, sessionId }: CallOptions): Fingerprint {
  let digest: string | undefined;
  return () => {
    if (digest !== undefined) return digest;
    try {
      const text = JSON.stringify([tenantId, userId, sessionId, call.name, call.arguments ?? {}], sortKeys);
      digest = createHash("sha256").update(text).digest("base64url");
    } catch {
      // Arguments that are too deep to write match no other call.
      digest = randomUUID();
    }
    return digest;
  };
}

function sortKeys(_key: string, value: unknown): unknown {
  return isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

export class Repeats {
  readonly #parked = new Map<string, Pick<CallResult, "id" | "callId">>();

  callId(fingerprint: Fingerprint): string {
    return (this.#parked.size > 0 && this.#parked.get(fingerprint())?.callId) || `mcp_${randomUUID()}`;
  }

  remember(fingerprint: Fingerprint, { id, callId }: CallResult): void {
    // Another spelling of the same arguments has joined the call that was made first.
    const first = [...this.#parked.values()].find((call) => call.id === id);
    this.#parked.set(fingerprint(), first ?? { id, callId });
    const [oldest] = this.#parked.keys();
    if (this.#parked.size > MOST_REMEMBERED && oldest !== undefined) this.#parked.delete(oldest);
  }

  /** From now on, the same request is a new call. */
  forget(id: string): void {
    for (const [fingerprint, call] of this.#parked) if (call.id === id) this.#parked.delete(fingerprint);
  }
}
