import type { CallToolResult } from "@modelcontextprotocol/server";
import type { Provider } from "../provider.js";
import type { CallResult } from "../runtime-types.js";

/** A call's result as the answer to `tools/call`. */
export function wordResult(provider: Provider<"mcp">, result: CallResult): CallToolResult {
  const content = result.status === "pending" ? waiting(result.id) : result.content;
  return provider.followUp([{ ...result, content }])[0] as CallToolResult;
}

/** Elsewhere a parked call's result follows by itself. Here the model has to come back for it. */
function waiting(id: string): string {
  const next = "Once it has been decided, repeat it with the same arguments to get its result. It will run only once.";
  return `Not run yet: this call is waiting for approval (id ${id}). ${next}`;
}
