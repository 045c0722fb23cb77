// Pauses a LangGraph run for a gated call, and reads the value that it is resumed with.

import { isObject } from "../define/fields.js";
import type { RelayedCall } from "../internals.js";
import type { CallResult } from "../runtime-types.js";
import { type Adapter, type Answer, isUndecided, type Standing } from "./adapter.js";
import type { Caller } from "./options.js";

/** The `value` of an interrupt: LangChain's own per-call request, with Toolbay's id and the repaired arguments. */
export interface ApprovalRequest {
  readonly type: "tool_approval";
  readonly id: string;
  readonly tool_call_id: string;
  readonly name: string;
  readonly args: unknown;
  readonly description: string;
}

/**
 * What a run is resumed with, alone or in an array. LangGraph hands a value to whichever interrupt asks first, so a yes
 * counts only for the call whose `id` it has.
 */
export type ApprovalDecision =
  | { readonly type: "approve"; readonly id: string }
  | { readonly type: "edit"; readonly id: string; readonly edited_action: { readonly args: unknown } }
  | { readonly type: "reject"; readonly id?: string; readonly message?: string };

/** LangGraph's `interrupt`: it throws to pause, and gives the value when the node is run again. */
export type Interrupt = (request: ApprovalRequest) => unknown;

/** Takes a call through the gate and, if it must wait, through a pause. */
export async function clear<From extends readonly unknown[]>(
  adapter: Adapter<From>,
  call: RelayedCall & { readonly callId: string },
  caller: Caller,
  interrupt: Interrupt,
  signal: AbortSignal | undefined,
): Promise<Standing> {
  const paused = await adapter.recallIfAble(call, caller);
  const standing = paused ?? (await adapter.admit(call, caller, signal));
  // A paused call that has since been approved still hears its value, which may be a no.
  if (!("result" in standing) || !(paused ? paused.result.status === "pending" : isUndecided(standing)))
    return standing;
  if (!paused) await adapter.pause(call, caller, standing.result);

  let result: CallResult = standing.result;
  const { id, name } = result;
  const args = (await adapter.describe(id, caller))?.input;
  let description = `${name} needs approval. Resume with { type: "approve" or "reject", id: "${id}" }.`;
  do {
    const answer = answerIn(
      interrupt({ type: "tool_approval", id, tool_call_id: call.callId, name, args, description }),
      id,
    );
    try {
      if (answer) ({ result } = await adapter.decide(result, answer, caller));
    } catch (error) {
      if ((error as { code?: unknown }).code !== "invalid_input") throw error;
      description = `The edit was refused, and ${name} still needs approval. ${(error as Error).message}`;
    }
  } while (isUndecided({ result }));
  return { result };
}

function answerIn(value: unknown, id: string): Answer | undefined {
  const decisions = [value].flat().filter(isObject) as unknown[] as ApprovalDecision[];
  for (const no of decisions) {
    if (no.type !== "reject" || (no.id ?? id) !== id) continue;
    return { approved: false, reason: typeof no.message === "string" ? no.message.toWellFormed() : undefined };
  }
  const yes = decisions.find((decision) => decision.id === id);
  if (yes?.type === "approve") return { approved: true };
  if (yes?.type === "edit" && isObject(yes.edited_action?.args))
    return { approved: true, input: yes.edited_action.args };
  return undefined;
}
