// Turns the result of `tools/call` into a tool's outcome, and the text for the model.

import { isDeepStrictEqual } from "node:util";
import { isObject } from "../../define/fields.js";
import { type Ending, failure } from "../../environments/imported-tools.js";
import { textOf } from "../../values/text.js";
import { isOutputRejection } from "./failures.js";
import { type Part, Parts } from "./parts.js";

const isText = (part: Part): boolean => typeof part.value === "string";

export function endingOf(result: unknown): Ending {
  const { content: blocks = [], structuredContent, isError } = isObject(result) ? result : { content: result };
  if (!Array.isArray(blocks)) {
    return { outcome: { status: "unknown", message: "The MCP server answered, but not with a tool's result." } };
  }
  const reader = new Parts();
  const parts = blocks.map((block) => reader.read(block));
  const text = joined(parts.filter(isText));
  // A Toolbay server gives its text under this key where it shows no value.
  const isOwnText = structuredContent !== undefined && isDeepStrictEqual(structuredContent, { toolbay_text: text });
  const given = isOwnText ? undefined : structuredContent;
  const isAllText = parts.every(isText);
  if (given === undefined && isAllText && !isError) return { outcome: { status: "ok", value: text } };
  const structured = reader.withMedia(given);

  const forms = given === undefined ? [] : formsOf(given);
  // Structured content that only repeats the blocks is left out, and so is text that is only its JSON.
  const isRepeat = forms.some((form) => repeatsBlocks(form, blocks, text));
  const isItsJson = !isRepeat && forms.length > 0 && isJsonOf(forms, parts.filter(isText));
  const said = parts.filter((part) => !isText(part) || !(isItsJson || part.text === "" || isJsonOf(forms, [part])));
  // The value comes last, where the size policy can summarise it and keep what is before it.
  const json = given === undefined || isRepeat ? [] : [textOf(structured)];
  const show = (shown: readonly Part[]): string[] => shown.map((part) => reader.withoutBase64(part.text));

  if (isError) {
    const words = [...show(said.filter((part) => !part.media)), ...json].join("\n");
    const content = words || "The tool failed, and its server didn't say why.";
    return failed(reader.withoutBase64(text) || content, content);
  }
  const values = parts.map((part) => part.value);
  const others = said.filter((part) => !(isRepeat && isText(part))).map((part) => part.value);
  const several = given === undefined ? values : isAllText ? [structured] : [structured, ...others];
  const outcome = { status: "ok", value: several.length === 1 ? several[0] : several } as const;
  if (said.length === 0 && json.length > 0) return { outcome };
  return { outcome, content: [...show(said), ...json].join("\n") || undefined };
}

/** An error that the server reported. */
export function failed(message: string, content = message): Ending {
  if (!isOutputRejection(message)) return { outcome: { status: "error", error: message }, content };
  const warning = `The tool ran, so don't repeat the call, but its result doesn't fit its output schema. ${message}`;
  return failure("invalid_output", warning);
}

function joined(parts: readonly Part[]): string {
  return parts.map((part) => part.text).join("\n");
}

/** Structured content must be an object, so a server wraps any other value, as in `{ result }`. */
function formsOf(structured: unknown): unknown[] {
  const fields = isObject(structured) ? Object.values(structured) : [];
  return fields.length === 1 ? [structured, ...fields] : [structured];
}

/** Whether it is the blocks' text, or a copy of the blocks. */
function repeatsBlocks(form: unknown, blocks: readonly unknown[], text: string): boolean {
  if (typeof form === "string") return form === text && text !== "";
  const copies = Array.isArray(form) ? form : [form];
  const isCopy = (copy: unknown, at: number): boolean =>
    isObject(copy) && "type" in copy && addsNothing(copy, blocks[at]);
  return blocks.length > 0 && copies.length === blocks.length && copies.every(isCopy);
}

function addsNothing(copy: unknown, original: unknown): boolean {
  if (!isObject(copy) || !isObject(original)) return copy === null || isDeepStrictEqual(copy, original);
  return Object.entries(copy).every(([key, field]) => addsNothing(field, original[key]));
}

/** Whether texts are the JSON of one of the forms, or one each of its items. */
function isJsonOf(forms: readonly unknown[], texts: readonly Part[]): boolean {
  if (forms.length === 0 || texts.length === 0) return false;
  const items = texts.map((part) => parsed(part.text));
  const readings = [items, texts.length === 1 ? items[0] : parsed(joined(texts))];
  return forms.some((form) => typeof form !== "string" && readings.some((each) => isDeepStrictEqual(form, each)));
}

/** Text that isn't JSON stays as it is. So does one with an integer that parsing rounds, as only the text has its digits. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text, (_key, value) => {
      if (Number.isInteger(value) && !Number.isSafeInteger(value)) throw new RangeError();
      return value;
    });
  } catch {
    return text;
  }
}
