// The media in the input of an OpenAI Agents request.

import type { AgentInputItem } from "@openai/agents";
import { isObject } from "../../define/fields.js";
import type { ModelProvider } from "../../runtime/provider-types.js";
import { fitMedia, isLink, type StandIn } from "../../runtime/request-media.js";
import { mediaLabel } from "../reply.js";

type Part = Record<string, unknown>;

const isFile = (part: unknown): part is Part =>
  isObject(part) && ["input_image", "input_file"].includes(String(part.type));

/** The SDK's own classes are told by name, as it isn't loaded here. */
export function providerOf(model: object): ModelProvider | undefined {
  const name = String(model.constructor?.name);
  if (name.startsWith("OpenAIResponses")) return "openai-responses";
  return name === "OpenAIChatCompletionsModel" ? "openai-chat" : undefined;
}

/** The oldest media of the items that are ours gives way to a line, if there is no room for it. */
export function withinMediaLimits(
  input: AgentInputItem[],
  provider: ModelProvider | undefined,
  isOurs: (item: AgentInputItem) => boolean,
): AgentInputItem[] {
  function rewrite(item: AgentInputItem, standIn: StandIn): AgentInputItem {
    const key = item.type === "function_call_result" ? "output" : "content";
    const parts = (item as Part)[key];
    if (!Array.isArray(parts)) return item;
    const fitted = parts.map((part) => {
      if (!isFile(part)) return part;
      const [mediaType, data] = part.type === "input_file" ? ["application/pdf", part.file] : [undefined, part.image];
      const text = standIn({ mediaType, data, isRemovable: isOurs(item) && !isLink(data) });
      return text === undefined ? part : { type: "input_text", text };
    });
    return { ...item, [key]: fitted };
  }
  return fitMedia(input, provider, (standIn) => input.map((item) => rewrite(item, standIn)));
}

/** Only the Responses API takes media in a tool's answer. For any other it follows the turn's answers, from the user. */
export function moveMedia(input: AgentInputItem[], isOurs: (item: AgentInputItem) => boolean): AgentInputItem[] {
  const moved: Part[] = [];
  return input.flatMap((item, at) => {
    if (item.type !== "function_call_result") return [item];
    const parts: unknown[] = Array.isArray(item.output) && isOurs(item) ? item.output : [];
    const files = parts.filter(isFile);
    if (files.length > 0) moved.push({ type: "input_text", text: mediaLabel(item.callId) }, ...files);
    const answer = files.length > 0 ? { ...item, output: parts.filter((part) => !isFile(part)) } : item;
    const isLast = input[at + 1]?.type !== "function_call_result";
    return (
      isLast && moved.length > 0 ? [answer, { role: "user", content: moved.splice(0) }] : [answer]
    ) as AgentInputItem[];
  });
}
