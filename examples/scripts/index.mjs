// Runs a model's script until it needs an approval, and leaves the rest to another process.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openShop, tenantId } from "./shop.mjs";

// What a model wrote for "Refund every order that is over a week late."
const code = `
  const orders = await tools.list_orders();
  const late = orders.filter((order) => order.daysLate > 7);
  const receipts = [];
  for (const { id, cents } of late) {
    receipts.push((await tools.refund({ order: id, cents })).receipt);
  }
  return { checked: orders.length, receipts };`;

const folder = mkdtempSync(join(tmpdir(), "scripts-"));
const store = join(folder, "shop.db");
try {
  console.log("First process:");
  const runtime = openShop(store);
  const script = await runtime.call({ name: "run_script", arguments: { code } }, { tenantId });
  console.log(`  the script is ${script.status}`);
  await runtime.close();

  execFileSync(process.execPath, [fileURLToPath(new URL("./supervisor.mjs", import.meta.url)), store, script.id], {
    stdio: "inherit",
  });
} finally {
  rmSync(folder, { recursive: true });
}
