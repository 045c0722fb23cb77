// Values whose data has yet to be read or awaited, and which JSON would therefore lose.

import type { Readable } from "node:stream";
import { types } from "node:util";

export type Unread = "Response" | "Blob" | "stream" | "generator" | "async iterable" | "iterator" | "Promise";

type Members = Readonly<Record<string | symbol, unknown>>;

const ignore = (): void => {};

/** By tag, since another realm or a library has its own classes, and touching Node's `Response` loads all of `fetch`. */
export function unreadKind(value: object): Unread | undefined {
  const members = value as Members;
  const tag = members[Symbol.toStringTag];
  if (tag === "Response") return tag;
  if (tag === "Blob" || tag === "File") return "Blob";
  if (tag === "Generator" || tag === "AsyncGenerator") return "generator";
  if (typeof members[Symbol.asyncIterator] === "function") {
    if (typeof members.getReader === "function" || typeof members.pipe === "function") return "stream";
    // One with fields of its own, such as a page of a list, may be meant as data.
    return typeof members.next === "function" || Object.keys(value).length === 0 ? "generator" : "async iterable";
  }
  if (typeof members.then === "function") return "Promise";
  return typeof members.next === "function" && Symbol.iterator in value ? "iterator" : undefined;
}

/** What Toolbay reads when a handler gives it as its whole value. It is quick to say no, and never throws. */
export function sourceKind(value: unknown): "body" | "generator" | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  try {
    if ((value as Members)[Symbol.toStringTag] === undefined && !(Symbol.asyncIterator in value)) return undefined;
    const kind = unreadKind(value);
    if (kind === "generator") return kind;
    return kind === "Response" || kind === "Blob" || kind === "stream" ? "body" : undefined;
  } catch {
    return undefined;
  }
}

export function isNodeStream(value: unknown): value is Readable {
  return typeof (value as Members | null)?.pipe === "function" && typeof (value as Members).on === "function";
}

/** A promise or a Node stream that fails with nobody listening would end the process. */
export function ignoreFailure(value: object): void {
  if (types.isPromise(value)) Promise.prototype.then.call(value, undefined, ignore);
  else if (isNodeStream(value) && value.listenerCount("error") === 0) value.on("error", ignore);
}

/** Keeps a Node stream as it is while its reader loads. A child process drops the output that nobody waits for. */
export function holdStream(value: unknown): void {
  if (!isNodeStream(value)) return;
  value.on("error", ignore);
  if (!value.readableFlowing) value.on("readable", ignore);
}
