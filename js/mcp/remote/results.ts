// Turns the result of `tools/call` into a tool's outcome.

import { isDeepStrictEqual } from "node:util";
import type { ContentBlock } from "@modelcontextprotocol/server";
import type { Outcome } from "../../define/context.js";
import { isObject } from "../../define/fields.js";
import { type Media, media } from "../../define/media.js";

/** Structured content past this is left to the size policy, which can page through it. */
const MAX_CONTENT_CHARS = 8192;

export interface RemoteResult {
  readonly content?: readonly ContentBlock[];
  readonly structuredContent?: unknown;
  readonly isError?: boolean;
}

export function outcomeOf({ content: blocks = [], structuredContent, isError }: RemoteResult): {
  outcome: Outcome;
  content?: string;
} {
  const texts = blocks.flatMap((block) => (block.type === "text" ? [block.text] : []));
  const text = texts.join("\n");
  if (isError) {
    const error = text || JSON.stringify(structuredContent) || "The tool failed, and its server didn't say why.";
    return { outcome: { status: "error", error }, content: error };
  }
  const ok = (value: unknown): Outcome => ({ status: "ok", value });
  const isAllText = texts.length === blocks.length;
  // A Toolbay server gives its text under this key where it shows no value.
  if (structuredContent === undefined || isDeepStrictEqual(structuredContent, { toolbay_text: text })) {
    const parts = blocks.map(partOf);
    return { outcome: ok(isAllText ? text : parts.length === 1 ? parts[0] : parts) };
  }
  if (!isAllText) {
    const others = blocks.filter((block) => block.type !== "text" || !restates(block.text, structuredContent));
    return { outcome: ok([structuredContent, ...others.map(partOf)]) };
  }
  const outcome = ok(structuredContent);
  if (restates(text, structuredContent)) return { outcome };
  const json = JSON.stringify(structuredContent);
  return json.length > MAX_CONTENT_CHARS ? { outcome } : { outcome, content: `${text}\n${json}` };
}

/** Whether a text says only what the structured content does, which may have wrapped it as `{ result }`. */
function restates(text: string, structured: unknown): boolean {
  const fields = isObject(structured) ? Object.values(structured) : [];
  const forms = fields.length === 1 ? [structured, ...fields] : [structured];
  if (text === "" || forms.includes(text)) return true;
  try {
    const parsed: unknown = JSON.parse(text);
    return forms.some((form) => isDeepStrictEqual(form, parsed));
  } catch {
    return false;
  }
}

function partOf(block: ContentBlock): unknown {
  switch (block.type) {
    case "text":
      return block.text;
    case "image":
    case "audio":
      return mediaOf(block.data, block.mimeType);
    case "resource": {
      const { resource } = block;
      const { uri, mimeType } = resource;
      if ("blob" in resource) return { uri, file: mediaOf(resource.blob, mimeType) };
      return { uri, ...(mimeType && { mimeType }), text: resource.text };
    }
    default: {
      const { _meta, annotations: _annotations, icons: _icons, ...link } = block;
      return link;
    }
  }
}

function mediaOf(base64: string, type = ""): Media {
  const bytes = new Uint8Array(Buffer.from(base64, "base64"));
  try {
    return media(bytes, type.split(";")[0]?.trim() ?? "");
  } catch {
    return media(bytes, "application/octet-stream");
  }
}
