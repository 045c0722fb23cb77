import { setTimeout as sleep } from "node:timers/promises";

export const billing = {
  due: async (tenantId: string): Promise<string[]> => [`${tenantId}-1`],
  async send(_invoice: string, _options: { signal: AbortSignal }): Promise<void> {},
};

export const startExport = (options: { signal: AbortSignal }) => sleep(500, { orders: 3 }, options);

export const documents = { read: async (id: string): Promise<string> => `The text of ${id}.` };
