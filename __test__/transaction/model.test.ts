import { test } from "vitest";
import { checkAgainstReference } from "../support/transaction-model.js";
import { STORES } from "../support/venue.js";

test.each([
  ["memory", 40],
  ["sqlite", 20],
] as const)(
  "random transactions on %s do what the reference does",
  (store, games) => checkAgainstReference(STORES[store](), games),
  240_000,
);
