// Lets short wasm calls run on this thread, for a time that is renewed on each tick of the event loop.
// See `toolbay-wasm/src/call/inline_budget.rs`.

import { setImmediate } from "node:timers";
import type { Native } from "../../native/index.js";

const MS_PER_TICK = 1;

let isRenewed = false;

export function renewInlineBudget(native: Native): void {
  if (isRenewed) return;
  isRenewed = true;
  native.wasm.setInlineBudget(MS_PER_TICK);
  setImmediate(() => {
    isRenewed = false;
    // A script may be waiting for this.
    native.wasm.setInlineBudget(MS_PER_TICK);
  });
}
