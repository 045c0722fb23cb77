// Frameworks parse arguments before a tool sees them, and drop those that don't parse. Such text is wrapped in an object.

import { isObject } from "../define/fields.js";
import { parseObject } from "../values/json.js";
import { boundedJson } from "../values/plain.js";

const ENVELOPE = "toolbay_arguments";

/** Arguments that any framework and provider will carry, holding the model's text as it was written. */
export function toEnvelope(text: string): Record<string, string> {
  return { [ENVELOPE]: text };
}

/** What the core is given for a value that a framework parsed. It reads a string as text, so one is written out again. */
export function fromParsed(input: unknown): unknown {
  if (!isObject(input)) return boundedJson(input) ?? "";
  const enclosed = input[ENVELOPE];
  return typeof enclosed === "string" && Object.keys(input).length === 1 ? enclosed : input;
}

/** What the core is given for a model's text: the same as for the object that a framework parses from it. */
export function fromText(text: string): unknown {
  const parsed = parseObject(text);
  return parsed ? fromParsed(parsed) : text;
}
