import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bindTool, type NodeEnvOptions, nodeEnv, type Runtime } from "toolbay";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  ANY,
  bound,
  ended,
  fault,
  implementation,
  isRunning,
  library,
  waiting,
  withModel,
} from "../support/environments.js";
import { eventually, latch, open, root, scratchFolder, script, writeFiles } from "../support/runtime.js";

const op = (name: string, fields = {}) => ({ name: "probe", arguments: { op: name, ...fields } });
const pidIn = async (runtime: Runtime) => ((await runtime.call(op("process"))).value as { pid: number }).pid;

function probing(options: Partial<NodeEnvOptions> = {}, metadata = {}) {
  return open({ tools: [bound("probe", metadata)({ env: nodeEnv({ workspace: scratchFolder(), ...options }) })] });
}

describe("a child", () => {
  test("has the workspace as its directory, and only the variables that it was given", async () => {
    const workspace = scratchFolder();
    const { value } = await probing({ workspace, env: { REGION: "eu", UNSET: undefined } }).call(op("process"));
    const { pid, cwd, env } = value as { pid: number; cwd: string; env: Record<string, string> };
    // macOS gives every process this one.
    expect({ ...env, __CF_USER_TEXT_ENCODING: undefined }).toEqual({ REGION: "eu" });
    expect(cwd).toBe(realpathSync(workspace));
    expect(pid).not.toBe(process.pid);
  });

  test("is reused, even after its tool has thrown, printed or heeded a cancellation", async () => {
    const runtime = probing({ maxProcesses: 1, graceMs: 20_000 });
    const pid = await pidIn(runtime);
    expect((await runtime.call(op("failed"))).status).toBe("error");
    expect((await runtime.call(op("print"))).value).toBe("finished");
    void runtime.call(op("heed", { file: join(scratchFolder(), "reason") }));
    await runtime.cancel((await waiting(runtime)).id);
    expect(await pidIn(runtime)).toBe(pid);
  });

  test("begins each call in the workspace, though it has left it or the folder is new", async () => {
    const workspace = realpathSync(scratchFolder());
    const runtime = probing({ workspace, maxProcesses: 1, graceMs: 20_000 });
    const pid = await pidIn(runtime);
    await runtime.call(op("wander"));
    expect((await runtime.call(op("process"))).value).toMatchObject({ pid, cwd: workspace });
    rmSync(workspace, { recursive: true });
    mkdirSync(workspace);
    await runtime.call(op("print"));
    expect((await runtime.call(op("process"))).value).toMatchObject({ pid, cwd: workspace });
  });

  test("that stopped while the app was too busy to notice is kept", async () => {
    const [file, graceMs] = [join(scratchFolder(), "go"), 300];
    const runtime = probing({ maxProcesses: 1, graceMs });
    const { value: pid } = await runtime.call(op("dawdle", { file }));
    await new Promise(setImmediate);
    writeFileSync(file, "");
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, graceMs);
    for (let tries = 0; tries < 100 && !existsSync(`${file}.idle`); tries++) block();
    block();
    expect(await pidIn(runtime)).toBe(pid);
  });

  test("that spins past its deadline is killed with all that it started, and replaced", async () => {
    const runtime = probing({ graceMs: 100 }, { timeoutMs: 3000 });
    await runtime.ready();
    const [{ pid, grandchild }, result] = await Promise.all([waiting(runtime), runtime.call(op("spin"))]);
    expect(result.status).toBe("timeout");
    await ended(pid, grandchild);
    await runtime.ready();
    expect(await pidIn(runtime)).not.toBe(pid);
  });

  test.each(["hang", "linger"])("that ignores a cancellation is killed: %s", async (name) => {
    const runtime = probing({ graceMs: 100 });
    void runtime.call(op(name));
    const { id, pid } = await waiting(runtime);
    expect((await runtime.cancel(id)).status).toBe("cancelled");
    await ended(pid);
  });

  test("that dies gives unknown, unless it had finished, and takes what it started with it", async () => {
    const runtime = probing();
    const [{ grandchild }, result] = await Promise.all([waiting(runtime), runtime.call(op("exit"))]);
    expect(result).toMatchObject({
      status: "unknown",
      error: { message: expect.stringContaining("exited with code 3") },
    });
    await ended(grandchild);
    expect((await runtime.call(op("exit", { finished: true }))).value).toBe("done");
    expect((await runtime.call(op("finish", { value: 1 }))).value).toBe(1);
  });

  test("that died while idle doesn't cost the next call, though the app has not noticed yet", async () => {
    const runtime = probing({ maxProcesses: 1 });
    for (let round = 0; round < 2; round++) {
      const pid = await pidIn(runtime);
      await runtime.ready();
      process.kill(pid, "SIGKILL");
      expect((await runtime.call(op("finish", { value: 1 }))).value).toBe(1);
    }
  });

  test.each([
    ["garbage", { text: "\u0000not json\n" }, "not JSON"],
    ["a malformed frame", { text: '{"type":"event"}\n' }, "bad kind"],
    ["a newer version", { text: '{"type":"started","protocol":2}\n' }, "version 2"],
    ["a frame without end", { text: "x".repeat(2 ** 16), times: 2000 }, "over 64 MiB"],
  ])("that writes %s to the protocol's pipe gives unknown", async (_, fields, problem) => {
    const runtime = probing();
    expect(await runtime.call(op("write", fields))).toMatchObject({
      status: "unknown",
      error: { message: expect.stringContaining(problem) },
    });
    expect((await runtime.call(op("write", { text: '\n{"type":"from the future"}\n' }))).value).toBe("finished");
  });

  test.each([
    ["exits as it loads", "process.exit(7)", "start_failed", "code 7"],
    ["throws as it loads", 'throw new Error("no config")', "package_unavailable", "no config"],
    ["lacks the export", "export {}", "package_unavailable", 'no tool named "probe"'],
  ])("whose package %s is an environment error", async (_, source, reason, problem) => {
    const runtime = open({ tools: [bound("probe", {}, library(source))({ env: nodeEnv({ workspace: root }) })] });
    const error = { ...fault(reason), message: expect.stringContaining(problem) };
    expect((await runtime.call(op("process"))).error).toMatchObject(error);
    await expect(runtime.ready()).rejects.toMatchObject(error);
  });

  test("can't start without its workspace", async () => {
    const { error } = await probing({ workspace: join(scratchFolder(), "absent") }).call(op("process"));
    expect(error).toMatchObject({ ...fault("placement"), message: expect.stringContaining("absent") });
  });
});

describe("the pool", () => {
  test("runs one call at a time in each child, and queues the rest", async () => {
    const [askers, leave] = [[] as unknown[], latch<string>()];
    const runtime = withModel(probing({ maxProcesses: 2, graceMs: 20_000 }), ({ messages }) => {
      askers.push(messages[0]?.content);
      return leave;
    });
    const calls = Array.from({ length: 12 }, () => runtime.call(op("hold")));
    await eventually(() => expect(askers).toHaveLength(2));
    const impatient = await runtime.call(op("hold"), { signal: AbortSignal.timeout(100) });
    expect(impatient.status).toBe("cancelled");
    expect(new Set(askers).size).toBe(askers.length);
    leave.release("go");
    expect(new Set((await Promise.all(calls)).map(({ value }) => value)).size).toBe(2);
    expect(askers).toHaveLength(12);
  });

  test("makes room for another package", async () => {
    const env = nodeEnv({ workspace: root, maxProcesses: 1 });
    const runtime = open({ tools: [bound("probe")({ env }), bound("shout")({ env })] });
    const pid = await pidIn(runtime);
    expect((await runtime.call({ name: "shout", arguments: { word: "hi" } })).status).toBe("ok");
    await ended(pid);
  });

  test("lasts until the last runtime that uses it closes, and can be used again", async () => {
    const placed = bound("probe")({ env: nodeEnv({ workspace: root, maxProcesses: 1 }) });
    const [first, second, third] = [1, 2, 3].map(() => open({ tools: [placed] }));
    const pid = await pidIn(first);
    expect(await pidIn(second)).toBe(pid);
    await first.close();
    expect(await pidIn(second)).toBe(pid);
    void second.call(op("spin"));
    await waiting(second);
    await second.close({ graceMs: 0 });
    expect(isRunning(pid)).toBe(false);
    expect(await pidIn(third)).not.toBe(pid);
  });
});

describe("an app", () => {
  const app = (body: string) => `
    import { bindTool, createRuntime, nodeEnv } from "toolbay";
    const probe = bindTool({ name: "probe", input: ${JSON.stringify(ANY)} }, ${JSON.stringify(implementation("probe"))},
      { from: ${JSON.stringify(library())} });
    const runtime = createRuntime({ tools: [probe({ env: nodeEnv({ workspace: "." }) })] });
    const call = (op) => runtime.call({ name: "probe", arguments: { op } });
    ${body}`;

  test("exits with idle children, which end too, and none of them writes to its stdout", async () => {
    const { code, stdout, stderr } = await script(
      app('await runtime.ready(); await call("print"); console.log((await call("process")).value.pid);'),
    );
    expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/^\d+\n$/) });
    expect(stderr).toContain("printed");
    await ended(Number(stdout));
  });

  test("that is killed takes a spinning child and its children along", async () => {
    const source = app(
      'runtime.on("tool_event", ({ data }) => console.log(JSON.stringify(data))); await call("spin");',
    );
    const victim = spawn(process.execPath, ["--input-type=module", "--eval", source], { cwd: root });
    onTestFinished(() => void victim.kill("SIGKILL"));
    const { pid, grandchild } = JSON.parse(String(await once(victim.stdout, "data")));
    expect([pid, grandchild].every(isRunning)).toBe(true);
    victim.kill("SIGKILL");
    await ended(pid, grandchild);
  });

  test("whose copy of a package changes is told so, rather than given the other version", async () => {
    const from = library();
    const probe = bindTool({ name: "probe", input: ANY }, implementation("probe"), { from });
    const runtime = open({ tools: [probe({ env: nodeEnv({ workspace: root }) })] });
    await runtime.call(op("exit"));
    writeFiles(from, { "package.json": { name: "probes", version: "2.0.0" } });
    expect((await runtime.call(op("process"))).error).toMatchObject(fault("version_mismatch"));
  });
});
