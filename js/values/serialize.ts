// Turns whatever a tool returns into JSON text. It never throws, and nothing turns into an empty object.

import { types } from "node:util";
import { held, MEDIA } from "../define/brand.js";
import { messageOf } from "../define/errors.js";
import type { Media } from "../define/media.js";
import { Budget, hasGetter, isProxy, MAX_BYTES, REMEMBERED_BYTES, scalarBytes, TooLarge } from "./budget.js";
import { placeholders } from "./placeholders.js";
import { exactJson } from "./plain.js";
import { ignoreFailure, unreadKind } from "./unread.js";

export interface Serialized {
  /** Absent for `undefined`, and for a value that is oversized. */
  readonly json: string | undefined;
  /** Whether parsing the JSON gives the value back. */
  readonly exact: boolean;
  /** Whether it is too large to write. */
  readonly oversized: boolean;
  readonly media: readonly Media[];
  /** The size of the buffers that the JSON only mentions. */
  readonly omittedBytes: number;
  /** The first part whose data the JSON lacks because nobody has read it, in words such as `a Promise at rows.0`. */
  readonly unread: string | undefined;
}

const NO_MEDIA: readonly Media[] = [];
const MAX_DEPTH = 400;
const OVERSIZED: Serialized = {
  json: undefined,
  exact: false,
  oversized: true,
  media: NO_MEDIA,
  omittedBytes: MAX_BYTES,
  unread: undefined,
};

export function serialize(value: unknown, maxBytes = MAX_BYTES): Serialized {
  try {
    const json = exactJson(value, maxBytes);
    if (json !== undefined || value === undefined) {
      return { json, exact: true, oversized: false, media: NO_MEDIA, omittedBytes: 0, unread: undefined };
    }
  } catch (thrown) {
    if (isTooLarge(thrown)) return OVERSIZED;
    // A getter threw, or the text is too long. `Copier` deals with both.
  }
  const copier = new Copier(maxBytes);
  try {
    const json = JSON.stringify(copier.copy(value, 0, 0) ?? (value === null ? null : `[${typeof value}]`));
    const { omittedBytes, unread } = copier;
    return { json, exact: false, oversized: false, media: [...copier.media.values()], omittedBytes, unread };
  } catch {
    return { ...OVERSIZED, media: [...copier.media.values()] };
  }
}

/** Makes plain data that says what a value held. `nesting` is as in `Budget.addEntries`. */
class Copier {
  readonly media = new Map<Uint8Array, Media>();
  readonly #placeholders = new Map<Uint8Array, string>();
  readonly #nextPlaceholder = placeholders();
  omittedBytes = 0;
  unread: string | undefined;
  readonly #budget: Budget;
  readonly #ancestors = new Set<object>();
  readonly #path: (string | number)[] = [];
  /** An object that is met twice is copied once, and its size counted twice. */
  readonly #copied = new Map<object, { readonly copy: unknown; readonly bytes: number }>();

  constructor(maxBytes: number) {
    this.#budget = new Budget(maxBytes);
  }

  copy(value: unknown, depth: number, nesting: number): unknown {
    if (typeof value === "object" && value !== null) return this.#copyOnce(value, depth, nesting);
    const copy = copyScalar(value);
    if (copy !== undefined) this.#budget.add(scalarBytes(copy));
    return copy;
  }

  #copyOnce(value: object, depth: number, nesting: number): unknown {
    const budget = this.#budget;
    if (this.#ancestors.has(value)) return this.copy("[Circular]", depth, nesting);
    if (depth > MAX_DEPTH) return this.copy("[Too deep]", depth, nesting);
    const known = this.#copied.get(value);
    if (known) {
      budget.add(known.bytes);
      return known.copy;
    }
    const before = budget.bytes;
    this.#ancestors.add(value);
    let copy: unknown;
    try {
      copy = this.#copyObject(value, depth + 1, nesting);
    } catch (thrown) {
      copy = unreadable(thrown);
    }
    this.#ancestors.delete(value);
    budget.add(typeof copy === "string" && budget.bytes === before ? copy.length : 0);
    if (budget.bytes - before > REMEMBERED_BYTES) this.#copied.set(value, { copy, bytes: budget.bytes - before });
    return copy;
  }

  #copyObject(value: object, depth: number, nesting: number): unknown {
    if (held(value, MEDIA) === true) return this.#attach(value as Media);
    if (types.isAnyArrayBuffer(value) || types.isUint8Array(value) || types.isDataView(value)) {
      this.omittedBytes += value.byteLength;
      return `[${value.byteLength} bytes]`;
    }
    if (types.isDate(value)) return Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString();
    if (types.isNativeError(value) || value instanceof Error) return this.#copyError(value, depth, nesting);
    if (types.isRegExp(value)) return String(value).toWellFormed();
    if (types.isBoxedPrimitive(value)) return this.copy(value.valueOf(), depth, nesting);
    const unread = unreadKind(value);
    // A query that has yet to run may have a `toJSON`, which gives the query.
    if (unread !== "Promise" && "toJSON" in value && typeof value.toJSON === "function") {
      const written: unknown = value.toJSON();
      if (written !== value) return this.copy(written, depth, nesting + 1);
    }
    if (unread) return this.#noteUnread(value, unread);
    if (Array.isArray(value) || types.isTypedArray(value)) return this.#copyItems(value, depth, nesting);
    if (types.isSet(value)) return this.#copyItems([...Set.prototype.values.call(value)], depth, nesting);
    const tag = (value as { [Symbol.toStringTag]?: unknown })[Symbol.toStringTag];
    if (types.isMap(value)) return this.#copyPairs([...Map.prototype.entries.call(value)], depth, nesting);
    if (tag === "URLSearchParams" || tag === "Headers" || tag === "FormData") {
      return this.#copyPairs([...(value as Iterable<[unknown, unknown]>)], depth, nesting);
    }
    const keys = Object.keys(value);
    if (keys.length === 0 && typeof tag === "string") return `[${tag.toWellFormed()}]`;
    return this.#copyFields(value, keys, depth, nesting);
  }

  #attach({ type, bytes }: Media): string {
    if (!this.media.has(bytes)) {
      this.media.set(bytes, { type, bytes });
      this.#placeholders.set(bytes, this.#nextPlaceholder({ type, bytes }));
    }
    return this.#placeholders.get(bytes) as string;
  }

  #noteUnread(value: object, kind: string): string {
    ignoreFailure(value);
    if (this.unread === undefined) {
      const place = this.#path.length > 0 ? ` at ${this.#path.join(".").slice(0, 100).toWellFormed()}` : "";
      this.unread = `${/^[ai]/.test(kind) ? "an" : "a"} ${kind}${place}`;
    }
    return `[${kind}, not ${kind === "Promise" ? "awaited" : "read"}]`;
  }

  /** The stack is left out: it is of no use to a model, and tells it about the app. */
  #copyError(error: Error, depth: number, nesting: number): unknown {
    const keys = new Set(["name", "message", ...Object.keys(error), "errors", "cause"]);
    keys.delete("stack");
    // An HTTP client's error holds its response, which nobody is expected to read.
    const { unread } = this;
    const copy = this.#copyFields(error, [...keys], depth, nesting);
    this.unread = unread;
    return copy;
  }

  #copyPairs(pairs: [unknown, unknown][], depth: number, nesting: number): unknown {
    const keys = [...new Set(pairs.map(([key]) => key))];
    const fitsObject = keys.length === pairs.length && keys.every((key) => typeof key === "string");
    if (!fitsObject) return this.#copyItems(pairs, depth, nesting);
    return this.#copyFields(Object.fromEntries(pairs), keys, depth, nesting);
  }

  #copyItems(items: ArrayLike<unknown>, depth: number, nesting: number): unknown[] {
    const { length } = items;
    const proxied = isProxy(items);
    this.#budget.addEntries(length, nesting, proxied);
    const copy: unknown[] = [];
    for (let index = 0; index < length; index++) {
      const item = this.#copyEntry(items, index, depth, nesting, proxied);
      if (item === undefined) this.#budget.addHole();
      copy.push(item ?? null);
    }
    return copy;
  }

  #copyFields(holder: object, keys: readonly string[], depth: number, nesting: number): object {
    const proxied = isProxy(holder);
    this.#budget.addEntries(keys.length, nesting, proxied);
    // With no prototype, `__proto__` is a key like any other.
    const copy: Record<string, unknown> = Object.create(null);
    for (const key of keys) {
      const field = this.#copyEntry(holder, key, depth, nesting, proxied);
      if (field === undefined) continue;
      this.#budget.add(key.length + 3);
      copy[key.toWellFormed()] = field;
    }
    return copy;
  }

  #copyEntry(holder: object, key: string | number, depth: number, nesting: number, proxied: boolean): unknown {
    this.#path.push(key);
    try {
      const entry = (holder as Record<string | number, unknown>)[key];
      const isComputed = typeof entry === "object" && entry !== null && (proxied || hasGetter(holder, key));
      return this.copy(entry, depth, isComputed ? nesting + 1 : nesting);
    } catch (thrown) {
      return unreadable(thrown);
    } finally {
      this.#path.pop();
    }
  }
}

function copyScalar(value: unknown): unknown {
  switch (typeof value) {
    case "string":
      return value.toWellFormed();
    case "number":
      return Number.isFinite(value) ? value : String(value);
    case "bigint":
      return String(value);
    case "boolean":
    case "object":
      return value;
    default:
      return undefined;
  }
}

/** A getter, a proxy or a `toJSON` that throws costs only its own part of the value. */
function unreadable(thrown: unknown): string {
  if (isTooLarge(thrown)) throw thrown;
  return `[Unreadable: ${messageOf(thrown).slice(0, 100).toWellFormed()}]`;
}

/** `instanceof` alone would throw for a revoked proxy. */
function isTooLarge(thrown: unknown): boolean {
  return types.isNativeError(thrown) && thrown instanceof TooLarge;
}
