// Small JSON documents in a runtime's store. See `crates/toolbay/src/store/documents.rs`.

import { setImmediate } from "node:timers/promises";
import { ToolbayError } from "../define/errors.js";
import { wire } from "../native/index.js";
import type { Bridge } from "./bridge/bridge.js";
import type { DocumentAddress, DocumentRevision, Documents, StoredDocument } from "./internals.js";

/** A save may lead to another, but one who never stops saving must not hold up `close`. */
const MOST_ROUNDS = 8;

/** The saves that are under way, for each runtime that has made any. */
const saving = new WeakMap<Bridge, Set<Promise<unknown>>>();

export function keep<Answer>(bridge: Bridge, request: object): Promise<Answer> {
  const text = wire(request);
  return bridge.operate((token) => bridge.native.documents.beginKeeping(bridge.runtimeId, token, text));
}

export function documentsOf(bridge: Bridge): Documents {
  return {
    load: async (address) => (await keep<StoredDocument | null>(bridge, { load: checked(address) })) ?? undefined,
    select: async (selection) => keep(bridge, { select: selection }),
    async save(revisions) {
      const save = keep<string | null>(bridge, { save: revisions.map(written) });
      const saves = saving.get(bridge) ?? new Set();
      saving.set(bridge, saves.add(save));
      return (await save.finally(() => saves.delete(save))) ?? undefined;
    },
  };
}

/** Lets those who have just heard how a call ended save that, before the store closes. */
export async function lastSaves(bridge: Bridge): Promise<void> {
  const saves = saving.get(bridge);
  for (let round = 0; saves && round < MOST_ROUNDS; round++) {
    await setImmediate();
    if (saves.size === 0) return;
    await Promise.allSettled(saves);
  }
}

/** Two names that differ only in half a character would be one name in Rust, and PostgreSQL takes no NUL. */
function checked({ collection, tenantId, id }: DocumentAddress): DocumentAddress {
  if ([tenantId, id].some((name) => typeof name !== "string" || !name.isWellFormed() || name.includes("\0"))) {
    throw new ToolbayError("invalid_argument", "An id must be a well-formed string with no NUL in it.");
  }
  return { collection, tenantId, id };
}

function written(revision: DocumentRevision): object {
  const { expect, value, keepMs } = revision;
  return {
    address: checked(revision),
    expect: expect === undefined ? "any" : expect === null ? "absent" : { version: expect },
    json: JSON.stringify(value),
    keepMs: keepMs && Math.ceil(keepMs),
  };
}
