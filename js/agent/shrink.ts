// Keeps a conversation within `maxContextBytes`, by putting its oldest results where `read_result` finds them.

import type { ModelMessage } from "ai";
import { native } from "../native/index.js";
import { READ_RESULT } from "../runtime/built-in-names.js";
import { internalsOf } from "../runtime/internals.js";
import type { CallOptions, Runtime } from "../runtime/types.js";
import { toJson } from "./message-json.js";
import { mapParts, noted, noteOf, type Part, partsOf, textOf, unseenFrom } from "./transcript.js";

const sizes = new WeakMap<ModelMessage, number>();

/** What people and the model said is never shrunk, so the messages may still be over. */
export async function shrink(
  given: readonly ModelMessage[],
  maxBytes: number,
  runtime: Runtime,
  owner: CallOptions,
): Promise<readonly ModelMessage[]> {
  let messages = given;
  while (maxBytes !== Infinity) {
    const oldest = choose(messages, messages.reduce((sum, message) => sum + sizeOf(message), 0) - maxBytes);
    if (oldest.length === 0) break;
    const smaller = new Map<Part, Part>();
    for (const part of oldest) smaller.set(part, await shrinkPart(part, runtime, owner));
    messages = messages.map((message) => mapParts(message, (part) => smaller.get(part) ?? part));
  }
  return messages;
}

function sizeOf(message: ModelMessage): number {
  const size = sizes.get(message) ?? Buffer.byteLength(JSON.stringify(toJson(message)));
  sizes.set(message, size);
  return size;
}

/** The oldest results that together would save this much. */
function choose(messages: readonly ModelMessage[], excess: number): Part[] {
  const chosen: Part[] = [];
  const unseen = unseenFrom(messages);
  const newest = messages.flatMap(partsOf).findLast(({ type }) => type === "tool-result");
  // The model must be able to read what it has just asked to read, or it would ask for ever.
  const mustStay = (part: Part): boolean =>
    part === newest || part.type === "file" || (part.type === "tool-result" && part.toolName === READ_RESULT);
  let left = excess;
  for (const [at, message] of messages.entries()) {
    for (const part of partsOf(message)) {
      if (left <= 0) return chosen;
      const { from, shrunk } = noteOf(part);
      const isResult = message.role === "tool" || from === "tool";
      if (!isResult || shrunk || (at >= unseen && mustStay(part))) continue;
      const bytes = Buffer.byteLength(part.type === "file" ? String(part.data) : split(part).body);
      const saved = bytes - native().NOTICE_BYTES;
      if (saved <= 0) continue;
      chosen.push(part);
      left -= saved;
    }
  }
  return chosen;
}

/** A late result's first line says whose it is, and stays. */
function split(part: Part): { heading: string; body: string } {
  const text = textOf(part);
  const end = part.type === "text" ? text.indexOf("\n") + 1 : 0;
  return { heading: text.slice(0, end), body: text.slice(end) };
}

async function shrinkPart(part: Part, runtime: Runtime, owner: CallOptions): Promise<Part> {
  const note = { shrunk: true } as const;
  if (part.type === "file") {
    const text = `[An earlier ${part.mediaType} is no longer shown.]`;
    return noted({ type: "text", text } as const, { from: "tool", ...note });
  }
  const { heading, body } = split(part);
  const notice = await internalsOf(runtime).results.shrink({ content: body.toWellFormed() }, owner);
  if (part.type !== "tool-result") return noted({ ...part, text: heading + notice }, note);
  const type = part.output.type.startsWith("error") ? "error-text" : "text";
  return noted({ ...part, output: { type, value: notice } } as const, note);
}
