// State, undo and effects, as a tool meets them in a remote environment.

import type { Context } from "../../define/context.js";
import { ToolbayError } from "../../define/errors.js";

/** Unlike a plain promise's, its `then` is called by `await` too. */
class Refusal extends Promise<never> {
  onHeard: (() => void) | undefined;

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A, B>(
    onValue?: ((value: never) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.onHeard?.();
    return super.then(onValue, onError);
  }
}

/**
 * Handlers don't always await these, and an unhandled rejection would end a whole server. So each refusal counts as
 * handled, and one that the handler never looked at is kept, to fail its call.
 */
export class Unsupported {
  readonly #unheard = new Set<ToolbayError>();

  readonly members: Pick<Context, "store" | "registerUndo" | "stageEffect"> = {
    store: { get: () => this.#refuse("store"), put: () => this.#refuse("store"), delete: () => this.#refuse("store") },
    registerUndo: () => this.#refuse("registerUndo"),
    stageEffect: () => this.#refuse("stageEffect"),
  };

  get unheard(): ToolbayError | undefined {
    return this.#unheard.values().next().value;
  }

  #refuse(member: string): Promise<never> {
    const message = `ctx.${member} is unsupported in a remote environment. Run the tool in hostEnv().`;
    const error = new ToolbayError("unsupported", message);
    const refusal = new Refusal((_, reject) => reject(error));
    refusal.catch(() => {});
    this.#unheard.add(error);
    refusal.onHeard = () => this.#unheard.delete(error);
    return refusal;
  }
}
