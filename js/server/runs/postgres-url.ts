// Rewrites a store's URL for `pg`, which knows one host, no `sslmode=prefer` and none of the store's own parameters.

import { native } from "../../native/index.js";

/** The store's own parameters, which `pg` must not be given. */
const REPLACED = /^(schema|create|pool_size|pool_timeout|connect_timeout|statement_timeout|sslmode|sslrootcert)=/;

export interface Address {
  readonly url: string;
  /** For a server that has no TLS, where the store would do without it too. */
  readonly plainUrl: string | undefined;
}

/** The other fields are there for PostgreSQL only. */
function locateStore(store: string): {
  kind: string;
  schema: string;
  sslMode: string;
  rootCertificates: string | null;
} {
  return JSON.parse(native().engine.locateStore(store));
}

export function isPostgres(store: unknown): store is string {
  return typeof store === "string" && locateStore(store).kind === "postgres";
}

export function readStoreUrl(url: string): { schema: string; addresses: Address[] } {
  const { schema, sslMode, rootCertificates } = locateStore(url);
  const [, credentials = "", hosts = "", path = "", query = ""] =
    /^\w+:\/\/([^@/?]*@)?([^/?]*)([^?]*)\??(.*)$/s.exec(url.trim()) ?? [];
  const isOptional = sslMode === "prefer" || sslMode === "allow";
  const pairs = query.replaceAll("+", "%2B").split("&");
  const kept = pairs.filter((pair) => pair !== "" && !REPLACED.test(pair));
  if (rootCertificates) kept.push(`sslrootcert=${encodeURIComponent(rootCertificates)}`);
  const write = (host: string, sslmode: string): string =>
    `postgres://${credentials}${host}${path}?${[...kept, `sslmode=${sslmode}`, "uselibpqcompat=true"].join("&")}`;
  const addresses = hosts.split(",").map((host) => ({
    url: write(host, isOptional ? "require" : sslMode),
    plainUrl: isOptional ? write(host, "disable") : undefined,
  }));
  return { schema, addresses };
}
