import type { CallToolResult } from "@modelcontextprotocol/server";
import type { Provider } from "../provider.js";
import type { CallResult } from "../runtime-types.js";
import { serialize } from "../values/serialize.js";

/** A call's result as the answer to `tools/call`. */
export function wordResult(provider: Provider<"mcp">, result: CallResult): CallToolResult {
  const content = result.status === "pending" ? waiting(result.id) : result.content;
  const [worded] = provider.followUp([{ ...result, content }]) as [CallToolResult];
  // `followUp` isn't given values, so it can't tell when the content is the whole of one.
  return showsWholeObject(result) ? { ...worded, structuredContent: JSON.parse(content) } : worded;
}

/** Elsewhere a parked call's result follows by itself. Here the model has to come back for it. */
function waiting(id: string): string {
  const next = "Once it has been decided, repeat it with the same arguments to get its result. It will run only once.";
  return `Not run yet: this call is waiting for approval (id ${id}). ${next}`;
}

function showsWholeObject({ status, trust, artifact, content, value }: CallResult): boolean {
  if (status !== "ok" || trust !== "trusted" || artifact || !content.startsWith("{")) return false;
  return serialize(value).json === content;
}
