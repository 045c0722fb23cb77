// The answer to a call that joined an earlier one, when its result comes later than the join.

import { type Owner, ownAccess } from "../runtime/access.js";
import { internalsOf } from "../runtime/internals.js";
import { isFinal } from "../runtime/status.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { ifNotFound } from "../shared/errors.js";

/** How the core's notice begins. */
const NOTICE = "[This call repeats an earlier one";

export function saysRepeat(content: string): boolean {
  return content.startsWith(NOTICE);
}

/** A final result, with the notice that nothing more ran. The core adds that when one queue resumes a call again. */
export async function asRepeat(runtime: Runtime, result: CallResult, owner: Owner): Promise<CallResult> {
  if (!isFinal(result.status)) return result;
  const { calls } = internalsOf(runtime);
  const queue = calls.queue();
  const look = () => calls.resume(result.id, { ...ownAccess(owner), place: queue.take() });
  return (await look().then(look).catch(ifNotFound)) ?? result;
}
