// Picks one turn's events out of all that a runtime has, at a cost that doesn't grow with the number of streams.

import type { CallEvent, CallResult, Runtime } from "../runtime/types.js";

type Listener = (event: CallEvent) => void;
type Begun = { readonly ids: readonly string[]; readonly results: Promise<CallResult[]> };

const TYPES = ["tool_call", "tool_awaiting_approval", "tool_event", "tool_result"] as const;

class Switchboard {
  readonly listeners = new Map<string, Listener>();
  /** Those of turns that are beginning, and so have no ids yet. */
  readonly beginning = new Set<Listener>();
  readonly unsubscribe: (() => void)[];

  constructor(runtime: Runtime) {
    const route: Listener = (event) => {
      for (const listener of this.beginning) listener(event);
      this.listeners.get(event.id)?.(event);
    };
    this.unsubscribe = TYPES.map((type) => runtime.on(type, route));
  }
}

const switchboards = new WeakMap<Runtime, Switchboard>();

/** Begins calls, and passes on their events until their results are in. */
export async function watched(runtime: Runtime, begin: () => Begun, listener: Listener): Promise<CallResult[]> {
  const board = switchboards.get(runtime) ?? new Switchboard(runtime);
  switchboards.set(runtime, board);
  const early: CallEvent[] = [];
  const keep: Listener = (event) => void early.push(event);
  let ids: readonly string[] = [];
  try {
    board.beginning.add(keep);
    const begun = begin();
    board.beginning.delete(keep);
    ids = begun.ids;
    for (const id of ids) board.listeners.set(id, listener);
    for (const event of early) if (board.listeners.get(event.id) === listener) listener(event);
    return await begun.results;
  } finally {
    board.beginning.delete(keep);
    for (const id of ids) board.listeners.delete(id);
    if (board.listeners.size + board.beginning.size === 0 && switchboards.get(runtime) === board) {
      switchboards.delete(runtime);
      for (const stop of board.unsubscribe) stop();
    }
  }
}
