// Whether time and memory grow in proportion to size. Each case runs in a fresh process, so that its peak is its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { createRuntime, defineTool } from "toolbay";
import { median } from "./measure.mjs";

const MIB = 2 ** 20;
const row = { type: "object", properties: { id: { type: "integer" }, note: { type: "string" } }, required: ["id"] };
const count = defineTool({
  name: "count",
  input: { type: "object", properties: { rows: { type: "array", items: row } }, required: ["rows"] },
  execute: ({ rows }) => rows.length,
});

/**
 * About `bytes` of rows, as JSON text.
 * @param {number} bytes
 * @param {number | string} id
 */
function rows(bytes, id) {
  const one = JSON.stringify({ id, note: "a note of a line or so, as tickets and orders have" });
  const length = Math.floor((bytes - 16) / (one.length + 1));
  return { length, text: Buffer.from(`{"rows":[${`${one},`.repeat(length - 1)}${one}]}`).toString() };
}

/**
 * @param {number | string} id
 * @returns {(bytes: number) => Promise<() => Promise<void>>}
 */
const argumentsCase = (id) => async (bytes) => {
  const { length, text } = rows(bytes, id);
  const runtime = createRuntime({ tools: [count] });
  return async () => assert.equal((await runtime.call({ name: "count", arguments: text })).value, length);
};

/** @param {number} bytes */
function reportCase(bytes) {
  const { text } = rows(bytes, 7);
  const value = JSON.parse(text);
  return { text, runtime: createRuntime({ tools: [defineTool({ name: "report", execute: () => value })] }) };
}

/** @type {Record<string, { bytes: number, prepare: (bytes: number) => Promise<() => Promise<void>> }>} */
const CASES = {
  "valid arguments": { bytes: 16 * MIB, prepare: argumentsCase(7) },
  "arguments with every row repaired": { bytes: 16 * MIB, prepare: argumentsCase("7") },
  "a result, summarised and stored": {
    bytes: 100e6,
    async prepare(bytes) {
      const { text, runtime } = reportCase(bytes);
      return async () => assert.equal((await runtime.call({ name: "report" })).artifact?.bytes, text.length);
    },
  },
  "a result, read back page by page": {
    bytes: 100e6,
    async prepare(bytes) {
      const { text, runtime } = reportCase(bytes);
      const { id } = await runtime.call({ name: "report" });
      return async () => {
        for (let offset = 0; ; ) {
          const { value } = await runtime.call({ name: "read_result", arguments: { id, offset } });
          const page = /** @type {{ text: string, nextOffset: number | null }} */ (value);
          assert.ok(text.startsWith(page.text, offset));
          if (page.nextOffset === null) return assert.equal(offset + page.text.length, text.length);
          offset = page.nextOffset;
        }
      };
    },
  },
};

const [name, size] = process.argv.slice(2);
if (name) {
  const work = await CASES[name]?.prepare(Number(size));
  globalThis.gc?.();
  const before = process.memoryUsage.rss();
  const peakBefore = process.resourceUsage().maxRSS;
  const start = performance.now();
  await work?.();
  const ms = performance.now() - start;
  // The high-water mark only tells of this work if the work raised it.
  const peak = process.resourceUsage().maxRSS;
  console.log(JSON.stringify({ ms, mib: peak > peakBefore ? (peak * 1024 - before) / MIB : null }));
} else {
  console.log("\nTime and added memory, at a tenth of the size and at the whole");
  for (const [each, { bytes }] of Object.entries(CASES)) {
    const measured = [bytes / 10, bytes].map((size) => {
      const args = ["--expose-gc", fileURLToPath(import.meta.url), each, String(size)];
      const runs = Array.from({ length: 3 }, () =>
        JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" })),
      );
      return {
        size,
        ms: median(runs.map((run) => run.ms)),
        mib: runs.every((run) => run.mib !== null) ? median(runs.map((run) => run.mib)) : null,
      };
    });
    const cells = measured.map(
      ({ size, ms, mib }) =>
        `${(size / 1e6).toFixed(1).padStart(6)} MB: ${ms.toFixed(0).padStart(5)} ms ${(mib?.toFixed(0) ?? "-").padStart(4)} MiB`,
    );
    console.log(
      `  ${each.padEnd(36)}${cells.join("   ")}   ${((measured[1]?.ms ?? 0) / (measured[0]?.ms ?? 1)).toFixed(1)}x the time`,
    );
  }
}
