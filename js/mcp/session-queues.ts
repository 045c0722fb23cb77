// MCP has no turns. The calls that a session has open at once are treated as one turn, and run in the order that they came.

import type { CallQueue, RuntimeInternals } from "../runtime/internals.js";
import type { CallOptions } from "../runtime/types.js";

export class SessionQueues {
  readonly #internals: RuntimeInternals;
  readonly #open = new Map<string, { readonly queue: CallQueue; requests: number }>();

  constructor(internals: RuntimeInternals) {
    this.#internals = internals;
  }

  /** Starts `work` at once, with the queue of the caller's session. */
  async use<T>({ tenantId, userId, sessionId }: CallOptions, work: (queue: CallQueue) => Promise<T>): Promise<T> {
    const key = JSON.stringify([tenantId, userId, sessionId]);
    const session = this.#open.get(key) ?? { queue: this.#internals.calls.queue(), requests: 0 };
    this.#open.set(key, session);
    session.requests++;
    try {
      return await work(session.queue);
    } finally {
      if (--session.requests === 0) this.#open.delete(key);
    }
  }
}
