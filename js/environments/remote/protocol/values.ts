// How outcomes, their bytes and their errors are written into frames, and read back.

import { types } from "node:util";
import { held, MEDIA, TOOL_ERROR } from "../../../define/brand.js";
import type { Outcome } from "../../../define/context.js";
import { ToolbayError } from "../../../define/errors.js";
import { isObject } from "../../../define/fields.js";
import { type Media, media } from "../../../define/media.js";
import { asEnvelope } from "../../../runtime/bridge/report.js";
import { serialize } from "../../../values/serialize.js";
import { describeThrown, isInternal, type Thrown } from "../../../values/thrown.js";
import { MAX_FRAME_BYTES, ProtocolError, tooLarge } from "./frames.js";

type Path = readonly (string | number)[];

/** Bytes that belong at a path of the value. With a type, they are media. */
export interface Attachment {
  readonly path: Path;
  readonly type?: string | undefined;
  readonly base64: string;
}

export interface WireError extends Thrown {
  /** Whether the model must learn nothing of it. */
  readonly internal?: boolean | undefined;
  readonly stack?: string | undefined;
}

export type WireOutcome =
  | { readonly status: "ok"; readonly value?: unknown; readonly attachments?: readonly Attachment[] }
  | { readonly status: "error"; readonly error: WireError }
  | { readonly status: "timeout" | "cancelled" }
  | { readonly status: "unknown"; readonly message: string };

const MAX_CAUSES = 8;

/** What a handler gave to `finish` or `emitResult`: a value, or an envelope. */
export function writeOutcome(given: unknown): WireOutcome {
  const outcome: Outcome = isEnvelope(given) ? given : { status: "ok", value: given };
  if (outcome.status === "ok") return { status: "ok", ...writeValue(outcome.value) };
  if (outcome.status === "error") return { status: "error", error: writeError(outcome.error) };
  if (outcome.status === "unknown") return { status: "unknown", message: describeThrown(outcome.message).message };
  return { status: outcome.status };
}

export function isEnvelope(given: unknown): given is Outcome {
  return asEnvelope(given) !== undefined;
}

/** The value as a runtime would write it, with the bytes that this leaves out. */
export function writeValue(value: unknown): { value: unknown; attachments?: Attachment[] } {
  const { json, exact, oversized, media: parts, omittedBytes } = serialize(value, MAX_FRAME_BYTES);
  if (oversized) throw tooLarge();
  if (exact || json === undefined) return { value };
  const copy: unknown = JSON.parse(json);
  // An empty buffer adds nothing to `omittedBytes`.
  if (parts.length === 0 && omittedBytes === 0 && !json.includes('"[0 bytes]"')) return { value: copy };
  const found: Found[] = [];
  attach(copy, value, [], found);
  // One buffer may be in many places, and is sent for each.
  if (found.reduce((sum, { bytes }) => sum + bytes.length, 0) > MAX_FRAME_BYTES) throw tooLarge();
  return {
    value: copy,
    attachments: found.map(({ bytes, ...place }) => ({ ...place, base64: bytes.toString("base64") })),
  };
}

/** The data of an event, which carries no bytes. */
export function writeEvent(data: unknown): unknown {
  const { json = "null", oversized, unread } = serialize(data, MAX_FRAME_BYTES);
  if (oversized) throw tooLarge();
  if (unread) throw new ToolbayError("invalid_argument", `The event holds ${unread}. Read or await it first.`);
  return JSON.parse(json);
}

type Found = Omit<Attachment, "base64"> & { readonly bytes: Buffer };

/** Walks the written copy, whose size and depth are bounded, beside the value that it came from. */
function attach(copy: unknown, value: unknown, path: (string | number)[], found: Found[]): void {
  if (typeof value !== "object" || value === null) return;
  const part = held(value, MEDIA) === true ? (value as Media) : undefined;
  const bytes = part?.bytes ?? (types.isAnyArrayBuffer(value) ? new Uint8Array(value) : value);
  if (types.isUint8Array(bytes) || types.isDataView(bytes)) {
    found.push({
      path: [...path],
      type: part?.type,
      bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
    });
    return;
  }
  if (typeof copy !== "object" || copy === null) return;
  try {
    const fields = fieldsOf(value, Array.isArray(copy));
    for (const [key, field] of Array.isArray(copy) ? copy.entries() : Object.entries(copy)) {
      path.push(key);
      attach(field, fields[key], path, found);
      path.pop();
    }
  } catch {
    // The copy says already that this part is unreadable.
  }
}

function fieldsOf(value: object, asList: boolean): Record<string | number, unknown> {
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON();
  if (!types.isMap(value) && !types.isSet(value)) return value as Record<string, unknown>;
  return asList ? { ...[...value] } : Object.fromEntries(value as Map<string, unknown>);
}

export function writeError(thrown: unknown): WireError {
  const stack = types.isNativeError(thrown) && typeof thrown.stack === "string" ? thrown.stack : undefined;
  return { ...describeThrown(thrown), internal: isInternal(thrown) || undefined, stack };
}

/** An envelope for `context.finish`, so that a value is never unwrapped twice. */
export function readOutcome(outcome: WireOutcome): Outcome {
  if (outcome.status === "error") return { status: "error", error: readError(outcome.error) };
  if (outcome.status === "unknown") return { status: "unknown", message: outcome.message };
  if (outcome.status !== "ok") return { status: outcome.status };
  return { status: "ok", value: readValue(outcome.value, outcome.attachments) };
}

export function readValue(value: unknown, attachments: readonly Attachment[] | undefined): unknown {
  const root = { value };
  try {
    // Every place is found before any is filled, so that no path leads into another attachment.
    const placed = (attachments ?? []).map(({ path, type, base64 }) => {
      if (typeof base64 !== "string" || !Array.isArray(path)) throw new TypeError("not an attachment");
      const bytes = Buffer.from(base64, "base64");
      return { ...locate(root, ["value", ...path]), value: type === undefined ? bytes : media(bytes, type) };
    });
    for (const { holder, key, value } of placed) Object.defineProperty(holder, key, { value });
  } catch {
    throw new ProtocolError("an attachment is malformed");
  }
  return root.value;
}

/** Follows only fields that the JSON has, so that no path leads to a prototype or to an array's length. */
function locate(root: object, path: Path): { holder: unknown; key: string | number } {
  let holder: unknown;
  let field: unknown = root;
  for (const key of path) {
    holder = field;
    const isField = typeof holder === "object" && Object.getOwnPropertyDescriptor(holder, key)?.enumerable;
    if (typeof key === "object" || !isField) throw new TypeError("no such path");
    field = (holder as Record<string | number, unknown>)[key];
  }
  return { holder, key: path.at(-1) as string | number };
}

export function readError({ name, message, properties, cause, internal, stack }: WireError, causes = 0): Error {
  const hasCause = isObject(cause) && causes < MAX_CAUSES;
  const error = new Error(
    typeof message === "string" ? message : "",
    hasCause ? { cause: readError(cause, causes + 1) } : {},
  );
  const define = (key: PropertyKey, value: unknown, enumerable: boolean): Error =>
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  for (const [key, value] of Object.entries(isObject(properties) ? properties : {})) {
    if (!Object.hasOwn(error, key) && !(key in Object.prototype)) define(key, value, true);
  }
  if (typeof name === "string") define("name", name, false);
  define("stack", typeof stack === "string" ? stack : `${error.name}: ${error.message}`, false);
  if (internal === true) define(TOOL_ERROR, "internal", false);
  return error;
}
