// Stand-ins for a script's parked calls, in the AI SDK's messages and in a model's protocol.

import type { ListedCall } from "../../runtime/call-list.js";
import type { Adapter } from "../adapter.js";
import type { Caller } from "../options.js";
import { overrideMethods } from "../override-methods.js";
import { isStandIn } from "../stand-ins.js";
import { type HistoryMessage, type Part, partsOf, textsIn, userTextOf } from "./history.js";

interface Request {
  readonly prompt: readonly HistoryMessage[];
  readonly tools?: readonly { readonly name: string }[];
  readonly toolChoice?: { readonly type: string; readonly toolName?: string };
}

interface Model {
  readonly specificationVersion?: string;
  doGenerate(request: Request): PromiseLike<object>;
  doStream(request: Request): PromiseLike<object>;
}

const isOfStandIn = (part: Part | null): boolean => isStandIn(part?.toolCallId);

/** The calls that the step after these messages must pause for. */
export function callsToPauseFor<Context>(
  adapter: Adapter<[Context]>,
  messages: readonly HistoryMessage[],
  callerOf: () => Promise<Caller>,
): Promise<ListedCall[]> {
  const isTurn = (message: HistoryMessage): boolean =>
    message.role === "assistant" ? !partsOf(message).some(isOfStandIn) : userTextOf(message) !== undefined;
  const unseen = messages.slice(messages.findLastIndex(isTurn) + 1).flatMap(textsIn);
  const asked = new Set(messages.flatMap(partsOf).map((part) => part?.toolCallId));
  return adapter.standIns.waiting(unseen, asked, callerOf);
}

/** A model that answers with stand-ins for `calls`, if there are any, and is otherwise asked without the earlier ones. */
export function withStandIns<Context, Given extends object>(
  adapter: Adapter<[Context]>,
  given: Given,
  calls: readonly ListedCall[],
): Given {
  const model = given as Model;
  const finish =
    model.specificationVersion === "v2"
      ? { finishReason: "tool-calls", usage: { inputTokens: 0, outputTokens: 0, totalTokens: 0 } }
      : { finishReason: { unified: "tool-calls" }, usage: { inputTokens: { total: 0 }, outputTokens: { total: 0 } } };

  function turnFor({ tools = [], toolChoice }: Request): object[] {
    const mayCall = (name: string): boolean =>
      toolChoice?.type !== "none" && (toolChoice?.toolName ?? name) === name && tools.some((it) => it.name === name);
    return adapter.standIns
      .turnFor(calls, mayCall)
      .map(({ callId, name, input }) => ({ type: "tool-call", toolCallId: callId, toolName: name, input }));
  }

  const methods: Model = {
    async doGenerate(request) {
      const content = turnFor(request);
      return content.length > 0 ? { content, ...finish, warnings: [] } : model.doGenerate(withoutStandIns(request));
    },
    async doStream(request) {
      const content = turnFor(request);
      if (content.length === 0) return model.doStream(withoutStandIns(request));
      const parts = [{ type: "stream-start", warnings: [] }, ...content, { type: "finish", ...finish }];
      return { stream: ReadableStream.from(parts) };
    },
  };
  return overrideMethods(given, methods);
}

function withoutStandIns(request: Request): Request {
  const prompt = request.prompt.flatMap((message) => {
    if (!partsOf(message).some(isOfStandIn)) return message;
    const content = partsOf(message).filter((part) => !isOfStandIn(part));
    return content.length > 0 ? { ...message, content } : [];
  });
  return { ...request, prompt };
}
