// Results that come after a framework's model was told `pending` or `running`. A history is read only for the ids in
// its text, which is all that every framework keeps. The runtime's record gives each call's owner and status.

import { catchUp } from "../agent/late-results.js";
import { distrust } from "../agent/trust.js";
import { withMessages } from "../runtime/conversation.js";
import { internalsOf } from "../runtime/internals.js";
import { noticesIn } from "../runtime/results.js";
import { isWaitingScript } from "../runtime/scripts.js";
import { isFinal } from "../runtime/status.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { ifUnavailable } from "../shared/errors.js";
import type { Caller } from "./options.js";

/** A text from a history: one of our tools' answers if it has `call`, and otherwise a user message. */
export interface HistoryText {
  readonly text: string;
  readonly call?: { readonly name: string; readonly callId: string };
}

export interface LateContext {
  readonly signal?: AbortSignal | undefined;
  readonly messages?: readonly unknown[];
}

type OpenCall = { readonly id: string; readonly answer: string } & NonNullable<HistoryText["call"]>;

/** The calls whose result a history lacks, in the order written. */
function openCallsIn(history: readonly HistoryText[]): OpenCall[] {
  const open = new Map<string, OpenCall>();
  const delivered = new Set<string>();
  for (const { text, call } of history) {
    const { openCall: id, repeatedCall, lateResults } = noticesIn(text);
    if (!call) for (const late of lateResults) delivered.add(late);
    if (call && repeatedCall) delivered.add(repeatedCall);
    if (call && id && !open.has(id)) open.set(id, { id, answer: text, ...call });
  }
  return [...open.values()].filter(({ id }) => !delivered.has(id));
}

/**
 * The final results that a history lacks, once the approved ones have run in order. Other callers' are left out.
 * `messages` is the history as the AI SDK has it, for the tools and gates that read it.
 */
export async function lateResults(
  runtime: Runtime,
  history: readonly HistoryText[],
  callerOf: (toolName: string) => Promise<Caller>,
  { signal, messages }: LateContext,
): Promise<CallResult[]> {
  const open = openCallsIn(history);
  if (open.length === 0) return [];
  const queue = internalsOf(runtime).calls.queue();
  const callers = new Map<string, Caller>();
  for (const { name } of open) if (!callers.has(name)) callers.set(name, await callerOf(name));

  async function finalResult({ id, answer, name, callId }: OpenCall): Promise<CallResult[]> {
    const caller = callers.get(name) as Caller;
    const result = await withMessages(caller, messages, () =>
      catchUp(runtime, { id, status: "pending", seen: true }, { ...caller, signal }, queue.take()),
    );
    if (!result || !isFinal(result.status) || (isWaitingScript(result) && answer.includes(result.content))) return [];
    // The runtime marks the run that made the call, which may have been another.
    if (result.trust === "untrusted") await distrust(runtime, caller);
    return [{ ...result, name, callId }];
  }
  // If the store is unavailable, a later request delivers the result.
  const results = await Promise.all(open.map((call) => finalResult(call).catch(ifUnavailable)));
  return results.flatMap((result) => result ?? []);
}

/** Where late results go: before what the user has said since the last unfinished call, or else at the end. */
export function insertionIndex<Message>(
  messages: readonly Message[],
  isFromUser: (message: Message) => boolean,
  textsIn: (message: Message) => HistoryText[],
): number {
  const lastFromUser = messages.findLastIndex(isFromUser);
  const since = messages.slice(Math.max(lastFromUser, 0)).flatMap(textsIn);
  return lastFromUser < 0 || since.some(({ text }) => noticesIn(text).openCall) ? messages.length : lastFromUser;
}
