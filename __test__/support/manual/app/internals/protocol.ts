// Prints an exchange with a real handler, for the page's sample to be compared with.

import { defineTool } from "toolbay";
import { createToolHandler } from "toolbay/server";

const count = defineTool({
  name: "count",
  input: { type: "object", properties: { to: { type: "integer" } }, required: ["to"] },
  async execute({ to }, ctx) {
    await ctx.emit("progress", 1);
    return to;
  },
});

const body = JSON.stringify({
  ...{ type: "call", protocol: 1, id: "c1", idempotencyKey: "c1", tool: "count", input: { to: 2 }, options: {} },
  ...{ identity: { tenantId: "acme" }, trust: "trusted", approved: false, timeoutMs: 120_000 },
});
const headers = {
  "Content-Type": "application/vnd.toolbay.frames+jsonl",
  "Toolbay-Claim": encodeURIComponent(JSON.stringify({ name: "count", tenantId: "acme" })),
};
const handler = createToolHandler({ tools: [count], authorize: () => true });
const response = await handler(new Request("http://127.0.0.1/", { method: "POST", headers, body }));
console.log(`> ${body}\n${(await response.text()).replace(/^(?=.)/gm, "< ")}`);
