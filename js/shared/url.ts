/** `undefined` unless it is an http or https URL. */
export function parseHttpUrl(given: unknown): URL | undefined {
  const url = URL.canParse(String(given)) ? new URL(String(given)) : undefined;
  return url && /^https?:$/.test(url.protocol) ? url : undefined;
}

export const hasLogin = ({ username, password }: URL): boolean => username !== "" || password !== "";
