// Which provider's rules a LangChain model follows, and which schemas a message's calls were written for.

import type * as Messages from "@langchain/core/messages";
import { isModelProvider } from "../../runtime/framework-tools.js";
import type { ModelProvider } from "../../runtime/provider-types.js";

interface Model {
  /** The model itself, once it has been given settings. */
  readonly bound?: Model;
  _llmType?(): string;
  /** For one that `initChatModel` made. */
  readonly _defaultConfig?: { readonly modelProvider?: string; readonly model?: string };
  readonly model?: unknown;
}

export function providerOf(given: object): ModelProvider | undefined {
  const model = given as Model;
  if (model.bound) return providerOf(model.bound);
  const { modelProvider = model._llmType?.(), model: id = model.model } = model._defaultConfig ?? {};
  const name = `${modelProvider} ${id}`;
  if (/anthropic|\bclaude\b/.test(name)) return "anthropic";
  if (/^(chat_)?(google|vertex)/.test(name)) return "gemini";
  return /^(azure.?)?openai/.test(name) ? "openai-chat" : undefined;
}

/** A checkpoint keeps the note, so a call is decoded alike wherever it is resumed. */
export function noteSchemas(message: Messages.AIMessage, provider: ModelProvider): void {
  Object.assign(message.response_metadata, { toolbay: { provider } });
}

export function schemasOf(message: Messages.AIMessage | undefined): ModelProvider | undefined {
  const provider = (message?.response_metadata?.toolbay as { provider?: unknown } | undefined)?.provider;
  return isModelProvider(provider) ? provider : undefined;
}
