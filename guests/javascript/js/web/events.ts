// `EventTarget`, and `AbortController` on top of it.

import { defineEventAttribute, Event, EventTarget, setErrorHandler, setWarningHandler } from "event-target-shim";
import { fail, schedule } from "../event-loop.js";
import { defineGlobals } from "../native.js";

setErrorHandler(fail);
setWarningHandler(() => {});

let abort: (signal: AbortSignal, reason: unknown) => void;

class AbortSignal extends EventTarget {
  #aborted = false;
  #reason: unknown;

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.#aborted) return;
      signal.#aborted = true;
      signal.#reason = reason;
      signal.dispatchEvent(new Event("abort"));
    };
  }

  static abort(reason?: unknown): AbortSignal {
    const signal = new AbortSignal();
    abort(signal, reason);
    return signal;
  }

  static timeout(ms: number): AbortSignal {
    if (!(ms >= 0)) throw new TypeError("AbortSignal.timeout takes a number of milliseconds.");
    const signal = new AbortSignal();
    schedule(() => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError")), ms);
    return signal;
  }

  static any(sources: Iterable<AbortSignal>): AbortSignal {
    const signal = new AbortSignal();
    for (const source of sources) {
      if (source.aborted) abort(signal, source.reason);
      else source.addEventListener("abort", () => abort(signal, source.reason));
    }
    return signal;
  }

  get aborted(): boolean {
    return this.#aborted;
  }

  get reason(): unknown {
    return this.#reason;
  }

  get [Symbol.toStringTag](): string {
    return "AbortSignal";
  }

  throwIfAborted(): void {
    if (this.#aborted) throw this.#reason;
  }
}

defineEventAttribute(AbortSignal.prototype, "abort");

class AbortController {
  readonly signal = new AbortSignal();

  abort(reason?: unknown): void {
    abort(this.signal, reason);
  }
}

defineGlobals({ Event, EventTarget, AbortSignal, AbortController });
