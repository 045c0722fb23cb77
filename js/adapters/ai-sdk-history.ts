// Reads approval responses out of AI SDK messages. A browser may have written them, so no shape is taken for granted.

import type { Answer } from "./adapter.js";

export interface HistoryMessage {
  readonly role: string;
  readonly content: unknown;
}

/** A call that a history has an approval response for. */
export interface AnsweredCall {
  readonly toolCallId: string;
  readonly toolName: string;
  readonly input: unknown;
  readonly answer: Answer;
  /** Whether the history has its result too. */
  readonly isOver: boolean;
}

interface Part {
  readonly type?: string;
  readonly toolCallId: string;
  readonly toolName: string;
  readonly input: unknown;
  readonly approvalId: string;
  readonly approved?: unknown;
  readonly reason?: unknown;
}

type Entry = Omit<AnsweredCall, "answer" | "isOver"> & { answer?: Answer; isOver: boolean };

/** Some providers use an id again, so the latest call with it counts. Of several responses to one call, a no does. */
export function answeredCalls(messages: readonly HistoryMessage[]): AnsweredCall[] {
  const calls = new Map<string, Entry>();
  const requests = new Map<string, Entry | undefined>();
  const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? (content as (Part | null)[]) : []));
  for (const part of parts) {
    if (part?.type === "tool-call") {
      const { toolCallId, toolName, input } = part;
      calls.set(toolCallId, { toolCallId, toolName, input, isOver: false });
    } else if (part?.type === "tool-approval-request") {
      requests.set(part.approvalId, calls.get(part.toolCallId));
    } else if (part?.type === "tool-approval-response") {
      const call = requests.get(part.approvalId);
      if (call && call.answer?.approved !== false) call.answer = answerIn(part);
    } else if (part?.type === "tool-result") {
      const call = calls.get(part.toolCallId);
      if (call) call.isOver = true;
    }
  }
  return [...calls.values()].filter((call): call is Entry & AnsweredCall => call.answer !== undefined);
}

function answerIn({ approved, reason }: Part): Answer {
  if (approved === true) return { approved };
  return { approved: false, reason: typeof reason === "string" ? reason.toWellFormed() : undefined };
}
