// What the calls of one of a model's turns share, though a framework hands them over one by one.

import { randomUUID } from "node:crypto";
import type { CallQueue, FrameworkCall, Place, PreparedCall, RuntimeInternals } from "../runtime/internals.js";
import type { CallResult } from "../runtime/types.js";
import { digestOf } from "../values/json.js";
import { CallOrder } from "./call-order.js";
import type { Caller } from "./options.js";
import { fingerprint } from "./pauses.js";
import { TurnBudget } from "./turn-budget.js";

/** A call that is refused, gated or over. */
export interface HeldCall {
  readonly result: CallResult;
  /** Whether the store has the call, which is then resumed for its result. */
  readonly isRecorded: boolean;
  /** Whether it joined an earlier call. */
  readonly isRepeat: boolean;
}

/** A call after `prepare`: ready to run, or held. */
export type CallState = { readonly prepared: PreparedCall } | HeldCall;

export class Turn {
  readonly id = randomUUID();
  readonly order: CallOrder;
  readonly budget: TurnBudget;
  readonly #prepared = new Map<string, Promise<CallState | undefined>>();
  readonly #originals = new Set<string>();
  readonly #comparisons = new Map<string | undefined, CallQueue>();
  readonly #internals: RuntimeInternals;

  constructor(internals: RuntimeInternals) {
    this.#internals = internals;
    this.order = new CallOrder(internals.calls.queue());
    this.budget = new TurnBudget(internals.results);
  }

  /** In a session or a run, equal gated calls are one, even if the first is over before the second is handed over. */
  async prepareOnce(call: FrameworkCall, caller: Caller, prepare: () => Promise<CallState>): Promise<CallState> {
    const { tenantId, userId, sessionId, runId } = caller;
    if ((sessionId ?? runId) === undefined) return prepare();
    const key = digestOf([tenantId, userId, sessionId ?? runId, fingerprint({ ...call, callId: call.turn })]);
    const earlier = this.#prepared.get(key);
    const state = earlier
      ? earlier.then((first) =>
          first && "result" in first && first.isRecorded ? { ...first, isRepeat: true } : prepare(),
        )
      : prepare();
    this.#prepared.set(
      key,
      state.catch(() => undefined),
    );
    return state;
  }

  /** A place that is already released. The core uses its queue to find the turn's calls that are equal once repaired. */
  placeToCompare({ turn }: FrameworkCall): Place {
    const queue = this.#comparisons.get(turn) ?? this.#internals.calls.queue();
    this.#comparisons.set(turn, queue);
    const place = queue.take();
    place.release();
    return place;
  }

  note(held: HeldCall): HeldCall {
    if (!held.isRepeat) this.#originals.add(held.result.id);
    return held;
  }

  /** Among the turn's own calls, it is the core's queue that says which of two equal ones is the repeat. */
  repeatsAnotherTurn({ isRepeat, result }: HeldCall): boolean {
    return isRepeat && !this.#originals.has(result.id);
  }
}
