// Reads the messages that nearly every call sends, which cross as five numbers and at most one text.
// `crates/toolbay-node/src/wire/short.rs` writes them.

import type { ToolCall } from "../../define/call.js";
import type { Trust } from "../../define/context.js";
import type { Caller, TaskMessage, WireResult } from "../../native/messages.js";
import { parseExactly } from "../../shared/exact-json.js";
import type { CallResult } from "../types.js";
import type { Task } from "./task.js";

/** What JavaScript knows of a call from its beginning, so that no message repeats it. */
export interface KnownCall {
  readonly id: string;
  readonly name: string;
  readonly callId: string | undefined;
}

/** Where each number is in the header. */
export const Header = { Kind: 0, Token: 1, Number: 2, Tool: 3, Bits: 4, LENGTH: 5 } as const;

const Kind = { Input: 1, ValidateInput: 2, Hook: 3, Start: 4, Result: 5, Child: 6, Ended: 7 } as const;
const Bit = { Untrusted: 1, WithOutput: 2, CallersHook: 4, ValueInContent: 8, IsScript: 16 } as const;
const ANNOTATIONS = ["readOnly", "destructive", "idempotent", "openWorld"] as const;
const NO_REVIVALS: [] = [];

/** The message as its JSON would have been read. */
export function readShortMessage(header: Uint32Array, text: string | null, task: Task): TaskMessage {
  const number = header[Header.Number] as number;
  const tool = header[Header.Tool] as number;
  const bits = header[Header.Bits] as number;
  const trust = bits & Bit.Untrusted ? "untrusted" : "trusted";
  const call = task.call as KnownCall;
  switch (header[Header.Kind]) {
    case Kind.Input:
      return { kind: "input", json: text as string };
    case Kind.ValidateInput:
      return { kind: "validateInput", number, tool, revivals: NO_REVIVALS, withOutput: (bits & Bit.WithOutput) !== 0 };
    case Kind.Hook: {
      const hook = bits & Bit.CallersHook ? "callersOnToolCall" : "onToolCall";
      return { kind: "hook", number, hook, call: shownCall(task, call, annotationsOf(tool), trust) };
    }
    case Kind.Start: {
      const { tenantId = task.bridge.native.DEFAULT_TENANT, userId, sessionId, runId } = task.options;
      return { kind: "start", tool, id: call.id, trust, tenantId, userId, sessionId, runId };
    }
    case Kind.Result: {
      const content = text ?? (task.heldJson as string);
      const value = bits & Bit.ValueInContent ? JSON.parse(content) : task.heldValue;
      return { kind: "result", result: okResult(call, value, content, trust) as WireResult, more: false };
    }
    case Kind.Child:
      return { kind: "child", child: number, isScript: (bits & Bit.IsScript) !== 0, sessionId: text ?? undefined };
    case Kind.Ended:
      return { kind: "ended", ending: task.trace && text ? JSON.parse(text) : undefined };
    default:
      return { kind: "value", value: parseExactly(text as string) };
  }
}

/** A result that has nothing but a value and its content. */
export function okResult({ id, name, callId }: KnownCall, value: unknown, content: string, trust: Trust): CallResult {
  return callId === undefined
    ? { id, name, status: "ok", value, content, media: [], trust, repairs: [] }
    : { id, callId, name, status: "ok", value, content, media: [], trust, repairs: [] };
}

function shownCall(task: Task, { id, name }: KnownCall, annotations: ToolCall["annotations"], trust: Trust): Caller {
  const { tenantId = task.bridge.native.DEFAULT_TENANT, userId, sessionId, runId } = task.options;
  const shown = { id, name, input: task.input.take(), annotations, trust, tenantId };
  const caller: Caller = shown;
  if (userId !== undefined) caller.userId = userId;
  if (sessionId !== undefined) caller.sessionId = sessionId;
  if (runId !== undefined) caller.runId = runId;
  return caller;
}

/** Two bits for each, from the lowest: its value, and whether it is stated. */
function annotationsOf(bits: number): ToolCall["annotations"] {
  const annotations: { [Name in (typeof ANNOTATIONS)[number]]?: boolean } = {};
  for (let rest = bits, at = 0; rest !== 0; rest >>= 2, at++) {
    if (rest & 2) annotations[ANNOTATIONS[at] as (typeof ANNOTATIONS)[number]] = (rest & 1) === 1;
  }
  return annotations;
}
