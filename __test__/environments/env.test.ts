import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { bindTool, component, type Environment, hostEnv, httpEnv, nodeEnv, pythonEnv, tool, wasmEnv } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { probe, shout } from "../fixtures/env-tools.mjs";
import { ANY, bound, fault } from "../support/environments.js";
import { collect, open, root, scratchFolder, script } from "../support/runtime.js";
import { ECHO } from "../support/wasm.js";

describe("an environment that is a plain object", () => {
  test("is given valid, approved calls, and is readied and closed with its runtime", async () => {
    const log: unknown[] = [];
    const env: Environment = {
      name: "queueEnv",
      open: ({ name }) => ({
        ready: async () => void log.push("ready"),
        close: async () => void log.push("close"),
        run: (call, ctx) => ctx.finish({ name, ...call, tenantId: ctx.tenantId }),
      }),
    };
    const input = z.object({ cents: z.number().transform((cents) => cents / 100) });
    const pay = tool({
      name: "pay",
      input,
      needsApproval: ({ cents }) => cents > 1,
      execute: () => log.push("ran here"),
    });
    const runtime = open({ tools: [pay({ env })], onApproval: () => true });
    await runtime.ready();
    const call = (cents: unknown) => runtime.call({ name: "pay", arguments: { cents } }, { tenantId: "acme" });
    expect((await call("50")).value).toEqual({ name: "pay", input: { cents: 50 }, approved: false, tenantId: "acme" });
    expect((await call(500)).value).toMatchObject({ approved: true });
    expect((await call("many")).error?.code).toBe("invalid_input");
    await runtime.close();
    expect(log).toEqual(["ready", "close"]);
  });

  test("is told what a predicate said of the call, though it would now say otherwise", async () => {
    const env: Environment = { name: "queueEnv", open: () => ({ run: ({ approved }, ctx) => ctx.finish(approved) }) };
    let asked = 0;
    const pay = tool({ name: "pay", needsApproval: () => ++asked % 2 === 0, execute() {} });
    const runtime = open({ tools: [pay({ env })], onApproval: () => true });
    expect((await runtime.call({ name: "pay" })).value).toBe(false);
    expect((await runtime.call({ name: "pay" })).value).toBe(true);
    expect(asked).toBe(2);
  });

  test("is told that a call was approved in another runtime, whose predicate is not asked", async () => {
    const env: Environment = { name: "queueEnv", open: () => ({ run: ({ approved }, ctx) => ctx.finish(approved) }) };
    let asked = 0;
    const pay = tool({ name: "pay", needsApproval: () => ++asked === 1, execute() {} });
    const options = { tools: [pay({ env })], store: join(scratchFolder(), "calls.db") };
    const { id } = await open(options).call({ name: "pay" });
    expect((await open(options).approvals.approve(id, { resume: true })).value).toBe(true);
    expect(asked).toBe(1);
  });

  test.each([true, false])("is told %s by the tool's rule, as format 1 doesn't say what held a call", async (rule) => {
    const env: Environment = { name: "queueEnv", open: () => ({ run: ({ approved }, ctx) => ctx.finish(approved) }) };
    const refund = tool({ name: "refund", input: ANY, needsApproval: rule, execute() {} });
    const store = join(scratchFolder(), "calls.db");
    copyFileSync(join(root, "__test__/fixtures/format-1.db"), store);
    const runtime = open({ tools: [refund({ env })], store });
    const access = { tenantId: "acme" };
    const [waiting] = await runtime.approvals.list(access);
    expect((await runtime.approvals.approve(waiting?.id as string, { ...access, resume: true })).value).toBe(rule);
  });

  test("is not told of a yes that only a hook asked for", async () => {
    const env: Environment = { name: "queueEnv", open: () => ({ run: ({ approved }, ctx) => ctx.finish(approved) }) };
    const pay = tool({ name: "pay", needsApproval: () => false, execute() {} });
    const runtime = open({ tools: [pay({ env })], onToolCall: () => ({ action: "defer" }) });
    const { id } = await runtime.call({ name: "pay" });
    expect((await runtime.approvals.approve(id, { resume: true })).value).toBe(false);
  });

  test("can refuse a tool, or fail a call as its own fault", async () => {
    const fail = (error: object) => () => {
      throw Object.assign(new Error("The queue is shut."), error);
    };
    const env = (error: object): Environment => ({ name: "queueEnv", open: () => ({ run: fail(error) }) });
    expect(() => probe({ env: { ...env({}), check: fail({}) } })).toThrow('Tool "probe": env: The queue is shut.');
    const codeOf = async (error: object) =>
      (await open({ tools: [probe({ env: env(error) })] }).call({ name: "probe" })).error?.code;
    expect(await codeOf({ code: "environment_error" })).toBe("environment_error");
    expect(await codeOf({ code: "ECONNRESET" })).toBe("tool_error");
    expect(() => probe({ env: hostEnv })).toThrow(/must be an environment/);
    expect(() => open({ tools: [probe({ env: { name: "lazy", open: async () => ({}) } })] })).toThrow(/not a promise/);
  });

  test("can hand tools on to a built-in one", async () => {
    const seen: string[] = [];
    const logged = (inner: Environment): Environment => ({
      ...inner,
      open(placed) {
        const runner = inner.open(placed);
        return { ...runner, run: (call, ctx) => seen.push(placed.name) && runner.run(call, ctx) };
      },
    });
    const echo = tool({ name: "echo", input: ANY, implementation: component(ECHO) });
    const runtime = open({
      tools: [
        shout({ prefix: "a", env: logged(hostEnv()) }),
        echo({ env: logged(wasmEnv()) }),
        bound("probe")({ env: logged(nodeEnv({ workspace: root })) }),
      ],
    });
    expect((await runtime.call({ name: "shout", arguments: { word: "hi" } })).value).toEqual({ text: "a>hi!" });
    const call = { name: "echo", arguments: { text: "hi" } };
    expect((await runtime.call(call)).value).toEqual(call.arguments);
    const { id } = await runtime.call({ name: "probe", arguments: { op: "progress" } });
    expect(await collect(runtime.events(id))).toHaveLength(4);
    expect(seen).toEqual(["shout", "echo", "probe"]);
  });
});

describe("a factory throws for", () => {
  const wasm = tool({ name: "wasm", implementation: component(ECHO) });
  const python = (fields = {}) =>
    bindTool({ name: "py" }, { package: "tools", version: "1.0", entry: "tools.text", export: "f", ...fields });
  const [node, venv] = [nodeEnv({ workspace: root }), pythonEnv({ workspace: root })];

  test.each<[string, () => unknown, RegExp]>([
    ["a handler in nodeEnv", () => probe({ env: node }), /toolbay build/],
    ["a handler in pythonEnv", () => probe({ env: venv }), /bindTool/],
    ["a component in nodeEnv", () => wasm({ env: node }), /wasmEnv/],
    ["a component in hostEnv", () => wasm({ env: hostEnv() }), /wasmEnv/],
    [
      "a Python module in wasmEnv",
      () => bindTool({ name: "a" }, { package: "a", version: "1", entry: "a.tools", export: "a" })({ env: wasmEnv() }),
      /only components/,
    ],
    ["an npm package in pythonEnv", () => bound("probe")({ env: venv }), /nodeEnv/],
    ["a Python package in nodeEnv", () => python()({ env: node }), /pythonEnv/],
    ["a Python package with no env, once registered", () => open({ tools: [python()] }), /pythonEnv/],
    ["a pip flag for a name", () => python({ package: "--index-url" })({ env: venv }), /not the name/],
    ["a file for a version", () => python({ version: "1.0+a.zip" })({ env: venv }), /exact Python version/],
    ["options that can't cross", () => bound("probe")({ env: node, log: console.log }), /plain JSON/],
  ])("%s", (_, place, advice) => {
    expect(place).toThrow(expect.objectContaining({ ...fault("placement"), message: expect.stringMatching(advice) }));
  });
});

test.each<[() => unknown, RegExp]>([
  [() => nodeEnv(undefined as never), /pass an object/],
  [() => nodeEnv({} as never), /workspace/],
  [() => nodeEnv({ workspace: ".", variables: {} } as never), /no option variables/],
  [() => nodeEnv({ workspace: ".", env: { PORT: 80 } } as never), /env.PORT/],
  [() => nodeEnv({ workspace: ".", installScripts: "false" } as never), /installScripts/],
  [() => nodeEnv({ workspace: ".", maxProcesses: 0 }), /maxProcesses/],
  [() => nodeEnv({ workspace: ".", graceMs: Number.NaN }), /graceMs/],
  [() => pythonEnv({ workspace: ".", registry: "--pre" }), /registry/],
  [() => httpEnv({ url: "file:///tools" }), /url/],
])("a bad option is named: %#", (make, problem) => {
  expect(make).toThrow(
    expect.objectContaining({ code: "invalid_definition", message: expect.stringMatching(problem) }),
  );
});

test("importing toolbay loads nothing for remote calls, and it bundles", async () => {
  const { stdout } = await script(`
    const { httpEnv, nodeEnv } = await import("toolbay");
    nodeEnv({ workspace: "." }), httpEnv({ url: "http://127.0.0.1" });
    console.log(process.moduleLoadList.filter((name) => /^NativeModule (child_process|https|tls)$/.test(name)));`);
  expect(stdout).toBe("[]\n");
  const stdin = {
    contents: 'export * from "toolbay"; export { createToolHandler } from "toolbay/server";',
    resolveDir: root,
  };
  const { warnings } = await build({
    stdin,
    bundle: true,
    platform: "node",
    format: "esm",
    write: false,
    logLevel: "silent",
  });
  expect(warnings).toEqual([]);
});
