// Loads the readers of generators and bodies on first use, since few apps need them.

import type { Context, Outcome } from "../define/context.js";
import { holdStream, sourceKind } from "./unread.js";

/** Reads a value for which `sourceKind` has an answer. It throws what the generator or the stream does. */
export async function readSource(
  source: unknown,
  context: Pick<Context, "signal" | "emitResult">,
  maxBytes: number,
): Promise<Outcome> {
  const { signal } = context;
  if (sourceKind(source) === "generator") {
    return (await import("./run-generator.js")).runGenerator(source as object, context, maxBytes);
  }
  holdStream(source);
  return (await import("./read-body.js")).readBody(source as object, signal, maxBytes);
}
