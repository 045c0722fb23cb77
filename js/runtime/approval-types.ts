// Standing approvals and notices.

import type { Trust } from "../define/context.js";
import type { CallEvent, CallResult, HeldFor, ToolCall } from "./types.js";

/** Makes a yes also answer later calls of the same tool, tenant and user. */
export interface Remember {
  readonly per: "session" | "user";
  /** The fields of the input that must equal those that were approved. All of them by default, and `[]` for any input. */
  readonly same?: readonly string[] | undefined;
  /** How long it lasts. A day by default, and `Infinity` until it is revoked. */
  readonly forMs?: number | undefined;
}

/** A yes that answers later calls. Times are Unix milliseconds. */
export interface StandingApproval extends Pick<ToolCall, "name" | "tenantId" | "userId" | "sessionId"> {
  /** The `decision.standingId` of each call that it answers. */
  readonly id: string;
  readonly per: Remember["per"];
  readonly same?: readonly string[];
  /** What must be the same. */
  readonly input: unknown;
  /** The gates that it answers for. */
  readonly heldFor: readonly HeldFor[];
  /** That of the call that was approved. If it is `trusted`, no untrusted call is answered. */
  readonly trust: Trust;
  readonly by?: string;
  /** The id of the call that was approved. */
  readonly approvedCall: string;
  readonly createdAt: number;
  readonly expiresAt?: number;
}

/** Says that a call has been parked, or how such a call has ended. Times are Unix milliseconds. */
export type Notice = Pick<ToolCall, "tenantId" | "userId" | "sessionId" | "runId"> & {
  /** The same on every attempt. `id` is the call's. */
  readonly noticeId: string;
  readonly at: number;
  readonly heldFor: readonly HeldFor[];
} & (
    | (CallEvent<"tool_awaiting_approval"> & { readonly expiresAt: number })
    | (Pick<CallEvent<"tool_result">, "type" | "seq"> & CallResult)
  );

/** Hears each notice at least once. If it throws, it is tried again. `key` is the `noticeId`, as for an effect. */
export type Notify = (notice: Notice, info: { readonly key: string; readonly signal: AbortSignal }) => unknown;
