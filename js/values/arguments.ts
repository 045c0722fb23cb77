// Turns what a model sent into text for the core, losing nothing that the core would want to refuse.

import { messageOf, ToolbayError } from "../define/errors.js";
import { TooLarge } from "./budget.js";
import { isPlain } from "./plain.js";

const LONE_SURROGATE = /\p{Surrogate}/gu;

/** Raw text stays as it is. A lone surrogate would be replaced on the way to Rust, so it is escaped instead. */
export function argumentText(given: unknown, maxBytes?: number): string {
  if (typeof given !== "string") return jsonOf(given, maxBytes) ?? "{}";
  return given.isWellFormed() ? given : given.replace(LONE_SURROGATE, (half) => JSON.stringify(half).slice(1, -1));
}

/** The JSON of an object that should be JSON already. Throws for one that can't be written. */
export function jsonOf(value: unknown, maxBytes?: number): string | undefined {
  try {
    return JSON.stringify(value, isPlain(value, maxBytes) ? undefined : keepMeaning);
  } catch (thrown) {
    if (thrown instanceof RangeError || thrown instanceof TooLarge) {
      throw new ToolbayError(
        "limit_exceeded",
        "The arguments are too deep or too large: over limits.depth or limits.argumentBytes.",
      );
    }
    const [problem] = messageOf(thrown).split("\n");
    throw new ToolbayError("invalid_input", `The arguments are not JSON: ${problem}.`);
  }
}

/** `NaN` would become `null`, which reads as a field left out, and a Map would become an empty object. */
function keepMeaning(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`they hold ${value}`);
  if (value instanceof Map || value instanceof Set) throw new TypeError(`they hold a ${value.constructor.name}`);
  return value;
}
