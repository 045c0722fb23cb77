// Pauses a LangGraph run for each call that a script waits for, and continues the script.

import type { FrameworkCall } from "../../runtime/internals.js";
import { awaitsDecision } from "../../runtime/status.js";
import type { CallResult } from "../../runtime/types.js";
import type { Adapter, TurnContext } from "../adapter.js";
import type { Caller } from "../options.js";
import type { Pause } from "../pauses.js";
import type { Reply } from "../reply.js";
import type { CallState } from "../turn.js";
import { decideBy, type PausableGraph, prepareOrPause, requestFor } from "./approval.js";

type GraphCall = FrameworkCall & { readonly callId: string; readonly turn: string };

/** Runs a call in a graph that can pause: for the call itself, or, if it is a script, for the calls that it makes. */
export async function runInGraph<From extends readonly unknown[]>(
  adapter: Adapter<From>,
  call: GraphCall,
  caller: Caller,
  graph: PausableGraph,
  context: TurnContext,
  run: (state: CallState) => Promise<Reply>,
): Promise<Reply> {
  const { state, pause } = await prepareOrPause(adapter, call, caller, graph, context);
  const interrupts = new ScriptInterrupts(adapter, call, caller, graph, pause);
  if (pause && "result" in state) await interrupts.decide(state.result);
  const reply = await run(state);
  // No value can have named a call that the script has only now made, so this pauses the graph if there is one.
  await interrupts.decide(reply);
  return reply;
}

/**
 * A node starts again when it is resumed, and its interrupts then give every value that they ever got, in order. So the
 * pause keeps how many of those have been used, and which call was shown for the next.
 */
class ScriptInterrupts<From extends readonly unknown[]> {
  private read = 0;
  private used: number;
  private shown: string | undefined;

  constructor(
    private readonly adapter: Adapter<From>,
    private readonly call: GraphCall,
    private readonly caller: Caller,
    private readonly graph: PausableGraph,
    pause: Pause | undefined,
  ) {
    this.used = pause?.script?.used ?? 0;
    this.shown = pause?.script?.shown;
  }

  /** Interrupts until every call that the script waits for has been decided. */
  async decide(script: Pick<CallResult, "id" | "status" | "waitingFor">): Promise<void> {
    const { adapter, call, caller, graph } = this;
    let waiting = script.status === "pending" ? await adapter.awaitedCalls(script, caller) : [];
    // A call that has since been approved elsewhere still reads its resume value, which may be a denial.
    let next = waiting.find(({ result }) =>
      result.id === this.shown ? result.status === "pending" : awaitsDecision(result),
    );
    let refusal: string | undefined;
    for (; next; next = waiting.find(({ result }) => awaitsDecision(result))) {
      const request = await requestFor(adapter, next, call.callId, caller, refusal);
      const wasShown = this.shown;
      const progress = { used: this.used, shown: request.id };
      await adapter.pausesOf(call, caller).record({ id: script.id, script: progress }, call.turn);
      for (; this.read < this.used; this.read++) graph.interrupt(request);
      const value = graph.interrupt(request);
      this.read = ++this.used;
      this.shown = undefined;

      const answered = [];
      for (const held of waiting)
        answered.push(await decideBy(adapter, held, value, caller, held.result.id === wasShown));
      waiting = answered.map(({ held }) => held);
      refusal = answered.find(({ refusal }) => refusal)?.refusal;
    }
  }
}
