// What hooks are shown of a call and of its outcome.

import type { Trust } from "./context.js";
import type { Annotations } from "./types.js";

/** A valid call, as hooks and approvers see it. */
export interface ToolCall {
  readonly id: string;
  readonly name: string;
  /** The JSON that the tool runs on: repaired and with its defaults, but before a library's transforms. */
  readonly input: unknown;
  readonly annotations: Annotations;
  /** Whether the session had read untrusted content before this call. */
  readonly trust: Trust;
  readonly tenantId: string;
  readonly userId?: string;
  readonly sessionId?: string;
  readonly runId?: string;
  /** Every gate that holds it, once it waits for a yes. */
  readonly heldFor?: readonly HeldFor[];
  /** The script that made it. */
  readonly parentId?: string;
  /** Present for `run_script`, whose own calls are then shown in turn. */
  readonly isScript?: true;
}

/** Why a call needs a yes: its tool's `needsApproval`, an `onToolCall` that deferred it, or a quota that it would pass. */
export type HeldFor =
  | { readonly gate: "tool" }
  | { readonly gate: "hook"; readonly reason?: string }
  | { readonly gate: "quota"; readonly name: string };

/** A failure in its original wording, for the app. */
export interface CallError {
  readonly code: string;
  readonly message: string;
  readonly retryable?: boolean;
  readonly details?: unknown;
  /** What was thrown. Only the process that ran the call has it. */
  readonly cause?: unknown;
}

/** What a tool gave, as `onToolResult` sees it. `content` is what the model gets in place of the value or a hint. */
export type ToolOutcome<Value = unknown> =
  | { readonly status: "ok"; readonly value: Value; readonly content?: string | undefined }
  | { readonly status: "error"; readonly error: CallError; readonly content?: string | undefined };

/** What `onToolResult` may answer. `error` is a string, an `Error` or `{ message, code?, retryable?, details? }`. */
export type ResultAnswer<Value = unknown> =
  | { readonly status: "ok"; readonly value: Value; readonly content?: string | undefined }
  | { readonly status: "error"; readonly error: unknown; readonly content?: string | undefined };

/** Sees what a tool gives before anyone else does. Nothing keeps it, and a throw withholds it. */
export type ResultHook = (
  call: ToolCall,
  outcome: ToolOutcome,
  /** `event` is the kind of the event that carries the outcome: `"result"` for a partial one, and absent for the last. */
  source: { readonly event?: string | undefined },
  // biome-ignore lint/suspicious/noConfusingVoidType: a hook may have no return statement
) => ResultAnswer | undefined | void | PromiseLike<ResultAnswer | undefined | void>;
