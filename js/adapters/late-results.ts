// Results that come after a framework's model was told `pending` or `running`. A history is read only for the ids in
// its text, which is all that every framework keeps. The runtime's record says whose each call is, and how it stands.

import { catchUp } from "../agent/late-results.js";
import { distrust } from "../agent/trust.js";
import { internalsOf } from "../runtime/internals.js";
import { isFinal } from "../runtime/status.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { ifUnavailable } from "../shared/errors.js";
import type { Caller } from "./options.js";
import type { Reply } from "./reply.js";

/** The first is how the core's notices end. */
const OWED = /\(id (tc_[\da-f]{32})\)\. (?:Don't repeat it; i|I)ts result will follow\.$/;
const REPEATED = /\n\[The earlier call has the id (tc_[\da-f]{32})\.\]$/;
const UPDATED = /^\[Update on your earlier .{0,2000}?, id (tc_[\da-f]{32}): its status is "(?!pending|running)/gm;
/** More than either of the first two takes. */
const TAIL_CHARS = 128;

/** Something that a history holds: one of our tools' answers, or else what a user message says. */
export interface HistoryText {
  readonly text: string;
  readonly call?: { readonly name: string; readonly callId: string };
}

export interface OpenCall {
  readonly id: string;
  readonly name: string;
  readonly callId: string;
}

/** Makes sure that the answer to a call which isn't over, or to a repeat, says which call that is. */
export function withId(result: Reply, isRepeat: boolean): Reply {
  const { id, status, content } = result;
  if (isFinal(status))
    return isRepeat ? { ...result, content: `${content}\n[The earlier call has the id ${id}.]` } : result;
  if (OWED.exec(content.slice(-TAIL_CHARS))?.[1] === id) return result;
  return { ...result, content: `${content}\nThe tool is still running (id ${id}). Its result will follow.` };
}

/** The calls whose result a history lacks, in the order written. */
export function openCallsIn(history: Iterable<HistoryText>): OpenCall[] {
  const open = new Map<string, OpenCall>();
  const delivered = new Set<string | undefined>();
  for (const { text, call } of history) {
    if (!call) {
      for (const [, id] of text.matchAll(UPDATED)) delivered.add(id);
      continue;
    }
    const tail = text.slice(-TAIL_CHARS);
    const id = OWED.exec(tail)?.[1];
    if (id !== undefined && !open.has(id)) open.set(id, { id, ...call });
    delivered.add(REPEATED.exec(tail)?.[1]);
  }
  return [...open.values()].filter(({ id }) => !delivered.has(id));
}

/** The final results among them, once those with a yes have run in order. One of another caller is left out. */
export async function lateResults(
  runtime: Runtime,
  open: readonly OpenCall[],
  callerOf: (toolName: string) => Promise<Caller>,
  signal: AbortSignal | undefined,
): Promise<CallResult[]> {
  const queue = internalsOf(runtime).calls.queue();
  const callers = new Map<string, Caller>();
  for (const { name } of open) if (!callers.has(name)) callers.set(name, await callerOf(name));

  async function finalResult({ id, name, callId }: OpenCall): Promise<CallResult[]> {
    const caller = callers.get(name) as Caller;
    const result = await catchUp(runtime, { id, status: "pending", seen: true }, { ...caller, signal }, queue.take());
    if (!result || !isFinal(result.status)) return [];
    // The runtime marks the run that made the call, which may have been another.
    if (result.trust === "untrusted") await distrust(runtime, caller);
    return [{ ...result, name, callId }];
  }
  // What a store that is away can't give now, a later request delivers.
  const results = await Promise.all(open.map((call) => finalResult(call).catch(ifUnavailable)));
  return results.flatMap((result) => result ?? []);
}

/** Where late results go: before what the user has said since the last of their answers, or else at the end. */
export function insertionIndex<Message>(
  messages: readonly Message[],
  isFromUser: (message: Message) => boolean,
  hasOpenCall: (message: Message) => boolean,
): number {
  const userText = messages.findLastIndex(isFromUser);
  return userText > messages.findLastIndex(hasOpenCall) ? userText : messages.length;
}

export function isOpen(text: string): boolean {
  return OWED.test(text.slice(-TAIL_CHARS));
}
