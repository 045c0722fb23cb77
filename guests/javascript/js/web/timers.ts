import { now, schedule, type Timer } from "../event-loop.js";
import { defineGlobals } from "../native.js";

type Callback = (...given: unknown[]) => void;

const LONGEST_DELAY_MS = 2 ** 31 - 1;

const active = new Map<number, Timeout>();
let lastId = 0;

/** As Node's. No timer keeps a call going, so `ref` and `unref` change nothing. */
class Timeout {
  readonly #id = ++lastId;
  readonly #callback: () => void;
  readonly #delayMs: number;
  readonly #repeats: boolean;
  #timer: Timer | undefined;
  #isClosed = false;

  constructor(callback: Callback, given: unknown[], delayMs: number, repeats: boolean) {
    if (typeof callback !== "function") throw new TypeError("A timer's callback must be a function.");
    this.#callback = () => callback.apply(this, given);
    this.#delayMs = delayMs;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh(): this {
    if (this.#isClosed) return this;
    if (this.#timer) this.#timer.callback = undefined;
    active.set(this.#id, this);
    this.#timer = schedule(() => {
      if (this.#repeats) this.refresh();
      else active.delete(this.#id);
      this.#callback();
    }, this.#delayMs);
    return this;
  }

  close(): this {
    this.#isClosed = true;
    if (this.#timer) this.#timer.callback = undefined;
    active.delete(this.#id);
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }

  hasRef(): boolean {
    return true;
  }

  [Symbol.toPrimitive](): number {
    return this.#id;
  }
}

const delay = (ms: unknown): number => (Number(ms) >= 1 && Number(ms) <= LONGEST_DELAY_MS ? Number(ms) : 1);
const clear = (timer: unknown): void => void (timer instanceof Timeout ? timer : active.get(Number(timer)))?.close();

defineGlobals({
  self: globalThis,
  global: globalThis,
  setTimeout: (callback: Callback, ms?: number, ...given: unknown[]) => new Timeout(callback, given, delay(ms), false),
  setInterval: (callback: Callback, ms?: number, ...given: unknown[]) => new Timeout(callback, given, delay(ms), true),
  setImmediate: (callback: Callback, ...given: unknown[]) => new Timeout(callback, given, 0, false),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
  performance: {
    now,
    get timeOrigin() {
      return Date.now() - now();
    },
  },
});
