// Handlers don't always await their context's promises, and an unhandled rejection would end the process. So a refusal
// counts as handled, and one that the handler never awaited is kept, to fail its call.

import type { ToolbayError } from "../../define/errors.js";

const MOST_KEPT = 16;

/** Unlike a plain promise's, its `then` is called by `await` too. */
class Refusal extends Promise<never> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  onObserved: (() => void) | undefined;

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A, B>(
    onValue?: ((value: never) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.onObserved?.();
    return super.then(onValue, onError);
  }
}

export class Refusals {
  readonly #unobserved = new Set<ToolbayError>();

  /** The first that the handler hasn't awaited. */
  get unobserved(): ToolbayError | undefined {
    return this.#unobserved.values().next().value;
  }

  reject(error: ToolbayError): Promise<never> {
    const refusal = new Refusal((_, reject) => reject(error));
    refusal.catch(() => {});
    if (this.#unobserved.size < MOST_KEPT) this.#unobserved.add(error);
    refusal.onObserved = () => this.#unobserved.delete(error);
    return refusal;
  }
}
