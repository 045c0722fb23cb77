// Questions about a call's status.

import { codeOf } from "../shared/errors.js";
import type { Access, CallEvent, CallResult, Runtime, Status } from "./types.js";

export function isFinal(status: Status | undefined): boolean {
  return status !== "pending" && status !== "running";
}

export function isFailure(status: Status): boolean {
  return isFinal(status) && status !== "ok";
}

export function awaitsDecision({ status, decision }: Pick<CallResult, "status" | "decision">): boolean {
  return status === "pending" && !decision;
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
