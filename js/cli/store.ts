// What `approvals` and `calls` share.

import { type CallRecord, internalsOf, type RuntimeInternals } from "../runtime/internals.js";
import type { Access, Runtime } from "../runtime/types.js";
import { type Flags, type Invocation, UsageError, valueFlags } from "./command.js";
import { serviceStoreOf, withStoreAt } from "./location.js";

export interface OpenStore {
  readonly runtime: Runtime;
  readonly journal: RuntimeInternals["calls"];
  readonly access: Access;
}

export const STORE_FLAGS: Flags = valueFlags("store", "tenant", "user", "session");

export async function withStore<T>(invocation: Invocation, work: (store: OpenStore) => Promise<T>): Promise<T> {
  const { tenant: tenantId, user: userId, session: sessionId } = invocation.values;
  // The server's default file may not be the app's, and would then show that nothing waits.
  const { store, isChosen } = serviceStoreOf(invocation);
  if (!isChosen) throw new UsageError("--store FILE is missing. It may also be a postgres:// URL, or $TOOLBAY_STORE.");
  const access: Access = {
    ...(tenantId === undefined ? { allTenants: true } : { tenantId }),
    ...(userId && { userId }),
    ...(sessionId && { sessionId }),
  };
  return withStoreAt(store, { create: false }, (runtime) =>
    work({ runtime, journal: internalsOf(runtime).calls, access }),
  );
}

/** `pending` and `denied` cover calls with and without a yes, which an operator must be able to tell apart. */
export function statusLabel({ status, decision, isScript }: CallRecord): string {
  if (status === "pending" && isScript) return "pending (script)";
  if (status === "denied" && decision?.approved) return "denied (after approval)";
  return status === "pending" && decision ? "pending (approved)" : status;
}
