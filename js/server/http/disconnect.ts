// Aborts a call whose client has left. `request.signal` is made when it is first read, and on Node 20 that is over a tenth
// of a plain request's cost. Most calls are over before the event loop turns, so only the others read it, and the signal
// of one that was over by then, which nothing can have fired, is used again.

import { clearImmediate, setImmediate } from "node:timers";
import { isFinal } from "../../runtime/status.js";
import type { CallResult } from "../../runtime/types.js";

let spare: AbortController | undefined;

export async function untilDeparture(
  request: Request,
  call: (signal: AbortSignal) => Promise<CallResult>,
): Promise<CallResult> {
  const controller = spare ?? new AbortController();
  spare = undefined;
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
  spare = controller;
  return result;
}
