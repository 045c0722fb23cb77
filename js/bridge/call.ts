// Begins a call: by the short cut if it is plain, and otherwise on the road.

import { ToolbayError } from "../define/errors.js";
import { checkCallOptions, identityJson } from "../options.js";
import type { CallOptions, CallRequest, CallResult } from "../runtime-types.js";
import { argumentText } from "../values/arguments.js";
import { stayAwakeFor } from "./awake.js";
import type { Bridge } from "./bridge.js";
import { Extra, wire } from "./native.js";
import type { EarlyVerdict } from "./short-cut.js";
import { Task } from "./task.js";

/** Not an async function: on this path, each extra promise shows in the benchmark. */
export function call(bridge: Bridge, request: CallRequest, given: CallOptions | undefined): Promise<CallResult> {
  try {
    if (typeof request !== "object" || request === null) {
      throw new ToolbayError("invalid_argument", "call takes the model's call, as in { name, arguments }.");
    }
    return begin(bridge, request, checkCallOptions(given));
  } catch (misuse) {
    return Promise.reject(misuse);
  }
}

function begin(bridge: Bridge, request: CallRequest, options: CallOptions): Promise<CallResult> {
  const name = typeof request.name === "string" ? request.name : "";
  const callId =
    typeof request.callId === "string" || typeof request.callId === "number" ? String(request.callId) : undefined;
  const parsed = typeof request.arguments !== "string";
  const token = bridge.nextToken();
  let text: string;
  let extras: number = parsed ? Extra.Parsed : 0;
  try {
    text = argumentText(request.arguments);
  } catch (error) {
    const { code = "invalid_input", message } = error as Partial<ToolbayError>;
    text = wire({ code, message });
    extras = Extra.Unwritable;
  }

  let earlyVerdict: EarlyVerdict | undefined;
  if (extras !== Extra.Unwritable) {
    const attempted = bridge.shortCut.attempt({ name, text, parsed, callId }, options, token);
    if (typeof attempted === "object") return attempted;
    earlyVerdict = attempted;
  }
  const task = new Task<CallResult>(bridge, options, token);
  task.earlyVerdict = earlyVerdict;
  bridge.native.beginCall(bridge.host, token, name, text, callId, extras | task.extras, identityJson(options));
  const answer = task.go();
  if (bridge.tools.get(name)?.work.kind === "component") stayAwakeFor(task);
  return answer;
}
