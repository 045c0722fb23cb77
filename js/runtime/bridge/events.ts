import { EventEmitter, on } from "node:events";
import type { Access, CallEvent } from "../types.js";
import { beginOperation } from "./operation.js";
import type { Task } from "./task.js";
import type { View } from "./view.js";

/** A call's events. Its `return` takes effect at once, even while a `next` waits, which a generator's wouldn't. */
export function events(view: View, id: string, access: Access | undefined): AsyncIterableIterator<CallEvent> {
  const { bridge } = view;
  let task: Task | undefined;

  async function* read(): AsyncGenerator<CallEvent, void> {
    const emitter = new EventEmitter();
    const batches = on(emitter, "batch", { close: ["end"] }) as AsyncIterable<[CallEvent[]]>;
    task = beginOperation(view, { method: "events", id }, access);
    task.onEvents = (batch) => emitter.emit("batch", batch.map(bridge.event, bridge));
    const ended = task.run();
    const end = (): boolean => emitter.emit("end");
    ended.then(end, end);
    for await (const [batch] of batches) yield* batch;
    await ended;
  }

  const reader = read();
  return {
    next: () => reader.next(),
    return() {
      if (task && !task.ended) {
        task.receive({ kind: "value", value: null });
        bridge.native.tasks.abandon(bridge.runtimeId, task.token);
        bridge.takeMessages();
      }
      return reader.return();
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
