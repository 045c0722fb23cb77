// The caller's runtime doesn't have a remote tool's schema library, so partial results are parsed before they leave.

import type { Context, Outcome } from "../../define/context.js";
import { contentOf } from "../../define/context-options.js";
import { overlay } from "../../packaged/overlay.js";
import type { Validator } from "../../schemas/validator.js";
import { serialize } from "../../values/serialize.js";
import { MAX_FRAME_BYTES } from "./protocol/frames.js";
import { isEnvelope } from "./protocol/values.js";

/** It gives no issues, as they may quote the value. */
const WITHHELD: Outcome = {
  status: "error",
  error: {
    code: "invalid_output",
    message: "This partial result is withheld, as it has not passed the output schema.",
  },
};

export class PartialResults {
  /** The caller's context, in which nothing overtakes a partial result that is being parsed. */
  readonly context: Context;
  readonly #caller: Context;
  readonly #validate: Validator | undefined;
  /** Settles once all that waits has been sent. */
  #last: Promise<unknown> | undefined;

  constructor(caller: Context, validate: Validator | undefined) {
    this.#caller = caller;
    this.#validate = validate;
    const ordered = {
      emit: (kind, data) => this.#inOrder(undefined, () => caller.emit(kind, data)),
      emitResult: (value, wording) => {
        contentOf("emitResult", wording);
        return this.#inOrder(this.#parse(value), (parsed) => caller.emitResult(parsed, wording));
      },
      finish: (value, wording) => this.#inOrder(undefined, () => caller.finish(value, wording)),
    } satisfies Partial<Context>;
    this.context = validate ? overlay(caller, ordered) : caller;
  }

  /** What the caller may see of the value that a `run` returned. */
  async returned(value: unknown): Promise<unknown> {
    const parsed = value === undefined ? undefined : this.#parse(value);
    await this.sent();
    return parsed;
  }

  async sent(): Promise<void> {
    await this.#last;
  }

  #parse(given: unknown): unknown {
    const outcome: Outcome = isEnvelope(given) ? given : { status: "ok", value: given };
    if (!this.#validate || outcome.status !== "ok") return given;
    const show = (verdict: Awaited<ReturnType<Validator>>): Outcome =>
      verdict.issues ? WITHHELD : { status: "ok", value: verdict.value };
    try {
      // The library would walk all of it.
      if (serialize(outcome.value, MAX_FRAME_BYTES).oversized) return WITHHELD;
      const verdict = this.#validate(outcome.value);
      return "then" in verdict ? verdict.then(show, () => WITHHELD) : show(verdict);
    } catch {
      return WITHHELD;
    }
  }

  #inOrder(parsed: unknown, send: (parsed: unknown) => Promise<number | null>): Promise<number | null> {
    if (!this.#last && !(parsed instanceof Promise)) return send(parsed);
    const sending = Promise.all([parsed, this.#last])
      .then(([value]) => send(value))
      // The handler may not be waiting, so what would have been thrown at it ends the call.
      .catch((error: unknown) => this.#caller.finish({ status: "error", error }).then(() => null));
    const last = sending.then(() => {
      if (this.#last === last) this.#last = undefined;
    });
    this.#last = last;
    return sending;
  }
}
