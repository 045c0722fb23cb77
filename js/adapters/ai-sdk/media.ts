// A chat completions API takes no media in a tool's answer, and the AI SDK would send it there as base64 text.

import { mediaLabel } from "../reply.js";
import { FROM_TOOL, type HistoryMessage, type Part } from "./history.js";

/** Moves the media of our tools' answers to a user message after them, in the SDK's own array for one step. */
export function moveMedia(messages: HistoryMessage[], isOurs: (name: string) => boolean): void {
  let moved: object[] = [];
  function withoutMedia(part: Part | null): Part | object | null {
    if (part?.output?.type !== "content" || !isOurs(part.toolName)) return part;
    const value = part.output.value as { type: string; text?: string }[];
    const files = value.filter(({ type }) => type === "image-data" || type === "file-data");
    if (files.length === 0) return part;
    moved.push({ type: "text", text: mediaLabel(part.toolCallId), providerOptions: FROM_TOOL });
    for (const file of files) moved.push({ ...file, type: "file" });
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
