// Reading how a call stands, for all that drives a runtime on a model's behalf: the loop, the adapters and MCP.

import { native } from "../native/index.js";
import type { Access, CallEvent, CallOptions, CallResult, Runtime, Status } from "./types.js";

export function isFinal(status: Status | undefined): boolean {
  return status !== "pending" && status !== "running";
}

export function isFailure(status: Status): boolean {
  return isFinal(status) && status !== "ok";
}

export function awaitsDecision({ status, decision }: Pick<CallResult, "status" | "decision">): boolean {
  return status === "pending" && !decision;
}

/** Holds a method to the caller's tenant: leaving it out would be operator access. */
export function accessOf({ tenantId = native().DEFAULT_TENANT }: Pick<CallOptions, "tenantId">): {
  readonly tenantId: string;
} {
  return { tenantId };
}

/** Makes a rejection with this code read as `undefined`. */
export function unless(code: string): (error: unknown) => undefined {
  return (error) => {
    if ((error as { code?: unknown } | undefined)?.code !== code) throw error;
  };
}

/** A call as it was made. */
export async function toolCallEventOf(
  runtime: Runtime,
  id: string,
  access: Access,
): Promise<CallEvent<"tool_call"> | undefined> {
  for await (const event of runtime.events(id, access)) return event.type === "tool_call" ? event : undefined;
  return undefined;
}
