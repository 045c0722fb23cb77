// Walks a value as `JSON.stringify` would, to learn whether that would end. A shared object is walked only once.

import { Budget, hasGetter, isProxy, REMEMBERED_BYTES, scalarBytes } from "./budget.js";

/** Deep enough for real data. */
export const MAX_PLAIN_DEPTH = 200;

const STOP = Symbol("stop");

/**
 * Says whether the value is plain data, and throws `TooLarge` if its JSON would be over `maxBytes`.
 * With `onlyPlain` it gives up at the first part that isn't plain, and so doesn't check that value's size.
 */
export function measure(value: unknown, maxBytes: number, onlyPlain: boolean): boolean {
  const walk = new Walk(maxBytes, onlyPlain);
  try {
    walk.visit(value, "", 0);
    return walk.isPlain;
  } catch (thrown) {
    if (thrown === STOP) return false;
    throw thrown;
  }
}

class Walk {
  isPlain = true;
  readonly #budget: Budget;
  readonly #onlyPlain: boolean;
  readonly #ancestors: object[] = [];
  readonly #sizes = new Map<object, number>();

  constructor(maxBytes: number, onlyPlain: boolean) {
    this.#budget = new Budget(maxBytes);
    this.#onlyPlain = onlyPlain;
  }

  visit(value: unknown, key: string | number, nesting: number): void {
    if (typeof value !== "object" || value === null) {
      this.#visitScalar(value);
      return;
    }
    const budget = this.#budget;
    const known = this.#sizes.get(value);
    if (known !== undefined) {
      budget.add(known);
      return;
    }
    const before = budget.bytes;
    const { toJSON } = value as { toJSON?: unknown };
    if (ArrayBuffer.isView(value)) {
      this.#notPlain();
      // A Buffer is written as an array, and any other as an object with a key for each item.
      budget.add(((value as Uint8Array).length ?? 0) * (toJSON ? 2 : 6));
    } else if (typeof toJSON === "function") {
      this.#notPlain();
      const written: unknown = toJSON.call(value, String(key));
      if (typeof written === "object" && written !== null) this.#visitEntries(written, nesting + 1);
      else this.#visitScalar(written);
    } else {
      this.#visitEntries(value, nesting);
    }
    if (budget.bytes - before > REMEMBERED_BYTES) this.#sizes.set(value, budget.bytes - before);
  }

  #visitScalar(value: unknown): void {
    const isJson = typeof value === "string" || typeof value === "boolean" || value === null || Number.isFinite(value);
    if (!isJson) this.#notPlain();
    this.#budget.add(isJson ? scalarBytes(value) : 1);
  }

  #visitEntries(holder: object, nesting: number): void {
    // `JSON.stringify` gets no further than this either, and has its own words for a cycle.
    if (this.#ancestors.includes(holder)) throw STOP;
    if (this.#ancestors.push(holder) > MAX_PLAIN_DEPTH) this.#notPlain();
    const budget = this.#budget;
    const proxied = isProxy(holder);
    const prototype = Object.getPrototypeOf(holder);
    budget.add(1);
    if (Array.isArray(holder)) {
      if (prototype !== Array.prototype) this.#notPlain();
      const { length } = holder;
      budget.addEntries(length, nesting, proxied);
      for (let index = 0; index < length; index++) {
        const item: unknown = holder[index];
        if (item === undefined) budget.addHole();
        this.#visitField(holder, index, item, nesting, proxied);
      }
    } else {
      if ((prototype !== Object.prototype && prototype !== null) || Symbol.asyncIterator in holder) this.#notPlain();
      const keys = Object.keys(holder);
      budget.addEntries(keys.length, nesting, proxied);
      for (const key of keys) {
        const field = (holder as Record<string, unknown>)[key];
        if (field === undefined) continue;
        budget.add(key.length + 3);
        this.#visitField(holder, key, field, nesting, proxied);
      }
    }
    this.#ancestors.pop();
  }

  #visitField(holder: object, key: string | number, field: unknown, nesting: number, proxied: boolean): void {
    if (typeof field !== "object" || field === null) this.#visitScalar(field);
    else this.visit(field, key, proxied || hasGetter(holder, key) ? nesting + 1 : nesting);
  }

  #notPlain(): void {
    if (this.#onlyPlain) throw STOP;
    this.isPlain = false;
  }
}
