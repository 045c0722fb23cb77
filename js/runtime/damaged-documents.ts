// Documents whose row in the store is damaged. Each is skipped with a warning, and kept so that it can be restored.

import { ToolbayError } from "../define/errors.js";
import { warn } from "../shared/warn.js";
import type { DocumentAddress, Documents, StoredDocument } from "./internals.js";

/** Warns of a document that can't be read, and gives the error for work that needs it. */
export function reportDamage({ collection, tenantId, id }: DocumentAddress): ToolbayError {
  const name = `${JSON.stringify(id)} in ${JSON.stringify(collection)}, of tenant ${JSON.stringify(tenantId)}`;
  const message = `The stored document ${name}, is damaged. Restore or delete its row.`;
  warn("TOOLBAY_STORE", message);
  return new ToolbayError("store_unavailable", message);
}

/** The documents under a prefix that have the right shape. The store itself leaves out a row that isn't JSON. */
export async function selectIntact<Value>(
  documents: Documents,
  selection: Parameters<Documents["select"]>[0],
  isIntact: (value: unknown) => value is Value,
): Promise<(StoredDocument & { readonly value: Value })[]> {
  return (await documents.select(selection)).filter((found): found is StoredDocument & { value: Value } => {
    if (isIntact(found.value)) return true;
    reportDamage(found);
    return false;
  });
}

/** As `load`, but a damaged document reads as absent. No other id of the collection may start with this one. */
export async function loadIntact<Value>(
  documents: Documents,
  { collection, tenantId, id }: DocumentAddress,
  isIntact: (value: unknown) => value is Value,
): Promise<Value | undefined> {
  const [found] = await selectIntact(documents, { collection, tenantId, prefix: id, limit: 1 }, isIntact);
  return found?.id === id ? found.value : undefined;
}
