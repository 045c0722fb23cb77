// Runs the runtime's `undo`, `effects` and `notify` functions, when the core asks. See `crates/toolbay-node/src/executor/callbacks.rs`.

import { messageOf } from "../../define/errors.js";
import type { Report } from "../../native/index.js";
import type { HandlerMessage } from "../../native/messages.js";
import type { Bridge } from "./bridge.js";
import { ACCEPTED, reportNotes, whenSettled } from "./report.js";

export type HandlerTable = ReadonlyMap<string, (payload: unknown, info: object) => unknown>;

export function handlerRunner(bridge: Bridge): (message: HandlerMessage) => void {
  const running = new Map<number, AbortController>();
  return (message) => {
    const { number } = message;
    if (message.kind === "withdrawn") {
      running.get(number)?.abort(new DOMException("The handler's time is up.", "TimeoutError"));
      running.delete(number);
      return;
    }
    const controller = new AbortController();
    running.set(number, controller);
    const answer = (report: Report): void => {
      running.delete(number);
      bridge.answer(bridge.native.HANDLERS_TOKEN, number, report);
    };
    // The core only asks for names that it was told of.
    const handler = message.table === "notify" ? bridge.hooks.notify : bridge.hooks[message.table]?.get(message.name);
    whenSettled(
      () => handler?.(message.payload as never, { ...message.info, signal: controller.signal } as never),
      () => answer(ACCEPTED),
      (thrown) => answer(reportNotes({ is: "threw", thrown: { message: messageOf(thrown) } })),
    );
  };
}
