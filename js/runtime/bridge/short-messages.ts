// Reads the messages that nearly every call sends, which cross as five numbers and at most one text.
// `crates/toolbay-node/src/wire/short.rs` writes them.

import type { ToolCall } from "../../define/call.js";
import type { Trust } from "../../define/context.js";
import type { Report } from "../../native/index.js";
import type { Caller, Start, TaskMessage, WireResult } from "../../native/messages.js";
import { parseExactly } from "../../shared/exact-json.js";
import type { CallResult } from "../types.js";
import { ACCEPTED, UNCHANGED } from "./report.js";
import type { Task } from "./task.js";

/** What JavaScript knows of a call from its beginning, so that no message repeats it. */
export interface KnownCall {
  readonly id: string;
  readonly name: string;
  readonly callId: string | undefined;
}

/** Where each number is in the header. See `header.rs`. */
export const Header = {
  Kind: 0,
  Token: 1,
  Number: 2,
  Tool: 3,
  Bits: 4,
  IsLast: 5,
  Answer: 6,
  AnswerToken: 7,
  AnswerNumber: 8,
  LENGTH: 9,
} as const;

const Kind = {
  Input: 1,
  ValidateInput: 2,
  Hook: 3,
  Start: 4,
  Result: 5,
  Child: 6,
  Ended: 7,
  Value: 8,
  Messages: 9,
} as const;
const Bit = { Untrusted: 1, WithOutput: 2, CallersHook: 4, ValueInContent: 8, IsScript: 16 } as const;
const ANNOTATIONS = ["readOnly", "destructive", "idempotent", "openWorld"] as const;
const NO_REVIVALS: [] = [];

/** Leaves an answer that has no text for the next `nextMessage` to pass on. `false` if it must be sent by itself. */
export function leaveAnswer(header: Uint32Array, token: number, number: number, report: Report): boolean {
  if ((report !== ACCEPTED && report !== UNCHANGED) || header[Header.Answer] !== 0) return false;
  header[Header.Answer] = report === ACCEPTED ? 1 : 2;
  header[Header.AnswerToken] = token;
  header[Header.AnswerNumber] = number;
  return true;
}

/** The message as its JSON would have been read. */
export function readShortMessage(header: Uint32Array, text: string | undefined, task: Task): TaskMessage {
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
      return { kind: "hook", number, hook, call: shownCall(task, tool, trust) };
    }
    case Kind.Start:
      return Object.assign(startOf(task, trust), { kind: "start" as const, tool });
    case Kind.Result: {
      const content = text ?? (task.heldJson as string);
      const value = bits & Bit.ValueInContent ? JSON.parse(content) : task.heldValue;
      return { kind: "result", result: okResult(call, value, content, trust) as WireResult, more: false };
    }
    case Kind.Child:
      return { kind: "child", child: number, isScript: (bits & Bit.IsScript) !== 0, sessionId: text };
    case Kind.Ended:
      return { kind: "ended", ending: task.trace && text ? JSON.parse(text) : undefined };
    case Kind.Messages:
      return { kind: "messages", messages: JSON.parse(text as string) };
    default:
      return { kind: "value", value: parseExactly(text as string) };
  }
}

/** A result that has nothing but a value and its content. */
function okResult({ id, name, callId }: KnownCall, value: unknown, content: string, trust: Trust): CallResult {
  return callId === undefined
    ? { id, name, status: "ok", value, content, media: [], trust, repairs: [] }
    : { id, callId, name, status: "ok", value, content, media: [], trust, repairs: [] };
}

export function startOf({ call, options, bridge }: Task, trust: Trust): Start {
  const { tenantId = bridge.native.DEFAULT_TENANT, userId, sessionId, runId } = options;
  return { id: (call as KnownCall).id, trust, tenantId, userId, sessionId, runId };
}

/** The call as a hook is shown it. */
export function shownCall(task: Task, annotationBits: number, trust: Trust): Caller {
  const { id, name } = task.call as KnownCall;
  const { tenantId = task.bridge.native.DEFAULT_TENANT, userId, sessionId, runId } = task.options;
  const shown = { id, name, input: task.input.take(), annotations: annotationsOf(annotationBits), trust, tenantId };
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
