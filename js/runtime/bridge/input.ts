// A call's arguments on this side. The validator, each hook and the handler get a value of their own, which they may change.

import type { Report } from "../../native/index.js";
import { serialize } from "../../values/serialize.js";
import { UNCHANGED } from "./report.js";

type Fields = Record<string, unknown>;

export class Input {
  readonly json: string;
  /** A value that no code of the app's has seen. Copying one is several times quicker than parsing again. */
  #spare: unknown;
  #sameOutput: unknown;

  constructor(json: string) {
    this.json = json;
  }

  /** A value for the caller to keep. With `isNeededAgain`, a spare is made of it. */
  take(isNeededAgain = false): unknown {
    const value = this.#spare ?? JSON.parse(this.json);
    this.#spare = isNeededAgain ? copy(value) : undefined;
    return value;
  }

  /** Whether a schema library's output equals it. That can be told only if there is a spare, or was for this output. */
  isSameAs(output: unknown): boolean {
    if (this.#spare !== undefined && equals(this.#spare, output)) this.#sameOutput = output;
    return this.#sameOutput !== undefined && this.#sameOutput === output;
  }

  /** Reports what a schema library made of it. */
  reportOutput(output: unknown): Report {
    return this.isSameAs(output) ? UNCHANGED : [serialize(output).json];
  }
}

function copy(parsed: unknown): unknown {
  if (typeof parsed !== "object" || parsed === null) return parsed;
  if (Array.isArray(parsed)) return parsed.map(copy);
  // Spreading keeps `__proto__` as a key like any other.
  const fields: Fields = { ...parsed };
  for (const key in fields) {
    const field = fields[key];
    if (typeof field === "object" && Object.hasOwn(fields, key)) fields[key] = copy(field);
  }
  return fields;
}

/** Whether `other` is plain data that is the same as some parsed JSON, in any order of keys. */
function equals(parsed: unknown, other: unknown): boolean {
  if (parsed === other) return true;
  if (typeof parsed !== "object" || parsed === null || typeof other !== "object" || other === null) return false;
  if (Object.getPrototypeOf(parsed) !== Object.getPrototypeOf(other)) return false;
  if (Array.isArray(parsed)) {
    const items = other as unknown[];
    return parsed.length === items.length && parsed.every((item, index) => equals(item, items[index]));
  }
  let unmatched = 0;
  for (const key in parsed) {
    if (!equals((parsed as Fields)[key], (other as Fields)[key])) return false;
    unmatched++;
  }
  for (const _ in other) unmatched--;
  return unmatched === 0;
}
