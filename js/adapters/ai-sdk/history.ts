// Reads approval responses out of AI SDK messages. A browser may have written them, so no shape is taken for granted.

import { hasMark } from "../../agent/trust.js";
import { digestOf } from "../../values/json.js";
import type { Answer } from "../adapter.js";
import type { Search } from "../find-pause.js";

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
  /** What its pause can be found by. */
  readonly search: Pick<Search, "token" | "laterToken" | "position">;
}

interface Part {
  readonly type?: string;
  readonly toolCallId: string;
  readonly toolName: string;
  readonly input: unknown;
  readonly approvalId: string;
  readonly approved?: unknown;
  readonly reason?: unknown;
  readonly text?: unknown;
  readonly providerOptions?: unknown;
}

type Entry = Omit<AnsweredCall, "answer" | "isOver" | "search"> & {
  answer?: Answer;
  isOver: boolean;
  search: AnsweredCall["search"];
};

/** What the calls of one step need to know of the history before it, which is read once for them all. */
export interface Step {
  /** The answered calls that have no result yet, by their ids and in the order written. */
  readonly answers: ReadonlyMap<string, AnsweredCall>;
  /** Where a call that the model makes next would be. */
  readonly position: string;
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
  const { answered, position } = read(messages);
  let marked: boolean | undefined;
  const step: Step = {
    answers: new Map(answered.filter(({ isOver }) => !isOver).map((call) => [call.toolCallId, call])),
    position,
    isMarked: () => (marked ??= hasMark(messages as never)),
  };
  const reading = { extent, step, ran: new Set<string>() };
  readings.set(messages, reading);
  return reading;
}

export function answeredCalls(messages: readonly HistoryMessage[]): AnsweredCall[] {
  return read(messages).answered;
}

/** What Toolbay has noted in a part's `providerOptions` or `providerMetadata`. */
export function noteIn(options: unknown): { readonly turn?: string; readonly isFromTool: boolean } {
  const { turn, from } = (options as { toolbay?: { turn?: unknown; from?: unknown } } | undefined)?.toolbay ?? {};
  return { ...(typeof turn === "string" && { turn }), isFromTool: from === "tool" };
}

/** The text of a message that the user wrote. */
export function saidIn({ role, content }: HistoryMessage): string | undefined {
  if (role !== "user") return undefined;
  if (!Array.isArray(content)) return String(content);
  const parts = content as (Part | null)[];
  if (noteIn(parts[0]?.providerOptions).isFromTool) return undefined;
  return parts.map((part) => (typeof part?.text === "string" ? part.text : "")).join("");
}

/**
 * Some providers use an id again, so the latest call with it counts. Of several responses to one call, a no does.
 * A position is what the user last said and how many calls had ended since, which trimming a history doesn't change.
 */
function read(messages: readonly HistoryMessage[]): { answered: AnsweredCall[]; position: string } {
  const calls = new Map<string, Entry>();
  const requests = new Map<string, Entry | undefined>();
  let [said, ended] = [digestOf([]), 0];
  for (const message of messages) {
    const text = saidIn(message);
    if (text !== undefined) [said, ended] = [digestOf([text]), 0];
    const position = `${said}.${ended}`;
    for (const part of Array.isArray(message.content) ? (message.content as (Part | null)[]) : []) {
      if (part?.type === "tool-call") {
        const { toolCallId, toolName, input } = part;
        const search = { token: noteIn(part.providerOptions).turn, position };
        calls.delete(toolCallId);
        calls.set(toolCallId, { toolCallId, toolName, input, search, isOver: false });
      } else if (part?.type === "tool-approval-request") {
        const call = calls.get(part.toolCallId);
        if (call) call.search = { ...call.search, laterToken: String(part.approvalId) };
        requests.set(part.approvalId, call);
      } else if (part?.type === "tool-approval-response") {
        const call = requests.get(part.approvalId);
        if (call && call.answer?.approved !== false) call.answer = answerIn(part);
      } else if (part?.type === "tool-result") {
        const call = calls.get(part.toolCallId);
        if (call) call.isOver = true;
        ended++;
      }
    }
  }
  const answered = [...calls.values()].filter((call): call is Entry & AnsweredCall => call.answer !== undefined);
  return { answered, position: `${said}.${ended}` };
}

function answerIn({ approved, reason }: Part): Answer {
  if (approved === true) return { approved };
  return { approved: false, reason: typeof reason === "string" ? reason.toWellFormed() : undefined };
}
