// Runs the generator that a handler returned. It is loaded by the first tool that returns one.

import type { Context, Outcome } from "../define/context.js";
import { readBody, timeSlices } from "./read-body.js";
import { holdStream, sourceKind } from "./unread.js";

type Steps = AsyncIterator<unknown, unknown> | Iterator<unknown, unknown>;

/**
 * Emits each yield as a partial result. The outcome is what the generator returns, or else its last yield.
 * It settles only once the generator has been closed, and throws what that throws.
 */
export async function runGenerator(
  generator: object,
  { signal, emitResult }: Pick<Context, "signal" | "emitResult">,
  maxBytes: number,
): Promise<Outcome> {
  const steps = (
    Symbol.asyncIterator in generator ? (generator as AsyncIterable<unknown>)[Symbol.asyncIterator]() : generator
  ) as Steps;
  let closing: Promise<unknown> | undefined;
  // The call has its outcome by now, so an error from a `finally` has nowhere to go.
  const close = (): Promise<unknown> =>
    (closing ??= Promise.resolve()
      .then(() => steps.return?.())
      .catch(() => {}));
  const pause = timeSlices();
  let latest: Outcome = { status: "ok", value: undefined };
  signal.addEventListener("abort", close);
  try {
    while (!signal.aborted) {
      const step = await steps.next();
      const value = await step.value;
      if (step.done && value === undefined) return latest;
      holdStream(value);
      latest =
        sourceKind(value) === "body" ? await readBody(value as object, signal, maxBytes) : { status: "ok", value };
      if (step.done || latest.status !== "ok") return latest;
      if ((await emitResult(latest)) === null) break;
      await pause();
    }
    return { status: "cancelled" };
  } finally {
    signal.removeEventListener("abort", close);
    await close();
  }
}
