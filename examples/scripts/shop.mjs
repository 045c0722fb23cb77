// A shop's tools, and the runtime that both processes make of them.

import { createRuntime, defineTool } from "toolbay";
import { z } from "zod";

const orders = Array.from({ length: 200 }, (_, n) => ({
  id: `A-${1000 + n}`,
  cents: 2500 + n * 100,
  daysLate: n % 70 === 0 ? 9 : 0,
}));

const listOrders = defineTool({
  name: "list_orders",
  description: "Lists this month's orders.",
  output: z.array(z.object({ id: z.string(), cents: z.number(), daysLate: z.number() })),
  annotations: { readOnly: true },
  execute: () => orders,
});

const refund = defineTool({
  name: "refund",
  description: "Refunds an order.",
  input: z.object({ order: z.string(), cents: z.int().positive() }),
  needsApproval: ({ cents }) => cents > 10_000,
  execute({ order, cents }) {
    console.log(`  refunded ${cents} cents of ${order}`);
    return { receipt: `R-${order}` };
  },
});

export const tenantId = "lamp-shop";

/** @param {string} store */
export const openShop = (store) => createRuntime({ tools: [listOrders, refund], store, scripts: true });
