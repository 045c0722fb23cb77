// Every request repeats a conversation's media, so in time there is more than a provider takes. The oldest is left out.

import { native } from "../native/index.js";
import type { ProviderName } from "./provider-types.js";

/** A media part of a request. */
export interface RequestFile {
  /** A data URL's own type wins over it. */
  readonly mediaType?: unknown;
  /** Base64, a data URL or bytes. Anything else is a link. */
  readonly data: unknown;
  /** Whether it may be left out. What the app or its user sent only takes up room. */
  readonly isRemovable: boolean;
}

/** Gives the line that must take a part's place, if any. */
export type StandIn = (file: RequestFile) => string | undefined;

/**
 * `rewrite` copies the messages, asking `standIn` of each media part in order. It is called once to list them, and
 * again if any must go.
 */
export function fitMedia<Messages>(
  messages: Messages,
  provider: ProviderName | undefined,
  rewrite: (standIn: StandIn) => Messages,
): Messages {
  const files: RequestFile[] = [];
  rewrite((file) => void files.push(file));
  const removable = files.filter(({ isRemovable }) => isRemovable).reverse();
  if (removable.length === 0) return messages;
  const reserved = files.filter(({ isRemovable }) => !isRemovable);
  const encoded = [...reserved, ...removable].map(inBase64);
  const [types, data] = [encoded.map(([type]) => type), encoded.map(([, base64]) => base64)];
  const lines = native().results.fitMedia(provider, types, data, reserved.length);
  if (lines.every((line) => line === null)) return messages;
  return rewrite(({ isRemovable }) => (isRemovable ? (lines.pop() ?? undefined) : undefined));
}

function inBase64({ mediaType, data }: RequestFile): [mediaType: string, base64: string] {
  const type = typeof mediaType === "string" ? mediaType : "image/*";
  if (data instanceof Uint8Array || data instanceof ArrayBuffer) {
    return [type, Buffer.from(data as Uint8Array).toString("base64")];
  }
  if (typeof data !== "string" || isLink(data)) return [type, ""];
  const header = /^data:([^;,]*)[^,]*,/.exec(data);
  return header ? [header[1] ?? type, data.slice(header[0].length)] : [type, data];
}

/** Whether a part's data is elsewhere. The provider fetches it, so nothing is known of it here. */
export function isLink(data: unknown): boolean {
  return typeof data !== "string" || /^(?!data:)[a-z][a-z\d+.-]{0,15}:/i.test(data);
}
