// A runtime with no model of its own may serve many agents. A call that one of them parks keeps that agent's model, so
// that it has `ctx.model` whoever resumes it in this process, and never reaches another agent's.

import { type Generate, internalsOf } from "../runtime/internals.js";
import type { CallResult, Runtime } from "../runtime/types.js";

/** Sets the model at once, since a listener may approve and resume one call while the rest of its turn still runs. */
export async function runWithModel(
  runtime: Runtime,
  generate: Generate,
  { ids, results }: { readonly ids: readonly string[]; readonly results: Promise<CallResult[]> },
): Promise<CallResult[]> {
  const { parked, generate: own } = internalsOf(runtime).model;
  if (own) return results;
  for (const id of ids) parked.set(id, generate);
  const answers = await results.finally(() => {
    for (const id of ids) parked.delete(id);
  });
  keepModelForParked(runtime, generate, answers);
  return answers;
}

export function keepModelForParked(runtime: Runtime, generate: Generate, results: readonly CallResult[]): void {
  const { parked, generate: own } = internalsOf(runtime).model;
  if (own) return;
  for (const { id, status, waitingFor = [] } of results) {
    if (status === "pending") for (const each of [id, ...waitingFor]) parked.set(each, generate);
  }
}
