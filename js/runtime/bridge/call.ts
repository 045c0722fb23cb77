// Begins a call: on the fast path if it can, and otherwise in the pipeline.

import { misuse, type ToolbayError } from "../../define/errors.js";
import { passedOn } from "../../define/option-rules.js";
import { Flag, type TransactionHandle, wire } from "../../native/index.js";
import { argumentText } from "../../values/arguments.js";
import { readCallOptions, refuseOtherKeys } from "../options.js";
import type { CallOptions, CallRequest, CallResult } from "../types.js";
import type { EarlyVerdict, Written } from "./fast-path.js";
import { Input } from "./input.js";
import type { View } from "./view.js";

const REQUEST_KEYS = passedOn("name", "arguments", "callId");

/** A transaction, as its steps need it. */
export interface Steps {
  readonly handle: TransactionHandle;
  /** Adds what the transaction was begun with to a step's options. */
  complete(options: CallOptions): CallOptions;
}

/** Not an async function: on this path, each extra promise shows in the benchmark. */
export function call(view: View, request: CallRequest, given?: CallOptions, steps?: Steps): Promise<CallResult> {
  try {
    return start(view.with(given), request, readCallOptions("call", given), steps);
  } catch (error) {
    return Promise.reject(error);
  }
}

function start(view: View, request: CallRequest, given: CallOptions, steps: Steps | undefined): Promise<CallResult> {
  const options = steps ? steps.complete(given) : given;
  const { bridge } = view;
  const written = write(request, bridge.limits.argumentBytes);
  refuseOtherKeys("A call's request", request, REQUEST_KEYS);
  const { name, callId, unwritable } = written;
  const token = bridge.nextToken();

  const trace = view.trace(options);
  trace?.noteArguments(() => written.text);

  let earlyVerdict: EarlyVerdict | undefined;
  if (!unwritable && !view.parent && !steps && !trace) {
    const attempted = bridge.fastPath.attempt(written, options, token);
    if (typeof attempted === "object") return attempted;
    earlyVerdict = attempted;
  }
  const task = view.task<CallResult>(options, token, trace);
  task.earlyVerdict = earlyVerdict;
  const text = unwritable ? wire(unwritable) : written.text;
  const flags = task.flags | (unwritable ? Flag.Unwritable : written.parsed ? Flag.Parsed : 0);
  const { tenantId, userId, sessionId, runId } = options;
  const { begin } = bridge.native.calls;
  const id = begin(view.runtimeId, token, name, text, callId, flags, tenantId, userId, sessionId, runId, steps?.handle);
  task.call = { id, name, callId };
  task.input = new Input(text);
  return task.run();
}

/** Writes a call's arguments as text. */
export function write(request: CallRequest, maxBytes?: number): Written {
  if (typeof request !== "object" || request === null) {
    throw misuse("call takes the model's call, as in { name, arguments }.");
  }
  const name = typeof request.name === "string" ? request.name : "";
  const callId =
    typeof request.callId === "string" || typeof request.callId === "number" ? String(request.callId) : undefined;
  const parsed = typeof request.arguments !== "string";
  try {
    return { name, callId, parsed, text: argumentText(request.arguments, maxBytes), unwritable: undefined };
  } catch (error) {
    const { code = "invalid_input", message = "" } = error as Partial<ToolbayError>;
    return { name, callId, parsed, text: "", unwritable: { code, message } };
  }
}
