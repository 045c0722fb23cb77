import { tool } from "toolbay";
import { z } from "zod";

export const refund = tool({
  name: "refund",
  input: z.object({ order: z.string(), cents: z.int() }),
  execute: ({ order, cents }) => `Refunded ${cents} cents of ${order}.`,
});

export const accounts = {
  byToken: async (header: string | null) => (header === "Bearer billing-token" ? { tenants: ["acme"] } : undefined),
};

export const queue = {
  add: async (name: string, input: unknown, { key }: { key: string }) => ({
    result: async (_options: { signal: AbortSignal }): Promise<string> => JSON.stringify({ name, input, key }),
  }),
};
