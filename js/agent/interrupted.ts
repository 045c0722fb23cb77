// Recovers a session's turn that a crash interrupted. Its calls have no answers, though the store may have recorded some of them.

import type { ModelMessage, ToolResultPart } from "ai";
import { type Owner, ownAccess } from "../runtime/access.js";
import { type ListedCall, pagesOf } from "../runtime/call-list.js";
import type { Runtime } from "../runtime/types.js";
import { isUnanswered, mapParts, noted, partsOf } from "./transcript.js";

/** Notes each recorded call as pending, so that the loop looks it up, and runs it if it is approved. */
export async function withRecordedCalls(
  messages: readonly ModelMessage[],
  runtime: Runtime,
  session: Owner,
): Promise<readonly ModelMessage[]> {
  if (!messages.some((message) => partsOf(message).some(isUnanswered))) return messages;
  // A session has each call id only once.
  const byCallId = new Map<string | undefined, ListedCall>();
  for await (const { calls } of pagesOf(runtime.calls.list, { ...ownAccess(session), order: "oldest" })) {
    for (const call of calls) byCallId.set(call.callId, call);
  }
  const answer = (part: ToolResultPart): ToolResultPart => {
    const record = byCallId.get(part.toolCallId);
    if (!record) return noted(part, { status: "unknown" });
    const output = record.status === "pending" ? ({ type: "text", value: record.content } as const) : part.output;
    return noted({ ...part, output }, { id: record.id, status: "pending" });
  };
  return messages.map((message) => mapParts(message, (part) => (isUnanswered(part) ? answer(part) : part)));
}
