// Our tools' media in the messages of an AI SDK step. The array is the SDK's own copy, and is changed in place.

import { withinMediaLimits } from "../../agent/message-media.js";
import { apiOf, providerOf } from "../../agent/model-provider.js";
import { mediaLabel } from "../reply.js";
import { FROM_TOOL, type HistoryMessage, type Part } from "./history.js";

export function prepareMedia(messages: HistoryMessage[], model: object, isOurs: (name: string) => boolean): void {
  Object.assign(messages, withinMediaLimits(messages, providerOf(model), isOurs));
  // Few APIs take media in a tool's answer. For the others, the SDK would send it there as base64 text.
  // Version 7 drops an image there if the provider's package was made for version 6, which can't be told from here.
  const isSix = "specificationVersion" in model && model.specificationVersion === "v3";
  const api = apiOf(model);
  if (!isSix || (api !== "anthropic" && api !== "openai-responses")) moveMedia(messages, isOurs);
}

/** Moves the media of our tools' answers to a user message after them. */
function moveMedia(messages: HistoryMessage[], isOurs: (name: string) => boolean): void {
  let moved: object[] = [];
  function withoutMedia(part: Part | null): Part | object | null {
    if (part?.output?.type !== "content" || !isOurs(part.toolName)) return part;
    const value = part.output.value as { type: string; text?: string }[];
    const files = value.filter(({ type }) => type === "image-data" || type === "file-data");
    if (files.length === 0) return part;
    moved.push({ type: "text", text: mediaLabel(part.toolCallId), providerOptions: FROM_TOOL });
    for (const file of files) moved.push({ ...file, type: "file", providerOptions: FROM_TOOL });
    return { ...part, output: { type: "text", value: value.flatMap(({ text }) => text ?? []).join("\n") } };
  }

  const given = messages.splice(0);
  for (const [at, message] of given.entries()) {
    const { role, content } = message;
    messages.push(
      role === "tool" && Array.isArray(content) ? { ...message, content: content.map(withoutMedia) } : message,
    );
    if (moved.length === 0 || given[at + 1]?.role === "tool") continue;
    messages.push({ role: "user", content: moved });
    moved = [];
  }
}
