// What people and models look things up by: a list's filters and cursor, text in a call's arguments, and a search for tools.

import assert from "node:assert/strict";
import { createRuntime, defineTool } from "toolbay";
import { createApiHandler } from "toolbay/server";
import { parseExactly, stringifyExactly } from "../../js/shared/exact-json.ts";
import { textsIn, valuesIn } from "./invariants.mjs";

process.removeAllListeners("warning");

const input = { type: "object", additionalProperties: true };
const holding = (description) => defineTool({ name: "hold", description, input, needsApproval: true, execute() {} });

export async function fuzz(bytes) {
  const texts = textsIn(bytes).filter((text) => text && text.length <= 1000);
  const runtime = createRuntime({ tools: [holding(texts.join(" "))], search: true });
  const api = createApiHandler(runtime, { limits: { requestsPerSecond: 1e6 } });
  const { key } = await api.keys.create({ scopes: ["approve"] });
  async function list(query) {
    const url = `http://127.0.0.1/v1/calls?${new URLSearchParams(query)}`;
    const answer = await api.fetch(new Request(url, { headers: { authorization: `Bearer ${key}` } }));
    const body = await answer.json();
    assert.ok([200, 400].includes(answer.status), JSON.stringify(body));
    return body;
  }

  for (const text of texts.slice(bytes.length % 8).filter((_, index) => index % 8 === 0)) {
    const { id } = await runtime.call({ name: "hold", arguments: { text } });
    assert.ok(
      (await runtime.calls.list({ text })).calls.some((call) => call.id === id),
      JSON.stringify(text),
    );
    const { status, error } = await runtime.call({ name: "find_tools", arguments: { query: text } });
    assert.ok(status === "ok" || error.code === "invalid_input", error?.message);
  }

  const { cursor = "" } = await list({ limit: 1 });
  const changed = Buffer.from(cursor, "base64url");
  changed.fill(bytes.length % 256, bytes.length % (changed.length + 1));
  await list({ cursor: changed.toString("base64url") });

  for (const line of `${bytes}`.slice(0, 4000).split("\n")) {
    for (const value of valuesIn(line)) {
      assert.equal(JSON.stringify(JSON.parse(stringifyExactly(parseExactly(line)))), JSON.stringify(value));
      await list(
        Object.entries(value ?? {}).map(([name, it]) => [name, typeof it === "string" ? it : JSON.stringify(it)]),
      );
    }
  }
  await api.close();
  await runtime.close();
}
