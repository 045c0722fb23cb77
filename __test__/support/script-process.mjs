// Takes scripts to their ends, deciding their calls, until it is killed. See `scripts/crashes.test.ts`.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineTool } from "toolbay";

const { store, ledger, jobs, leaseMs } = JSON.parse(process.argv[2]);

/** The ledger is the outside world: what is written there has happened, whatever becomes of this process. */
const note = (what, fields) => appendFileSync(ledger, `${JSON.stringify({ what, ...fields })}\n`);
const pause = () => sleep(Math.random() * 4);

const CODE = `
  let total = 0;
  for (const n of await tools.list({})) total += await tools.pay({ key: "loop " + n, value: n });
  const refunds = await Promise.all(["a", "b", "refused"].map((key) => tools.refund({ key, value: key }).catch((error) => error.status)));
  const winner = await Promise.race(["x", "y"].map((key) => tools.pay({ key, value: key })));
  const drawn = [winner, Math.random(), Date.now(), await tools.draw({})].join();
  await tools.pay({ key: "drawn", value: drawn });
  await tools.forbidden({ key: "forbidden" }).catch(() => {});
  return { total, refunds, drawn, last: await tools.refund({ key: "last", value: 7 }) };`;

const input = { type: "object", additionalProperties: true };
const reading = (name, read) =>
  defineTool({ name, annotations: { readOnly: true }, execute: () => pause().then(read) });
const writing = (name) =>
  defineTool({
    name,
    input,
    needsApproval: name === "refund",
    async execute({ key, value }, { sessionId: job }) {
      await pause();
      note("effect", { job, key, value });
      await pause();
      return value;
    },
  });

const runtime = createRuntime({
  tools: [
    reading("list", () => [1, 2, 3]),
    reading("draw", Math.random),
    ...["pay", "refund", "forbidden"].map(writing),
  ],
  store,
  scripts: true,
  limits: { leaseMs },
  onToolCall: ({ name }) => (name === "forbidden" ? { action: "deny" } : undefined),
});
runtime.on("tool_result", () => process.connected && process.send("at work"));

async function decide({ id, input: { key } }) {
  const deciding =
    key === "refused" ? runtime.approvals.deny(id) : runtime.approvals.approve(id, { resume: Math.random() < 0.5 });
  await deciding.catch((error) => {
    if (error.code !== "already_decided") throw error;
  });
}

async function finish(job) {
  // A call with the same id joins the script that an earlier process began.
  let result = await runtime.call({ name: "run_script", arguments: { code: CODE }, callId: job }, { sessionId: job });
  for (;;) {
    const needsOperator = result.status === "unknown" && result.waitingFor;
    // It is `running` if this process was so slow that it lost its claim to the other.
    if (needsOperator || !["pending", "running", "unknown"].includes(result.status)) break;
    await Promise.all((await runtime.approvals.list({ sessionId: job })).map(decide));
    result = await runtime.resume(result.id);
  }
  note(result.status === "unknown" ? "unknown" : "ended", { job, result });
}

await runtime.ready();
await Promise.all(jobs.map(finish));
await runtime.close();
process.disconnect();
