// `Buffer`. The library converts text a byte at a time, and lacks base64url, so the engine does the common encodings.

import { Buffer as Library } from "buffer/index.js";
import { defineGlobals, native } from "../native.js";
import { encodeUtf8 } from "../web/text.js";

export const Buffer = Library as unknown as BufferConstructor;

/** As lenient as Node: either alphabet, anything else skipped, and padding optional. */
function decodeBase64(text: string): Uint8Array {
  const [unpadded = ""] = text.split("=", 1);
  const digits = unpadded
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .replace(/[^A-Za-z0-9+/]+/g, "");
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

const TO_BYTES = new Map([
  ["utf8", encodeUtf8],
  ["base64", decodeBase64],
  ["base64url", decodeBase64],
]);

const TO_TEXT = new Map<string, (bytes: Uint8Array) => string>([
  ["utf8", native.decodeUtf8],
  ["hex", (bytes) => bytes.toHex()],
  ["base64", (bytes) => bytes.toBase64()],
  ["base64url", (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true })],
]);

const nameOf = (encoding: unknown): string => `${encoding || "utf8"}`.toLowerCase().replace("-", "");

/** The same memory, as a `Buffer`. */
export const asBuffer = (bytes: Uint8Array): Buffer => Object.setPrototypeOf(bytes, Buffer.prototype);

const { from, byteLength, isEncoding } = Buffer;
const { toString: libraryToString } = Buffer.prototype as Buffer;

Object.assign(Buffer, {
  from(value: unknown, ...rest: unknown[]): Buffer {
    const convert = typeof value === "string" && TO_BYTES.get(nameOf(rest[0]));
    return convert ? asBuffer(convert(value)) : Reflect.apply(from, Buffer, [value, ...rest]);
  },
  byteLength(value: string | Uint8Array, encoding?: BufferEncoding): number {
    const convert = typeof value === "string" && TO_BYTES.get(nameOf(encoding));
    return convert ? convert(value).length : byteLength(value, encoding);
  },
  isEncoding: (encoding: string) => encoding === "base64url" || isEncoding(encoding),
});

Object.assign(Buffer.prototype, {
  toString(this: Buffer, encoding?: BufferEncoding, start = 0, end = this.length): string {
    const convert = TO_TEXT.get(nameOf(encoding));
    if (convert === undefined) return libraryToString.call(this, encoding, start, end);
    return convert(this.subarray(Math.max(start, 0), Math.max(end, 0)));
  },
  [Symbol.for("nodejs.util.inspect.custom")]: Reflect.get(Buffer.prototype, "inspect"),
});

defineGlobals({ Buffer });
