// Reads approval responses out of AI SDK messages. A browser may have written them, so no shape is taken for granted.

import { hasMark } from "../agent/trust.js";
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

/** What the calls of one step need to know of the history before it, which is read once for them all. */
export interface Step {
  /** The answers to the calls that have no result yet, by their ids. */
  readonly answers: ReadonlyMap<string, Answer>;
  isMarked(): boolean;
}

interface Reading {
  readonly extent: readonly unknown[];
  readonly step: Step;
  /** The answered calls that have been run in this step. */
  readonly ran: Set<string>;
}

// An array may be the app's own, and so outlast a request: it may be sent again, as it is or with more in it.
const readings = new WeakMap<readonly HistoryMessage[], Reading>();

export function stepAfter(messages: readonly HistoryMessage[]): Step {
  return readingOf(messages).step;
}

/** The step that a call runs in. An answered call runs once in a request, so its second run begins another. */
export function stepToRun(toolCallId: string, messages: readonly HistoryMessage[]): Step {
  if (readings.get(messages)?.ran.has(toolCallId)) readings.delete(messages);
  const { step, ran } = readingOf(messages);
  if (step.answers.has(toolCallId)) ran.add(toolCallId);
  return step;
}

function readingOf(messages: readonly HistoryMessage[]): Reading {
  const last = messages.at(-1);
  const extent = [messages.length, last, Array.isArray(last?.content) && last.content.length];
  const known = readings.get(messages);
  if (known?.extent.every((measure, at) => measure === extent[at])) return known;
  const open = answeredCalls(messages).filter(({ isOver }) => !isOver);
  let marked: boolean | undefined;
  const step: Step = {
    answers: new Map(open.map(({ toolCallId, answer }) => [toolCallId, answer])),
    isMarked: () => (marked ??= hasMark(messages as never)),
  };
  const reading = { extent, step, ran: new Set<string>() };
  readings.set(messages, reading);
  return reading;
}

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
