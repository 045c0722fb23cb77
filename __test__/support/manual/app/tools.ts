export const catalogue = {
  find: async (query: string, { region, limit }: { region: string; limit: number }) => [{ query, region, limit }],
};
