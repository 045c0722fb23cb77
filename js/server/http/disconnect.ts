// Aborts a call whose client has disconnected. `request.signal` is made when it is first read, which on Node 20 is over a
// tenth of a plain request's cost. So it is read only for a call that outlasts one tick of the event loop. A quicker call's
// controller can't have fired, and is reused.

import { clearImmediate, setImmediate } from "node:timers";
import { isFinal } from "../../runtime/status.js";
import type { CallResult } from "../../runtime/types.js";

const MAX_SPARES = 256;
const spares: AbortController[] = [];

export async function abortOnDisconnect(
  request: Request,
  call: (signal: AbortSignal) => Promise<CallResult>,
): Promise<CallResult> {
  const controller = spares.pop() ?? new AbortController();
  let isLinked = false;
  const linking = setImmediate(() => {
    isLinked = true;
    const { signal } = request;
    if (signal.aborted) controller.abort(signal.reason);
    else signal.addEventListener("abort", () => controller.abort(signal.reason));
  });
  const result = await call(controller.signal);
  // A call that goes on in the background still has the signal.
  if (isLinked || !isFinal(result.status)) return result;
  clearImmediate(linking);
  if (spares.length < MAX_SPARES) spares.push(controller);
  return result;
}
