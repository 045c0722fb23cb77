import { join } from "node:path";
import { describe } from "vitest";
import { withPostgres } from "./processes.js";
import { scratchFolder } from "./runtime.js";
import { missing } from "./servers.js";

/** Declares tests once for each kind of store. `store` gives a new, empty one. */
export function onEveryStore(declare: (store: () => string | undefined) => void) {
  describe("in memory", () => declare(() => undefined));
  describe("on SQLite", () => declare(() => join(scratchFolder(), "calls.db")));
  describe.skipIf(missing("postgresql"))("on PostgreSQL", () => declare(withPostgres().newStore));
}
