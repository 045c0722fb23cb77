// Begins a call: on the fast path if it can, and otherwise in the pipeline.

import { misuse, type ToolbayError } from "../../define/errors.js";
import { passedOn } from "../../define/option-rules.js";
import { Flag, type NativeError, type TransactionHandle, wire } from "../../native/index.js";
import { argumentText } from "../../values/arguments.js";
import { readCallOptions, refuseOtherKeys } from "../options.js";
import type { CallOptions, CallRequest, CallResult } from "../types.js";
import { FastCall, fastFlag } from "./fast-path.js";
import { Input } from "./input.js";
import type { Task } from "./task.js";
import type { View } from "./view.js";

const REQUEST_KEYS = passedOn("name", "arguments", "callId");

/** A call whose arguments have been written as text. */
interface Written {
  readonly name: string;
  readonly text: string;
  /** Whether the text was written from an object. */
  readonly parsed: boolean;
  readonly callId: string | undefined;
  /** Why there is no text. */
  readonly unwritable: NativeError | undefined;
}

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
  const task = view.task<CallResult>(options);
  const { token } = task;
  task.trace?.noteArguments(() => written.text);
  const text = unwritable ? wire(unwritable) : written.text;
  const isOffered = !steps && !task.trace && "handler" in (bridge.tools.get(name)?.work ?? {});
  const about = unwritable ? Flag.Unwritable : written.parsed ? Flag.Parsed : 0;
  const flags = task.flags | about | (isOffered ? fastFlag(view, options) : 0);
  const { tenantId, userId, sessionId, runId } = options;
  const id = bridge.native.beginCall(
    view.runtimeId,
    bridge.headerBuffer,
    token,
    name,
    text,
    callId,
    flags,
    tenantId,
    userId,
    sessionId,
    runId,
    steps?.handle,
  );
  task.call = { id, name, callId };
  task.input = new Input(text);
  const annotations = bridge.plainAnnotations;
  if (annotations !== undefined) task.fast = new FastCall(task as Task, annotations);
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
