// The two tools that most pages use.

import { defineTool } from "toolbay/define";

export const findOrder = defineTool({
  name: "find_order",
  description: "Find an order by its id.",
  input: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
  annotations: { readOnly: true },
  execute: () => ({ item: "Desk lamp", cents: 14_900 }),
});

export const refund = defineTool({
  name: "refund",
  description: "Refund an order.",
  input: {
    type: "object",
    properties: { order: { type: "string" }, cents: { type: "integer" } },
    required: ["order", "cents"],
  },
  needsApproval: ({ cents }) => cents > 10_000,
  execute: ({ order, cents }) => `Refunded ${cents} cents of ${order}.`,
});
