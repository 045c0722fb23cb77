import { test } from "vitest";
import { STORES } from "../support/booking.js";
import { checkFreeze, checkKills, FREEZES } from "../support/transaction-crashes.js";

test("after each of 200 kills, recovery leaves every transaction whole or absent", async ({ annotate }) => {
  await annotate(`Runs that hit each phase: ${JSON.stringify(await checkKills(STORES.sqlite()))}`);
}, 600_000);

test.skipIf(process.platform === "win32").each(FREEZES)(
  "an owner that was frozen %s, and recovered, does no harm when it wakes",
  (place, isWhole) => checkFreeze(STORES.sqlite(), place, isWhole),
  180_000,
);
