import { checkOptions } from "../define/option-rules.js";
import { native, wire } from "../native/index.js";
import type { ToolCall, Verdict } from "./types.js";

/**
 * An `onToolCall` against instructions in outside data. It defers an untrusted session's call, unless its tool is
 * `readOnly` and says `openWorld: false`: a read-only fetch can carry data out in its URL.
 */
export function guardUntrusted(): (call: ToolCall) => Verdict | undefined;
export function guardUntrusted(options: unknown = {}): (call: ToolCall) => Verdict | undefined {
  checkOptions("guardUntrusted()", options, {}, "invalid_definition");
  return ({ trust, annotations = {}, isScript }) => {
    const reason = native().calls.guardUntrusted(wire([trust, annotations, isScript === true]));
    return reason === null ? undefined : { action: "defer", reason };
  };
}
