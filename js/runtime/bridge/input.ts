// A call's arguments on this side. The validator, each hook and the handler get a value of their own, which they may change.

import type { Report } from "../../native/index.js";
import { serialize } from "../../values/serialize.js";

type Fields = Record<string, unknown>;

/** Tells the core that a schema library's output equals its input. */
const UNCHANGED: Report = [""];

export class Input {
  readonly json: string;
  /** A value that no code of the app's has seen. Copying one is several times quicker than parsing again. */
  #spare: unknown;

  constructor(json: string) {
    this.json = json;
  }

  /** A value for the caller to keep. With `isNeededAgain`, a spare is made of it. */
  take(isNeededAgain = false): unknown {
    const value = this.#spare ?? JSON.parse(this.json);
    this.#spare = isNeededAgain ? copy(value) : undefined;
    return value;
  }

  /** Reports what a schema library made of it. */
  reportOutput(output: unknown): Report {
    return this.#spare !== undefined && equals(this.#spare, output) ? UNCHANGED : [serialize(output).json];
  }
}

function copy(parsed: unknown): unknown {
  if (typeof parsed !== "object" || parsed === null) return parsed;
  if (Array.isArray(parsed)) return parsed.map(copy);
  // Spreading keeps `__proto__` as a key like any other.
  const fields: Fields = { ...parsed };
  for (const key of Object.keys(fields)) if (typeof fields[key] === "object") fields[key] = copy(fields[key]);
  return fields;
}

/** Whether `other` is plain data that is the same as some parsed JSON, in any order of keys. */
function equals(parsed: unknown, other: unknown): boolean {
  if (typeof parsed !== "object" || parsed === null || typeof other !== "object" || other === null) {
    return parsed === other;
  }
  if (Object.getPrototypeOf(parsed) !== Object.getPrototypeOf(other)) return false;
  if (Array.isArray(parsed)) {
    const items = other as unknown[];
    return parsed.length === items.length && parsed.every((item, index) => equals(item, items[index]));
  }
  const keys = Object.keys(other);
  const isSame = (key: string): boolean =>
    Object.hasOwn(parsed, key) && equals((parsed as Fields)[key], (other as Fields)[key]);
  return keys.length === Object.keys(parsed).length && keys.every(isSame);
}
