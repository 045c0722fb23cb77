// The media in a history that an app keeps in a provider's own form.

import { isObject } from "../define/fields.js";
import type { ProviderName } from "./provider-types.js";
import { fitMedia, isLink, type RequestFile, type StandIn } from "./request-media.js";

/** The keys under which a message or a tool's answer has its parts. */
const LISTS = ["content", "output", "parts"];

export function fitHistory<Message>(history: readonly Message[], provider: ProviderName): Message[] {
  const line = (text: string): object =>
    provider === "gemini" ? { text } : { type: provider === "openai-responses" ? "input_text" : "text", text };

  function rewrite(item: unknown, standIn: StandIn): unknown {
    if (!isObject(item)) return item;
    const file = fileIn(item);
    if (file) {
      const text = standIn({ ...file, isRemovable: !isLink(file.data) });
      return text === undefined ? item : line(text);
    }
    const key = LISTS.find((name) => Array.isArray(item[name]));
    // What the model made may be signed, and must go back as it came.
    if (!key || item.role === "assistant" || item.role === "model") return item;
    return { ...item, [key]: (item[key] as unknown[]).map((part) => rewrite(part, standIn)) };
  }
  return fitMedia([...history], provider, (standIn) => history.map((item) => rewrite(item, standIn) as Message));
}

function fileIn(part: Record<string, unknown>): Omit<RequestFile, "isRemovable"> | undefined {
  const { type, source, image_url, file, input_audio, inlineData } = part as Record<string, Record<string, unknown>>;
  if (inlineData) return { mediaType: inlineData.mimeType, data: inlineData.data };
  switch (type as unknown) {
    case "image":
    case "document":
      if (source?.type === "base64") return { mediaType: source.media_type, data: source.data };
      return part.type === "image" ? { data: undefined } : undefined;
    case "image_url":
      return { data: image_url?.url };
    case "input_image":
      return { data: image_url };
    case "file":
      return { mediaType: "application/pdf", data: file?.file_data };
    case "input_file":
      return { mediaType: "application/pdf", data: part.file_data };
    case "input_audio":
      return { mediaType: `audio/${input_audio?.format}`, data: input_audio?.data };
    default:
      return undefined;
  }
}
