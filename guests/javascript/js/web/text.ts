// `TextEncoder` and `TextDecoder`, over the engine's encoding_rs.

import { defineGlobals, native } from "../native.js";

export const encodeUtf8 = (text: string): Uint8Array => native.encodeUtf8(text.toWellFormed());

/** A plain view of a buffer's or a view's bytes. */
export function bytesOf(data: unknown): Uint8Array {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer || data instanceof SharedArrayBuffer) return new Uint8Array(data);
  throw new TypeError("Expected an ArrayBuffer, a typed array or a DataView.");
}

class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text: unknown = ""): Uint8Array {
    return encodeUtf8(`${text}`);
  }

  encodeInto(text: string, into: Uint8Array): { read: number; written: number } {
    const bytes = encodeUtf8(`${text}`.slice(0, into.length + 1));
    let written = Math.min(bytes.length, into.length);
    // Only whole characters are written.
    while (((bytes[written] ?? 0) & 0xc0) === 0x80) written--;
    const fitting = bytes.subarray(0, written);
    into.set(fitting);
    return { read: native.decodeUtf8(fitting).length, written };
  }
}

class TextDecoder {
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #stream: ReturnType<typeof native.decoder> | undefined;

  constructor(label = "utf-8", options?: { fatal?: boolean; ignoreBOM?: boolean }) {
    const name = native.encodingName(`${label}`.toWellFormed());
    if (name === undefined) throw new RangeError(`The "${label}" encoding is not supported`);
    this.encoding = name.toLowerCase();
    this.fatal = Boolean(options?.fatal);
    this.ignoreBOM = Boolean(options?.ignoreBOM);
  }

  decode(data: unknown = new Uint8Array(), options?: { stream?: boolean }): string {
    const decode = this.#stream ?? native.decoder(this.encoding, this.fatal, this.ignoreBOM);
    this.#stream = options?.stream ? decode : undefined;
    const text = decode(bytesOf(data), !options?.stream);
    if (text === undefined) throw new TypeError(`The encoded data was not valid for encoding ${this.encoding}`);
    return text;
  }
}

class TextDecoderStream {
  readonly readable: ReadableStream<string>;
  readonly writable: WritableStream;

  constructor(...given: ConstructorParameters<typeof TextDecoder>) {
    const decoder = new TextDecoder(...given);
    const pass = (text: string, to: TransformStreamDefaultController<string>) => (text ? to.enqueue(text) : undefined);
    ({ readable: this.readable, writable: this.writable } = new TransformStream({
      transform: (chunk, controller) => pass(decoder.decode(chunk, { stream: true }), controller),
      flush: (controller) => pass(decoder.decode(), controller),
    }));
  }
}

defineGlobals({ TextEncoder, TextDecoder, TextDecoderStream });
