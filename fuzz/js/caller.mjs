// A hostile caller: each line of the input is the body of a request to `createToolHandler`, made with no network.

import assert from "node:assert/strict";
import { parseRunnerFrame } from "../../js/environments/remote/protocol/frames.ts";
import { CHANNEL_HEADER, CLAIM_HEADER, writeClaim } from "../../js/environments/remote/protocol/http.ts";
import { tool } from "../../js/index.ts";
import { createToolHandler } from "../../js/server/tool-handler/index.ts";
import { assertUnpolluted, linesOf } from "./invariants.mjs";

const echo = tool({
  name: "echo",
  input: { type: "object" },
  options: { type: "object" },
  async run(input, context) {
    await context.emit("input", input);
    await context.finish(input.ask ? await context.model({ messages: [input] }) : input);
  },
});
const handle = createToolHandler({ tools: [echo], authorize: () => true });

/** An honest claim, so that the frame gets past that check. */
function claimFor(line) {
  try {
    const { tool, identity } = JSON.parse(line);
    return writeClaim({ ...identity, name: tool });
  } catch {
    return writeClaim({ name: "echo" });
  }
}

async function check(response) {
  assert.ok([200, 204, 400, 404, 413].includes(response.status), `${response.status}`);
  if (response.status === 204) return;
  const types = linesOf(Buffer.from(await response.arrayBuffer())).map((line) => parseRunnerFrame(line).type);
  const ending = types.findIndex((type) => type === "finish" || type === "threw");
  assert.ok(ending >= 0 && ending === types.length - 1, `${types}`);
}

export async function fuzz(bytes) {
  const [opening, ...replies] = linesOf(bytes);
  if (opening === undefined) return;
  const headers = { [CLAIM_HEADER]: claimFor(opening) };
  const connection = new AbortController();
  const post = (body) =>
    handle(new Request("http://localhost/", { method: "POST", headers, body, signal: connection.signal }));
  const responses = [await post(opening)];
  headers[CHANNEL_HEADER] = responses[0].headers.get(CHANNEL_HEADER) ?? "";
  for (const reply of [...replies.slice(0, 4), undefined]) {
    for (let tick = 0; tick < 4; tick++) await new Promise(setImmediate);
    if (reply) responses.push(await post(reply));
  }
  connection.abort();
  await Promise.all(responses.map(check));
  assertUnpolluted();
}
