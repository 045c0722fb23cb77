// Lends this thread to short wasm calls, once for each turn of the event loop. See `toolbay-wasm/src/call/inline_budget.rs`.

import { setImmediate } from "node:timers";
import type { Native } from "../../native/index.js";

const MS_A_TURN = 1;

let isLent = false;

export function lendThread(native: Native): void {
  if (isLent) return;
  isLent = true;
  native.lendThread(MS_A_TURN);
  setImmediate(() => {
    isLent = false;
  }).unref();
}
