/** Runs a suite on each SQL store, with the means to change its rows behind the runtime's back. */
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { describe } from "vitest";
import { STORES } from "./booking.js";
import { withPostgres } from "./processes.js";
import { missing, program } from "./servers.js";

export interface SqlStore {
  readonly store: string;
  /** The table of undelivered effects. */
  readonly outbox: string;
  /** Runs one statement in another process, and gives the first column of its rows. */
  sql(statement: string): string[];
  /** These bytes, as a value for a column that holds what an app wrote. */
  bytes(text: string | Buffer): string;
}

const hex = (text: string | Buffer) => Buffer.from(text).toString("hex");
const lines = (command: string, ...args: string[]) =>
  execFileSync(command, args, { encoding: "utf8", stdio: "pipe" }).split("\n").filter(Boolean);
const SQLITE = `import sqlite3, sys
for row in sqlite3.connect(sys.argv[1], timeout=10, isolation_level=None).execute(sys.argv[2]): print(row[0])`;

export function onSqlStores(suite: (newStore: () => SqlStore) => void): void {
  describe.skipIf(missing("python"))("on SQLite", () =>
    suite(() => {
      const store = STORES.sqlite();
      const sql = (statement: string) => lines(program("python"), "-c", SQLITE, store, statement);
      return { store, outbox: "outbox", sql, bytes: (text) => `CAST(x'${hex(text)}' AS TEXT)` };
    }),
  );
  describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
    const { server, newStore } = withPostgres();
    suite(() => {
      const store = newStore();
      const path = `SET search_path = "${new URL(store).searchParams.get("schema")}"`;
      const psql = join(dirname(program("postgresql")), "psql");
      const sql = (statement: string) => lines(psql, "-XAtq", "-c", `${path}; ${statement}`, server().url);
      return { store, outbox: "effects", sql, bytes: (text) => `decode('${hex(text)}', 'hex')` };
    });
  });
}
