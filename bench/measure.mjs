// Times contenders side by side. Their rounds are interleaved, so that a busy machine slows them alike.

import assert from "node:assert/strict";

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

/**
 * @typedef {object} Contender
 * @property {() => unknown} run One operation. If it gives a promise, that is awaited.
 * @property {(output: any) => unknown} [read] Picks what is compared with `expected` from its output.
 * @property {number} [count] How many operations `run` does, if it is not one.
 * @property {() => Promise<void>} [rest] Clears up after a round, untimed.
 */

const WARM_UP = 4;
const ROUNDS = 21;
const ROUND_MS = 40;

/**
 * Checks each contender's output, and gives its median time for one operation, in microseconds.
 * @template {string} Name
 * @param {Record<Name, Contender>} contenders
 * @param {unknown} expected
 * @returns {Promise<Record<Name, number>>}
 */
export async function race(contenders, expected) {
  const entries = Object.entries(contenders).map(([name, contender]) => ({ name, contender, runs: 1, times: [] }));
  for (let round = -WARM_UP; round < ROUNDS; round++) {
    for (const entry of entries) {
      const { run, read = (output) => output, count = 1, rest } = entry.contender;
      let output;
      const start = performance.now();
      for (let done = 0; done < entry.runs; done++) {
        output = run();
        if (output instanceof Promise) output = await output;
      }
      const ms = (performance.now() - start) / entry.runs;
      // Contenders differ a thousandfold, so each does as much as fills a round.
      entry.runs = Math.ceil(ROUND_MS / ms);
      if (round >= 0) entry.times.push((ms * 1000) / count);
      assert.deepEqual(read(output), expected, `${entry.name} gave a wrong output`);
      await rest?.();
    }
  }
  return /** @type {Record<Name, number>} */ (
    Object.fromEntries(entries.map(({ name, times }) => [name, median(times)]))
  );
}

/**
 * Prints each time, and its ratio to the first.
 * @param {string} title
 * @param {Record<string, number>} times
 */
export function printRace(title, times, unit = "µs") {
  const [base = 1] = Object.values(times);
  console.log(`\n${title}`);
  for (const [name, time] of Object.entries(times)) {
    console.log(`  ${name.padEnd(52)}${time.toFixed(2).padStart(9)} ${unit} ${(time / base).toFixed(2).padStart(7)}x`);
  }
}
