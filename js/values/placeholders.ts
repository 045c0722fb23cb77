// What stands for a media part in a value's JSON, and the way back.

import { type Media, media } from "../define/media.js";

export function placeholderOf({ type, bytes }: Media): string {
  return `[${type}, ${bytes.byteLength} bytes, attached]`;
}

/**
 * Parses JSON, and puts each part, or the one at its index in `given`, in place of its placeholder. Parts that look alike
 * are taken in order.
 */
export function parseWithMedia(json: string, parts: readonly Media[], given = parts): unknown {
  const left = new Map<unknown, Media[]>();
  for (const [at, part] of parts.entries()) {
    const alike = left.get(placeholderOf(part)) ?? [];
    const { bytes, type } = given[at] ?? part;
    alike.push(media(bytes, type));
    left.set(placeholderOf(part), alike);
  }
  return JSON.parse(json, (_key, field: unknown) => {
    const alike = left.get(field);
    if (!alike) return field;
    return alike.length > 1 ? alike.shift() : alike[0];
  });
}
