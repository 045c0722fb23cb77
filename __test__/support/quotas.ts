import { type CallOptions, defineTool, type Quota, type RuntimeOptions } from "toolbay";
import { z } from "zod";
import { open } from "./runtime.js";

export const DAY = 86_400_000;

/** 100 cents a user and day, over `pay` and `refund`. */
export const budget = (settings: Partial<Quota> = {}): Quota => ({
  name: "budget",
  tools: ["pay", "refund"],
  per: "user",
  max: 100,
  amount: "cents",
  windowMs: DAY,
  ...settings,
});

/** A runtime with `pay`, and `refund`, which needs approval. `paid` has the cents of each call that started. */
export function till(quotas: Quota[], { tools = [], ...options }: RuntimeOptions = {}) {
  const paid: unknown[] = [];
  const input = z.object({ cents: z.number().optional(), fails: z.boolean().optional() });
  const execute = ({ cents, fails }: z.infer<typeof input>) => {
    paid.push(cents);
    if (fails) throw new Error("The bank is closed.");
    return "Paid.";
  };
  const runtime = open({
    ...options,
    quotas,
    tools: [
      defineTool({ name: "pay", input, execute }),
      defineTool({ name: "refund", input, needsApproval: true, execute }),
      ...tools,
    ],
  });
  const call = (name: string) => (cents: unknown, caller?: CallOptions, callId?: string) =>
    runtime.call({ name, arguments: { cents }, callId }, caller);
  const used = async (caller?: CallOptions, name = "budget") => (await runtime.quotas.usage(name, caller)).used;
  return { runtime, paid, pay: call("pay"), refund: call("refund"), used };
}
