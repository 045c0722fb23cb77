// What a process pays before its first results: import, define 200 JSON Schema tools, and call each once.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { median, printRace } from "./measure.mjs";

const TOOLS = Array.from({ length: 200 }, (_, n) => ({
  name: `search_${n}`,
  description: `Searches collection ${n}.`,
  input: {
    type: "object",
    properties: {
      query: { type: "string", minLength: 1, description: `Words to find in collection ${n}.` },
      limit: { type: "integer", minimum: 1, maximum: 100 + n },
      order: { enum: ["newest", "oldest", "best"] },
      tags: { type: "array", items: { type: "string" }, maxItems: 10 },
      filter: { type: "object", properties: { [`field_${n}`]: { type: "string" }, open: { type: "boolean" } } },
    },
    required: ["query"],
    additionalProperties: false,
  },
}));
const TEXT = JSON.stringify({ query: "late parcel", limit: 5, order: "best", tags: ["eu"], filter: { open: true } });

/** Each gives what every tool answered. */
const CONTENDERS = {
  async Toolbay() {
    const { createRuntime, defineTool } = await import("toolbay");
    const runtime = createRuntime({ tools: TOOLS.map((tool) => defineTool({ ...tool, execute: (args) => args })) });
    const answers = [];
    for (const { name } of TOOLS) answers.push((await runtime.call({ name, arguments: TEXT })).content);
    return answers;
  },
  async Ajv() {
    const { Ajv } = await import("ajv");
    const ajv = new Ajv();
    return TOOLS.map(({ input }) => ajv.compile(input)).map((isValid) => {
      const args = JSON.parse(TEXT);
      return isValid(args) && JSON.stringify(args);
    });
  },
};

const [name] = process.argv.slice(2);
if (name) {
  const start = performance.now();
  const answers = await CONTENDERS[name]();
  console.log(performance.now() - start);
  assert.deepEqual(answers, Array(TOOLS.length).fill(TEXT));
} else {
  // An import is only cold once, so the contenders alternate in fresh processes.
  const names = Object.keys(CONTENDERS);
  const time = (each) => Number(execFileSync(process.execPath, [fileURLToPath(import.meta.url), each]));
  const rounds = Array.from({ length: 11 }, () => names.map(time));
  const times = names.map((each, at) => [each, median(rounds.map((round) => round[at]))]);
  printRace("Import, define 200 JSON Schema tools and call each once", Object.fromEntries(times), "ms");
}
