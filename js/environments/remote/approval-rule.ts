// A tool's `needsApproval`, and what it said of each call, which the place where the tool runs must be told.

import type { CallerContext } from "../../define/context.js";
import type { ToolSpec } from "../../define/types.js";
import { overlay } from "../../packaged/overlay.js";

/** A call that is denied, or resumed in another process, never comes back for its answer. */
const MAX_ANSWERS = 10_000;

export class ApprovalRule {
  /** What the runtime is to ask. */
  readonly needsApproval: ToolSpec["needsApproval"];
  /** By the call's id, oldest first. */
  readonly #answers = new Map<string, boolean>();

  /** `parsed` gives the input that the predicate expects, for the one that the runtime has. */
  constructor({ needsApproval, options }: ToolSpec, parsed: (input: unknown) => unknown) {
    this.needsApproval =
      typeof needsApproval !== "function"
        ? needsApproval
        : async (input, caller) => {
            // The runtime has the options as they were given, and the predicate expects them parsed.
            const answer = await needsApproval(parsed(input), overlay(caller, { options }));
            this.#answers.set(caller.id, answer === true);
            if (this.#answers.size > MAX_ANSWERS) this.#answers.delete(this.#answers.keys().next().value as string);
            return answer;
          };
  }

  /**
   * Whether the rule asked for a yes to a call that is now starting, and so has had one. A predicate may change its mind,
   * so it is asked only if its answer is not known here.
   */
  async hasAskedFor(input: unknown, caller: CallerContext<unknown>): Promise<boolean> {
    if (typeof this.needsApproval !== "function") return this.needsApproval;
    const answer = this.#answers.get(caller.id) ?? (await this.needsApproval(input, caller)) === true;
    this.#answers.delete(caller.id);
    return answer;
  }
}
