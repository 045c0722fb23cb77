// Routes a runtime's events to the stream whose turn made the call, at a cost that doesn't grow with the number of streams.

import type { CallEvent, CallResult, Runtime } from "../runtime/types.js";

type Listener = (event: CallEvent) => void;
type Started = { readonly ids: readonly string[]; readonly results: Promise<CallResult[]> };

const TYPES = ["tool_call", "tool_awaiting_approval", "tool_event", "tool_result"] as const;

/** A script's calls belong to the stream that made the script. */
const ownerOf = (event: CallEvent): string => event.parentId ?? event.id;

class EventRouter {
  readonly listeners = new Map<string, Listener>();
  /** The listeners of turns that are starting, and so have no call ids yet. */
  readonly beginning = new Set<Listener>();
  readonly unsubscribe: (() => void)[];

  constructor(runtime: Runtime) {
    const route: Listener = (event) => {
      for (const listener of this.beginning) listener(event);
      this.listeners.get(ownerOf(event))?.(event);
    };
    this.unsubscribe = TYPES.map((type) => runtime.on(type, route));
  }
}

const routers = new WeakMap<Runtime, EventRouter>();

/** Starts calls, and passes their events to `listener` until all have a result. */
export async function withCallEvents(
  runtime: Runtime,
  begin: () => Started,
  listener: Listener,
): Promise<CallResult[]> {
  const router = routers.get(runtime) ?? new EventRouter(runtime);
  routers.set(runtime, router);
  const early: CallEvent[] = [];
  const keep: Listener = (event) => void early.push(event);
  let ids: readonly string[] = [];
  try {
    router.beginning.add(keep);
    const started = begin();
    router.beginning.delete(keep);
    ids = started.ids;
    for (const id of ids) router.listeners.set(id, listener);
    for (const event of early) if (router.listeners.get(ownerOf(event)) === listener) listener(event);
    return await started.results;
  } finally {
    router.beginning.delete(keep);
    for (const id of ids) router.listeners.delete(id);
    if (router.listeners.size + router.beginning.size === 0 && routers.get(runtime) === router) {
      routers.delete(runtime);
      for (const stop of router.unsubscribe) stop();
    }
  }
}
