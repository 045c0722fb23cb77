// Tells the core of the credentials that are sent to a server, so that it masks them in what comes back.

import { MASK_CREDENTIALS } from "../../define/brand.js";
import { maskJson, wire } from "../../native/index.js";
import { BoundedMap } from "../../shared/bounded-map.js";

/** How many are kept, since a server may echo a credential that has since been replaced. */
const REMEMBERED = 8;

type Masking = { readonly [MASK_CREDENTIALS]?: (values: readonly string[]) => void };

/** Masks these in all that the call reports from now on. */
export function maskCredentials(context: object, values: readonly string[]): void {
  (context as Masking)[MASK_CREDENTIALS]?.(values);
}

/** Whether the core takes a header or variable of this name for a credential. */
export function namesSecret(header: string): boolean {
  const json = wire({ [header]: "value" });
  return maskJson(json) !== json;
}

/** The latest credentials of one connection, and the calls that are using it. */
export class SentCredentials {
  readonly #values = new BoundedMap<string, true>(REMEMBERED);
  readonly #calls = new Set<object>();

  /** Call it before the value is sent. */
  add(value: string): void {
    const isNew = !this.#values.has(value);
    this.#values.touch(value, true);
    if (isNew) for (const context of this.#calls) maskCredentials(context, [value]);
  }

  /** Whether a JSON value holds one, with or without its scheme. */
  areIn(value: unknown): boolean {
    const json = JSON.stringify(value) ?? "";
    return [...this.#values.keys()].some((sent) =>
      json.includes(JSON.stringify(sent.replace(/^\w+ +/, "")).slice(1, -1)),
    );
  }

  /** Masks them for a call, with any that are sent until its work has settled. */
  async maskDuring<T>(context: object, work: () => Promise<T>): Promise<T> {
    if (this.#values.size > 0) maskCredentials(context, [...this.#values.keys()]);
    this.#calls.add(context);
    try {
      return await work();
    } finally {
      this.#calls.delete(context);
    }
  }
}
