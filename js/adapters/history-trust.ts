// Finds outside data in a framework's history after its mark has been taken off.

import { trustByName } from "../agent/trust.js";
import { CALL_TOOL, READ_RESULT } from "../runtime/built-in-names.js";
import { noticesIn } from "../runtime/results.js";
import type { Runtime } from "../runtime/types.js";
import type { HistoryText } from "./late-results.js";

/**
 * Whether one of the runtime's tools may have given outside data before the user last spoke. Later results are taken to
 * be the run's own, which have the mark if they need it.
 */
export function hasUntrustedResult(history: readonly HistoryText[], runtime: Runtime): boolean {
  const lastFromUser = history.findLastIndex(({ call }) => !call);
  const earlier = history.slice(0, Math.max(lastFromUser, 0));
  if (!earlier.some(({ call }) => call)) return false;
  const isTrusted = trustByName(runtime);
  // Like `read_result`, `call_tool` may give any tool's result.
  const isSuspect = (name: string): boolean => isTrusted(name === CALL_TOOL ? READ_RESULT : name) === false;
  return earlier.some(({ text, call }) => call && isSuspect(call.name) && !noticesIn(text).openCall);
}
