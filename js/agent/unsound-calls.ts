// Calls that a framework hands over as if they could run: one that the model never finished, and one to another's tool.
// `respond` has the same rules, in `crates/toolbay/src/providers/turn/mod.rs`.

import { isObject } from "../define/fields.js";
import type { ModelProvider } from "../runtime/provider-types.js";

const FINISHED = ["tool_calls", "function_call", "stop", "tool_use", "end_turn", "stop_sequence", "pause_turn"];
const INTERRUPTED = ["length", "content_filter", "max_tokens", "max_output_tokens"];

/** The AI SDK's word for why a model stopped, and the provider's. */
export interface FinishReason {
  readonly unified: string;
  readonly raw?: string | undefined;
}

/** Whether a turn's last call, whose arguments are `text`, may be partial. `reason` is the provider's own word. */
export function isCutOff(reason: unknown, text: string, api: ModelProvider | undefined): boolean {
  if (typeof reason !== "string" || FINISHED.includes(reason.toLowerCase())) return false;
  if (api === "anthropic" || api === "openai-responses") return true;
  // Other services have their own words for a normal end. Partial text is refused in any case.
  return INTERRUPTED.includes(reason.toLowerCase()) || text.trim() === "";
}

/** The same for an AI SDK model, which takes some interruptions for a normal end. */
export function isCutOffInSdk({ unified, raw }: FinishReason, text: string, api: ModelProvider | undefined): boolean {
  if (!["stop", "tool-calls", "other"].includes(unified)) return true;
  return (unified === "other" || api === "openai-responses") && isCutOff(raw, text, api);
}

/** Some providers close an interrupted call's braces, or give no text at all. The runtime must see that it was cut. */
export function unfinished(text: string): string {
  return text.trimEnd().replace(/\}$/, "") || "{";
}

/** OpenAI's namespace or Anthropic's toolset, if a call is in one. It takes the places where a framework may note that. */
export function namespaceOf(...notes: unknown[]): string | undefined {
  const names = notes.filter(isObject).map((note) => note.namespace ?? note.toolsetName ?? note.toolset_name);
  return names.find((name): name is string => typeof name === "string" && name !== "" && name !== "functions");
}
