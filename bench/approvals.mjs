// What durability costs: whole approval cycles beside bare SQLite commits, and ungated calls with and without a store.
//
//   node bench/approvals.mjs [--dir FOLDER]
//
// FOLDER picks the disk, and is the temporary folder by default. Rounds alternate, and each figure is their median.
// Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import Database from "libsql";
import { createRuntime, defineTool } from "toolbay";

const ROUNDS = 5;
const IN_FLIGHT = 64;
const CYCLES = 5000;
const UNGATED_ROUNDS = 30;

const { values } = parseArgs({ options: { dir: { type: "string", default: tmpdir() } } });
const folder = mkdtempSync(join(values.dir, "toolbay-bench-"));
let files = 0;
const newFile = () => join(folder, `${files++}.db`);

const input = {
  type: "object",
  properties: { order: { type: "integer" }, cents: { type: "integer" } },
  required: ["order", "cents"],
};

const median = (figures) => figures.toSorted((a, b) => a - b)[figures.length >> 1];

async function rate(count, inFlight, work) {
  let next = 0;
  const loop = async () => {
    while (next < count) await work(next++);
  };
  const start = performance.now();
  await Promise.all(Array.from({ length: inFlight }, loop));
  return (count * 1000) / (performance.now() - start);
}

/** One small row a commit, synced as the store syncs. */
async function bareCommits() {
  const db = new Database(newFile());
  db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE calls (id INTEGER PRIMARY KEY, input)");
  const insert = db.prepare("INSERT INTO calls (input) VALUES (?)");
  const perSecond = await rate(CYCLES, 1, (order) => insert.run(JSON.stringify({ order, cents: 500 })));
  assert.equal(db.prepare("SELECT count(*) AS rows FROM calls").get().rows, CYCLES);
  db.close();
  return perSecond;
}

/** Park, approve, resume, result: four writes, each on disk before it is answered. */
async function cycles(count, inFlight) {
  const starts = new Uint8Array(count);
  const execute = ({ order }) => ({ order, starts: ++starts[order] });
  const tools = [defineTool({ name: "refund", description: "Pays back.", input, needsApproval: true, execute })];
  const store = newFile();
  const runtime = createRuntime({ tools, store });
  await runtime.ready();
  const ids = [];
  const perSecond = await rate(count, inFlight, async (order) => {
    const request = { name: "refund", arguments: `{"order":${order},"cents":500}`, callId: `call_${order}` };
    const { id, status } = await runtime.call(request, { tenantId: "acme", sessionId: `session_${order}` });
    assert.equal(status, "pending");
    await runtime.approvals.approve(id, { by: "operator" });
    assert.equal((await runtime.resume(id)).value.order, order);
    ids[order] = id;
  });
  await runtime.close();

  const reopened = createRuntime({ store });
  await rate(count, IN_FLIGHT, async (order) => {
    assert.deepEqual((await reopened.get(ids[order])).value, { order, starts: 1 });
  });
  await reopened.close();
  assert.ok(starts.every((times) => times === 1));
  return perSecond;
}

/** The two runtimes alternate often, so that both meet the same noise. */
async function ungated() {
  const tools = [defineTool({ name: "look_up", description: "Reads.", input, execute: ({ order }) => order })];
  const store = newFile();
  const sides = [undefined, store].map((store) => ({ runtime: createRuntime({ tools, store }), rates: [] }));
  for (let round = 0; round < UNGATED_ROUNDS; round++) {
    for (const { runtime, rates } of round % 2 ? sides : sides.toReversed()) {
      const call = async (order) => {
        const request = { name: "look_up", arguments: `{"order":${order},"cents":500}` };
        assert.equal((await runtime.call(request, { tenantId: "acme", sessionId: "session" })).value, order);
      };
      rates.push(await rate(1000, 1, call));
    }
  }
  for (const { runtime } of sides) await runtime.close();
  assert.ok(!existsSync(store));
  const [withoutStore, withStore] = sides.map(({ rates }) => median(rates));
  return { withoutStore, withStore };
}

const rounds = [];
try {
  // The first round only warms up.
  for (let round = 0; round <= ROUNDS; round++) {
    const figures = {
      bare: await bareCommits(),
      batched: await cycles(CYCLES, IN_FLIGHT),
      serial: await cycles(CYCLES / 10, 1),
      ...(await ungated()),
    };
    if (round > 0) rounds.push(figures);
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}

console.log("\nApprovals on SQLite\n");
console.log("| Figure | Measured | Target |\n|---|---|---|");
function report(figure, pick, unit, atLeast) {
  const value = median(rounds.map(pick));
  const verdict = atLeast === undefined ? "" : `at least ${atLeast}${unit}: ${value >= atLeast ? "met" : "MISSED"}`;
  console.log(`| ${figure} | ${Number(value.toPrecision(3))}${unit} | ${verdict} |`);
  if (value < atLeast) process.exitCode = 1;
}
report("Bare single-row SQLite commits", ({ bare }) => bare, "/s");
report("Approval cycles, one at a time", ({ serial }) => serial, "/s");
report(`Approval cycles, ${IN_FLIGHT} in flight`, ({ batched }) => batched, "/s");
report("The same, against bare commits", ({ batched, bare }) => batched / bare, "x", 0.5);
report("Ungated calls without a store", ({ withoutStore }) => withoutStore, "/s");
report("Ungated calls with a store", ({ withStore }) => withStore, "/s");
report("The same, against no store", ({ withStore, withoutStore }) => withStore / withoutStore, "x", 0.9);
