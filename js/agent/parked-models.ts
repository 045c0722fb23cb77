// A runtime with no model of its own may serve many agents. A call that one of them parks keeps that agent's model, so
// that it has `ctx.model` whoever resumes it in this process, and never reaches another agent's.

import { type Generate, internalsOf } from "../runtime/internals.js";
import type { CallResult, Runtime } from "../runtime/types.js";

/** Nothing says when another process has ended a call, so past this many the oldest loan ends. */
const MOST_LOANS = 10_000;

/** Lends from the start, since a listener may approve and resume one call while the others of its turn still run. */
export async function lendModel(
  runtime: Runtime,
  generate: Generate,
  { ids, results }: { readonly ids: readonly string[]; readonly results: Promise<CallResult[]> },
): Promise<CallResult[]> {
  const { parkedModels, generate: own } = internalsOf(runtime);
  if (own) return results;
  for (const id of ids) parkedModels.set(id, generate);
  const answers = await results.finally(() => {
    for (const id of ids) parkedModels.delete(id);
  });
  keepLent(runtime, generate, answers);
  return answers;
}

/** Lends to those of the calls that are parked. */
export function keepLent(runtime: Runtime, generate: Generate, results: readonly CallResult[]): void {
  const { parkedModels, generate: own } = internalsOf(runtime);
  if (own) return;
  for (const { id, status } of results) if (status === "pending") parkedModels.set(id, generate);
  for (const oldest of parkedModels.keys()) {
    if (parkedModels.size <= MOST_LOANS) break;
    parkedModels.delete(oldest);
  }
}
