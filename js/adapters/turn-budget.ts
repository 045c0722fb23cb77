// Limits the results of one of a model's turns to `results.turnBytes`, though a framework runs its calls one by one.

import { setImmediate as nextTick } from "node:timers/promises";
import { native } from "../native/index.js";
import type { Results } from "../runtime/results.js";
import type { CallOptions, CallResult } from "../runtime/types.js";
import { unlessAborted } from "../shared/abort.js";

const bytesOf = ({ content }: CallResult): number => Buffer.byteLength(content);

export class TurnBudget {
  readonly #results: Results;
  /** The calls that are under way together, and how many bytes each of their results may take. */
  #batch: { readonly calls: Promise<CallResult>[]; readonly budgets: Promise<number[]> } | undefined;
  #lastAllocation: Promise<unknown> | undefined;
  /** What earlier batches took: a framework may run only so many calls at once. */
  #spentBytes = 0;

  constructor(results: Results) {
    this.#results = results;
  }

  /** A call's result, with a notice for `content` if the turn has no room for it. */
  async fit(running: Promise<CallResult>, owner: CallOptions, signal: AbortSignal | undefined): Promise<CallResult> {
    if (!this.#batch) {
      const calls: Promise<CallResult>[] = [];
      this.#batch = { calls, budgets: this.#allocate(calls) };
      this.#lastAllocation = this.#batch.budgets;
    }
    const { calls, budgets } = this.#batch;
    const at = calls.push(running) - 1;
    const result = await running;
    // A result that is no longer than a notice has little to gain, and so waits for no other.
    if (bytesOf(result) <= native().NOTICE_BYTES) return result;
    // One that is no longer waited for can't learn its share, and takes the least.
    const shares = await unlessAborted(budgets, signal).catch((error) => {
      if (!signal?.aborted) throw error;
    });
    const budget = shares?.[at] ?? native().NOTICE_BYTES;
    if (bytesOf(result) <= budget) return result;
    return { ...result, content: await this.#results.shrink({ ...result, budget }, owner) };
  }

  async #allocate(calls: readonly Promise<CallResult>[]): Promise<number[]> {
    await this.#lastAllocation;
    const sizes: number[] = [];
    // More calls may join while these run.
    for (const call of calls) {
      sizes.push(await call.then(bytesOf, () => 0));
      if (sizes.length === calls.length) await nextTick();
    }
    this.#batch = undefined;
    const budgets = this.#results.allocate(sizes, this.#spentBytes);
    for (const budget of budgets) this.#spentBytes += budget;
    return budgets;
  }
}
