// What the targets share.

import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import { Lines, ProtocolError } from "../../js/environments/remote/protocol/frames.ts";

/** The lines in some bytes, which must be the same wherever the chunks end. Bytes that aren't UTF-8 must be refused. */
export function linesOf(bytes) {
  if (!isUtf8(bytes)) {
    assert.throws(() => [...new Lines().take(Buffer.concat([bytes, Buffer.from("\n")]))], ProtocolError);
    return [];
  }
  const lines = new Lines();
  const whole = [...new Lines().take(bytes)];
  const pieces = [];
  for (let start = 0, end; start < bytes.length; start = end) {
    end = start + 1 + (bytes[start] % 16);
    pieces.push(...lines.take(bytes.subarray(start, end)));
  }
  assert.deepEqual(pieces, whole);
  return whole;
}

const PROTOTYPES = [Object, Array, Error, Function, Buffer].map(({ prototype }) => prototype);
const snapshot = () => PROTOTYPES.map((prototype) => Reflect.ownKeys(prototype).length).join();
const pristine = snapshot();

export function assertUnpolluted() {
  assert.equal(snapshot(), pristine, "a prototype has changed");
}

/** Each line that is JSON. */
export function valuesIn(bytes) {
  return `${bytes}`.split("\n").flatMap((line) => {
    try {
      return [JSON.parse(line)];
    } catch {
      return [];
    }
  });
}

/** Texts made of an input's strings and keys: each alone, and each spliced into the one before. */
export function textsIn(bytes) {
  const strings = (`${bytes}`.slice(0, 4000).match(/"(?:[^"\\\n]|\\["\\nt]|\\u[0-9a-f]{4})*"/g) ?? []).flatMap(
    valuesIn,
  );
  const spliced = strings.slice(1).map((text, index) => {
    const [before, cut] = [strings[index], bytes.length * (index + 1)];
    return before.slice(0, cut % (before.length + 1)) + text.slice((cut >> 2) % (text.length + 1));
  });
  return [...strings, ...spliced].filter((text) => text.isWellFormed());
}
