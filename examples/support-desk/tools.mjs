// The tools of a shop's support agent. Try: npx --no toolbay list examples/support-desk/tools.mjs

import { component, defineTool, ToolError, tool } from "toolbay";
import { z } from "zod";

const orders = new Map([["A-1042", { id: "A-1042", item: "Desk lamp", cents: 14_900, status: "delivered" }]]);

export const findOrder = tool({
  name: "find_order",
  description: "Find an order by its id.",
  input: z.object({ id: z.string().describe("As in A-1042") }),
  annotations: { readOnly: true },
  run({ id }, ctx) {
    const order = orders.get(id);
    if (!order) throw ToolError.failed(`There is no order ${id}.`);
    return ctx.finish(order);
  },
});

// It reads what customers wrote, so it runs in a sandbox with nothing granted.
export const redact = tool({
  name: "redact",
  description: "Mask the card numbers and e-mail addresses in a text.",
  input: z.object({ text: z.string() }),
  implementation: component(new URL("./guest/redact.wasm", import.meta.url)),
});

export const refund = defineTool({
  name: "refund",
  description: "Refund part or all of an order.",
  input: z.object({ order: z.string(), cents: z.number().int().positive() }),
  annotations: { destructive: true },
  needsApproval: ({ cents }) => cents > 10_000,
  // A real one would hand `ctx.idempotencyKey` to its payment provider.
  execute: ({ order, cents }, ctx) => ({ order, refundedCents: cents, reference: ctx.idempotencyKey }),
});

export const ticketReport = defineTool({
  name: "ticket_report",
  description: "Every support ticket of a year.",
  input: z.object({ year: z.number().int() }),
  execute({ year }) {
    const topics = ["late delivery", "damaged on arrival", "wrong item", "billing question"];
    const tickets = Array.from({ length: 52_500 }, (_, index) => ({
      ticket: index + 1,
      opened: new Date(Date.UTC(year, 0, 1 + (index % 365))).toISOString().slice(0, 10),
      topic: topics[index % topics.length],
      hoursToClose: 1 + ((index * 7) % 72),
      solved: index % 9 !== 0,
    }));
    return { year, tickets };
  },
});
