// Bounds the size of JSON. A small value can have a huge one: shared objects are written each time, holes become nulls,
// and getters make more.

import { types } from "node:util";
import { ToolbayError } from "../define/errors.js";

const MIB = 2 ** 20;
/** About the longest string that V8 can make. */
export const MAX_BYTES = 500 * MIB;
/** This much is quick to write. The core then applies a smaller limit exactly, and can summarise what is over it. */
export const ALWAYS_WRITTEN_BYTES = 16 * MIB;
/** Holes, and entries that code makes as they are read. Each takes far longer than its few bytes suggest. */
const MAX_COMPUTED = 2 ** 21;
/** A smaller object is cheaper to visit again than to remember, and a Map holds only so many. */
export const REMEMBERED_BYTES = 256;

/** The core's defaults for the limits at which writing stops. */
const DEFAULT_LIMITS = { argumentBytes: 16 * MIB, eventBytes: 16 * MIB, resultBytes: 256 * MIB };

export type SizeLimits = Readonly<typeof DEFAULT_LIMITS>;

export function sizeLimits(given: Partial<SizeLimits> | undefined): SizeLimits {
  const of = (name: keyof SizeLimits): number => Math.min(given?.[name] ?? DEFAULT_LIMITS[name], MAX_BYTES);
  return { argumentBytes: of("argumentBytes"), eventBytes: of("eventBytes"), resultBytes: of("resultBytes") };
}

export class TooLarge extends ToolbayError {
  constructor(maxBytes: number) {
    super("limit_exceeded", `The value is too large to write as JSON: over the limit of ${maxBytes} bytes.`);
  }
}

/** Counts what a walk over a value would write, and throws `TooLarge` once that is too much. */
export class Budget {
  /** The JSON is at least this long. */
  bytes = 0;
  #computed = 0;
  readonly #maxBytes: number;

  constructor(maxBytes: number) {
    this.#maxBytes = Math.max(maxBytes, ALWAYS_WRITTEN_BYTES);
  }

  add(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > this.#maxBytes) throw new TooLarge(this.#maxBytes);
  }

  addHole(): void {
    this.#addComputed(1);
  }

  /**
   * Call it before reading a container's entries. `nesting` is how many getters, proxies and `toJSON` calls led to it.
   * The first is free, since its cost is in proportion to data that exists. Only nested ones multiply.
   */
  addEntries(count: number, nesting: number, isProxy: boolean): void {
    this.add(count);
    const weight = isProxy ? Math.max(nesting, 1) : nesting - 1;
    if (weight > 0) this.#addComputed(count * weight);
  }

  #addComputed(count: number): void {
    this.#computed += count;
    if (this.#computed > MAX_COMPUTED) throw new TooLarge(this.#maxBytes);
  }
}

// Annotated, so that the declarations don't need `@types/node`.
export const isProxy: (value: unknown) => boolean = types.isProxy;

/** Whether reading a field runs a getter. */
export function hasGetter(holder: object, key: string | number): boolean {
  return Object.getOwnPropertyDescriptor(holder, key)?.writable === undefined;
}

/** The fewest bytes that a value which is not an object takes. */
export function scalarBytes(value: unknown): number {
  if (typeof value === "string") return value.length + 2;
  if (typeof value !== "number") return 4;
  if (!Number.isInteger(value)) return 3;
  return value < 10 || value >= 1e21 ? 1 : Math.floor(Math.log10(value));
}
