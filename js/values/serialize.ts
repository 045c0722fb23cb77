// Turns whatever a tool returns into JSON text. It never throws, and nothing turns into an empty object.

import { types } from "node:util";
import { held, MEDIA } from "../define/brand.js";
import { messageOf } from "../define/errors.js";
import type { Media } from "../define/media.js";
import { plainJson } from "./plain.js";

export interface Serialized {
  /** Absent for `undefined`, and for a value that is oversized. */
  readonly json: string | undefined;
  /** Whether parsing the JSON gives the value back. */
  readonly exact: boolean;
  /** Whether it is too large for one string. */
  readonly oversized: boolean;
  readonly media: readonly Media[];
  /** The size of the buffers that the JSON only mentions. */
  readonly omittedBytes: number;
}

const NO_MEDIA: readonly Media[] = [];
/** About the longest string that V8 can make. */
const MAX_CHARS = 2 ** 29;
const MAX_DEPTH = 400;

export function serialize(value: unknown): Serialized {
  try {
    const json = plainJson(value);
    if (json !== undefined || value === undefined) {
      return { json, exact: true, oversized: false, media: NO_MEDIA, omittedBytes: 0 };
    }
  } catch {
    // A getter threw, or the text is too long. The careful way deals with both.
  }
  const copier = new Copier();
  try {
    const copy = copier.copy(value, 0) ?? (value === null ? null : `[${typeof value}]`);
    return {
      json: JSON.stringify(copy),
      exact: false,
      oversized: false,
      media: copier.media,
      omittedBytes: copier.omittedBytes,
    };
  } catch {
    return { json: undefined, exact: false, oversized: true, media: copier.media, omittedBytes: MAX_CHARS };
  }
}

const OVERSIZED = new RangeError("The value is too large to write.");

/** Makes plain data that says what a value held. */
class Copier {
  readonly media: Media[] = [];
  omittedBytes = 0;
  readonly #ancestors = new Set<object>();
  /** An object that is met twice is copied once, and its size counted twice. */
  readonly #copied = new Map<object, { readonly copy: unknown; readonly chars: number }>();
  #chars = 0;

  copy(value: unknown, depth: number): unknown {
    this.#count(typeof value === "string" ? value.length + 2 : 2);
    switch (typeof value) {
      case "string":
        return value.toWellFormed();
      case "number":
        return Number.isFinite(value) ? value : String(value);
      case "bigint":
        return String(value);
      case "boolean":
        return value;
      case "object":
        return value === null ? null : this.#copyOnce(value, depth);
      default:
        return undefined;
    }
  }

  #count(chars: number): void {
    this.#chars += chars;
    if (this.#chars > MAX_CHARS) throw OVERSIZED;
  }

  #copyOnce(value: object, depth: number): unknown {
    if (this.#ancestors.has(value)) return "[Circular]";
    if (depth > MAX_DEPTH) return "[Too deep]";
    const known = this.#copied.get(value);
    if (known) {
      this.#count(known.chars);
      return known.copy;
    }
    const before = this.#chars;
    this.#ancestors.add(value);
    const copy = guarded(() => this.#copyObject(value, depth + 1));
    this.#ancestors.delete(value);
    // Small objects are cheaper to copy again than to remember, and a Map holds only so many.
    if (this.#chars - before > 256) this.#copied.set(value, { copy, chars: this.#chars - before });
    return copy;
  }

  #copyObject(value: object, depth: number): unknown {
    if (held(value, MEDIA)) return this.#attach(value as Media);
    if (types.isAnyArrayBuffer(value) || types.isUint8Array(value) || types.isDataView(value)) {
      this.omittedBytes += value.byteLength;
      return `[${value.byteLength} bytes]`;
    }
    if (types.isDate(value)) return Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString();
    if (types.isNativeError(value) || value instanceof Error) return this.#copyError(value, depth);
    if (types.isRegExp(value)) return String(value).toWellFormed();
    if (types.isPromise(value)) return "[Promise, not awaited]";
    if (types.isBoxedPrimitive(value)) return this.copy(value.valueOf(), depth);
    if ("toJSON" in value && typeof value.toJSON === "function") {
      const written: unknown = value.toJSON();
      if (written !== value) return this.copy(written, depth);
    }
    if (Array.isArray(value) || types.isTypedArray(value)) return this.#copyItems(value, value.length, depth);
    if (types.isSet(value)) return this.#copyItems(value, value.size, depth);
    if (types.isMap(value) || value instanceof URLSearchParams || value instanceof Headers) {
      const pairs: [unknown, unknown][] = [...(value as Iterable<[unknown, unknown]>)];
      const byKey = new Map(pairs);
      const fitsObject = byKey.size === pairs.length && pairs.every(([key]) => typeof key === "string");
      if (!fitsObject) return this.#copyItems(pairs, pairs.length, depth);
      return this.#copyFields(byKey.keys() as Iterable<string>, (key) => byKey.get(key), depth);
    }
    const keys = Object.keys(value);
    const tag = (value as { [Symbol.toStringTag]?: unknown })[Symbol.toStringTag];
    if (keys.length === 0 && typeof tag === "string") return `[${tag.toWellFormed()}]`;
    return this.#copyFields(keys, (key) => (value as Record<string, unknown>)[key], depth);
  }

  #attach({ type, bytes }: Media): string {
    if (!this.media.some((part) => part.bytes === bytes)) this.media.push({ type, bytes });
    return `[${type}, ${bytes.byteLength} bytes, attached]`;
  }

  /** The stack is left out: it is of no use to a model, and tells it about the app. */
  #copyError(error: Error, depth: number): unknown {
    const keys = new Set(["name", "message", ...Object.keys(error), "errors", "cause"]);
    keys.delete("stack");
    return this.#copyFields(keys, (key) => (error as unknown as Record<string, unknown>)[key], depth);
  }

  #copyItems(items: Iterable<unknown>, length: number, depth: number): unknown[] {
    if (length * 2 > MAX_CHARS) throw OVERSIZED;
    return Array.from(items, (item) => this.copy(item, depth) ?? null);
  }

  #copyFields(keys: Iterable<string>, read: (key: string) => unknown, depth: number): object {
    // With no prototype, `__proto__` is a key like any other.
    const copy: Record<string, unknown> = Object.create(null);
    for (const key of keys) {
      this.#count(key.length + 3);
      const field = guarded(() => this.copy(read(key), depth));
      if (field !== undefined) copy[key.toWellFormed()] = field;
    }
    return copy;
  }
}

/** A getter, a proxy or a `toJSON` that throws costs only its own part of the value. */
function guarded(copy: () => unknown): unknown {
  try {
    return copy();
  } catch (thrown) {
    if (thrown === OVERSIZED) throw thrown;
    return `[Unreadable: ${messageOf(thrown).slice(0, 100).toWellFormed()}]`;
  }
}
