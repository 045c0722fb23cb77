import type { Access, CallEvent } from "../types.js";
import { beginOperation } from "./operation.js";
import type { Task } from "./task.js";
import type { View } from "./view.js";

/** A call's events. Its `return` takes effect at once, even while a `next` waits, which a generator's wouldn't. */
export function events(view: View, id: string, access: Access | undefined): AsyncIterableIterator<CallEvent> {
  const { bridge } = view;
  let task: Task | undefined;
  let wake = (): void => {};

  async function* read(): AsyncGenerator<CallEvent, void> {
    const arrived: CallEvent[] = [];
    task = beginOperation(view, { method: "events", id }, access);
    task.onEvents = (batch) => {
      for (const event of batch) arrived.push(bridge.event(event));
      wake();
    };
    const ended = task.go();
    const wakeUp = (): void => wake();
    ended.then(wakeUp, wakeUp);
    while (arrived.length > 0 || !task.ended) {
      if (arrived.length > 0) {
        yield* arrived.splice(0);
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
    await ended;
  }

  const reader = read();
  return {
    next: () => reader.next(),
    return() {
      if (task && !task.ended) {
        task.receive({ kind: "value", value: null });
        bridge.native.abandon(bridge.host, task.token);
        bridge.takeMessages();
      }
      return reader.return();
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
