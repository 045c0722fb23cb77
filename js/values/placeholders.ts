// What stands for a media part in a value's JSON, and the way back. Scripts have a copy, in the core's `script/media.rs`.

import { type Media, media } from "../define/media.js";

/** Gives each of a value's parts its placeholder, in order. Those of one type and size are numbered from the second on. */
export function placeholders(): (part: Media) => string {
  const counts = new Map<string, number>();
  return ({ type, bytes }) => {
    const words = `${type}, ${bytes.byteLength} bytes, attached`;
    const count = (counts.get(words) ?? 0) + 1;
    counts.set(words, count);
    return count > 1 ? `[${words} #${count}]` : `[${words}]`;
  };
}

/** Parses JSON, and puts each part, or the one at its index in `given`, in place of its placeholder. */
export function parseWithMedia(json: string, parts: readonly Media[], given = parts): unknown {
  const [next, named] = [placeholders(), new Map<unknown, Media>()];
  for (const [at, part] of parts.entries()) {
    const { bytes, type } = given[at] ?? part;
    named.set(next(part), media(bytes, type));
  }
  return JSON.parse(json, (_key, field: unknown) => named.get(field) ?? field);
}
