// Answers the calls of a turn whose worker was lost. Any of them may have started, so none is made again.

import type { ToolResultPart } from "ai";
import { sendable } from "../../agent/model-reply.js";
import type { ModelCall, Progress } from "../../agent/progress.js";
import { noted } from "../../agent/transcript.js";
import type { AgentState } from "../../agent/types.js";
import type { RuntimeInternals } from "../../runtime/internals.js";
import type { CallResult } from "../../runtime/types.js";
import { LOST, lostResult, recordOf } from "../calls/records.js";
import type { StartedCall } from "./run.js";

export interface RecoveredTurn {
  /** The run's state, with an answer to each call of the turn. */
  readonly state: AgentState;
  /** The calls of which nothing is known. */
  readonly lost: CallResult[];
}

export async function recoverTurn(
  internals: RuntimeInternals,
  tenantId: string,
  state: AgentState,
  started: readonly StartedCall[],
): Promise<RecoveredTurn> {
  const { next, messages } = state as unknown as Progress;
  if (next.is !== "call") return { state, lost: [] };
  const records = await Promise.all(started.map(({ id }) => recordOf(internals, { tenantId, id })));

  const answer = ({ callId, name }: ModelCall): ToolResultPart => {
    const part = (type: "text" | "error-text", value: string): ToolResultPart => ({
      type: "tool-result",
      toolCallId: callId,
      toolName: sendable(name),
      output: { type, value },
    });
    const record = records.find((record) => record?.callId === callId);
    // The loop looks up whatever is noted as pending, and waits for it if it must.
    if (record) return noted(part("text", record.content), { id: record.id, status: "pending" });
    const result = started.find(({ result }) => result?.callId === callId)?.result;
    return part(result?.status === "ok" ? "text" : "error-text", result?.content ?? LOST);
  };
  const answers = { role: "tool", content: next.calls.map(answer) };
  return {
    state: { ...state, messages: [...messages, answers], next: { is: "wait" } },
    lost: started.filter(({ result }, at) => !result && !records[at]).map(({ id, name }) => lostResult(id, name)),
  };
}
