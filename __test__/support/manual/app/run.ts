// Runs a page's modules in order, in one process, and then ends whatever they left open.

import assert from "node:assert/strict";
import { checked } from "./stated.js";

const modules: { name: string; place: string; statements: number[] }[] = JSON.parse(process.argv[2]);

for (const { name, place, statements } of modules) {
  try {
    await import(`../${name}.js`);
    for (const line of statements) assert(checked.has(line), `Line ${line} states a value, and was never reached.`);
  } catch (error) {
    console.error(`${place}:`, error);
    process.exit(1);
  }
}
process.stdout.write("", () => process.exit(0));
