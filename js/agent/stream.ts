// The streaming form of an ask.

import { EventEmitter, on } from "node:events";
import { misuse } from "../define/errors.js";
import { eitherSignal } from "../shared/abort.js";
import type { AgentEvent, AskResult, AskStream } from "./types.js";

export interface Streaming {
  readonly signal: AbortSignal | undefined;
  readonly onEvent: (event: AgentEvent) => void;
}

/** Starts the ask at once, and keeps its events until they are read. */
export function streamOf(signal: AbortSignal | undefined, ask: (to: Streaming) => Promise<AskResult>): AskStream {
  const controller = new AbortController();
  const emitter = new EventEmitter();
  const arrived = on(emitter, "event", { close: ["end"] }) as AsyncIterable<[AgentEvent]>;
  const onEvent = (event: AgentEvent): void => void emitter.emit("event", event);
  let ended = false;
  const result = (async () => {
    try {
      if (signal !== undefined && !(signal instanceof AbortSignal)) throw misuse("signal must be an AbortSignal.");
      const result = await ask({ signal: eitherSignal(signal, controller.signal), onEvent });
      onEvent({ type: "done", result });
      return result;
    } finally {
      ended = true;
      emitter.emit("end");
    }
  })();
  // An app may read only the events, which end in the same error.
  const settled = result.catch(() => {});

  async function* read(): AsyncGenerator<AgentEvent, void> {
    for await (const [event] of arrived) yield event;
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
