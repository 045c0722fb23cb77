// Times contenders side by side. Their rounds are interleaved, so that a busy machine slows them alike.

import assert from "node:assert/strict";

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

/**
 * @typedef {object} Contender
 * @property {() => unknown} run One operation. If it gives a promise, that is awaited.
 * @property {(output: any) => unknown} [read] Picks what is compared with `expected` from its output.
 */

/**
 * Checks each contender's output, and gives its median time for one operation, in microseconds.
 * @template {string} Name
 * @param {Record<Name, Contender>} contenders
 * @param {{ expected: unknown, operations: number, rounds?: number }} options
 * @returns {Promise<Record<Name, number>>}
 */
export async function race(contenders, { expected, operations, rounds = 21 }) {
  const entries = Object.entries(contenders).map(([name, contender]) => ({
    name,
    contender,
    times: /** @type {number[]} */ ([]),
  }));
  const WARM_UP = 3;
  for (let round = -WARM_UP; round < rounds; round++) {
    for (const { name, contender, times } of entries) {
      const { run, read = (/** @type {unknown} */ output) => output } = contender;
      let output;
      const start = performance.now();
      for (let count = 0; count < operations; count++) {
        output = run();
        if (output instanceof Promise) output = await output;
      }
      if (round >= 0) times.push(((performance.now() - start) * 1000) / operations);
      assert.deepEqual(read(output), expected, `${name} gave a wrong output`);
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
export function printRace(title, times) {
  const [base = 1] = Object.values(times);
  console.log(`\n${title}`);
  for (const [name, time] of Object.entries(times)) {
    console.log(`  ${name.padEnd(44)}${time.toFixed(2).padStart(9)} µs ${(time / base).toFixed(2).padStart(7)}x`);
  }
}
