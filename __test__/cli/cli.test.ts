import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { root, scratchFolder, toolbay } from "../support/runtime.js";

const DESK = "examples/support-desk/tools.mjs";

/** Writes a file in an app that has Toolbay installed. */
function appFile(name: string, content: string | Buffer) {
  const folder = scratchFolder();
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/toolbay"), "junction");
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

test("--help and --version", async () => {
  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  expect(await toolbay(["--version"])).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" });
  expect(await toolbay(["--help"])).toMatchObject({ code: 0, stdout: expect.stringMatching(/list.*call/s) });
  expect(await toolbay(["call", "--help"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("call MODULE NAME"),
  });
});

test.for([["help"], ["help", "call"], ["version"]])(
  "%s needs no dashes, which npx would take for its own",
  async (args) => {
    expect(await toolbay(args)).toEqual(await toolbay([`--${args[0]}`, ...args.slice(1)]));
  },
);

describe("list", () => {
  test("shows each tool, as text or as JSON", async () => {
    expect((await toolbay(["list", DESK])).stdout).toContain(
      "refund(order, cents)  [may need approval]\n    Refund part or all",
    );
    const tools = JSON.parse((await toolbay(["list", DESK, "--json"])).stdout);
    expect(tools).toContainEqual(
      expect.objectContaining({ name: "find_order", inputSchema: expect.objectContaining({ required: ["id"] }) }),
    );
  });

  const esm = 'import { createRuntime, tool } from "toolbay"; const hi = tool({ name: "hi", execute: () => 1 });';
  const cjs = 'const { tool } = require("toolbay"); const hi = tool({ name: "hi", execute: () => 1 });';
  test.each([
    ["a.mjs", `${esm} export default [hi];`],
    ["a.mjs", `${esm} export default hi();`],
    ["a.mjs", `${esm} class Group { tools() { return [hi]; } } export const a = new Group(), b = new Group();`],
    ["a.mjs", `${esm} export const tools = { hi };`],
    ["a.mjs", `${esm} export { hi }; export default [hi()];`],
    [
      "a.mjs",
      `${esm} export { hi }; export const runtime = createRuntime({ tools: [hi] }); setInterval(() => {}, 1000);`,
    ],
    ["a.cjs", `${cjs} module.exports = { tools: [hi] };`],
    ["a.mjs", `${esm} export const tools = { tools: hi };`],
    [
      "a.ts",
      `\uFEFF${esm}\r\nenum Kind { A }\r\nconst kind: Kind = Kind.A; export default createRuntime({ tools: [hi] });`,
    ],
    ["a.mts", `${esm} export const tools: unknown[] = await Promise.resolve([hi]);`],
  ])("finds the tools of %s: %#", async (name, source) => {
    expect(await toolbay(["list", appFile(name, source)])).toEqual({ code: 0, stdout: "hi()\n", stderr: "" });
  });
});

test("--store is refused for a module that has its own runtime", async () => {
  const module = appFile("a.mjs", 'import { createRuntime } from "toolbay"; export default createRuntime();');
  expect(await toolbay(["mcp", "serve", module, "--store", "calls.db"])).toEqual({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("give the store to its createRuntime"),
  });
});

test("a factory that needs options is skipped, with a note", async () => {
  const source = `import { tool } from "toolbay";
    export const a = tool({ name: "a", options: { required: ["region"] }, run() {} }), b = tool({ name: "b", run() {} });`;
  expect(await toolbay(["list", appFile("a.mjs", source)])).toEqual({
    code: 0,
    stdout: "b()\n",
    stderr: expect.stringMatching(/skipped.*"a".*region/),
  });
});

describe("call", () => {
  test("prints what the model gets, or the result as JSON", async () => {
    const args = ["call", DESK, "redact", '{"text":"a@example.com"}'];
    expect(await toolbay(args)).toMatchObject({
      code: 0,
      stdout: '{"text":"[email]","found":{"cards":0,"emails":1}}\n',
    });
    expect(JSON.parse((await toolbay([...args, "--json"])).stdout)).toMatchObject({
      status: "ok",
      value: { text: "[email]" },
    });
  });

  const text = '\uFEFF{\r\n  "text": "é"\r\n}\r\n';
  const readBothWays = (bytes: Buffer) =>
    Promise.all([
      toolbay(["call", DESK, "redact", `@${appFile("args.json", bytes)}`]),
      toolbay(["call", DESK, "redact", "-"], { input: bytes }),
    ]);

  test("reads arguments from a file or standard input, after a byte order mark", async () => {
    for (const { stdout } of await readBothWays(Buffer.from(text))) expect(stdout).toContain('"text":"é"');
  });

  test.each(["utf16le", "latin1"] as const)("refuses arguments in %s", async (encoding) => {
    for (const { stderr } of await readBothWays(Buffer.from(text, encoding))) expect(stderr).toContain("is not UTF-8");
  });

  test("runs a gated call only with --approve", async () => {
    const args = ["call", DESK, "refund", '{"order":"A","cents":20000}'];
    expect(await toolbay(args)).toMatchObject({ code: 1, stderr: expect.stringContaining("--approve") });
    expect(await toolbay([...args, "--approve"])).toEqual({
      code: 0,
      stdout: expect.stringContaining("refundedCents"),
      stderr: "",
    });
  });

  test("waits for a background tool, and keeps its logs and escape codes out of stdout", async () => {
    const source = `import { tool } from "toolbay";
      export default tool({ name: "t", run(_, ctx) { console.log("noise"); setTimeout(() => ctx.finish("\\x1b[2Jgone\\x9b"), 20); } });`;
    const module = appFile("a.mjs", source);
    expect(await toolbay(["call", module, "t"])).toEqual({
      code: 0,
      stdout: "\\u001b[2Jgone\\u009b\n",
      stderr: "noise\n",
    });
    expect(JSON.parse((await toolbay(["call", module, "t", "--json"])).stdout).value).toBe("\x1b[2Jgone\x9b");
  });
});

test.each([
  [[], 2, "Give a command"],
  [["--tenant", "acme", "call"], 2, "after its name"],
  [["lst"], 2, "no command"],
  [["list"], 2, "MODULE is missing"],
  [["list", DESK, "--jsno"], 2, "--jsno"],
  [["list", "missing.mjs"], 2, "no file missing.mjs"],
  [["list", "bench/measure.mjs"], 2, "exports no tools"],
  [["list", "guests/echo.wasm"], 2, "loadComponent"],
  [["list", "api/http.json"], 1, "openApiTools"],
  [["call", DESK], 2, "NAME is missing"],
  [["call", DESK, "refund", "{}", "more"], 2, "more"],
  [["call", DESK, "refund", "@missing.json"], 2, "missing.json"],
  [["call", DESK, "refnd"], 1, "refund"],
  [["call", DESK, "refund", '{"order":'], 1, "truncated"],
  [["call", DESK, "find_order", '{"id":"B"}'], 1, "There is no order B"],
])("%j exits %i, with no stack trace", async (args, code, message) => {
  const { stdout, stderr, ...exit } = await toolbay(args);
  expect([exit.code, stdout + stderr]).toEqual([code, expect.stringContaining(message)]);
  expect(stdout + stderr).not.toMatch(/^\s+at /m);
});

test.each([
  ["a.mjs", 'throw new Error("no key");', "no key"],
  ["a.ts", "const a: = 1;", "a.ts"],
  ["a.cjs", 'require("left-out");', "left-out"],
])("a module that can't be loaded says why: %s", async (name, source, message) => {
  const { code, stderr } = await toolbay(["list", appFile(name, source)]);
  expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
  expect(stderr).not.toMatch(/^\s+at /m);
});
