// Pauses a LangGraph run for a gated call, and reads the value that it is resumed with.

import { isObject } from "../../define/fields.js";
import { checkOptions, passedOn } from "../../define/option-rules.js";
import type { FrameworkCall } from "../../runtime/internals.js";
import { ifUnavailable } from "../../shared/errors.js";
import { type Adapter, type FrameworkDecision, isUndecided, type TurnContext } from "../adapter.js";
import type { Caller } from "../options.js";
import type { Pause } from "../pauses.js";
import type { CallState, HeldCall } from "../turn.js";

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

/** A graph that has a checkpointer, and so can pause. */
export interface PausableGraph {
  readonly interrupt: Interrupt;
  /** Whether the step that is running has been interrupted for this call before. */
  wasInterruptedFor(id: string): Promise<boolean>;
}

/** Prepares a call, and interrupts the graph for as long as the call waits for a decision. */
export async function prepareOrPause<From extends readonly unknown[]>(
  adapter: Adapter<From>,
  call: FrameworkCall & { readonly callId: string; readonly turn: string },
  caller: Caller,
  graph: PausableGraph,
  { turn, slot, signal }: TurnContext,
): Promise<{ state: CallState; pause?: Pause | undefined }> {
  async function findPause(): Promise<Pause | undefined> {
    const pauses = adapter.pausesOf(call, caller);
    const [bound, [legacy]] = await Promise.all([pauses.bound(call.turn), pauses.legacy()]);
    return bound ?? (legacy && (await graph.wasInterruptedFor(legacy.id)) ? legacy : undefined);
  }
  // An unavailable store stops no ungated call, and `prepare` refuses the rest.
  const pause = await findPause().catch(ifUnavailable);
  const paused = await adapter.loadPaused(pause, caller, turn).catch(ifUnavailable);
  if (paused && pause?.script) return { state: paused, pause };
  const state = paused ?? (await adapter.prepare(call, caller, turn, signal));
  // A paused call that has since been approved still reads its resume value, which may be a denial.
  if (!("result" in state) || !(paused ? paused.result.status === "pending" : isUndecided(state))) return { state };
  if (!paused) {
    slot.skip();
    await adapter.pause(call, caller, state, { token: call.turn });
  }

  let [held, refusal]: [HeldCall, string | undefined] = [state, undefined];
  do {
    const value = graph.interrupt(await requestFor(adapter, held, call.callId, caller, refusal));
    ({ held, refusal = refusal } = await decideBy(adapter, held, value, caller, true));
  } while (isUndecided(held));
  return { state: held };
}

export async function requestFor<From extends readonly unknown[]>(
  adapter: Adapter<From>,
  { result: { id, name } }: HeldCall,
  callId: string,
  caller: Caller,
  refusal: string | undefined,
): Promise<ApprovalRequest> {
  const args = (await adapter.describe(id, caller)).input;
  const description = refusal ?? `${name} needs approval. Resume with { type: "approve" or "reject", id: "${id}" }.`;
  return { type: "tool_approval", id, tool_call_id: callId, name, args, description };
}

/** Passes on what a resume value says of a call. A no without an id counts only for the call that was shown. */
export async function decideBy<From extends readonly unknown[]>(
  adapter: Adapter<From>,
  held: HeldCall,
  value: unknown,
  caller: Caller,
  wasShown: boolean,
): Promise<{ held: HeldCall; refusal?: string }> {
  const { id, name } = held.result;
  try {
    const answer = answerIn(value, id, wasShown);
    return { held: answer ? await adapter.decide(held, answer, caller) : held };
  } catch (error) {
    const { code, message } = error as { code?: unknown; message: string };
    if (!["invalid_input", "invalid_argument", "denied"].includes(code as string)) throw error;
    const refused = code === "invalid_argument" ? "decision" : "edit";
    return { held, refusal: `The ${refused} was refused, and ${name} still needs approval. ${message}` };
  }
}

function answerIn(value: unknown, id: string, wasShown: boolean): FrameworkDecision | undefined {
  const decisions = [value].flat().filter(isObject) as unknown[] as ApprovalDecision[];
  for (const no of decisions) {
    if (no.type !== "reject" || (no.id ?? (wasShown && id)) !== id) continue;
    return { approved: false, reason: typeof no.message === "string" ? no.message.toWellFormed() : undefined };
  }
  const yes = decisions.find((decision) => decision.id === id);
  // An edit that is misspelt, or comes with a plain yes, must not run the call as it was.
  if (yes?.type === "approve") {
    checkOptions('A decision to "approve"', yes, passedOn("type", "id", "message"));
    return { approved: true };
  }
  if (yes?.type !== "edit") return undefined;
  checkOptions('A decision to "edit"', yes, passedOn("type", "id", "message", "edited_action"));
  return isObject(yes.edited_action?.args) ? { approved: true, input: yes.edited_action.args } : undefined;
}
