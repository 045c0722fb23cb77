const holders = new Map<string, string>();

export const venue = {
  async hold(seat: string, holder: string): Promise<void> {
    holders.set(seat, holder);
  },
  async release(seat: string, holder: string): Promise<void> {
    if (holders.get(seat) === holder) holders.delete(seat);
  },
};

const open = new Set<string>();

export const helpdesk = {
  open: async ({ title }: { title: string }, options: { idempotencyKey: string }) => ({
    id: open.add(options.idempotencyKey).size,
    title,
  }),
  closeIfOpen: async ({ request }: { request: string; ticket?: number }): Promise<boolean> => open.delete(request),
  countOpen: (): number => open.size,
};
