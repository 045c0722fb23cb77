// Where a store's URL leads, as settings for `pg`. The core reads the URL, since `pg` would read it in another way.

import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { userInfo } from "node:os";
import type { ConnectionOptions } from "node:tls";
import { native } from "../../native/index.js";

/** `toolbay_store::Database`. */
export interface Database {
  readonly servers: readonly Server[];
  readonly user: string | null;
  readonly password: string | null;
  readonly name: string | null;
  readonly options: string | null;
  readonly schema: string;
  readonly sslMode: string;
  readonly directTls: boolean;
  readonly rootCertificates: string | null;
  readonly identity: readonly [certificate: string, key: string] | null;
}

interface Server {
  readonly host: string;
  readonly address: string;
  readonly port: number;
}

export interface ClientSettings {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly database: string;
  readonly password: string;
  readonly options: string;
  readonly ssl: ConnectionOptions | false;
  readonly sslnegotiation: "direct" | "postgres";
}

export function databaseOf(url: string): Database {
  return JSON.parse(native().engine.locateStore(url)).database;
}

export function isPostgres(store: unknown): store is string {
  return typeof store === "string" && JSON.parse(native().engine.locateStore(store)).kind === "postgres";
}

/** Each is spelt out, or `pg` would take it from a `PG*` variable. It still reads `PGOPTIONS` if there are no options. */
export async function clientSettings(database: Database, server: Server): Promise<ClientSettings> {
  const user = database.user ?? userInfo().username;
  return {
    host: server.address,
    port: server.port,
    user,
    database: database.name ?? user,
    password: database.password ?? "",
    options: database.options ?? "",
    ssl: database.sslMode !== "disable" && (await tlsOptions(database, server)),
    sslnegotiation: database.directTls ? "direct" : "postgres",
  };
}

async function tlsOptions(database: Database, { host }: Server): Promise<ConnectionOptions> {
  const { sslMode, rootCertificates, identity } = database;
  const files = [rootCertificates, identity?.[0], identity?.[1]];
  const [ca, cert, key] = await Promise.all(files.map((file) => (file ? readFile(file) : undefined)));
  const checksName = sslMode === "verify-full";
  return {
    ca,
    cert,
    key,
    host,
    rejectUnauthorized: checksName || ca !== undefined,
    ...(!isIP(host) && { servername: host }),
    ...(!checksName && { checkServerIdentity: () => undefined }),
  };
}
