// What a script costs, beside Vercel's `run`, and how much less a model reads with one.
//
//   node bench/scripts.mjs [--dir FOLDER]
//
// FOLDER picks SQLite's disk. Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createRuntime, defineTool } from "toolbay";
import { z } from "zod";
import { median, printRace, race } from "./measure.mjs";
import { installPeers } from "./peers/install.mjs";

const { values } = parseArgs({ options: { dir: { type: "string", default: tmpdir() } } });
const RESUMES = 11;

const input = z.object({ n: z.number() });
const next = ({ n }) => n + 1;
const tools = [
  defineTool({ name: "read", input, annotations: { readOnly: true }, execute: next }),
  defineTool({ name: "write", input, execute: next }),
  defineTool({ name: "gated", input, needsApproval: true, execute: next }),
];
const inRow = (name, count) => `let n = 0; while (n < ${count}) n = await tools.${name}({ n });`;
const script = (runtime, code) => runtime.call({ name: "run_script", arguments: { code } });
const read = ({ value }) => value;
const ours = (runtime, code) => ({ run: () => script(runtime, code), read });

function report(target, figure, unit, isMet) {
  console.log(`  Target: ${target}: ${figure.toFixed(2)} ${unit}, ${isMet ? "met" : "MISSED"}`);
  if (!isMet) process.exitCode = 1;
}

async function measureRuns(memory, sqlite) {
  installPeers();
  const { run } = await import("./peers/run.mjs");
  const vercel = (source) => ({ run: () => run({ source, hostFunctions: { tools: { write: next } } }), read });

  const empty = await race({ Toolbay: ours(memory, "return 1;"), "Vercel's run": vercel("return 1;") }, 1);
  printRace("An empty script", empty);
  const [own, theirs] = Object.values(empty);
  report("under 1 ms", own / 1000, "ms", own < 1000);
  report("10x faster than run", theirs / own, "x", theirs / own >= 10);

  const [reads, writes] = ["read", "write"].map((name) => `${inRow(name, 100)} return n;`);
  const contenders = {
    "in memory": ours(memory, writes),
    "Vercel's run": vercel(writes),
    "in memory, readOnly": ours(memory, reads),
    "on SQLite, readOnly": ours(sqlite, reads),
    "on SQLite, each recorded before it starts": ours(sqlite, writes),
  };
  const times = await race(contenders, 100);
  printRace("100 calls in a row", times);
  const [inMemory, inRun, readInMemory, readOnSqlite] = Object.values(times);
  report("under 10 ms", inMemory / 1000, "ms", inMemory < 10_000);
  report("7x faster than run", inRun / inMemory, "x", inRun / inMemory >= 7);
  report("readOnly on SQLite at most 2x memory", readOnSqlite / readInMemory, "x", readOnSqlite <= 2 * readInMemory);
}

async function measureResuming(where, runtime) {
  const times = { 100: [], 1000: [] };
  for (let round = 0; round < RESUMES; round++) {
    for (const count of [100, 1000]) {
      const { id, waitingFor } = await script(runtime, `${inRow("read", count)} return tools.gated({ n });`);
      await runtime.approvals.approve(waitingFor[0]);
      const start = performance.now();
      const { value } = await runtime.resume(id);
      times[count].push(performance.now() - start);
      assert.equal(value, count + 1);
    }
  }
  const [few, many] = Object.values(times).map(median);
  printRace(`Resuming, ${where}`, { "after 100 calls": few, "after 1,000": many }, "ms");
  report("at most 12x", many / few, "x", many <= 12 * few);
}

/** Refunds the late ones among 200 orders. What is counted is the tools' definitions, and each result once. */
async function measureBytes() {
  const orders = Array.from({ length: 200 }, (_, n) => ({
    id: `A-${1000 + n}`,
    customer: { name: `Customer ${n}`, email: `customer${n}@example.com` },
    items: [{ sku: `SKU-${n % 17}`, quantity: 1 + (n % 3), cents: 1250 }],
    daysLate: n % 10 === 0 ? 9 : 0,
  }));
  const byId = z.object({ id: z.string() });
  const find = ({ id }) => orders.find((order) => order.id === id);
  const shop = [
    defineTool({
      name: "list_orders",
      description: "The ids of all orders.",
      execute: () => orders.map(({ id }) => id),
    }),
    defineTool({ name: "get_order", description: "One order.", input: byId, execute: find }),
    defineTool({ name: "refund", description: "Refunds one.", input: byId, execute: ({ id }) => ({ refunded: id }) }),
  ];
  async function bytesRead(options, job) {
    const runtime = createRuntime({ tools: shop, ...options });
    let bytes = Buffer.byteLength(JSON.stringify(runtime.provider("anthropic").tools));
    const refunded = await job(async (name, input) => {
      const { content, value } = await runtime.call({ name, arguments: input });
      bytes += Buffer.byteLength(content);
      return value;
    });
    assert.equal(refunded.length, 20);
    await runtime.close();
    return bytes;
  }
  const code = `const refunded = [];
    for (const id of await tools.list_orders())
      if ((await tools.get_order({ id })).daysLate > 7) refunded.push((await tools.refund({ id })).refunded);
    return refunded;`;
  const scripted = await bytesRead({ scripts: true }, (call) => call("run_script", { code }));
  const oneByOne = await bytesRead({}, async (call) => {
    const refunded = [];
    for (const id of await call("list_orders", {})) {
      if ((await call("get_order", { id })).daysLate > 7) refunded.push(await call("refund", { id }));
    }
    return refunded;
  });
  printRace(
    "What the model reads for a job over 200 orders",
    { "a script": scripted, "one call a turn": oneByOne },
    "B",
  );
  report("90% fewer", 100 - (100 * scripted) / oneByOne, "%", scripted <= oneByOne / 10);
}

const folder = mkdtempSync(join(values.dir, "toolbay-bench-"));
const [memory, sqlite] = [undefined, join(folder, "calls.db")].map((store) =>
  createRuntime({ tools, store, scripts: true, limits: { scriptCalls: 1001 } }),
);
try {
  await measureRuns(memory, sqlite);
  await measureResuming("in memory", memory);
  await measureResuming("on SQLite", sqlite);
  await measureBytes();
} finally {
  await Promise.all([memory.close(), sqlite.close()]);
  rmSync(folder, { recursive: true, force: true });
}
