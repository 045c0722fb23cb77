// Reads a store's URL for `pg`, which knows one host, no `sslmode=prefer` and none of the store's own parameters.

/** The store has checked them already. */
const REPLACED = /^(schema|create|pool_size|pool_timeout|connect_timeout|statement_timeout|sslmode|sslrootcert)=/;

export interface Address {
  readonly url: string;
  /** For a server that has no TLS, where the store would do without it too. */
  readonly plainUrl: string | undefined;
}

export function readStoreUrl(url: string): { schema: string; addresses: Address[] } {
  const [, credentials = "", hosts = "", path = "", query = ""] =
    /^\w+:\/\/([^@/?]*@)?([^/?]*)([^?]*)\??(.*)$/s.exec(url.trim()) ?? [];
  const escaped = query.replaceAll("+", "%2B");
  const get = (name: string): string | undefined => new URLSearchParams(escaped).getAll(name).at(-1);
  const roots = get("sslrootcert") ?? process.env.PGSSLROOTCERT;
  const mode = get("sslmode") || process.env.PGSSLMODE || (roots === "system" ? "verify-full" : "prefer");
  const isOptional = mode === "prefer" || mode === "allow";
  const kept = escaped.split("&").filter((pair) => pair !== "" && !REPLACED.test(pair));
  if (roots && roots !== "system") kept.push(`sslrootcert=${encodeURIComponent(roots)}`);
  const write = (host: string, sslmode: string): string =>
    `postgres://${credentials}${host}${path}?${[...kept, `sslmode=${sslmode}`, "uselibpqcompat=true"].join("&")}`;
  const addresses = hosts.split(",").map((host) => ({
    url: write(host, isOptional ? "require" : mode),
    plainUrl: isOptional ? write(host, "disable") : undefined,
  }));
  return { schema: get("schema") ?? "toolbay", addresses };
}
