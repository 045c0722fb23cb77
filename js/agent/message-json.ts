// Converts messages to JSON and back. Only an image or a file holds what JSON can't: bytes, or a URL.

import type { ModelMessage } from "ai";
import { isObject } from "../define/fields.js";
import { mapParts, type Part } from "./transcript.js";

export function toJson(message: ModelMessage): ModelMessage {
  return mapSources(message, (source) => {
    if (source instanceof URL) return { type: "toolbay-url", href: source.href };
    const bytes = source instanceof ArrayBuffer ? new Uint8Array(source) : source;
    if (!(bytes instanceof Uint8Array)) return source;
    const base64 = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
    return { type: "toolbay-bytes", base64 };
  });
}

export function fromJson(message: ModelMessage): ModelMessage {
  return mapSources(message, (source) => {
    if (!isObject(source)) return source;
    if (source.type === "toolbay-url") return new URL(String(source.href));
    return source.type === "toolbay-bytes" ? new Uint8Array(Buffer.from(String(source.base64), "base64")) : source;
  });
}

/** The message as it would come back from a store. */
export function copyOf(message: ModelMessage): ModelMessage {
  return fromJson(JSON.parse(JSON.stringify(toJson(message))));
}

/** Converts only the sources of images and files, so that nothing a model or a tool wrote can pass for bytes. */
function mapSources(message: ModelMessage, convert: (source: unknown) => unknown): ModelMessage {
  const inField = <Holder>(holder: Holder, key: string, change = convert): Holder =>
    isObject(holder) && key in holder ? { ...holder, [key]: change(holder[key]) } : holder;
  // From version 7, the AI SDK may wrap a source as { type: "data", data } or { type: "url", url }.
  const wrapped = (source: unknown): unknown =>
    isObject(source) && (source.type === "data" || source.type === "url")
      ? inField(source, source.type)
      : convert(source);
  const inFile = <File extends { type: string }>(part: File): File => {
    if (part.type === "image") return inField(part, "image", wrapped);
    return part.type === "file" || part.type === "reasoning-file" ? inField(part, "data", wrapped) : part;
  };
  return mapParts(message, (part): Part => {
    if (part.type !== "tool-result" || part.output.type !== "content") return inFile(part);
    return { ...part, output: { ...part.output, value: part.output.value.map(inFile) } };
  });
}
