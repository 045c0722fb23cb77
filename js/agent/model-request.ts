// One request of the loop. The AI SDK converts the messages and retries, but is never shown a tool or a call:
// middleware adds the tools and removes the calls, so it can't validate, repair or run one.

import type { LanguageModelMiddleware, ModelMessage, LanguageModel as SdkModel } from "ai";
import type { Usage } from "../define/context.js";
import { loadSdk } from "../runtime/ai-sdk.js";
import type { FrameworkTools } from "../runtime/internals.js";
import type { LanguageModel } from "../runtime/types.js";
import { usageOf } from "../runtime/usage.js";
import { unlessAborted } from "../shared/abort.js";
import { collectStream, type Delta, type Reply } from "./collect-stream.js";
import { withinMediaLimits } from "./message-media.js";
import { providerOf } from "./model-provider.js";
import { withoutNotes } from "./transcript.js";
import type { ModelSettings } from "./types.js";

interface LoopRequest {
  readonly model: LanguageModel;
  readonly system: string;
  readonly messages: readonly ModelMessage[];
  readonly tools: FrameworkTools["tools"];
  readonly settings: ModelSettings;
  readonly signal: AbortSignal | undefined;
  /** With this, the model streams. */
  readonly onDelta: ((delta: Delta) => void) | undefined;
}

export async function requestModel(request: LoopRequest): Promise<{ reply: Reply; usage: Usage }> {
  const { generateText, wrapLanguageModel } = await loadSdk();
  const { system, signal, onDelta } = request;
  let reply: Reply | undefined;
  const middleware: LanguageModelMiddleware = {
    specificationVersion: "v3",
    transformParams: async ({ params, model }) =>
      request.tools.length > 0 ? { ...params, tools: declare(request.tools, model.provider) } : params,
    async wrapGenerate({ doGenerate, doStream }) {
      reply = onDelta ? await collectStream((await doStream()).stream, onDelta, signal) : await doGenerate();
      return { ...reply, content: reply.content.filter(({ type }) => type === "text") };
    },
  };
  const asked = generateText({
    ...(request.settings as object),
    model: request.model as SdkModel,
    // Here the model has been looked up if it was an id, and brought up to this SDK's interface.
    prepareStep: ({ model }) => ({ model: wrapLanguageModel({ model: model as never, middleware }) }),
    messages: withinMediaLimits(request.messages, providerOf(request.model), () => true).map(withoutNotes),
    allowSystemInMessages: true,
    ...(system ? { system } : {}),
    ...(signal ? { abortSignal: signal } : {}),
  });
  const { usage } = await unlessAborted(asked, signal);
  return { reply: reply as Reply, usage: usageOf(usage) };
}

function declare(tools: FrameworkTools["tools"], provider: string) {
  // OpenAI's Responses API is strict unless told otherwise, and other providers warn of the flag.
  const lax = /^(openai|azure)\./.test(provider) ? { strict: false } : {};
  return tools.map(({ name, description, parameters }) => ({
    type: "function" as const,
    name,
    description,
    inputSchema: parameters,
    ...lax,
  }));
}
