// What models write where they were asked for the body of a function.

import { createRuntime, defineTool } from "toolbay";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { z } from "zod";
import { runScript, shop } from "../support/orders.js";

let inputs: unknown[] = [];
const echo = (name: string) =>
  defineTool({
    name,
    input: z.looseObject({}),
    execute(input) {
      inputs.push(input);
      return [1, 2];
    },
  });
const broken = defineTool({ name: "broken", execute: () => Promise.reject(new Error("The lamp is out.")) });
const runtime = createRuntime({
  tools: [...["get_pair", "get_pair.apply", "kv.get", "kv.call", "a_b", "aB"].map(echo), broken],
  scripts: true,
});
const run = (code: string) => runtime.call(runScript(code));
const fenced = (language: string, code: string) => `\`\`\`${language}\n${code}\n\`\`\``;

beforeAll(() => runtime.ready(), 60_000);
beforeEach(() => {
  inputs = [];
});
afterAll(() => runtime.close());

describe("a script with one reading", () => {
  const CALL = "await tools.get_pair({})";
  test.each([
    fenced("js", `return ${CALL};`),
    fenced("", `return ${CALL};`).replaceAll("\n", "\r\n"),
    `Here it is:\n${fenced("TypeScript", `return ${CALL};`)}\nThat gets the \`pair\`.`,
    `\`\`\`js return ${CALL}\`\`\``,
    `\ufeff#!/usr/bin/env node\nreturn ${CALL};`,
    `interface P { a: 1 }\nenum E { A }\nconst pair: number[] = (${CALL})! as number[];\nreturn pair satisfies object;`,
    "return await tools.get_pair<Pair>({});",
    `async function main() { return ${CALL}; }`,
    `async function main() { return ${CALL}; }\nmain();`,
    `async function main() { return ${CALL}; }\nmain().catch(console.error); // Returns it.`,
    `run();\nasync function run() { return ${CALL}; }`,
    `const { get_pair } = tools;\nconst helper = () => get_pair({});\nconst work = async (): Promise<unknown> => helper();`,
    `async function unused() { ${CALL}; }\nasync function main(tools) { return ${CALL}; }`,
    `async () => { return ${CALL}; }`,
    `async ({ tools }) => ${CALL};`,
    `(async () => { return ${CALL}; })()`,
    `export default async function () { return ${CALL}; }`,
    `export default async function run() { return ${CALL}; }\nawait run();`,
    `export const run = async () => ${CALL};\nexport default run;`,
    `export default (${CALL});`,
    `module.exports = async function main() { return ${CALL}; };`,
    `import { tools } from "toolbay";\nimport type { Pair } from "./types";\nimport unused from "fs";\nreturn ${CALL};`,
    `const pair = ${CALL}\npair // The result.`,
    `pair = ${CALL}; return pair;`,
    "return tools.getPair();",
    'return tools["Get-Pair"]({});',
    "return tools.kv.get({});",
    "return tools.kv_get({});",
    "return tools.kv.call({});",
    "return tools.get_pair.call(null, {});",
    "return tools.get_pair.bind(tools)({});",
    "return (await Promise.all([{}].map(tools.get_pair)))[0];",
    "const all = []; [0].forEach(async () => all.push(...(await tools.get_pair({})))); return all;",
  ])("runs once: %j", async (code) => {
    expect(await run(code)).toMatchObject({ status: "ok", value: [1, 2] });
    expect(inputs).toEqual([{}]);
  });

  test("leaves alone a fence in a comment or a template", async () => {
    const code = `/*\n${fenced("js", CALL)}\n*/\nreturn \`\n\\\`\\\`\\\`\`;`;
    expect([(await run(code)).value, inputs]).toEqual(["\n```", []]);
  });
});

describe("a script with none", () => {
  test.each([
    ["", "did nothing"],
    ["// First, get the pair.", "did nothing"],
    ["const limit = 5;", "did nothing"],
    ['async function brace() {\n  return "{";\n}', "did nothing"],
    ['"return await tools.get_pair({})"', "Send the code itself"],
    ["async function a() { await tools.get_pair({}); }\nasync function b() {}", "`return await b()`"],
    ['async function main() { await tools.get_pair({}); }\nreturn "Done.";', "`return await main()`"],
    ["async function main(id) { await tools.get_pair({ id }); }", "needs arguments"],
    ["return async () => tools.get_pair({});", "returned a function"],
    ['async function work() { await tools.get_pair({}); }\nreturn "Done.";', "`return await work()`"],
    ["const work = async (): Promise<unknown> => tools.get_pair({});\nreturn;", "`return await work()`"],
    ["return\n  await tools.get_pair({});", "on the same line"],
    ["export default { async run() { return tools.get_pair({}); } };", "returned a function"],
    ["async function* pairs() { yield tools.get_pair({}); }\nreturn pairs();", "Array.fromAsync"],
    ["return tools.get_pair({ since: new Date('last week') });", '"since" is an invalid date'],
    ["(function again() { setTimeout(again, 1); })();\nreturn 1;", "10000 timers"],
    [fenced("python", "print(1)"), "not python"],
    [`${fenced("js", "await tools.get_pair({})")}\n${fenced("js", "return 1")}`, "Send one script"],
    ['\nimport fs from "node:fs";\nawait tools.get_pair({ fs });', "remove the import.\nAt line 2"],
    ['const fs = require("fs");', "remove the import"],
    ['await import("fs");', "remove the import"],
    ['await fetch("/orders");', "no network"],
    ["return await get_pair({});", "`await tools.get_pair({ … })`"],
    ["return await functions.get_pair({});", "`await tools.get_pair({ … })`"],
    ["return tools.get_pairs({});", "Nearest: get_pair"],
    ["return tools.AB({});", "a_b"],
    ['return tools.get_pair("a", 1);', "takes one object"],
    ["return tools.get_pair({ limit: Number('ten') });", '"limit" is NaN'],
    ["const id = (async () => 1)();\nreturn tools.get_pair({ id });", "Write `await`"],
    ["const all = (async () => [])();\nreturn all.length;", "Write `await`"],
    ['await tools.get_pair; return "Done.";', "Write `await tools.get_pair({ … })`"],
    ['tools.get_pair;\nreturn "Done.";', "Write `await tools.get_pair({ … })`"],
    ["setTimeout(() => {}, 1);", "did nothing"],
    ["return Object.keys(tools);", "can't be listed"],
  ])("says what to write, and calls nothing: %j", async (code, advice) => {
    const { status, content } = await run(code);
    expect([status, content, inputs]).toEqual(["error", expect.stringContaining(advice), []]);
  });
});

describe("an error", () => {
  test.each([
    ["a syntax error", "const a = 1;\nconst b = ;", "At line 2: const b = ;"],
    ["a typed script's", fenced("ts", "type A = {\n  b: 1;\n};\nconst a: A = null!;\na.b;"), "At line 6: a.b;"],
    ["a tool's", "async function main() {\n  await tools.broken();\n}", "The lamp is out.\nAt line 2"],
    ["one that nothing awaits", 'tools.broken();\nreturn "Done.";', "The lamp is out.\nAt line 1"],
    ["a timer's", "\nsetTimeout(() => null.a, 1);\nawait new Promise((go) => setTimeout(go, 20));", "At line 2"],
  ])("has the model's own line: %s", async (_, code, expected) => {
    expect(await run(code)).toMatchObject({ status: "error", content: expect.stringContaining(expected) });
  });

  test("may be caught after other calls have been awaited", async () => {
    const code = `const [a, b] = [tools.broken(), tools.get_pair({})];
      await b;
      try { await a; } catch (error) { return [error instanceof Error, error.status, error.code]; }`;
    expect((await run(code)).value).toEqual([true, "error", "tool_error"]);
  });

  test.each([
    ["for (;;) try { console.log(''); } catch {}", "limits.eventBytes"],
    ["try { for (;;) tools.get_pair({}); } catch {} return 1;", "limits.scriptCalls"],
    ["const deeper = () => [deeper()]; return deeper();", "too deeply"],
    ["function deeper() { try { deeper(); } catch { deeper(); } } deeper();", "too deeply"],
    ["const deeper = () => [deeper()]; for (;;) try { deeper(); } catch {}", "too deeply"],
    ["setInterval(() => console.log('Tick.'), 1000);", "10000 timers"],
    ["for (;;) await new Promise((go) => setTimeout(go, 1000));", "10000 timers"],
  ])("at a limit is final: %j", async (code, limit) => {
    const { error } = await run(code);
    expect([error?.code, error?.message, inputs]).toEqual(["limit_exceeded", expect.stringContaining(limit), []]);
  });
});

test("a value keeps what JSON.stringify would empty", async () => {
  const code = `const [{ reason }] = await Promise.allSettled([tools.broken()]);
    return [new Map([["a", 1n]]), new Set([1]), new Map([[1, 2]]).values(), reason];`;
  expect((await run(code)).value).toMatchObject([{ a: "1" }, [1], [2], { message: "The lamp is out." }]);
});

test("logs reach the model as Node would print them", async () => {
  const { content } = await run('console.log("%d left", 2, { a: [1] }); console.error("Low.");');
  expect(content).toContain("2 left { a: [ 1 ] }\nLow.");
});

test("a logged error has only the script's own lines", async () => {
  const { content } = await run('console.log(new Error("Low."));\nawait tools.broken().catch(console.error);');
  expect(content.match(/^ +at .*/gm)?.map((frame) => /<input>:(\d)/.exec(frame)?.[1])).toEqual(["1", "2"]);
});

test.each([
  'await new Promise((go) => setTimeout(go, 150)); console.log("Woke.");',
  '(async () => { await new Promise((go) => setTimeout(go, 150)); console.log("Woke."); })(); let done;',
  'setTimeout(() => console.log("Woke."), 150);',
  'setTimeout(() => { throw new Error("Woke."); }, 150); return 1;',
])("what a timer does isn't seen before it is due: %j", async (code) => {
  const began = Date.now();
  expect((await run(code)).content).toContain("Woke.");
  expect(Date.now() - began).toBeGreaterThanOrEqual(150);
});

test.each([
  'setTimeout(() => console.log("Late."), 3_600_000); return (await tools.get_pair({})).length;',
  'setTimeout(() => console.log("Late."), 3_600_000); console.log(await tools.get_pair({}));',
  'setInterval(() => console.log("Late."), 60_000); console.log(await tools.get_pair({}));',
])("a timer that the script has outlived logs nothing: %j", async (code) => {
  expect(await run(code)).toMatchObject({ status: "ok", content: expect.not.stringContaining("Late.") });
});

test("work that sleeps is finished, but a timer that lost a race holds nothing up", async () => {
  const code = `const sleep = (ms) => new Promise((go) => setTimeout(go, ms));
    await Promise.race([tools.get_pair({ n: 1 }), sleep(3_600_000)]);
    sleep(30).then(() => tools.get_pair({ n: 2 }));
    setInterval(() => {}, 60_000);
    return "Done.";`;
  expect([(await run(code)).value, inputs]).toEqual(["Done.", [{ n: 1 }, { n: 2 }]]);
});

test("a timer that lost a race doesn't change the value", async () => {
  const code = `const report = { timedOut: false };
    await Promise.race([tools.get_pair({}), new Promise((go) => setTimeout(() => go((report.timedOut = true)), 60_000))]);
    return report;`;
  expect((await run(code)).value).toEqual({ timedOut: false });
});

test("work that wasn't awaited is finished, however often it sleeps", async () => {
  const code = `(async () => {
      for (let n = 0; n < 150; n++) await new Promise((go) => setTimeout(go, 1));
      await tools.get_pair({});
    })();
    return "Started.";`;
  expect([(await run(code)).value, inputs]).toEqual(["Started.", [{}]]);
});

test("a name that ends like a function's method is that tool's", async () => {
  await run("await tools.get_pair.apply({ n: 1 });");
  expect(inputs).toEqual([{ n: 1 }]);
});

test("a script that needn't call its tools is no error", async () => {
  const code = "const load = () => tools.get_pair({});\nfor (const _ of []) await load();\nreturn 0;";
  expect(await run(code)).toMatchObject({ status: "ok", value: 0 });
});

test("the clock and random numbers repeat in a replay, and differ between scripts", async () => {
  const { runtime, waiting, approveAll } = shop();
  const code = `const drawn = [Date.now(), new Date(), performance.now(), Math.random(), crypto.randomUUID()].join();
    await tools.refund({ order: drawn });
    return drawn;`;
  const started = Date.now();
  const scripts = [await runtime.call(runScript(code)), await runtime.call(runScript(`${code} `))];
  const shown = (await waiting()).map(({ input }) => (input as { order: string }).order);
  await approveAll();
  expect(await Promise.all(scripts.map(async ({ id }) => (await runtime.resume(id)).value))).toEqual(shown);
  const [first, second] = shown.map((text) => text.split(",")) as [string[], string[]];
  expect(Number(first[0])).toBeGreaterThanOrEqual(started);
  expect(first.slice(-2).filter((value) => second.includes(value))).toEqual([]);
});
