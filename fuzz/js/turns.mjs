// A model's turn, for each provider: its shape, the markup around a name, and the amount that a quota reads.

import assert from "node:assert/strict";
import { createRuntime, defineTool } from "toolbay";
import { assertUnpolluted, valuesIn } from "./invariants.mjs";

const MAX = 1000;
const input = { type: "object", properties: { cents: { type: "number" } }, required: ["cents"] };
const quotas = [{ name: "budget", tools: ["refund"], per: "all", amount: "cents", max: MAX }];

export async function fuzz(bytes) {
  let refunded = 0;
  const refund = defineTool({ name: "refund", input, execute: ({ cents }) => (refunded += Math.abs(cents)) });
  const runtime = createRuntime({ tools: [refund], quotas, search: true });
  for (const turn of valuesIn(bytes)) {
    for (const name of ["openai-chat", "openai-responses", "anthropic", "gemini", "mcp"]) {
      const answer = await runtime
        .provider(name)
        .respond(turn)
        .catch((error) => assert.equal(error.name, "ToolbayError", error));
      for (const { content } of answer?.results ?? []) assert.ok(content.isWellFormed() && content.length < 10_000);
    }
  }
  assert.ok(refunded <= MAX, `${refunded}`);
  await runtime.close();
  assertUnpolluted();
}
