// A hostile runner: the input is all that it answers to a call of a real runtime.

import assert from "node:assert/strict";
import { encodeFrame, ProtocolError, parseRunnerFrame } from "../../js/environments/remote/protocol/frames.ts";
import { RemoteCall, refusalIn } from "../../js/environments/remote/protocol/remote-call.ts";
import { createRuntime, tool } from "../../js/index.ts";
import { assertUnpolluted, linesOf } from "./invariants.mjs";

/** Does what `httpEnv` and `nodeEnv` do with their bytes. They end the call for any throw, but we expect only one kind. */
function run(_, context) {
  const { lines, thrown } = context.locals;
  const remote = new RemoteCall(context);
  try {
    for (const line of lines) receive(parseRunnerFrame(line), remote);
  } catch (error) {
    if (!(error instanceof ProtocolError)) thrown.push(error);
  }
  remote.lose("The runner gave no outcome.");
  return remote.handled;
}

function receive(frame, remote) {
  if (!frame) return;
  refusalIn(frame);
  remote.receive(frame, encodeFrame);
}

const env = { name: "hostile", open: () => ({ run }) };
const runtime = createRuntime({ tools: [tool({ name: "remote", run() {} })({ env })], limits: { keepCalls: 10 } });

export async function fuzz(bytes) {
  const locals = { lines: linesOf(bytes), thrown: [] };
  const first = await runtime.call({ name: "remote" }, { locals });
  const { status, content, error } = first.status === "running" ? await runtime.wait(first.id) : first;
  if (locals.thrown.length > 0) throw locals.thrown[0];
  assert.ok(["ok", "error", "timeout", "cancelled", "unknown"].includes(status), status);
  assert.equal(error === undefined, status === "ok");
  assert.ok(content.isWellFormed() && Buffer.byteLength(content) <= 10 * 1024);
  // Nothing that a runner says may be blown up into a result of another order of size.
  assert.ok(bytes.length > 4096 || first.artifact === undefined, content);
  assertUnpolluted();
}
