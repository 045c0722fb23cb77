// Reads the content blocks of a server's result, so that text is text and base64 is media.

import { isObject } from "../../define/fields.js";
import { type Media, media } from "../../define/media.js";
import { textOrMedia } from "../../values/bytes.js";
import { textOf } from "../../values/text.js";

/** A block, as the app gets it and as the model reads it. */
export interface Part {
  readonly value: unknown;
  readonly text: string;
  readonly media?: Media;
}

const DATA_URL = /^data:([\w.+/-]*)(?:;[\w=.-]+){0,8};base64,/;
/** Shorter base64 may equal another string by chance, and costs little. */
const LEAST_REPEAT_CHARS = 64;
const MAX_DEPTH = 100;

/** The parts of one result. Bytes that it holds twice are attached once. */
export class Parts {
  readonly #media = new Map<string, Media>();

  read(block: unknown): Part {
    if (!isObject(block)) return { value: block, text: textOf(block) };
    const { type, text, data, mimeType, resource } = block;
    if (type === "text" && typeof text === "string") {
      const isImage = text.startsWith("data:image/") && /^[\w+/=]+$/.test(text.replace(DATA_URL, ""));
      return isImage ? this.#attach(text, undefined) : { value: text, text };
    }
    if ((type === "image" || type === "audio") && typeof data === "string") return this.#attach(data, mimeType);
    if (type === "resource" && isObject(resource)) return this.#readResource(resource);
    const { _meta, annotations: _annotations, icons: _icons, ...link } = block;
    return { value: link, text: textOf(link) };
  }

  /** A copy of structured content, with media in place of the base64 of its own blocks and of those that were read. */
  withMedia(value: unknown, depth = 0): unknown {
    if (typeof value === "string") {
      return (value.length >= LEAST_REPEAT_CHARS && this.#media.get(value.replace(DATA_URL, ""))) || value;
    }
    if (typeof value !== "object" || value === null || depth > MAX_DEPTH) return value;
    if (Array.isArray(value)) return value.map((item) => this.withMedia(item, depth + 1));
    const { type, data, blob, uri, mimeType } = value as Record<string, unknown>;
    const key = type === "image" || type === "audio" ? "data" : uri === undefined ? undefined : "blob";
    const base64 = key === "data" ? data : blob;
    const isBlock = key && typeof mimeType === "string" && typeof base64 === "string" && isBase64(base64);
    const field = (name: string, inner: unknown): unknown => {
      if (!isBlock || name !== key) return this.withMedia(inner, depth + 1);
      return key === "data" ? this.#attach(base64, mimeType).value : this.#readBlob(base64, mimeType);
    };
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, field(name, inner)]));
  }

  /** A text, less the base64 of media that is attached. */
  withoutBase64(text: string): string {
    if (this.#media.size === 0) return text;
    return text.replace(/[\w+/]+=*/g, (word) => {
      const attached = word.length >= LEAST_REPEAT_CHARS && this.#media.get(word);
      return attached ? textOf(attached) : word;
    });
  }

  #readResource({ uri, mimeType, text, blob }: Record<string, unknown>): Part {
    const body = typeof blob === "string" && !text ? this.#readBlob(blob, mimeType) : String(text ?? "");
    const shown = `Resource ${uri}:\n${textOf(body)}`;
    if (typeof body !== "string") return { value: { uri, file: body }, text: shown, media: body };
    return { value: { uri, ...(mimeType !== undefined && { mimeType }), text: body }, text: shown };
  }

  #readBlob(base64: string, mimeType: unknown): string | Media {
    const body = this.#media.get(base64) ?? textOrMedia(Buffer.from(base64, "base64"), String(mimeType ?? ""));
    return typeof body === "string" ? body : (this.#attach(base64, body.type).media as Media);
  }

  /** `data` is base64, or by a common mistake a data URL. */
  #attach(data: string, mimeType: unknown): Part {
    const [prefix = "", typeInUrl] = DATA_URL.exec(data) ?? [];
    const base64 = data.slice(prefix.length);
    const attached = this.#media.get(base64) ?? mediaOf(base64, String(mimeType || typeInUrl));
    this.#media.set(base64, attached);
    return { value: attached, text: textOf(attached), media: attached };
  }
}

function isBase64(text: string): boolean {
  return /^[\w+/=\r\n-]+$/.test(text.replace(DATA_URL, ""));
}

function mediaOf(base64: string, type: string): Media {
  const bytes = new Uint8Array(Buffer.from(base64, "base64"));
  try {
    return media(bytes, type.split(";")[0]?.trim().toLowerCase() ?? "");
  } catch {
    return media(bytes, "application/octet-stream");
  }
}
