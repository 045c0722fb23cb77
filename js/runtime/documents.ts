// Small JSON documents in a runtime's store. See `crates/toolbay/src/store/documents.rs`.

import { setImmediate } from "node:timers/promises";
import { ToolbayError } from "../define/errors.js";
import { wire } from "../native/index.js";
import { stringifyExactly } from "../shared/exact-json.js";
import type { Bridge } from "./bridge/bridge.js";
import type { DocumentAddress, DocumentRevision, Documents, StoredDocument } from "./internals.js";
import type { Lease } from "./lease-types.js";

/** One save may lead to another, but an endless chain of them must not hold up `close`. */
const MAX_ROUNDS = 8;

/** The saves that are under way, for each runtime that has made any. */
const saving = new WeakMap<Bridge, Set<Promise<unknown>>>();

export function storeRequest<Answer>(bridge: Bridge, request: object): Promise<Answer> {
  const text = wire(request);
  return bridge.operate((token) => bridge.native.documents.request(bridge.runtimeId, token, text));
}

export function documentsOf(bridge: Bridge): Documents {
  return {
    load: async (address) =>
      (await storeRequest<StoredDocument | null>(bridge, { load: checked(address) })) ?? undefined,
    select: async (selection) => storeRequest(bridge, { select: selection }),
    save: async (revisions) =>
      (await tracked(bridge, storeRequest<string | null>(bridge, { save: revisions.map(toWire) }))) ?? undefined,
    createLease: () => createLease(bridge),
    createSweeper({ onlyRuns }) {
      const { documents } = bridge.native;
      const handle = documents.createSweeper(onlyRuns);
      return (failed = []) => bridge.operate((token) => documents.sweep(bridge.runtimeId, token, handle, wire(failed)));
    },
  };
}

function createLease(bridge: Bridge): Lease {
  const { leases } = bridge.native;
  const handle = leases.create();
  const send = <Answer>(request: object): Promise<Answer> =>
    tracked(
      bridge,
      bridge.operate((token) => leases.request(bridge.runtimeId, token, handle, wire(request))),
    );
  return {
    take: async (document, leaseMs) => send({ take: [toWire(document), Math.ceil(leaseMs)] }),
    release: (value, keepMs) => send({ release: [JSON.stringify(value) ?? null, keepMs ?? null] }),
    drop: () => leases.abandon(handle),
    claimRun: (run, leaseMs) => send({ claimRun: [toWire(run), Math.ceil(leaseMs)] }),
    writeRun: (run, others) => send({ writeRun: [toWire(run), others.map(toWire)] }),
    releaseRun: (run, others) => send({ releaseRun: [toWire(run), others.map(toWire)] }),
    claimKey: (tenantId, id, fingerprint, leaseMs) =>
      send({ claimKey: [tenantId, id, fingerprint, Math.ceil(leaseMs)] }),
    startKey: (use) => send({ startKey: use }),
    finishKey: (use) => send({ finishKey: use }),
  };
}

function tracked<Answer>(bridge: Bridge, save: Promise<Answer>): Promise<Answer> {
  const saves = saving.get(bridge) ?? new Set();
  saving.set(bridge, saves.add(save));
  return save.finally(() => saves.delete(save));
}

/** Waits, before the store closes, for the saves that follow from the calls that `close` has just ended. */
export async function lastSaves(bridge: Bridge): Promise<void> {
  const saves = saving.get(bridge);
  for (let round = 0; saves && round < MAX_ROUNDS; round++) {
    await setImmediate();
    if (saves.size === 0) return;
    await Promise.allSettled(saves);
  }
}

/** Two names that differ only in a lone surrogate would be one name in Rust, and PostgreSQL takes no NUL. */
function checked({ collection, tenantId, id }: DocumentAddress): DocumentAddress {
  if ([tenantId, id].some((name) => typeof name !== "string" || !name.isWellFormed() || name.includes("\0"))) {
    throw new ToolbayError("invalid_argument", "An id must be a well-formed string with no NUL in it.");
  }
  return { collection, tenantId, id };
}

function toWire(revision: DocumentRevision): object {
  const { expect, value, keepMs } = revision;
  return {
    address: checked(revision),
    expect: expect === undefined ? "any" : expect === null ? "absent" : { version: expect },
    json: stringifyExactly(value),
    keepMs: keepMs && Math.ceil(keepMs),
  };
}
