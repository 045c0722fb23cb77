// A conversation, as AI SDK messages. They are never changed in place: an edit makes a new message.

import type { ModelMessage, ToolResultPart } from "ai";
import { misuse } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { isWaitingScript } from "../runtime/scripts.js";
import type { CallResult, Status } from "../runtime/types.js";
import type { Prompt } from "./types.js";

export type Part = Exclude<ModelMessage["content"], string>[number];

/**
 * What the loop notes on a part, under `providerOptions.toolbay`. So the messages alone say which results are still
 * to come, wherever an app keeps them. It is stored: fields may be added, never changed.
 */
export type Note = {
  /** The call that the part is about, if it isn't final or once wasn't. */
  readonly id?: string;
  readonly status?: Status;
  /** For a part of a user message that is from a tool. */
  readonly from?: "tool";
  readonly shrunk?: true;
};

const ROLES = ["system", "user", "assistant", "tool"];
const LOST = "This call has no recorded result. It may or may not have run: check before you repeat it.";

export function partsOf({ content }: ModelMessage): readonly Part[] {
  return typeof content === "string" ? [] : content;
}

export function noteOf(part: Part): Note {
  return ("providerOptions" in part && part.providerOptions?.toolbay) || {};
}

/** A script that is `unknown` goes on once its call is resolved, so it stays open as a background call does. */
export function noteFor(result: CallResult): Required<Pick<Note, "id" | "status">> {
  return { id: result.id, status: result.status === "unknown" && isWaitingScript(result) ? "running" : result.status };
}

export function noted<P extends object>(part: P, note: Note): P {
  const { providerOptions } = part as { providerOptions?: { toolbay?: Note } };
  return { ...part, providerOptions: { ...providerOptions, toolbay: { ...providerOptions?.toolbay, ...note } } };
}

/** Gives the same message if no part changed. */
export function mapParts(message: ModelMessage, change: (part: Part) => Part): ModelMessage {
  const before = partsOf(message);
  const content = before.map(change);
  return content.every((part, at) => part === before[at]) ? message : ({ ...message, content } as ModelMessage);
}

export function withoutNotes(message: ModelMessage): ModelMessage {
  return mapParts(message, (part) => {
    if (!("providerOptions" in part) || !part.providerOptions?.toolbay) return part;
    const { toolbay: _, ...providerOptions } = part.providerOptions;
    return { ...part, providerOptions };
  });
}

/** Where the messages that the model hasn't answered start. */
export function unseenFrom(messages: readonly ModelMessage[]): number {
  return messages.findLastIndex(({ role }) => role === "assistant") + 1;
}

/** The text that the model reads in a part. */
export function textOf(part: Part): string {
  if (part.type === "text") return part.text;
  if (part.type !== "tool-result" || !("value" in part.output)) return "";
  return typeof part.output.value === "string" ? part.output.value : (JSON.stringify(part.output.value) ?? "");
}

export function readPrompt(prompt: Prompt): ModelMessage[] {
  if (typeof prompt === "string" && prompt !== "") return [{ role: "user", content: prompt.toWellFormed() }];
  if (!Array.isArray(prompt) || prompt.length === 0) {
    throw misuse("A prompt is a string or an array of AI SDK messages, and isn't empty.");
  }
  const invalid = prompt.findIndex((message) => !isMessage(message));
  if (invalid >= 0) {
    throw misuse(`Message ${invalid} isn't an AI SDK model message, as in { role: "user", content: "…" }.`);
  }
  return withEveryAnswer(prompt.flatMap(withoutApprovals));
}

export function isMessage(message: unknown): message is ModelMessage {
  if (!isObject(message) || !ROLES.includes(message.role as string)) return false;
  const { role, content } = message;
  if (typeof content === "string") return role !== "tool";
  return Array.isArray(content) && content.every(isPart);
}

function isPart(part: unknown): boolean {
  if (!isObject(part) || typeof part.type !== "string") return false;
  return part.type === "tool-result" ? isObject(part.output) : part.type !== "text" || typeof part.text === "string";
}

/** The AI SDK's own approvals count for nothing here, and it would act on them. */
function withoutApprovals(message: ModelMessage): ModelMessage[] {
  const content = partsOf(message).filter(({ type }) => !type.startsWith("tool-approval"));
  if (content.length === partsOf(message).length) return [message];
  return content.length > 0 ? [{ ...message, content } as ModelMessage] : [];
}

/** Whether `withEveryAnswer` made this part up, and nobody has looked for the call's record yet. */
export function isUnanswered(part: Part): part is ToolResultPart {
  return part.type === "tool-result" && textOf(part) === LOST && noteOf(part).status === undefined;
}

/** Answers each call that has no answer, since a provider would refuse the conversation. */
export function withEveryAnswer(messages: readonly ModelMessage[]): ModelMessage[] {
  const whole: ModelMessage[] = [];
  const unanswered = new Map<string, ToolResultPart>();
  const answerTheRest = (): void => {
    if (unanswered.size > 0) whole.push({ role: "tool", content: [...unanswered.values()] });
    unanswered.clear();
  };
  for (const message of messages) {
    if (message.role !== "tool") answerTheRest();
    whole.push(message);
    for (const part of partsOf(message)) {
      if (part.type === "tool-result") unanswered.delete(part.toolCallId);
      if (part.type !== "tool-call" || part.providerExecuted) continue;
      const { toolCallId, toolName } = part;
      const output = { type: "error-text", value: LOST } as const;
      unanswered.set(toolCallId, { type: "tool-result", toolCallId, toolName, output });
    }
  }
  answerTheRest();
  return whole;
}
