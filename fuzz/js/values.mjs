// A value crosses the protocol unchanged. The input is its JSON, in which "b…" stands for bytes and "m…" for media.

import assert from "node:assert/strict";
import { encodeFrame, parseRunnerFrame } from "../../js/environments/remote/protocol/frames.ts";
import { readOutcome, writeOutcome } from "../../js/environments/remote/protocol/values.ts";
import { media } from "../../js/index.ts";
import { assertUnpolluted, linesOf } from "./invariants.mjs";

function revive(_, value) {
  // JSON has neither infinity nor a negative zero.
  if (typeof value === "number") return Number.isFinite(value) ? value + 0 : 0;
  if (typeof value !== "string") return value;
  if (value.startsWith("b")) return Buffer.from(value.slice(1));
  return value.startsWith("m") ? media(Buffer.from(value), "image/png") : value;
}

export function fuzz(bytes) {
  const text = bytes.toString();
  // By design, what nests very deeply is cut, and a lone surrogate is replaced.
  if (text.split(/[[{]/).length > 100 || /\\ud[89a-f]/i.test(text)) return;
  let value;
  try {
    value = JSON.parse(text, revive);
  } catch {
    return;
  }
  const lines = linesOf(encodeFrame({ type: "finish", outcome: writeOutcome({ status: "ok", value }) }));
  assert.equal(lines.length, 1);
  assert.deepEqual(readOutcome(parseRunnerFrame(lines[0]).outcome), { status: "ok", value });
  assertUnpolluted();
}
