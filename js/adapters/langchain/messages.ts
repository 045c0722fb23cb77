// What the middleware changes in a model's request and in its response.

import type * as Messages from "@langchain/core/messages";
import { isCutOff, namespaceOf, unfinished } from "../../agent/unsound-calls.js";
import { isObject } from "../../define/fields.js";
import type { ModelProvider } from "../../runtime/provider-types.js";
import { fitMedia, type StandIn } from "../../runtime/request-media.js";
import type { MediaFile } from "../../runtime/results.js";
import { parseObject } from "../../values/json.js";
import { fromParsed, toEnvelope } from "../arguments.js";
import { foreignName } from "../foreign-calls.js";
import { type HistoryText, insertionIndex } from "../late-results.js";
import { dataUrl, fileName, isImage, mediaLabel, type Reply } from "../reply.js";

/**
 * LangChain sets aside a call whose JSON doesn't parse, and ends the loop. When it streams, it closes cut-off JSON, so
 * that half an argument would run. Both kinds are given back their text, for Toolbay to validate. A name with a model's
 * markup around it is repaired, as LangChain looks the tool up itself.
 */
export function withBrokenCalls(
  { AIMessage }: typeof Messages,
  response: Messages.AIMessage,
  isOurs: (name: string) => boolean,
  repairName: (name: string) => string,
): Messages.AIMessage {
  const parsed = response.tool_calls ?? [];
  // LangChain keeps a call's namespace only in the provider's own block.
  const raw = [response.content, response.response_metadata.output].flat().filter(isObject);
  const blocks = new Map(raw.map((block) => [block.call_id ?? block.id, block]));
  const calls = parsed.map((call) => {
    const name = repairName(call.name);
    if (!isOurs(name)) return call;
    const namespace = namespaceOf(blocks.get(call.id));
    if (namespace) return { ...call, name: foreignName(namespace, name) };
    const text = brokenTextOf(response, call.id);
    if (text !== undefined) return { ...call, name, args: toEnvelope(text) };
    return name === call.name ? call : { ...call, name };
  });
  const others: Messages.InvalidToolCall[] = [];
  for (const invalid of response.invalid_tool_calls ?? []) {
    const { id, args = "" } = invalid;
    const name = repairName(invalid.name ?? "");
    const text = args.trim() === "" && wasInterrupted(response, args) ? unfinished(args) : args;
    if (id && isOurs(name)) calls.push({ type: "tool_call", id, name, args: toEnvelope(text) });
    else others.push(invalid);
  }
  if (calls.every((call, index) => call === parsed[index])) return response;

  // Content may repeat the calls as standard blocks, which the new message makes afresh.
  const { content } = response;
  const isCall = ({ type }: { type: string }): boolean => type === "tool_call" || type === "invalid_tool_call";
  const { id, name, additional_kwargs, response_metadata, usage_metadata } = response;
  return new AIMessage({
    ...({ id, name, additional_kwargs, response_metadata, usage_metadata } as Messages.AIMessageFields),
    content: typeof content === "string" ? content : content.filter((block) => !isCall(block)),
    tool_calls: calls,
    invalid_tool_calls: others,
  });
}

/** What the model wrote for a call's arguments, if that doesn't parse or was never finished. */
export function brokenTextOf(message: Messages.AIMessage, callId: string | undefined): string | undefined {
  const chunks = (message as { tool_call_chunks?: { id?: string; args?: string }[] }).tool_call_chunks;
  const written = message.additional_kwargs?.tool_calls?.findLast(({ id }) => id === callId);
  const text = written ? written.function?.arguments : chunks?.findLast(({ id }) => id === callId)?.args;
  if (text?.trim() && !parseObject(text)) return text;
  // One that LangChain has set aside comes after those that it parsed.
  const last = message.invalid_tool_calls?.length ? undefined : message.tool_calls?.at(-1);
  if (!last || last.id !== callId || fromParsed(last.args) !== last.args) return undefined;
  const whole = text ?? JSON.stringify(last.args);
  return wasInterrupted(message, whole) ? unfinished(whole) : undefined;
}

function wasInterrupted({ response_metadata, additional_kwargs }: Messages.AIMessage, text: string): boolean {
  const { stop_reason, finish_reason, finishReason, status } = { ...additional_kwargs, ...response_metadata } as Record<
    string,
    unknown
  >;
  if (stop_reason)
    return isCutOff(stop_reason, text, response_metadata.model_provider === "anthropic" ? "anthropic" : undefined);
  return status === "incomplete" || isCutOff(finish_reason ?? finishReason, text, undefined);
}

/** The history, with its late results in a user message. */
export async function withLateResults(
  { HumanMessage, ToolMessage }: typeof Messages,
  history: readonly Messages.BaseMessage[],
  fetch: (history: HistoryText[]) => Promise<readonly Reply[]>,
): Promise<readonly Messages.BaseMessage[]> {
  const texts = history.flatMap((message): HistoryText[] => {
    if (HumanMessage.isInstance(message)) return [{ text: message.text }];
    if (!ToolMessage.isInstance(message)) return [];
    return [{ text: message.text, call: { name: message.name ?? "", callId: String(message.tool_call_id) } }];
  });
  const content = (await fetch(texts)).flatMap(({ id, content, media = [] }) => [
    { type: "text", text: content },
    ...media.map((part, at) => blockOf(part, fileName(id, at))),
  ]);
  if (content.length === 0) return history;
  const at = insertionIndex(history, HumanMessage.isInstance, ({ text }) => [{ text }]);
  return history.toSpliced(at, 0, new HumanMessage({ content }));
}

/** Few APIs take media in a tool message, and all take it from the user, so it follows each turn's answers. */
export function withMedia(
  { HumanMessage, ToolMessage }: typeof Messages,
  history: readonly Messages.BaseMessage[],
  isOurs: (name: string) => boolean,
): Messages.BaseMessage[] {
  const sent: Messages.BaseMessage[] = [];
  let blocks: Messages.ContentBlock[] = [];
  for (const [index, message] of history.entries()) {
    sent.push(message);
    if (!ToolMessage.isInstance(message)) continue;
    const { id, media } = (isOurs(message.name ?? "") && (message.artifact as Partial<Reply> | undefined)) || {};
    if (Array.isArray(media)) {
      const text = mediaLabel(message.tool_call_id);
      blocks.push({ type: "text", text }, ...media.map((part, at) => blockOf(part, fileName(id, at))));
    }
    if (blocks.length > 0 && !ToolMessage.isInstance(history[index + 1])) {
      sent.push(new HumanMessage({ content: blocks }));
      blocks = [];
    }
  }
  return sent;
}

/** The oldest media in the messages that were added to `given` gives way to a line, if there is no room for it. */
export function withinMediaLimits(
  { HumanMessage }: typeof Messages,
  history: Messages.BaseMessage[],
  given: readonly Messages.BaseMessage[],
  provider: ModelProvider | undefined,
): Messages.BaseMessage[] {
  if (history.length === given.length) return history;
  const fromApp = new Set(given);
  function rewrite(message: Messages.BaseMessage, standIn: StandIn): Messages.BaseMessage {
    if (typeof message.content === "string") return message;
    const isRemovable = !fromApp.has(message);
    const content = message.content.map((block) => {
      if (!["image_url", "image", "file"].includes(block.type)) return block;
      const data = (block.image_url as { url?: unknown } | undefined)?.url ?? block.image_url ?? block.data;
      const text = standIn({ mediaType: block.mime_type ?? block.mimeType, data, isRemovable });
      return text === undefined ? block : { type: "text", text };
    });
    return isRemovable ? new HumanMessage({ content }) : message;
  }
  return fitMedia(history, provider, (standIn) => history.map((message) => rewrite(message, standIn)));
}

function blockOf(part: MediaFile, filename: string): Messages.ContentBlock {
  if (isImage(part)) return { type: "image_url", image_url: { url: dataUrl(part) } };
  return { type: "file", source_type: "base64", mime_type: part.mediaType, data: part.data, metadata: { filename } };
}
