import { setTimeout as sleep } from "node:timers/promises";
import { defineTool } from "toolbay";

export const billing = {
  due: async (tenantId: string): Promise<string[]> => [`${tenantId}-1`],
  async send(_invoice: string, _options: { signal: AbortSignal }): Promise<void> {},
};

export const startExport = (options: { signal: AbortSignal }) => sleep(500, { orders: 3 }, options);

export const documents = { read: async (id: string): Promise<string> => `The text of ${id}.` };

export const addUser = defineTool({
  name: "add_user",
  input: { type: "object", properties: { email: { type: "string" } }, required: ["email"] },
  execute({ email }) {
    // The fields that `pg` gives such an error.
    throw Object.assign(new Error('duplicate key value violates unique constraint "users_email_key"'), {
      code: "23505",
      detail: `Key (email)=(${email}) already exists.`,
    });
  },
});

export const depot = { isKeyRevoked: false };

export const catalogue = {
  find: async (query: string, { region, limit }: { region: string; limit: number }) => [{ query, region, limit }],
};

export const drawChart = async (): Promise<Uint8Array> => new Uint8Array([0x89, 0x50, 0x4e, 0x47]);
