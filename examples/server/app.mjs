// A module for `toolbay serve`: tools, and a model for queued runs.

import { defineTool } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import { z } from "zod";

export const refund = defineTool({
  name: "refund",
  description: "Refund part or all of an order.",
  input: z.object({ order: z.string(), cents: z.number().int().positive() }),
  annotations: { destructive: true },
  needsApproval: ({ cents }) => cents > 10_000,
  execute: ({ order, cents }, ctx) => ({ order, cents, reference: ctx.idempotencyKey }),
});

// In an app: any AI SDK model, such as openai("gpt-5").
export const model = scriptedModel(({ results: [result] }) => {
  if (!result) return { calls: [{ name: "refund", arguments: { order: "A-1042", cents: 25_000 } }] };
  return result.isError ? "I'm sorry: the refund was not approved." : "Your refund is on its way.";
});
