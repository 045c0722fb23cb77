// Results that come after their call was answered as `pending` or `running`.

import type { ModelMessage } from "ai";
import type { ToolbayError } from "../define/errors.js";
import type { CallEvent, CallOptions, CallResult, Runtime, Status } from "../runtime-types.js";
import { recall } from "./background.js";
import { type Delivery, type Named, userMessage } from "./delivery.js";
import { accessOf, isFinal } from "./standing.js";
import { mapParts, noted, noteOf, partsOf, unseenFrom } from "./transcript.js";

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
        open.set(id, { id, status, toolCallId: part.toolCallId, toolName: part.toolName, seen: at < unseen });
      }
    }
  }
  return [...open.values()];
}

/** A call as it was made. */
export async function arrivalOf(
  runtime: Runtime,
  id: string,
  caller: CallOptions,
): Promise<CallEvent<"tool_call"> | undefined> {
  for await (const event of runtime.events(id, accessOf(caller))) return event.type === "tool_call" ? event : undefined;
  return undefined;
}

/** Says how a call stands, once it has been run if it has a yes. The messages only name it: the runtime's record decides. */
export async function catchUp(runtime: Runtime, call: OpenCall, caller: CallOptions): Promise<CallResult> {
  const access = accessOf(caller);
  const resume = (): Promise<CallResult> =>
    runtime.resume(call.id, { ...access, signal: caller.signal, locals: caller.locals });
  let standing: CallResult | undefined;
  try {
    const made = await arrivalOf(runtime, call.id, caller);
    if (!made || made.userId !== caller.userId || made.sessionId !== caller.sessionId) return lost(call);
    // A paused ask also waits for a call that someone else has started.
    if (!call.seen && call.status === "pending") return await resume();
    standing = await runtime.get(call.id, access);
    return standing.status === "pending" && standing.decision?.approved ? await resume() : standing;
  } catch (error) {
    const { code } = error as ToolbayError;
    if (code === "not_found") return (await recall(runtime, call.id, caller)) ?? lost(call);
    // It stays approved, for an ask or a process that has its tool.
    if (code === "unknown_tool" && standing) return standing;
    throw error;
  }
}

function lost({ id, toolCallId: callId, toolName: name }: OpenCall): CallResult {
  const error = { code: "not_found", message: LOST };
  return { id, callId, name, status: "unknown", content: LOST, error, media: [], trust: "trusted", repairs: [] };
}

/** Replaces an answer that the model hasn't seen. Any other result follows in a user message, once it is final. */
export function withLateResults(
  messages: readonly ModelMessage[],
  late: readonly LateResult[],
  delivery: Delivery,
): ModelMessage[] {
  const replacing = new Map(late.filter(({ call }) => !call.seen).map(({ result }) => [result.id, result]));
  const added = late
    .filter(({ call, result }) => call.seen && isFinal(result.status))
    .flatMap(({ call, result }) => delivery.followUp(call, result));
  const unseen = unseenFrom(messages);
  const replace = (message: ModelMessage): ModelMessage =>
    mapParts(message, (part) => {
      const result = replacing.get(noteOf(part).id ?? "");
      if (!result || part.type !== "tool-result") return part;
      const answer = delivery.answer(part, result);
      for (const attachment of answer.attachments) added.push(attachment);
      return noted(answer.part, { id: result.id, status: result.status });
    });
  const updated = messages.map((message, at) => (at < unseen ? message : replace(message)));
  // What the user has just said stays last, as that is what the model is to answer.
  return updated.toSpliced(updated.findLastIndex(({ role }) => role !== "user") + 1, 0, ...userMessage(added));
}
