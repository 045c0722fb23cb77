// A support agent in a stored session: it looks an order up, pauses for a refund's approval, and goes on.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineSkill, defineTool } from "toolbay";
import { Agent } from "toolbay/agent";
import { z } from "zod";
import { chooseModel } from "./model.mjs";

const orders = new Map([["A-1001", { item: "Desk lamp", cents: 14_900, status: "delivered" }]]);

const findOrder = defineTool({
  name: "find_order",
  description: "Finds an order by its number.",
  input: z.object({ order: z.string() }),
  execute: ({ order }) => orders.get(order) ?? "There is no such order.",
});

const refund = defineTool({
  name: "refund",
  description: "Refunds an order.",
  input: z.object({ order: z.string(), cents: z.number().int().positive() }),
  needsApproval: ({ cents }) => cents > 10_000,
  execute: ({ order, cents }) => ({ order, refundedCents: cents }),
});

const returns = defineSkill({
  name: "returns",
  systemPrompt: "Look an order up first. Refund a broken item in full, without asking the customer anything.",
  toolNames: ["find_order", "refund"],
});

const folder = mkdtempSync(join(tmpdir(), "agent-"));
const agent = new Agent({
  model: await chooseModel(new URL("./recording.json", import.meta.url)),
  system: "You work at a lamp shop's support desk. Be brief.",
  tools: [findOrder, refund],
  skills: [returns],
  store: join(folder, "agent.db"),
  approval: "pause",
});
agent.on("tool_result", ({ name, content }) => console.log(`  [${name}: ${content}]`));

try {
  const tenantId = "lamp-shop";
  const session = await agent.sessions.create({ tenantId, skills: ["returns"] });
  const complaint = "My order A-1001 arrived broken.";
  console.log(`Customer: ${complaint}`);
  let result = await session.send(complaint);

  // Any process with the store could do the rest, days later.
  while (result.stopReason === "approval") {
    for (const { id, name, input } of await agent.runtime.approvals.list({ tenantId })) {
      console.log(`  [paused until a supervisor approves ${name} ${JSON.stringify(input)}]`);
      await agent.runtime.approvals.approve(id, { tenantId, by: "supervisor" });
    }
    result = await (await agent.sessions.get(session.id, { tenantId })).resume();
  }
  console.log(`Agent: ${result.text}`);
} finally {
  await agent.close();
  rmSync(folder, { recursive: true });
}
