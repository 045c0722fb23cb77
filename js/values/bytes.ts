// Tells text from media, in bytes that came with a content type.

import { isUtf8 } from "node:buffer";
import { type Media, media } from "../define/media.js";

const TEXT_TYPE = /^text\/|[/+](?:xml|json|yaml|javascript)$/;
const MEDIA_TYPE = /^(?:image|audio|video)\/[\w.+-]{1,127}$|^application\/pdf$/;
const ANY_TYPE = /^[\w.+-]{1,127}\/[\w.+-]{1,127}$/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what sets binary data apart from text
const CONTROL = /[\0-\x07\x0e-\x1a]/;

export function textOrMedia(bytes: Buffer, contentType: string): string | Media {
  const type = (contentType.split(";")[0] as string).trim().toLowerCase();
  const declared = TEXT_TYPE.test(type) ? textOf(bytes, contentType) : undefined;
  if (declared !== undefined) return declared;
  const text = !MEDIA_TYPE.test(type) && isUtf8(bytes) ? bytes.toString() : undefined;
  if (text !== undefined && !CONTROL.test(text)) return text;
  return media(bytes, ANY_TYPE.test(type) ? type : "application/octet-stream");
}

/** `undefined` for a charset that Node doesn't know. */
function textOf(bytes: Buffer, contentType: string): string | undefined {
  try {
    return new TextDecoder(/;\s*charset="?([\w.:-]+)/i.exec(contentType)?.[1]).decode(bytes);
  } catch {
    return undefined;
  }
}
