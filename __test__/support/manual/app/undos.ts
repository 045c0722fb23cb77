const open = new Set<string>();

export const helpdesk = {
  open: async ({ title }: { title: string }, options: { idempotencyKey: string }) => ({
    id: open.add(options.idempotencyKey).size,
    title,
  }),
  closeIfOpen: async ({ request }: { request: string; ticket?: number }): Promise<boolean> => open.delete(request),
  countOpen: (): number => open.size,
};
