// What a step costs beside a plain call, and that a rewind costs what it undoes, whatever the size of the store.
//
//   node bench/transactions.mjs [--dir FOLDER]
//
// FOLDER picks the disk, and is the temporary folder by default. Rounds alternate, and each figure is their median.
// Every result is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createRuntime, defineTool } from "toolbay";
import { median, printRace, race } from "./measure.mjs";

const STORED_KEYS = [0, 10_000, 200_000];
const STEPS_UNDONE = [10, 100, 1000];
const ROUNDS = 5;
/** How much a rewind may slow from the emptiest store to the fullest, and for each step from 100 steps to 1,000. */
const MOST_GROWTH = 2;

const { values } = parseArgs({ options: { dir: { type: "string", default: tmpdir() } } });
const folder = mkdtempSync(join(values.dir, "toolbay-bench-"));
let files = 0;
const STORES = { memory: () => ({}), SQLite: () => ({ store: join(folder, `${files++}.db`) }) };

const input = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const FILL = 10_000;
const WORK = {
  nothing: () => {},
  put: (n, { store }) => store.put(`key-${n}`, n),
  async book(n, context) {
    await context.registerUndo("release", n);
    await context.store.put(`key-${n}`, "booked");
    await context.stageEffect("mail", n);
  },
  fill: (from, { store }) => Promise.all(Array.from({ length: FILL }, (_, n) => store.put(`key-${from + n}`, n))),
};

function open(options) {
  const counts = { undone: 0, sent: 0 };
  const tools = Object.entries(WORK).map(([name, work]) =>
    defineTool({ name, input, execute: async ({ n }, context) => void (await work(n, context)) }),
  );
  const handlers = { undo: { release: () => counts.undone++ }, effects: { mail: () => counts.sent++ } };
  return { runtime: createRuntime({ ...options, ...handlers, tools }), counts };
}

const call = (within, name, n = 0) => within.call({ name, arguments: { n } });

async function measureSteps(kind, options) {
  const { runtime, counts } = open(options);
  const read = (result) => result.status;
  const step = async (name) => {
    const transaction = await runtime.begin();
    return { run: () => call(transaction, name), read };
  };
  const whole = async () => {
    const transaction = await runtime.begin();
    await call(transaction, "book");
    return transaction.commit();
  };
  const contenders = {
    "a plain call": { run: () => call(runtime, "nothing"), read },
    "a step that does nothing": await step("nothing"),
    "a step with a put": await step("put"),
    "a step with an undo, a put and an effect": await step("book"),
    "a lone call with a put": { run: () => call(runtime, "put"), read },
    "begin, that step, commit and delivery": { run: whole, read: ({ delivered }) => delivered === 1 && "ok" },
  };
  printRace(`One at a time, on ${kind}`, await race(contenders, "ok"));
  assert.equal(counts.undone, 0);
  await runtime.close();
}

/** The time to undo `steps` steps that each have an undo, a put and an effect, in microseconds. */
async function timeRewind({ runtime, counts }, steps) {
  const transaction = await runtime.begin();
  for (let n = 0; n <= steps; n++) assert.equal((await call(transaction, "book", n)).status, "ok");
  counts.undone = 0;
  const start = performance.now();
  const report = await transaction.rewind(2);
  const time = (performance.now() - start) * 1000;
  assert.deepEqual([report, counts.undone], [{ nextStep: 2, undoErrors: [] }, steps]);
  await transaction.rollback();
  return time;
}

async function measureRewinds(kind, options) {
  const rows = [];
  for (const keys of STORED_KEYS) {
    const opened = open(options());
    for (let from = 0; from < keys; from += FILL) assert.equal((await call(opened.runtime, "fill", from)).status, "ok");
    rows.push({ keys, opened, times: STEPS_UNDONE.map(() => []) });
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const [column, steps] of STEPS_UNDONE.entries()) {
      for (const { opened, times } of rows) times[column].push(await timeRewind(opened, steps));
    }
  }
  await Promise.all(rows.map(({ opened }) => opened.runtime.close()));

  const line = (first, cells) => console.log(`  ${first.padEnd(16)}${cells.map((cell) => cell.padStart(14)).join("")}`);
  console.log(`\nA rewind on ${kind}`);
  line(
    "keys stored",
    STEPS_UNDONE.map((steps) => `${steps} steps`),
  );
  const medians = rows.map(({ times }) => times.map(median));
  for (const [row, keys] of STORED_KEYS.entries()) {
    line(
      keys.toLocaleString("en"),
      medians[row].map((time) => `${time.toFixed(0)} µs`),
    );
  }
  const [emptiest, fullest] = [medians[0], medians.at(-1)];
  const eachStep = (column) => fullest.at(column) / STEPS_UNDONE.at(column);
  check("the fullest store against the emptiest", fullest.at(-2) / emptiest.at(-2));
  check("each of 1,000 steps against each of 100", eachStep(-1) / eachStep(-2));
}

function check(what, ratio) {
  const isMet = ratio <= MOST_GROWTH;
  console.log(`  ${what}: ${ratio.toFixed(2)}x (target: at most ${MOST_GROWTH}x)${isMet ? "" : "  MISSED"}`);
  if (!isMet) process.exitCode = 1;
}

try {
  for (const [kind, options] of Object.entries(STORES)) await measureSteps(kind, options());
  for (const [kind, options] of Object.entries(STORES)) await measureRewinds(kind, options);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
