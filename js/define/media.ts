import { branded, MEDIA } from "./brand.js";
import { ToolbayError } from "./errors.js";

/** An image, a sound or a file. */
export interface Media {
  /** The media type, such as `image/png`. */
  readonly type: string;
  readonly bytes: Uint8Array;
}

const MEDIA_TYPE = /^[\w.+-]{1,127}\/[\w.+-]{1,127}(?:\s*;\s*[\w.+-]+=[\w.+-]+){0,8}$/;

/** Marks bytes, anywhere in a tool's value, as a part that goes to the model in its provider's own form. */
export function media(bytes: Uint8Array | ArrayBuffer, type: string): Media {
  if (typeof type !== "string" || !MEDIA_TYPE.test(type)) {
    throw new ToolbayError("invalid_argument", 'media: the type must be a media type, such as "image/png".');
  }
  return branded({ type, bytes: asBytes(bytes, "media") }, MEDIA, true);
}

export function asBytes(source: unknown, caller: string): Uint8Array {
  if (source instanceof Uint8Array) return source;
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new ToolbayError("invalid_argument", `${caller}: bytes must be a Uint8Array or an ArrayBuffer.`);
}
