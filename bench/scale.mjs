// Whether time and memory grow in proportion to size. Each case runs in a fresh process, so that its peak is its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { createRuntime, defineTool } from "toolbay";
import { Agent } from "toolbay/agent";
import { z } from "zod";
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

/**
 * @param {(n: number) => unknown} execute
 * @returns {(calls: number) => Promise<() => Promise<void>>}
 */
const turnCase = (execute) => async (length) => {
  const input = z.object({ id: z.number().int(), note: z.string().optional() });
  const runtime = createRuntime({
    tools: [defineTool({ name: "look_up", input, execute: ({ id }) => execute(id) })],
    onToolCall() {},
  });
  const provider = runtime.provider("openai-chat");
  const tool_calls = Array.from({ length }, (_, id) => ({
    id: `call_${id}`,
    type: "function",
    function: { name: "look_up", arguments: JSON.stringify({ id }) },
  }));
  return async () => {
    const { messages, results } = await provider.respond({ role: "assistant", tool_calls }, { sessionId: "session-1" });
    assert.equal(messages.length, length);
    assert.ok(results.every(({ value }, id) => value.id === id));
  };
};

/** @param {number} n */
function deskTool(n) {
  const input = { ...row, properties: { ...row.properties, [`field_${n}`]: { type: "string" } } };
  return defineTool({ name: `desk.tool_${n}`, description: `Tool ${n}.`, input, execute: ({ id }) => id });
}

/** @param {number} length */
const runtimeWith = (length) => createRuntime({ tools: Array.from({ length }, (_, n) => deskTool(n)) });

/**
 * Work that an app does on every request, timed once it has been done before.
 * @param {(runtime: import("toolbay").Runtime, length: number) => () => Promise<void>} requestOf
 * @returns {(length: number) => Promise<() => Promise<void>>}
 */
const againCase = (requestOf) => async (length) => {
  const request = requestOf(runtimeWith(length), length);
  await request();
  return request;
};

/** @type {(replaces: boolean) => ReturnType<typeof againCase>} */
const providerCase = (replaces) =>
  againCase((runtime, length) => async () => {
    if (replaces) runtime.tools.replace(deskTool(0));
    assert.equal(runtime.provider("openai-chat", { strict: true }).tools.length, length + 1);
  });

const askCase = againCase((runtime, length) => {
  // `scriptedModel` keeps a copy of each request, which would be most of the time.
  const tokens = { total: 0 };
  const model = {
    specificationVersion: "v3",
    provider: "anthropic.messages",
    modelId: "bench",
    supportedUrls: {},
    doGenerate: async ({ tools }) => ({
      content: [{ type: "text", text: `${tools.length} tools` }],
      finishReason: { unified: "stop" },
      usage: { inputTokens: tokens, outputTokens: tokens },
      warnings: [],
    }),
  };
  const agent = new Agent({ model: /** @type {any} */ (model), runtime });
  return async () => assert.equal((await agent.ask("How many tools are there?")).text, `${length + 1} tools`);
});

/** @param {number} length */
const toolsCase = async (length) => async () => {
  const runtime = runtimeWith(length);
  assert.equal(runtime.provider("openai-chat", { strict: true }).tools.length, length + 1);
  for (let id = 0; id < length; id++) {
    assert.equal((await runtime.call({ name: `desk.tool_${id}`, arguments: { id } })).value, id);
  }
  assert.equal((await runtime.call({ name: "desk.tool" })).error?.code, "unknown_tool");
};

/** @type {Record<string, { size: number, prepare: (size: number) => Promise<() => Promise<void>> }>} */
const CASES = {
  "a turn of 1,000 calls": { size: 1000, prepare: turnCase(async (id) => ({ id })) },
  "the same, each with a 5 KB result": { size: 1000, prepare: turnCase((id) => ({ id, text: "word ".repeat(1000) })) },
  "10,000 tools: defined, exported, called": { size: 10_000, prepare: toolsCase },
  "another provider() of those tools": { size: 10_000, prepare: providerCase(false) },
  "the same, after one is replaced": { size: 10_000, prepare: providerCase(true) },
  "another ask with those tools": { size: 10_000, prepare: askCase },
  "16 MiB of valid arguments": { size: 16 * MIB, prepare: argumentsCase(7) },
  "the same, with every row repaired": { size: 16 * MIB, prepare: argumentsCase("7") },
  "a 100 MB result, summarised and stored": {
    size: 100e6,
    async prepare(bytes) {
      const { text, runtime } = reportCase(bytes);
      return async () => assert.equal((await runtime.call({ name: "report" })).artifact?.bytes, text.length);
    },
  },
  "that result, read back page by page": {
    size: 100e6,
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
  const { prepare, size: whole } = CASES[name];
  // A cold process would make the small size look costly, and so flatter the ratio.
  for (let count = 0; count < 3; count++) await (await prepare(whole / 100))();
  const work = await prepare(Number(size));
  globalThis.gc?.();
  const before = process.memoryUsage.rss();
  const peakBefore = process.resourceUsage().maxRSS;
  const start = performance.now();
  await work();
  const ms = performance.now() - start;
  // The high-water mark only tells of this work if the work raised it.
  const peak = process.resourceUsage().maxRSS;
  console.log(JSON.stringify({ ms, mib: peak > peakBefore ? (peak * 1024 - before) / MIB : 0 }));
} else {
  console.log("\nTime and added memory, at a tenth of the size and at the whole");
  for (const [each, { size: whole }] of Object.entries(CASES)) {
    const measure = (size) => {
      const args = ["--expose-gc", fileURLToPath(import.meta.url), each, String(size)];
      return JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" }));
    };
    const rounds = Array.from({ length: 5 }, () => [whole / 10, whole].map(measure));
    const cell = (figure, unit) => {
      const [tenth, full] = [0, 1].map((at) => median(rounds.map((round) => round[at][figure])));
      const ratio = tenth >= 1 && full >= 1 ? `${(full / tenth).toFixed(1)}x` : "-";
      return `${tenth.toFixed(1).padStart(8)} ${full.toFixed(1).padStart(7)} ${unit} ${ratio.padStart(6)}`;
    };
    console.log(`  ${each.padEnd(42)}${cell("ms", "ms")}${cell("mib", "MiB")}`);
  }
}
