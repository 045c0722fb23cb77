// Turns what an AI SDK tool's `toModelOutput` gives into a call's text and media.

import { messageOf } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { type Media, media } from "../../define/media.js";
import { type Ending, failure } from "../../environments/imported-tools.js";
import { serialize } from "../../values/serialize.js";

export interface ModelOutput {
  readonly type: string;
  readonly value?: unknown;
  readonly reason?: string;
}

const textOf = (value: unknown): string => (typeof value === "string" ? value : (serialize(value).json ?? "null"));

/** The outcome is always stated, so that an output which looks like one stays data. */
export async function endingOf(
  output: unknown,
  toModelOutput: (() => ModelOutput | PromiseLike<ModelOutput>) | undefined,
): Promise<Ending> {
  if (!toModelOutput) return { outcome: { status: "ok", value: output } };
  try {
    const { type, value, reason } = await toModelOutput();
    if (type === "text" || type === "json") return { outcome: { status: "ok", value: output }, content: textOf(value) };
    if (type === "error-text" || type === "error-json") return failure("tool_error", textOf(value));
    if (type === "execution-denied") return failure("tool_error", reason ?? "The tool refused the call.");
    if (type !== "content") throw new Error(`It gave the unknown type ${type}.`);
    const parts = (value as Record<string, unknown>[]).map(partOf);
    const files = parts.filter((part) => typeof part !== "string");
    const outcome = { status: "ok", value: files.length > 0 ? { output, media: files } : output } as const;
    return { outcome, content: parts.map(textOf).join("\n") };
  } catch (error) {
    return failure("invalid_output", `The tool ran, but its toModelOutput failed. ${messageOf(error)}`);
  }
}

/** A link or a provider's file id stays text, as nothing is fetched. */
function partOf({ providerOptions: _, ...part }: Record<string, unknown>): string | Media {
  // Version 7 tags a file's data with its kind.
  const tagged = isObject(part.data) && "type" in part.data ? part.data : part;
  if (tagged.type === "text") return textOf(tagged.text);
  const bytes =
    typeof tagged.data === "string" ? Buffer.from(tagged.data.replace(/^data:[^,]*,/, ""), "base64") : tagged.data;
  if (!(bytes instanceof Uint8Array || bytes instanceof ArrayBuffer)) return textOf(part);
  const type = String(part.mediaType);
  return media(new Uint8Array(bytes), /^[^*]+\/[^*]+$/.test(type) ? type : "application/octet-stream");
}
