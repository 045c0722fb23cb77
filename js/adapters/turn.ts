// What the calls of one of a model's turns share, though a framework hands them over one by one.

import { randomUUID } from "node:crypto";
import type { CallQueue, FrameworkCall, Place, PreparedCall, RuntimeInternals } from "../runtime/internals.js";
import type { CallResult } from "../runtime/types.js";
import { CallOrder } from "./call-order.js";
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
  readonly #originals = new Set<string>();
  readonly #comparisons = new Map<string | undefined, CallQueue>();
  readonly #internals: RuntimeInternals;

  constructor(internals: RuntimeInternals) {
    this.#internals = internals;
    this.order = new CallOrder(internals.calls.queue());
    this.budget = new TurnBudget(internals.results);
  }

  /** A place that is already released. By its queue, the core makes the turn's equal gated calls one call. */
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
