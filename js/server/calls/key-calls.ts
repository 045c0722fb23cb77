// Which gated calls each API key has made, for the keys that list only their own. A call's record doesn't say.

import type { DocumentRevision, Documents } from "../../runtime/internals.js";
import { Collection, DAY_MS, isText, isTextOrAbsent, type TenantKey } from "../collection.js";

const KEEP_MS = 30 * DAY_MS;
const PAGE = 200;

export interface Owner {
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
}

export class KeyCalls {
  readonly #calls: Collection<Owner & { readonly id: string }>;

  constructor(documents: Documents) {
    this.#calls = new Collection(
      documents,
      "key-calls",
      ({ id, userId, sessionId }) => isText(id) && [userId, sessionId].every(isTextOrAbsent),
    );
  }

  /** A revision, for `Documents.save`. */
  put(keyId: string, { tenantId, id, userId, sessionId }: TenantKey & Owner): DocumentRevision {
    // Counting down puts the newest first.
    const documentKey = { tenantId, id: `${keyId}:${Number.MAX_SAFE_INTEGER - Date.now()}:${id}` };
    return this.#calls.put(documentKey, { id, userId, sessionId }, { keepMs: KEEP_MS });
  }

  /** The ids of a key's newest calls, of those that `fits` accepts. */
  async newest({ tenantId, id }: TenantKey, limit: number, fits: (owner: Owner) => boolean): Promise<Set<string>> {
    const ids = new Set<string>();
    let after: string | undefined;
    do {
      const page = await this.#calls.select({ tenantId, prefix: `${id}:`, after, limit: PAGE });
      for (const { value } of page) if (ids.size < limit && fits(value)) ids.add(value.id);
      after = page.at(-1)?.id;
    } while (after !== undefined && ids.size < limit);
    return ids;
  }
}
