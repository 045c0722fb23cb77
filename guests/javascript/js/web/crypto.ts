// `crypto` and `Math.random`.

import { loading } from "../loading.js";
import { defineGlobals, native } from "../native.js";
import { bytesOf } from "./text.js";

const MOST_RANDOM_BYTES = 65_536;

function randomBytes(length: number): Uint8Array {
  loading.drewRandomness = true;
  return native.randomBytes(length);
}

export function getRandomValues<T extends ArrayBufferView>(array: T): T {
  if (!ArrayBuffer.isView(array) || !/^(Big)?(Int|Uint)/.test(Reflect.get(array, Symbol.toStringTag) as string)) {
    throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
  }
  if (array.byteLength > MOST_RANDOM_BYTES) {
    throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
  }
  bytesOf(array).set(randomBytes(array.byteLength));
  return array;
}

export function randomUUID(): string {
  const bytes = randomBytes(16);
  bytes[6] = ((bytes[6] as number) & 0x0f) | 0x40;
  bytes[8] = ((bytes[8] as number) & 0x3f) | 0x80;
  return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

export const subtle = {
  async digest(algorithm: string | { name: string }, data: unknown): Promise<ArrayBufferLike> {
    const name = `${typeof algorithm === "object" ? algorithm.name : algorithm}`;
    const digest = native.digest(name.toUpperCase().toWellFormed(), bytesOf(data));
    if (digest === undefined) throw new DOMException("Unrecognized algorithm name", "NotSupportedError");
    return digest.buffer;
  },
};

export const webcrypto = { getRandomValues, randomUUID, subtle };

Math.random = function random() {
  loading.drewRandomness = true;
  return native.random();
};

defineGlobals({ crypto: webcrypto });
