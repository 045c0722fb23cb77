const holders = new Map<string, string>();

export const venue = {
  async hold(seat: string, holder: string): Promise<void> {
    holders.set(seat, holder);
  },
  async release(seat: string, holder: string): Promise<void> {
    if (holders.get(seat) === holder) holders.delete(seat);
  },
};
