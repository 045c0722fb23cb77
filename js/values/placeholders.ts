// What stands for a media part in a value's JSON, and the way back.

import { type Media, media } from "../define/media.js";

export function placeholderOf({ type, bytes }: Media): string {
  return `[${type}, ${bytes.byteLength} bytes, attached]`;
}

/** Parses JSON, and puts each part in place of its placeholder. Parts that look alike are taken in order. */
export function parseWithMedia(json: string, parts: readonly Media[]): unknown {
  const left = new Map<unknown, Media[]>();
  for (const part of parts) {
    const alike = left.get(placeholderOf(part)) ?? [];
    alike.push(media(part.bytes, part.type));
    left.set(placeholderOf(part), alike);
  }
  return JSON.parse(json, (_key, field: unknown) => {
    const alike = left.get(field);
    if (!alike) return field;
    return alike.length > 1 ? alike.shift() : alike[0];
  });
}
