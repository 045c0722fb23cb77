export const queue = {
  add: async (name: string, input: unknown, { key }: { key: string }) => ({
    result: async (_options: { signal: AbortSignal }): Promise<string> => JSON.stringify({ name, input, key }),
  }),
};
