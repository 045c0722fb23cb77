// What ends a command before it is done: a signal, or an exception that the user's module didn't catch.

import { messageOf } from "../define/errors.js";

let onUncaught: (error: unknown) => void;

/** Rejects on an uncaught exception, unless `untilStopped` has taken those over, and when Node runs out of work. */
export function uncaughtFailure(): Promise<never> {
  return new Promise((_, reject) => {
    onUncaught = reject;
    process.on("uncaughtException", (error) => onUncaught(error));
    process.on("beforeExit", () => reject(new Error("The module is waiting for something that will never happen.")));
  });
}

/** Keeps a server going if its stderr is closed, or if one tool leaves a rejected promise unhandled. */
export function surviveStrayErrors(report: (message: string) => void): void {
  process.stderr.on("error", () => {});
  process.on("unhandledRejection", (reason) => report(`a promise was rejected and not handled: ${messageOf(reason)}`));
}

/**
 * Resolves to a server's exit code once it should stop. After an uncaught exception the module's state can't be
 * trusted, so the server stops then too, in the same orderly way, and whatever supervises it starts another.
 */
export function untilStopped(signals: readonly NodeJS.Signals[], report: (message: string) => void): Promise<0 | 1> {
  return new Promise((stop) => {
    for (const signal of signals) process.on(signal, () => stop(0));
    onUncaught = (error) => {
      const trace = messageOf((error as Error | null)?.stack ?? error).replaceAll("\n    at ", ", at ");
      report(`stopping, as an exception was not caught: ${trace}`);
      stop(1);
    };
  });
}
