// A remote environment has no transaction, so its context refuses state, undo and effects.

import type { Context } from "../../../define/context.js";
import { ToolbayError } from "../../../define/errors.js";
import { Refusals } from "../../../runtime/bridge/refusals.js";

export class Unsupported extends Refusals {
  readonly members: Pick<Context, "store" | "registerUndo" | "stageEffect"> = {
    store: { get: () => this.#refuse("store"), put: () => this.#refuse("store"), delete: () => this.#refuse("store") },
    registerUndo: () => this.#refuse("registerUndo"),
    stageEffect: () => this.#refuse("stageEffect"),
  };

  #refuse(member: string): Promise<never> {
    const message = `ctx.${member} is unsupported in a remote environment. Run the tool in hostEnv().`;
    return this.reject(new ToolbayError("unsupported", message));
  }
}
