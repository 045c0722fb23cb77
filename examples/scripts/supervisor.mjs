// The second process, which could run days later. It has only the store, and the script's id.

import { openShop, tenantId } from "./shop.mjs";

const [store = "", scriptId = ""] = process.argv.slice(2);
const runtime = openShop(store);

console.log("Second process:");
for (const { id, name, input } of await runtime.approvals.list({ tenantId })) {
  console.log(`  a supervisor approves ${name} ${JSON.stringify(input)}`);
  await runtime.approvals.approve(id, { tenantId, by: "supervisor" });
}
const { status, content } = await runtime.resume(scriptId, { tenantId });
console.log(`  the script is ${status}, and the model reads ${content}`);
await runtime.close();
