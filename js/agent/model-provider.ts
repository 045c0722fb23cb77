// Which provider's rules an AI SDK model follows.

import type { ModelProvider } from "../runtime/provider-types.js";

type Identified = string | { readonly provider?: unknown; readonly modelId?: unknown };

/** The API that a model is asked through, if it is a known one. */
export function apiOf(model: Identified): ModelProvider | undefined {
  const name =
    typeof model === "string" ? model : String(model.provider === "gateway" ? model.modelId : model.provider);
  if (/^(openai|azure)\.chat/.test(name)) return "openai-chat";
  if (/^(openai|azure)[./]/.test(name)) return "openai-responses";
  if (name.includes("anthropic")) return "anthropic";
  return name.startsWith("google") ? "gemini" : undefined;
}

/** Whose limits on schemas and media apply. Anthropic's do to its models, whoever serves them. */
export function providerOf(model: Identified): ModelProvider | undefined {
  return /\bclaude\b/.test(typeof model === "string" ? model : String(model.modelId)) ? "anthropic" : apiOf(model);
}
