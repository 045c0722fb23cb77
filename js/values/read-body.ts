// Reads a Response, a Blob or a stream into a value. It is loaded by the first tool that returns one.

import type { IncomingMessage } from "node:http";
import { setImmediate as nextTick } from "node:timers/promises";
import type { Outcome } from "../define/context.js";
import { ToolbayError } from "../define/errors.js";
import { asBytes } from "../define/media.js";
import { textOrMedia } from "./bytes.js";
import { serialize } from "./serialize.js";
import { isNodeStream, unreadKind } from "./unread.js";

/** Each chunk takes memory and time, however small it is. */
const MAX_CHUNKS = 2 ** 20;
/** How much of a failed response's body goes into the error. */
const EXCERPT_BYTES = 2048;
/** How long a source that never waits may delay timers and signals. */
const SLICE_MS = 5;

export const JSON_TYPE = /^[^;]*[/+]json\s*(?:;|$)/i;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

const ignore = (): void => {};

interface Body {
  readonly stream: unknown;
  readonly contentType?: string | null | undefined;
  /** Present for an HTTP response that isn't a success. */
  readonly failure?: { readonly status: number; readonly text: string | undefined } | undefined;
}

/** Gives the value, or why it is refused. It throws what the stream does, and for an HTTP status that isn't a success. */
export async function readBody(source: object, signal: AbortSignal, maxBytes: number): Promise<Outcome> {
  const { stream, contentType, failure } = bodyOf(source);
  const isTaken = (source as Partial<Response>).bodyUsed === true || isBeingRead(stream);
  if (failure) {
    const read = stream && !isTaken ? await readChunks(stream, signal, EXCERPT_BYTES).catch(ignore) : undefined;
    const excerpt = joinBytes(read?.chunks ?? [])?.toString("utf8", 0, EXCERPT_BYTES);
    const line = `HTTP ${failure.status} ${failure.text ?? ""}`.trim();
    throw Object.assign(new Error(excerpt ? `${line}: ${excerpt}` : line), { status: failure.status });
  }
  if (isTaken) return refusal("invalid_output", "a body that something else has read, or is reading");
  if (!stream) return { status: "ok", value: undefined };

  const { chunks, isWhole } = await readChunks(stream, signal, maxBytes);
  if (!isWhole) {
    return refusal("limit_exceeded", `a body over limits.resultBytes (${maxBytes} bytes, in ${MAX_CHUNKS} chunks)`);
  }
  if (!contentType && chunks.every((chunk) => typeof chunk === "string"))
    return { status: "ok", value: chunks.join("") };
  const bytes = joinBytes(chunks);
  return { status: "ok", value: bytes ? decode(bytes, contentType ?? "") : chunks };
}

/** Gives a function to await between steps, which now and then yields to the event loop. */
export function timeSlices(): () => Promise<void> | undefined {
  let ends = performance.now() + SLICE_MS;
  const pause = async (): Promise<void> => {
    await nextTick();
    ends = performance.now() + SLICE_MS;
  };
  return () => (performance.now() < ends ? undefined : pause());
}

function refusal(code: string, what: string): Outcome {
  return { status: "error", error: new ToolbayError(code, `The tool ran, but its result is ${what}.`) };
}

function bodyOf(source: object): Body {
  const kind = unreadKind(source);
  if (kind === "Blob") return { stream: (source as Blob).stream(), contentType: (source as Blob).type };
  if (kind === "Response") {
    const { body, headers, ok, status, statusText: text } = source as Response;
    return { stream: body, contentType: headers.get("content-type"), failure: ok ? undefined : { status, text } };
  }
  const { statusCode: status, statusMessage: text, headers } = source as Partial<IncomingMessage>;
  if (typeof status !== "number") return { stream: source };
  return {
    stream: source,
    // Unlike `fetch`, node:http leaves a compressed body as it is.
    contentType: headers?.["content-encoding"] ? undefined : headers?.["content-type"],
    failure: status >= 200 && status < 300 ? undefined : { status, text },
  };
}

function isBeingRead(stream: unknown): boolean {
  if (!isNodeStream(stream)) return (stream as ReadableStream | null)?.locked === true;
  return stream.readableFlowing === true || (stream.readableEnded && stream.readableDidRead);
}

/** Reads to the end or just past the limit, and closes the stream. It throws once the signal has fired. */
async function readChunks(stream: unknown, signal: AbortSignal, maxBytes: number) {
  const { read, close } = readerOf(stream);
  const pause = timeSlices();
  const chunks: unknown[] = [];
  signal.addEventListener("abort", close);
  try {
    for (let bytes = 0; bytes <= maxBytes && chunks.length <= MAX_CHUNKS; await pause()) {
      signal.throwIfAborted();
      const { done, value } = await read();
      signal.throwIfAborted();
      if (done) return { chunks, isWhole: true };
      chunks.push(value);
      bytes += sizeOf(value, maxBytes);
    }
    return { chunks, isWhole: false };
  } finally {
    signal.removeEventListener("abort", close);
    close();
  }
}

function readerOf(stream: unknown): { read(): Promise<{ done?: boolean; value?: unknown }>; close(): void } {
  if (isNodeStream(stream)) {
    const iterator = stream[Symbol.asyncIterator]();
    return { read: () => iterator.next(), close: () => void stream.destroy() };
  }
  const reader = (stream as ReadableStream).getReader();
  return { read: () => reader.read(), close: () => void reader.cancel().catch(ignore) };
}

function isBytes(chunk: unknown): chunk is Uint8Array | ArrayBuffer {
  return ArrayBuffer.isView(chunk) || chunk instanceof ArrayBuffer;
}

function sizeOf(chunk: unknown, maxBytes: number): number {
  if (typeof chunk === "string") return Buffer.byteLength(chunk);
  if (isBytes(chunk)) return chunk.byteLength;
  const { json = "", omittedBytes } = serialize(chunk, maxBytes);
  return json.length + omittedBytes;
}

/** `undefined` for a stream of objects. */
function joinBytes(chunks: readonly unknown[]): Buffer | undefined {
  if (!chunks.every((chunk) => typeof chunk === "string" || isBytes(chunk))) return undefined;
  return Buffer.concat(
    chunks.map((chunk) => (typeof chunk === "string" ? Buffer.from(chunk) : asBytes(chunk, "read"))),
  );
}

function decode(bytes: Buffer, contentType: string): unknown {
  const body = textOrMedia(bytes, contentType);
  return typeof body === "string" && JSON_TYPE.test(contentType) ? parse(body) : body;
}

/** An integer that JavaScript would round, such as an id, becomes a string. Text that isn't JSON after all stays text. */
function parse(text: string): unknown {
  const keepDigits = (token: string): string =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  try {
    const value: unknown = JSON.parse(text);
    return /\d{16}/.test(text) ? JSON.parse(text.replace(STRING_OR_NUMBER, keepDigits)) : value;
  } catch {
    return text;
  }
}
