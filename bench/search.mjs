// How often a search finds the right tool, how long one takes, and how much of a prompt it saves.
//
//   node bench/search.mjs [--embed MODULE]
//
// MODULE's default export is an `embed` function. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { createRuntime, defineTool } from "toolbay";
import { median } from "./measure.mjs";
import { fetchBfcl } from "./search/bfcl.mjs";
import { bm25 } from "./search/bm25.mjs";

const { values } = parseArgs({ options: { embed: { type: "string" } } });
const { tools, queries } = fetchBfcl();
// The ranking was tuned on the others.
const heldOut = queries.filter((_, at) => at % 2 === 1);

const runtimeOf = (definitions, search) =>
  createRuntime({ tools: definitions.map((tool) => defineTool({ ...tool, execute: () => tool.name })), search });

function report(figure, measured, target, isMet) {
  console.log(`  ${figure}: ${measured}, ${target}: ${isMet ? "met" : "MISSED"}`);
  if (!isMet) process.exitCode = 1;
}

async function recallOf(search) {
  let found = 0;
  for (const { text, answer } of heldOut) if ((await search(text)).some(({ name }) => name === answer)) found++;
  return (100 * found) / heldOut.length;
}

async function measureRecall() {
  console.log(`\nRecall at 5, for ${heldOut.length} queries among ${tools.length} tools`);
  console.log(`  Plain BM25: ${(await recallOf(bm25(tools))).toFixed(1)}%`);
  const contenders = [["Toolbay", true, 85]];
  if (values.embed)
    contenders.push(["With embed", { embed: (await import(pathToFileURL(values.embed).href)).default }, 90]);
  for (const [name, search, least] of contenders) {
    const recall = await recallOf(runtimeOf(tools, search).tools.search);
    report(name, `${recall.toFixed(1)}%`, `at least ${least}%`, recall >= least);
  }
}

async function measureTime() {
  console.log("\nA call of find_tools among 10,000 tools");
  const copies = Array.from({ length: 10_000 }, (_, at) => {
    const tool = tools[at % tools.length];
    return { ...tool, name: `server${Math.floor(at / tools.length)}_${tool.name}` };
  });
  const runtime = runtimeOf(copies, true);
  const time = async ({ text }) => {
    const start = performance.now();
    const { status } = await runtime.call({ name: "find_tools", arguments: { query: text } });
    assert.equal(status, "ok");
    return performance.now() - start;
  };
  console.log(`  The first, which builds the index: ${(await time(heldOut[0])).toFixed(0)} ms`);
  const times = [];
  for (const query of heldOut) times.push(await time(query));
  report("The median of the others", `${median(times).toFixed(2)} ms`, "under 2 ms", median(times) < 2);
  runtime.tools.register(defineTool({ name: "one_more", execute() {} }));
  console.log(`  The first after a tool is added: ${(await time(heldOut[0])).toFixed(0)} ms`);
}

async function measurePrompt() {
  console.log("\nA prompt's bytes with 1,000 tools, for OpenAI's Chat API");
  const [whole, searched] = [false, true].map((search) => runtimeOf(tools.slice(0, 1000), search));
  const [all, listed] = [whole, searched].map((it) =>
    Buffer.byteLength(JSON.stringify(it.provider("openai-chat").tools)),
  );
  const answers = [];
  for (const { text } of heldOut) {
    const { content } = await searched.call({ name: "find_tools", arguments: { query: text } });
    answers.push(Buffer.byteLength(content));
  }
  console.log(`  Every tool: ${all}. With search: ${listed}, and ${median(answers)} for the median answer`);
  const saved = 100 * (1 - (listed + median(answers)) / all);
  report("With one answer", `${saved.toFixed(1)}% fewer`, "at least 95%", saved >= 95);
}

await measureRecall();
await measureTime();
await measurePrompt();
