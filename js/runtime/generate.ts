// Answers a tool's `ctx.model`.

import type { ModelMessage, LanguageModel as SdkModel } from "ai";
import type { ModelAnswer, ModelRequest } from "../define/context.js";
import { ToolbayError } from "../define/errors.js";
import { loadSdk } from "./ai-sdk.js";
import type { LanguageModel } from "./model-types.js";
import { usageOf } from "./usage.js";

/** Makes one request, with no tools. */
export async function generate(model: LanguageModel, request: ModelRequest, signal: AbortSignal): Promise<ModelAnswer> {
  const { generateText } = await loadSdk();
  signal.throwIfAborted();
  const { text, usage } = await generateText({
    model: model as SdkModel,
    messages: request.messages as ModelMessage[],
    ...(request.system ? { system: request.system } : {}),
    allowSystemInMessages: true,
    abortSignal: signal,
    experimental_download: refuseLinks,
  });
  return { text, usage: usageOf(usage) };
}

/** The request may come from a sandbox with no network, and a link would have the host or the provider fetch for it. */
async function refuseLinks(files: readonly { readonly url: URL }[]): Promise<null[]> {
  if (files.some(({ url }) => url.protocol !== "data:")) {
    throw new ToolbayError("invalid_argument", "ctx.model takes a file's contents, in base64, and not a link to it.");
  }
  return files.map(() => null);
}
