// A shop whose refunds wait for approval, for scripts to work on.

import { defineTool, type RuntimeOptions } from "toolbay";
import { z } from "zod";
import { open } from "./runtime.js";

/** Waits for two refunds side by side, and then for a third. */
export const REFUND_ALL = `
  const [first, second, third] = await tools.list_orders({});
  const refund = (order) => tools.refund({ order }).catch((error) => error.status);
  const both = await Promise.all([refund(first), refund(second)]);
  return [...both, await refund(third)].join();`;
export const REFUND_ONE = `await tools.list_orders({}); return "Sent: " + await tools.refund({ order: "a" });`;

export const runScript = (code: string) => ({ name: "run_script", arguments: { code } });

export function shop(options: RuntimeOptions = {}) {
  const ran: string[] = [];
  const tools = [
    defineTool({
      name: "list_orders",
      input: z.object({}),
      execute() {
        ran.push("list");
        return ["a", "b", "c"];
      },
    }),
    defineTool({
      name: "refund",
      input: z.object({ order: z.string() }),
      needsApproval: true,
      async execute({ order }, ctx) {
        ran.push(order);
        await ctx.emit("progress", order);
        return `refunded ${order}`;
      },
    }),
  ];
  const runtime = open({ scripts: true, ...options, tools: [...tools, ...(options.tools ?? [])] });
  const waiting = () => runtime.approvals.list({ allTenants: true });
  async function approveAll(): Promise<void> {
    for (const { id } of await waiting()) await runtime.approvals.approve(id, { allTenants: true });
  }
  return { runtime, ran, waiting, approveAll };
}
