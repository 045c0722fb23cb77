// MCP has no call id, so a parked call is remembered here until its client has been given the outcome. A repeat then gets
// the same `callId`, with which the core resumes the call at any stage: even one that was denied, or that the app ran.

import { randomUUID } from "node:crypto";
import { digestOf } from "../agent/json.js";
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
      digest = digestOf([tenantId, userId, sessionId, call.name, call.arguments ?? {}]);
    } catch {
      // Arguments that are too deep to write match no other call.
      digest = randomUUID();
    }
    return digest;
  };
}

interface Parked extends Pick<CallResult, "id" | "callId"> {
  /** Several, if other spellings of the same arguments have joined the call. */
  readonly fingerprints: Set<string>;
}

export class Repeats {
  /** Oldest first. */
  readonly #byFingerprint = new Map<string, Parked>();
  readonly #byId = new Map<string, Parked>();

  callId(fingerprint: Fingerprint): string {
    return (this.#byId.size > 0 && this.#byFingerprint.get(fingerprint())?.callId) || `mcp_${randomUUID()}`;
  }

  remember(fingerprint: Fingerprint, { id, callId }: CallResult): void {
    const call = this.#byId.get(id) ?? { id, callId, fingerprints: new Set() };
    this.#drop(fingerprint());
    call.fingerprints.add(fingerprint());
    this.#byId.set(id, call);
    this.#byFingerprint.set(fingerprint(), call);
    if (this.#byFingerprint.size > MOST_REMEMBERED) this.#drop(this.#byFingerprint.keys().next().value as string);
  }

  /** From now on, the same request is a new call. */
  forget(id: string): void {
    for (const fingerprint of this.#byId.get(id)?.fingerprints ?? []) this.#drop(fingerprint);
  }

  #drop(fingerprint: string): void {
    const call = this.#byFingerprint.get(fingerprint);
    this.#byFingerprint.delete(fingerprint);
    call?.fingerprints.delete(fingerprint);
    if (call?.fingerprints.size === 0) this.#byId.delete(call.id);
  }
}
