// Loads the AI SDK, which is an optional peer, when a model is first used. It also answers a tool's `ctx.model`.

import type * as AiSdk from "ai";
import type { ModelAnswer, ModelRequest } from "../define/context.js";
import { misuse, ToolbayError } from "../define/errors.js";
import type { LanguageModel } from "./types.js";
import { usageOf } from "./usage.js";

let loaded: typeof AiSdk | undefined;

export async function loadSdk(): Promise<typeof AiSdk> {
  try {
    // Bundlers let an import in a `try` be missing.
    loaded ??= await import("ai");
    return loaded;
  } catch (cause) {
    const { code, message } = cause as { code?: string; message?: string };
    // One of the SDK's own dependencies may be what is missing, and then Node's message is the useful one.
    if (!code?.endsWith("MODULE_NOT_FOUND") || !/['"]ai['"]/.test(message ?? "")) throw cause;
    throw new ToolbayError("missing_dependency", "Using a model needs the AI SDK. Run: npm install ai", { cause });
  }
}

/** Makes one request, with no tools. */
export async function generate(model: LanguageModel, request: ModelRequest, signal: AbortSignal): Promise<ModelAnswer> {
  const { generateText } = await loadSdk();
  signal.throwIfAborted();
  const { text, usage } = await generateText({
    model: model as AiSdk.LanguageModel,
    messages: request.messages as AiSdk.ModelMessage[],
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
    throw misuse("ctx.model takes a file's contents, in base64, and not a link to it.");
  }
  return files.map(() => null);
}
