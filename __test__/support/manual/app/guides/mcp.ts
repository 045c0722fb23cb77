export const authenticate = async (headers: Headers) =>
  headers.has("authorization") ? { id: "user-7", team: "acme", conversation: "chat-7" } : undefined;
