// Randomness that repeats: SHA-256 of the script's secret seed and a counter.

import { engine } from "./engine.js";

const SEED_BYTES = 16;
const message = new Uint8Array(SEED_BYTES + Uint32Array.BYTES_PER_ELEMENT);
const counter = new Uint32Array(message.buffer, SEED_BYTES);
let seed = "";
let unused = new Uint32Array(0);
let used = 0;

export function setSeed(hex: string): void {
  seed = hex;
}

function nextWord(): number {
  if (used === unused.length) {
    message.set(Uint8Array.fromHex(seed));
    counter[0] = (counter[0] as number) + 1;
    unused = new Uint32Array((engine.digest("SHA-256", message) as Uint8Array<ArrayBuffer>).buffer);
    used = 0;
  }
  return unused[used++] as number;
}

export function random(): number {
  return ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
}

export function randomBytes(length: number): Uint8Array {
  return new Uint8Array(Uint32Array.from({ length: Math.ceil(length / 4) }, nextWord).buffer, 0, length);
}
