import type { CallToolResult } from "@modelcontextprotocol/server";
import type { Provider } from "../runtime/provider.js";
import { awaitsDecision } from "../runtime/status.js";
import type { CallResult } from "../runtime/types.js";

/** A call's result as the answer to `tools/call`. */
export function wordResult(
  provider: Provider<"mcp">,
  result: CallResult,
  repeatNotice?: string,
  howToDecide?: (id: string) => string,
): CallToolResult {
  const advice = awaitsDecision(result) ? howToDecide?.(result.id) : undefined;
  const content = result.status === "pending" ? waiting(result, [advice, repeatNotice]) : result.content;
  return provider.followUp([{ ...result, content }])[0] as CallToolResult;
}

/** Elsewhere a parked call's result follows by itself. Here the model has to come back for it. */
function waiting({ id, decision }: CallResult, notes: readonly (string | undefined)[]): string {
  const [why, when] = decision
    ? ["approved, but an earlier call is still working", "Once that has stopped"]
    : ["waiting for approval", "Once it has been decided"];
  const next = `${when}, repeat it with the same arguments to get its result. It will run only once.`;
  return [`Not run yet: this call is ${why} (id ${id}). ${next}`, ...notes].filter(Boolean).join("\n");
}
