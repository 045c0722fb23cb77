export const tokenFor = async (server: string, userId: string | undefined) => `${server}-${userId ?? "app"}`;
