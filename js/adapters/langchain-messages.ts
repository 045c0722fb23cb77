// What the middleware changes in a model's request and in its response.

import type * as Messages from "@langchain/core/messages";
import { parseObject } from "../agent/json.js";
import { enclose } from "./arguments.js";
import { type Attachment, dataUrl, fileName, isImage, type Reply } from "./reply.js";

/**
 * LangChain sets aside a call whose JSON doesn't parse, and ends the loop. When it streams, it closes cut-off JSON, so
 * that half an argument would run. Both kinds are given back their text, for Toolbay to judge.
 */
export function withBrokenCalls(
  { AIMessage }: typeof Messages,
  response: Messages.AIMessage,
  isOurs: (name: string) => boolean,
): Messages.AIMessage {
  const chunks = (response as { tool_call_chunks?: { id?: string; args?: string }[] }).tool_call_chunks ?? [];
  const texts = new Map(chunks.map(({ id, args }) => [id, args]));
  for (const { id, function: written } of response.additional_kwargs.tool_calls ?? [])
    texts.set(id, written?.arguments);

  const parsed = response.tool_calls ?? [];
  const calls = parsed.map((call) => {
    const text = texts.get(call.id);
    return isOurs(call.name) && text?.trim() && !parseObject(text) ? { ...call, args: enclose(text) } : call;
  });
  const others: Messages.InvalidToolCall[] = [];
  for (const invalid of response.invalid_tool_calls ?? []) {
    const { id, name = "", args = "" } = invalid;
    if (id && isOurs(name)) calls.push({ type: "tool_call", id, name, args: enclose(args) });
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
      const text = `Media from the result of call ${message.tool_call_id}. It is from the tool, not from the user.`;
      blocks.push({ type: "text", text }, ...media.map((part, at) => blockOf(part, fileName(id, at))));
    }
    if (blocks.length > 0 && !ToolMessage.isInstance(history[index + 1])) {
      sent.push(new HumanMessage({ content: blocks }));
      blocks = [];
    }
  }
  return sent;
}

function blockOf(part: Attachment, filename: string): Messages.ContentBlock {
  if (isImage(part)) return { type: "image_url", image_url: { url: dataUrl(part) } };
  return { type: "file", source_type: "base64", mime_type: part.mediaType, data: part.data, metadata: { filename } };
}
