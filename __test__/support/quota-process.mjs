// Spends from one budget until it is refused. `quota/processes.test.ts` races several of these.
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createRuntime, defineTool } from "toolbay";

const { store, ledger, quotas, inFlight } = JSON.parse(process.argv[2]);
const input = { type: "object", properties: { cents: { type: "number" } }, required: ["cents"] };
const execute = ({ cents }) => appendFileSync(ledger, `${cents}\n`);
const runtime = createRuntime({ store, quotas, tools: [defineTool({ name: "pay", input, execute })] });
await runtime.ready();
process.send("ready");
await once(process, "message");

async function spend() {
  // The smallest amount comes last, so that it takes whatever is left.
  for (let most = 3; most > 0; ) {
    const cents = Math.ceil(Math.random() * most) / 10;
    const { status, error } = await runtime.call({ name: "pay", arguments: { cents } });
    if (error?.code === "quota_exceeded") most = Math.round(cents * 10) - 1;
    else if (status !== "ok") throw new Error(error.message);
  }
}
await Promise.all(Array.from({ length: inFlight }, spend));
await runtime.close();
process.disconnect();
