// The media in AI SDK messages. A browser may have written them, so every shape is checked.

import { isObject } from "../define/fields.js";
import type { ModelProvider } from "../runtime/provider-types.js";
import { fitMedia, type StandIn } from "../runtime/request-media.js";
import { noteOf, type Part } from "./transcript.js";

const FILES = ["file", "image", "image-data", "file-data"];

/** The messages for one request: the oldest of our tools' media gives way to a line, if there is no room for it. */
export function withinMediaLimits<Message extends { readonly content: unknown }>(
  messages: readonly Message[],
  provider: ModelProvider | undefined,
  isOurs: (toolName: string) => boolean,
): readonly Message[] {
  function rewrite(part: unknown, standIn: StandIn, isInOurAnswer: boolean): unknown {
    if (!isObject(part)) return part;
    const { type, output, mediaType, providerOptions } = part;
    if (type === "tool-result" && isObject(output) && output.type === "content" && Array.isArray(output.value)) {
      const value = output.value.map((item) => rewrite(item, standIn, isOurs(String(part.toolName))));
      return { ...part, output: { ...output, value } };
    }
    if (!FILES.includes(type as string)) return part;
    const given = part.data ?? part.image;
    // Version 7 tags a file's data.
    const data = isObject(given) && given.type === "data" ? given.data : given;
    const isRemovable = typeof data === "string" && (isInOurAnswer || noteOf(part as unknown as Part).from === "tool");
    const text = standIn({ mediaType, data, isRemovable });
    return text === undefined ? part : { type: "text", text, ...(isObject(providerOptions) && { providerOptions }) };
  }
  return fitMedia(messages, provider, (standIn) =>
    messages.map((message) => {
      const { content } = message;
      return Array.isArray(content)
        ? { ...message, content: content.map((part) => rewrite(part, standIn, false)) }
        : message;
    }),
  );
}
