// What the server says of a call. docs/reference/http-api.md describes each field.

export type Status = "ok" | "error" | "denied" | "timeout" | "cancelled" | "unknown" | "pending" | "running";

export interface Decision {
  readonly approved: boolean;
  readonly edited: boolean;
  readonly by?: string;
  readonly reason?: string;
}

/** A call's state. Both a result and a list's item have these fields. */
export interface CallState {
  readonly id: string;
  readonly status: Status;
  readonly content: string;
  readonly decision?: Decision | undefined;
  readonly error?: { readonly code: string; readonly message: string } | undefined;
}

export interface Call extends CallState {
  readonly name: string;
  readonly input?: unknown;
  readonly editedInput?: unknown;
  readonly annotations: Readonly<Record<string, boolean>>;
  readonly trust: "trusted" | "untrusted";
  readonly repairs: readonly { readonly path: string; readonly kind: string }[];
  readonly heldFor?: readonly { readonly gate: string; readonly reason?: string; readonly name?: string }[];
  readonly userId?: string;
  readonly sessionId?: string;
  readonly runId?: string;
  readonly createdAt: number;
  readonly expiresAt?: number;
}

export interface Emitted {
  readonly type: "tool_event";
  readonly id: string;
  readonly seq: number;
  readonly kind: string;
  readonly data?: unknown;
}

export type LiveEvent =
  | Emitted
  | { readonly type: "tool_joined"; readonly id: string }
  | (Call & { readonly type: "tool_call" | "tool_awaiting_approval" | "tool_decided" | "tool_result" });

export const isOver = ({ status }: CallState): boolean => status !== "pending" && status !== "running";
export const isWaiting = ({ status, decision }: CallState): boolean => status === "pending" && !decision;

function stageOf(call: CallState): number {
  if (isOver(call)) return 3;
  return call.decision ? 2 : Number(isWaiting(call));
}

/** Lists, responses and events arrive in any order, but a call's state only moves forward. */
export function isStale(incoming: CallState, known: CallState): boolean {
  return stageOf(incoming) < stageOf(known);
}

/** Only these fields of a result: its `trust` is the result's own, and not the session's. */
export function stateOf({ id, status, content, decision, error }: CallState): CallState {
  return { id, status, content, decision, error };
}
