import { test } from "vitest";
import { STORES } from "../support/booking.js";
import { checkAgainstReference } from "../support/transaction-model.js";

test.each([
  ["memory", 40],
  ["sqlite", 20],
] as const)(
  "random transactions on %s do what the reference does",
  (store, games) => checkAgainstReference(STORES[store](), games),
  240_000,
);
