import { describe, test } from "vitest";
import { withPostgres } from "../support/processes.js";
import { missing } from "../support/servers.js";
import { checkFreeze, checkKills, FREEZES } from "../support/transaction-crashes.js";

describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
  const { newStore } = withPostgres();

  test("after each of 100 kills, recovery leaves every transaction whole or absent", async ({ annotate }) => {
    await annotate(`Runs that hit each phase: ${JSON.stringify(await checkKills(newStore(), 100))}`);
  }, 600_000);

  test.each(FREEZES)(
    "an owner that was frozen %s, and recovered, does no harm when it wakes",
    (place, isWhole) => checkFreeze(newStore(), place, isWhole),
    180_000,
  );
});
