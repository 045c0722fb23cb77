// Reads approval responses out of AI SDK messages. A browser may have written them, so every shape is checked.

import { hasMark } from "../../agent/trust.js";
import { isModelProvider } from "../../runtime/framework-tools.js";
import type { ModelProvider } from "../../runtime/provider-types.js";
import type { Runtime } from "../../runtime/types.js";
import { digestOf } from "../../values/json.js";
import type { FrameworkDecision } from "../adapter.js";
import type { PauseQuery } from "../find-pause.js";
import { hasUntrustedResult } from "../history-trust.js";
import type { HistoryText } from "../late-results.js";

export interface HistoryMessage {
  readonly role: string;
  readonly content: unknown;
}

/** A call that a history has an approval response for. */
export type AnsweredCall = Required<Entry>;

interface Entry {
  readonly toolCallId: string;
  readonly toolName: string;
  readonly input: unknown;
  /** Whose schemas it was written for, if not the usual ones. */
  readonly provider: ModelProvider | undefined;
  answer?: FrameworkDecision;
  /** Whether the history has its result too. */
  isOver: boolean;
  /** What its pause can be found by. */
  query: Pick<PauseQuery, "token" | "laterToken" | "position">;
}

/** The fields that are read of any kind of part. */
export interface Part {
  readonly type?: string;
  readonly toolCallId: string;
  readonly toolName: string;
  readonly input: unknown;
  readonly approvalId: string;
  readonly approved?: unknown;
  readonly reason?: unknown;
  readonly text?: unknown;
  readonly output?: { readonly type?: string; readonly value?: unknown } | null;
  readonly providerOptions?: unknown;
}

export function partsOf({ content }: HistoryMessage): readonly (Part | null)[] {
  return Array.isArray(content) ? content : [];
}

/** What the calls of one step need to know of the history before it, which is read once for them all. */
export interface Step {
  /** The answered calls that have no result yet, by their ids and in the order written. */
  readonly answers: ReadonlyMap<string, AnsweredCall>;
  /** Where a call that the model makes next would be. */
  readonly position: string;
  holdsOutsideData(runtime: Runtime): boolean;
  /** Shows whether the messages have changed since they were read. */
  readonly extent: readonly unknown[];
  /** The answered calls that have been run in this step. */
  readonly ran: Set<string>;
}

// An array may be the app's own, and so outlast a request: it may be sent again, as it is or with more in it.
const cachedSteps = new WeakMap<readonly HistoryMessage[], Step>();

/** The step that a call runs in. An answered call runs once in a request, so its second run begins another. */
export function stepToRun(toolCallId: string, messages: readonly HistoryMessage[]): Step {
  if (cachedSteps.get(messages)?.ran.has(toolCallId)) cachedSteps.delete(messages);
  const step = stepAfter(messages);
  if (step.answers.has(toolCallId)) step.ran.add(toolCallId);
  return step;
}

export function stepAfter(messages: readonly HistoryMessage[]): Step {
  const last = messages.at(-1);
  const extent = [messages.length, last, Array.isArray(last?.content) && last.content.length];
  const known = cachedSteps.get(messages);
  if (known?.extent.every((measure, at) => measure === extent[at])) return known;
  const { answered, position } = readHistory(messages);
  const verdicts = new WeakMap<Runtime, boolean>();
  const step: Step = {
    answers: new Map(answered.filter(({ isOver }) => !isOver).map((call) => [call.toolCallId, call])),
    position,
    holdsOutsideData(runtime) {
      const holds =
        verdicts.get(runtime) ?? (hasMark(messages as never) || hasUntrustedResult(messages.flatMap(textsIn), runtime));
      verdicts.set(runtime, holds);
      return holds;
    },
    extent,
    ran: new Set(),
  };
  cachedSteps.set(messages, step);
  return step;
}

/** The `providerOptions` of a part of a user message that is from a tool. */
export const FROM_TOOL = { toolbay: { from: "tool" } };

/** What Toolbay has noted in a part's `providerOptions` or `providerMetadata`. */
export function noteIn(options: unknown) {
  const { turn, provider, from } = (options as { toolbay?: Record<string, unknown> } | undefined)?.toolbay ?? {};
  return {
    turn: typeof turn === "string" ? turn : undefined,
    provider: isModelProvider(provider) ? provider : undefined,
    isFromTool: from === "tool",
  };
}

/** The text of a message that the user wrote. */
export function userTextOf({ role, content }: HistoryMessage): string | undefined {
  if (role !== "user") return undefined;
  if (!Array.isArray(content)) return String(content);
  const parts = content as (Part | null)[];
  if (noteIn(parts[0]?.providerOptions).isFromTool) return undefined;
  return parts.map((part) => (typeof part?.text === "string" ? part.text : "")).join("");
}

/**
 * Some providers use an id again, so the latest call with it counts. Of several responses to one call, a denial wins.
 * A position is what the user last said and how many calls had ended since, which trimming a history doesn't change.
 */
export function readHistory(messages: readonly HistoryMessage[]): { answered: AnsweredCall[]; position: string } {
  const calls = new Map<string, Entry>();
  const requests = new Map<string, Entry | undefined>();
  let [userText, ended] = [digestOf([]), 0];
  for (const message of messages) {
    const text = userTextOf(message);
    if (text !== undefined) [userText, ended] = [digestOf([text]), 0];
    const position = `${userText}.${ended}`;
    for (const part of partsOf(message)) {
      if (part?.type === "tool-call") {
        const { toolCallId, toolName, input } = part;
        const { turn: token, provider } = noteIn(part.providerOptions);
        calls.delete(toolCallId);
        calls.set(toolCallId, { toolCallId, toolName, input, provider, query: { token, position }, isOver: false });
      } else if (part?.type === "tool-approval-request") {
        const call = calls.get(part.toolCallId);
        if (call) call.query = { ...call.query, laterToken: String(part.approvalId) };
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
  const answered = [...calls.values()].filter((call): call is AnsweredCall => call.answer !== undefined);
  return { answered, position: `${userText}.${ended}` };
}

function answerIn({ approved, reason }: Part): FrameworkDecision {
  if (approved === true) return { approved };
  return { approved: false, reason: typeof reason === "string" ? reason.toWellFormed() : undefined };
}

export function textsIn(message: HistoryMessage): HistoryText[] {
  const { role, content } = message;
  if (typeof content === "string") return role === "user" ? [{ text: content }] : [];
  return partsOf(message).flatMap((part): HistoryText[] => {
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
