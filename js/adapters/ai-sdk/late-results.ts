// Late results, in the messages of an AI SDK step. A browser may have written those, so every shape is checked.

import type { Adapter } from "../adapter.js";
import { insertionIndex } from "../late-results.js";
import type { Caller } from "../options.js";
import { fileName } from "../reply.js";
import { FROM_TOOL, type HistoryMessage, type Part, partsOf, textsIn, userTextOf } from "./history.js";

/** The array is the SDK's own copy for one step. It is changed in place, so that an app's `prepareStep` can't lose them. */
export async function addLateResults<Context>(
  adapter: Adapter<[Context]>,
  messages: HistoryMessage[],
  callerOf: (toolName: string) => Promise<Caller>,
): Promise<void> {
  const texts = inWrittenOrder(messages).flatMap(textsIn);
  const late = await adapter.late(texts, callerOf, { messages: [...messages] });
  const content = late.flatMap(({ id, content, media = [] }) => [
    { type: "text", text: content, providerOptions: FROM_TOOL },
    ...media.map((part, at) => ({ type: "file", ...part, filename: fileName(id, at), providerOptions: FROM_TOOL })),
  ]);
  if (content.length === 0) return;
  const at = insertionIndex(messages, (message) => userTextOf(message) !== undefined, textsIn);
  messages.splice(at, 0, { role: "user", content });
}

/** The SDK lists the answers to approved calls in the order of their responses, and after those of the other calls. */
function inWrittenOrder(messages: readonly HistoryMessage[]): HistoryMessage[] {
  const answers = new Map<unknown, Part[]>();
  return messages.flatMap((message) => {
    if (message.role === "user" || !Array.isArray(message.content)) return [message];
    return partsOf(message).flatMap((part) => {
      const known = part?.type === "tool-result" && answers.get(part.toolCallId);
      if (known) known.push(part);
      if (known || !part) return [];
      const content = [part];
      if (part.type === "tool-call") answers.set(part.toolCallId, content);
      return [{ role: message.role, content }];
    });
  });
}
