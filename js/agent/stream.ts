// The streaming form of an ask.

import { eitherSignal } from "./abort.js";
import { misuse } from "./errors.js";
import type { AgentEvent, AskResult, AskStream } from "./types.js";

export interface Streaming {
  readonly signal: AbortSignal | undefined;
  readonly onEvent: (event: AgentEvent) => void;
}

/** Starts the ask at once, and keeps its events until they are read. */
export function streamOf(signal: AbortSignal | undefined, ask: (to: Streaming) => Promise<AskResult>): AskStream {
  const controller = new AbortController();
  const arrived: AgentEvent[] = [];
  let ended = false;
  let wake = (): void => {};
  const onEvent = (event: AgentEvent): void => {
    if (!ended) arrived.push(event);
    wake();
  };
  const result = (async () => {
    try {
      if (signal !== undefined && !(signal instanceof AbortSignal)) throw misuse("signal must be an AbortSignal.");
      const result = await ask({ signal: eitherSignal(signal, controller.signal), onEvent });
      onEvent({ type: "done", result });
      return result;
    } finally {
      ended = true;
      wake();
    }
  })();
  // An app may read only the events, which end in the same error.
  const settled = result.catch(() => {});

  async function* read(): AsyncGenerator<AgentEvent, void> {
    while (arrived.length > 0 || !ended) {
      if (arrived.length > 0) {
        yield* arrived.splice(0);
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
    await result;
  }

  const reader = read();
  return {
    result,
    [Symbol.asyncIterator]: () => ({
      next: () => reader.next(),
      // A generator's own `return` would wait behind a `next` that has nothing to give yet.
      async return() {
        if (!ended) controller.abort();
        await settled;
        return reader.return();
      },
    }),
  };
}
