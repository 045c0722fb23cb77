// Late results, in the messages of an AI SDK step. A browser may have written those, so no shape is taken for granted.

import type { Adapter } from "../adapter.js";
import { isOwed, placeFor, type Told } from "../late-results.js";
import type { Caller } from "../options.js";
import { fileName } from "../reply.js";
import { type HistoryMessage, saidIn } from "./history.js";

const FROM_TOOL = { toolbay: { from: "tool" } };

interface Part {
  readonly type?: unknown;
  readonly text?: unknown;
  readonly toolName?: unknown;
  readonly toolCallId?: unknown;
  readonly output?: { readonly value?: unknown } | null;
}

/** The array is the SDK's own copy for one step. It is changed in place, so that an app's `prepareStep` can't lose them. */
export async function addLateResults<Context>(
  adapter: Adapter<[Context]>,
  messages: HistoryMessage[],
  callerOf: (toolName: string) => Promise<Caller>,
): Promise<void> {
  const told = inWrittenOrder(messages)
    .flatMap(toldIn)
    .filter(({ call }) => !call || adapter.offers(call.name));
  const content = (await adapter.late(told, callerOf)).flatMap(({ id, content, media = [] }) => [
    { type: "text", text: content, providerOptions: FROM_TOOL },
    ...media.map((part, at) => ({ type: "file", ...part, filename: fileName(id, at) })),
  ]);
  if (content.length === 0) return;
  const owes = (message: HistoryMessage): boolean => toldIn(message).some(({ text }) => isOwed(text));
  const at = placeFor(messages, (message) => saidIn(message) !== undefined, owes);
  messages.splice(at, 0, { role: "user", content });
}

/** The SDK lists the answers to approved calls in the order of their responses, and after those of the other calls. */
function inWrittenOrder(messages: readonly HistoryMessage[]): HistoryMessage[] {
  const answers = new Map<unknown, Part[]>();
  return messages.flatMap((message) => {
    if (message.role === "user" || !Array.isArray(message.content)) return [message];
    return (message.content as (Part | null)[]).flatMap((part) => {
      const known = part?.type === "tool-result" && answers.get(part.toolCallId);
      if (known) known.push(part);
      if (known || !part) return [];
      const content = [part];
      if (part.type === "tool-call") answers.set(part.toolCallId, content);
      return [{ role: message.role, content }];
    });
  });
}

function toldIn({ role, content }: HistoryMessage): Told[] {
  if (typeof content === "string") return role === "user" ? [{ text: content }] : [];
  return (Array.isArray(content) ? (content as (Part | null)[]) : []).flatMap((part): Told[] => {
    if (role === "user") return typeof part?.text === "string" ? [{ text: part.text }] : [];
    if (part?.type !== "tool-result") return [];
    const callId = String(part.toolCallId).toWellFormed();
    return [{ text: textOf(part.output?.value), call: { name: String(part.toolName), callId } }];
  });
}

/** With media the text is the first part. UI messages that were converted without `tools` have the whole output. */
function textOf(value: unknown): string {
  const text = Array.isArray(value) ? value[0]?.text : ((value as { content?: unknown } | null)?.content ?? value);
  return typeof text === "string" ? text : "";
}
