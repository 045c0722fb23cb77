// Questions about a call's status.

import { codeOf } from "../shared/errors.js";
import type { Access, CallEvent, Runtime, Status } from "./types.js";

type ResultOrRecord = { readonly status: Status } & Partial<
  Record<"decision" | "waitingFor" | "isScript" | "heldFor", unknown>
>;

export const STATUSES: readonly Status[] = [
  "ok",
  "error",
  "denied",
  "timeout",
  "cancelled",
  "unknown",
  "pending",
  "running",
];

export function isFinal(status: Status | undefined): boolean {
  return status !== "pending" && status !== "running";
}

export function isFailure(status: Status): boolean {
  return isFinal(status) && status !== "ok";
}

/** A script is `pending` too while it waits for its calls. It is decided itself only if it was held before it began. */
export function awaitsDecision({ status, decision, waitingFor, isScript, heldFor }: ResultOrRecord): boolean {
  return status === "pending" && !decision && !waitingFor && (!isScript || !!heldFor);
}

/** For `catch`, where someone else may have decided first. */
export function ifAlreadyDecided(error: unknown): undefined {
  if (codeOf(error) !== "already_decided") throw error;
  return undefined;
}

/** A call's first event, which has its validated input. */
export async function toolCallEventOf(
  runtime: Runtime,
  id: string,
  access: Access,
): Promise<CallEvent<"tool_call"> | undefined> {
  for await (const event of runtime.events(id, access)) return event.type === "tool_call" ? event : undefined;
  return undefined;
}
