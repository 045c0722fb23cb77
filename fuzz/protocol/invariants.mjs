// What the protocol's targets share.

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
