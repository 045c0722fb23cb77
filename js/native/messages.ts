// The messages that Rust sends. `crates/toolbay-node/src/wire/` writes them.

import type { CallError, ToolCall } from "../define/call.js";
import type { ModelRequest, Trust } from "../define/context.js";
import type { NativeError } from "./index.js";

/** Says where a value is: kept by the bridge under a number, held by the task, or right here. */
export interface ValueRef {
  kept?: number;
  held?: true;
  value?: unknown;
  media?: { type: string; bytes: string }[];
}

/** A result as the app gets it, but for what its message's `from` refers to. */
export interface WireResult {
  readonly status: string;
  value?: unknown;
  media: readonly unknown[];
  error?: { cause?: unknown };
}

export interface WireEvent {
  event: ({ type: "tool_result" } & WireResult) | { type: "tool_call" | "tool_awaiting_approval" | "tool_event" };
  from?: ValueRef;
}

/** A string in the arguments that stands for a Date or a BigInt. */
export interface Revival {
  path: (string | number)[];
  kind: "date" | "bigint";
}

export interface Caller {
  id: string;
  trust: Trust;
  tenantId: string;
  userId?: string | undefined;
  sessionId?: string | undefined;
  runId?: string | undefined;
}

export interface Start extends Caller {
  /** Present if the tool's own rule asked for a yes, which the call then got, or the app has waived that rule. */
  approved?: true;
  /** Present if an earlier attempt has failed. */
  retried?: true;
  /** Present for a step of a transaction, which may have less time than its tool. */
  step?: { deadline: number | null };
}

/** How a call ended, for its span. */
export interface Ending {
  id: string;
  callId?: string;
  name: string;
  status: string;
  content?: string;
  error?: { code: string } | null;
}

/** A data point. `crates/toolbay/src/measurement.rs` says what each means. */
export type Measurement =
  | { of: "call"; tool: string | null; status: string; code: string | null; seconds: number | null }
  | { of: "decision"; tool: string; approved: boolean; seconds: number };

/** With no `tool`, it is for the runtime's hook. `layer` counts among the tool's overrides. */
export interface ResultQuestion extends ValueRef {
  kind: "onToolResult";
  tool?: number;
  layer?: number;
  call: ToolCall;
  event?: string;
  error?: CallError;
  content?: string;
}

export type Question = { number: number } & (
  | { kind: "validateInput"; tool: number; revivals: Revival[]; withOutput: boolean }
  | ({ kind: "validateOutput"; tool: number } & ValueRef)
  | { kind: "hook"; hook: "onToolCall" | "callersOnToolCall" | "onApproval"; call: object }
  | ({ kind: "needsApproval"; tool: number; layer?: number; input: unknown } & Caller)
  | ({ kind: "fixed"; tool: number; layer: number; key: string } & Caller)
  | ResultQuestion
  | { kind: "amount"; quota: number; call: object }
  | { kind: "model"; request: ModelRequest }
  | { kind: "embed"; texts: string[] }
  | { kind: "link"; id: string }
  | { kind: "ready"; tool: number }
);

export type TaskMessage =
  | Question
  /** The input that the next `validateInput` and `start` are about. */
  | { kind: "input"; json: string }
  | ({ kind: "start"; tool: number } & Start)
  | { kind: "withdrawn"; number: number }
  | { kind: "interrupted"; status: string }
  | { kind: "result"; result: WireResult; from?: ValueRef; more: boolean }
  | { kind: "step"; fields: object }
  | { kind: "messages"; messages: unknown }
  | { kind: "claimed" }
  | { kind: "child"; child: number; isScript: boolean; sessionId: string | undefined }
  | { kind: "ended"; ending: Ending | undefined }
  | { kind: "value"; value: unknown }
  | { kind: "failed"; error: NativeError }
  | { kind: "events"; events: WireEvent[] };

export type HandlerMessage = { number: number } & (
  | { kind: "handler"; table: "undo" | "effects"; name: string; payload: unknown; info: object }
  | { kind: "handler"; table: "notify"; payload: unknown; info: object }
  | { kind: "withdrawn" }
);

export type Message =
  | ({ token: number } & TaskMessage)
  | ({ kind: "event" } & WireEvent)
  | { kind: "measurement"; point: Measurement }
  | { kind: "warning"; code: string; message: string }
  | { kind: "release"; kept: number };
