import { createRuntime, tool } from "toolbay";

export const payments = {
  refund: async (order: string, cents: number, options: { idempotencyKey: string }) => ({ order, cents, ...options }),
};

export const askSupervisor = async (question: string): Promise<boolean> => question.includes("refund");

const lose = tool({ name: "lose", run: (_, ctx) => ctx.finish({ status: "unknown", message: "The line dropped." }) });
const earlier = createRuntime({ tools: [lose], store: "agent.db", journal: "all" });
export const lostId = (await earlier.call({ name: "lose" })).id;
await earlier.close();
