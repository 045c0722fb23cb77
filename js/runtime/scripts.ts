// What the callers of a runtime need to know of a script that waits.

import { ifNotFound } from "../shared/errors.js";
import type { Access, CallResult, Runtime } from "./types.js";

export const OWN_CALL_ONLY = Symbol.for("toolbay.ownCallOnly");

/** Marks an `onToolCall` that only takes note of a call. It isn't asked about a script's calls, which can go on without it. */
export function forOwnCallOnly<Hook extends object>(hook: Hook): Hook {
  return Object.assign(hook, { [OWN_CALL_ONLY]: true });
}

/** Whether `resume` may move this script on, once its calls have been decided, have expired or been resolved. */
export function isWaitingScript({ status, waitingFor }: Pick<CallResult, "status" | "waitingFor">): boolean {
  return (status === "pending" || status === "unknown") && waitingFor !== undefined;
}

/** The current results of the calls that a script waits for, in the order made. Any other call has none. */
export async function awaitedCalls(
  runtime: Runtime,
  script: Pick<CallResult, "waitingFor">,
  access: Access,
): Promise<CallResult[]> {
  const calls = await Promise.all((script.waitingFor ?? []).map((id) => runtime.get(id, access).catch(ifNotFound)));
  return calls.filter((call) => call !== undefined);
}
