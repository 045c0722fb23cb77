// Results that come after their call was answered as `pending` or `running`.

import type { ModelMessage } from "ai";
import type { ToolbayError } from "../define/errors.js";
import { ownAccess } from "../runtime/access.js";
import { internalsOf, type Place } from "../runtime/internals.js";
import { noticesIn } from "../runtime/results.js";
import { isWaitingScript } from "../runtime/scripts.js";
import { isFinal } from "../runtime/status.js";
import type { CallOptions, CallResult, Runtime, Status } from "../runtime/types.js";
import { ifNotFound } from "../shared/errors.js";
import { recall } from "./background.js";
import { type Named, type ResultMessages, userMessage } from "./result-messages.js";
import { mapParts, noted, noteFor, noteOf, type Part, partsOf, textOf, unseenFrom } from "./transcript.js";

/** A call whose final result the transcript doesn't have. */
export interface OpenCall extends Named {
  readonly id: string;
  readonly status: Status;
  /** Whether the model has taken a turn since it was answered. */
  readonly seen: boolean;
}

export interface LateResult {
  readonly call: OpenCall;
  readonly result: CallResult;
  /** The result with the repeat notice, for the calls that joined it. */
  readonly repeat?: CallResult | undefined;
}

const LOST = "There is no record of this call any more. It may or may not have run: check before you repeat it.";

export function openCalls(messages: readonly ModelMessage[]): OpenCall[] {
  const open = new Map<string, OpenCall>();
  const unseen = unseenFrom(messages);
  for (const [at, message] of messages.entries()) {
    for (const part of partsOf(message)) {
      const { id, status } = noteOf(part);
      if (typeof id !== "string" || status === undefined) continue;
      if (isFinal(status)) open.delete(id);
      else if (part.type === "tool-result") {
        const { toolCallId, toolName } = open.get(id) ?? part;
        open.set(id, { id, status, toolCallId, toolName, seen: at < unseen });
      } else if (open.has(id)) open.set(id, { ...(open.get(id) as OpenCall), status });
    }
  }
  return [...open.values()];
}

/** The unseen answers to calls that joined an earlier one. */
export function unseenRepeats(messages: readonly ModelMessage[]): Set<Part> {
  const [answered, repeats] = [new Set<string>(), new Set<Part>()];
  const unseen = unseenFrom(messages);
  for (const [at, message] of messages.entries()) {
    for (const part of partsOf(message)) {
      const { id } = noteOf(part);
      if (id === undefined || part.type !== "tool-result") continue;
      if (at >= unseen && (answered.has(id) || noticesIn(textOf(part)).isRepeat)) repeats.add(part);
      answered.add(id);
    }
  }
  return repeats;
}

/**
 * Runs a call in queue order if it is approved, or continues a script, and gives its current result. That comes from the
 * runtime's record and never from the messages. Gives `undefined` if the caller has no such call.
 */
export async function catchUp(
  runtime: Runtime,
  call: Pick<OpenCall, "id" | "status" | "seen">,
  caller: CallOptions,
  place: Place,
): Promise<CallResult | undefined> {
  const [access, { signal, locals, onToolCall }] = [ownAccess(caller), caller];
  const resume = (): Promise<CallResult> =>
    internalsOf(runtime).calls.resume(call.id, { ...access, signal, locals, onToolCall, place });
  let current: CallResult | undefined;
  try {
    // A paused ask also waits for a call that someone else has started.
    if (!call.seen && call.status === "pending") return await resume();
    current = await runtime.get(call.id, access);
    const isApproved = current.status === "pending" && current.decision?.approved;
    return isApproved || isWaitingScript(current) ? await resume() : current;
  } catch (error) {
    const { code } = error as ToolbayError;
    if (code === "not_found") return await recall(runtime, call.id, caller);
    // It stays approved, for an ask or a process that has its tool.
    if (code === "unknown_tool" && current) return current;
    throw error;
  } finally {
    place.release();
  }
}

/** A final result again, with the notice that nothing more ran. */
export async function asRepeat(runtime: Runtime, result: CallResult, caller: CallOptions): Promise<CallResult> {
  if (!isFinal(result.status)) return result;
  const { calls } = internalsOf(runtime);
  const place = calls.queue().take();
  place.markRepeat(result.id);
  return (await calls.resume(result.id, { ...ownAccess(caller), place }).catch(ifNotFound)) ?? result;
}

export function lost({ id, toolCallId: callId, toolName: name }: OpenCall): CallResult {
  const error = { code: "not_found", message: LOST };
  return { id, callId, name, status: "unknown", content: LOST, error, media: [], trust: "trusted", repairs: [] };
}

/** Replaces an answer that the model hasn't seen. Any other result follows in a user message, once it is final. */
export function withLateResults(
  messages: readonly ModelMessage[],
  late: readonly LateResult[],
  resultMessages: ResultMessages,
): ModelMessage[] {
  const replacing = new Map(late.filter(({ call }) => !call.seen).map((one) => [one.result.id, one]));
  const repeats = unseenRepeats(messages);
  const added = late
    .filter(({ call, result }) => call.seen && isFinal(result.status))
    .flatMap(({ call, result }) => resultMessages.late(call, result));
  const unseen = unseenFrom(messages);
  const replace = (message: ModelMessage): ModelMessage =>
    mapParts(message, (part) => {
      const found = replacing.get(noteOf(part).id ?? "");
      if (!found || part.type !== "tool-result") return part;
      const result = (repeats.has(part) && found.repeat) || found.result;
      const answer = resultMessages.answer(part, result);
      for (const attachment of answer.attachments) added.push(attachment);
      return noted(answer.part, noteFor(result));
    });
  const updated = messages.map((message, at) => (at < unseen ? message : replace(message)));
  // What the user has just said stays last, as that is what the model is to answer.
  return updated.toSpliced(updated.findLastIndex(({ role }) => role !== "user") + 1, 0, ...userMessage(added));
}
