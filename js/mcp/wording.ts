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
  if (result.status !== "pending") return provider.followUp([result])[0] as CallToolResult;
  const advice = (awaitsDecision(result) ? [result.id] : (result.waitingFor ?? [])).map((id) => howToDecide?.(id));
  const content = waiting(result, [...new Set(advice), repeatNotice]);
  return provider.followUp([{ ...result, content }])[0] as CallToolResult;
}

/** Elsewhere a parked call's result follows by itself. Here the model has to come back for it. */
function waiting({ id, decision, waitingFor }: CallResult, notes: readonly (string | undefined)[]): string {
  if (waitingFor) {
    const next = "Once they have been decided, repeat it with the same code to get its result. Nothing will run twice.";
    const why = `this script (id ${id}) has calls that wait for approval: ${waitingFor.join(", ")}`;
    return [`Not finished yet: ${why}. ${next}`, ...notes].filter(Boolean).join("\n");
  }
  const [why, when] = decision
    ? ["approved, but an earlier call is still working", "Once that has stopped"]
    : ["waiting for approval", "Once it has been decided"];
  const next = `${when}, repeat it with the same arguments to get its result. It will run only once.`;
  return [`Not run yet: this call is ${why} (id ${id}). ${next}`, ...notes].filter(Boolean).join("\n");
}
