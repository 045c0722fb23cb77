import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bindTool, type PythonEnvOptions, pythonEnv, type Runtime, tool } from "toolbay";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { ANY, ended, fault, waiting, withModel } from "../support/environments.js";
import { listen } from "../support/loopback.js";
import { collect, eventually, exec, open, root, scratchFolder, writeFiles } from "../support/runtime.js";
import { freePorts, missing, program } from "../support/servers.js";

const op = (name: string, fields = {}) => ({ name: "probe", arguments: { op: name, ...fields } });
const pidIn = async (runtime: Runtime) => ((await runtime.call(op("process"))).value as { pid: number }).pid;

describe.skipIf(missing("python"))("pythonEnv", () => {
  let folder: string;
  let wheel: string;
  let emptyIndex: string;

  beforeAll(async () => {
    emptyIndex = `http://127.0.0.1:${await freePorts(1)}`;
    folder = mkdtempSync(join(tmpdir(), "toolbay é-"));
    vi.stubEnv("TOOLBAY_CACHE_DIR", join(folder, "cache"));
    wheel = join(folder, "env_tools-1.0.0-py3-none-any.whl");
    const record = "env_tools-1.0.0.dist-info";
    writeFiles(folder, {
      "env_tools.py": readFileSync(join(root, "__test__/fixtures/env_tools.py"), "utf8"),
      [`${record}/METADATA`]: "Metadata-Version: 2.1\nName: env-tools\nVersion: 1.0.0\nRequires-Dist: toolbay\n",
      [`${record}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      [`${record}/RECORD`]: "",
    });
    execFileSync(program("python"), ["-m", "zipfile", "-c", wheel, "env_tools.py", record], { cwd: folder });
  });
  afterAll(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true, force: true });
  });

  function running(name: string, options: Partial<PythonEnvOptions> = {}, metadata = {}, version = "1.0.0") {
    const bound = bindTool(
      { name, input: ANY, ...metadata },
      { package: "env-tools", version, entry: "env_tools", export: name },
    );
    const env = pythonEnv({ workspace: folder, packages: { env_tools: wheel }, registry: emptyIndex, ...options });
    return open({ tools: [bound({ env })] });
  }

  test("a partial result is shown as its model parsed it, or else withheld", async () => {
    const runtime = running("words");
    const yields = [{ word: "oak", hash: "secret" }, { word: "BAD", hash: "secret" }, { word: "elm" }];
    const { id, value } = await runtime.call({ name: "words", arguments: { yields } });
    const events = (await collect(runtime.events(id))).filter((event) => event.type === "tool_event");
    const withheld = {
      status: "error",
      error: { code: "invalid_output", message: expect.stringContaining("withheld") },
    };
    expect([value, events.map(({ data }) => data)]).toEqual([yields[2], [{ word: "oak" }, withheld, { word: "elm" }]]);
  });

  test.each(["steps", "async_steps"])("runs the generator %s, and closes it", async (name) => {
    const runtime = running(name, { graceMs: 20_000 });
    const call = (given: object) => runtime.call({ name, arguments: given });
    const yields = [1, { status: "timeout" }];
    const { id, status, value } = await call({ yields });
    expect([status, value]).toEqual(["ok", yields[1]]);
    const events = (await collect(runtime.events(id))).filter((event) => event.type === "tool_event");
    expect(events.map(({ data }) => data)).toEqual(yields);
    expect((await call({})).status).toBe("ok");
    expect((await call({ yields, raises: "Out of paper." })).error?.message).toBe("Out of paper.");
    if (name === "steps") expect((await call({ yields, returns: "done" })).value).toBe("done");

    const closed = join(scratchFolder(), "closed");
    const unsubscribe = runtime.on("tool_event", (event) => {
      unsubscribe();
      void runtime.cancel(event.id);
    });
    expect((await call({ endless: true, closed })).status).toBe("cancelled");
    await eventually(() => expect(existsSync(closed)).toBe(true));
  });

  test("refuses a value that has no end, or has yet to be awaited", async () => {
    const runtime = running("probe");
    for (const kind of ["shared", "range", "count"]) {
      expect((await runtime.call(op("endless", { kind }))).error?.code).toBe("limit_exceeded");
    }
    expect((await runtime.call(op("unawaited"))).error).toMatchObject({
      code: "invalid_output",
      message: expect.stringContaining("a coroutine at rest"),
    });
  });

  test("runs a tool in a venv, with the workspace's files, the network and only the given variables", async () => {
    // A file of the workspace must not stand in for a module.
    const workspace = writeFiles(scratchFolder(), { "note.txt": "café", "json.py": "raise SystemExit" });
    const runtime = running("probe", { workspace, env: { REGION: "eu" }, maxProcesses: 1 });
    expect((await runtime.call(op("wander"))).status).toBe("ok");
    const { value, error } = await runtime.call(op("process"));
    expect(value ?? error).toEqual({
      pid: expect.any(Number),
      cwd: realpathSync(workspace),
      env: { REGION: "eu" },
      venv: true,
    });
    expect((await runtime.call(op("read", { path: "note.txt" }))).value).toBe("café");
    const { url } = await listen((_, response) => response.end("hello"));
    expect((await runtime.call(op("fetch", { url }))).value).toBe("hello");
  });

  test("tells an envelope from data as the core does", async () => {
    const python = running("probe");
    const here = open({ tools: [tool({ name: "probe", input: ANY, run: ({ value }, ctx) => ctx.finish(value) })] });
    for (const status of ["ok", "error", "unknown", "timeout", "cancelled", "denied", "pending", "running"]) {
      for (const rest of [{}, { value: 1 }, { error: "No." }, { message: "Lost." }, { value: 1, message: "Both." }]) {
        const call = op("finish", { value: { status, ...rest } });
        const [theirs, ours] = [await python.call(call), await here.call(call)];
        expect([theirs.status, theirs.value], JSON.stringify(call)).toEqual([ours.status, ours.value]);
      }
    }
  });

  test("carries identity, events, the model's answer, outcomes and values", async () => {
    const runtime = withModel(running("probe"), ({ system, messages }) => `${system} ${messages[0]?.content}`);
    const context = await runtime.call(op("context"), { tenantId: "t", userId: "u", sessionId: "s", runId: "r" });
    expect(context.value).toEqual({
      ids: [context.id, context.id],
      identity: ["t", "u", "s", "r"],
      trust: "trusted",
      deadline: expect.any(String),
    });

    const progress = await runtime.call(op("progress"));
    expect(progress).toMatchObject({ status: "ok", value: "Be brief. Hi", content: "Half way." });
    expect((await collect(runtime.events(progress.id))).slice(1, -1)).toMatchObject([
      { kind: "step", data: { done: 1 } },
      { kind: "result" },
    ]);

    const soldOut = { status: "error", error: { code: "sold_out", message: "None left." } };
    expect((await runtime.call(op("finish", { value: soldOut }))).error).toMatchObject(soldOut.error);
    expect((await runtime.call(op("echo", { value: soldOut }))).value).toEqual(soldOut);
    expect((await runtime.call(op("finish", { value: { id: 1, status: "cancelled" } }))).status).toBe("ok");
    expect((await runtime.call(op("echo", { value: "x", times: 2 ** 26 }))).error?.code).toBe("limit_exceeded");
    expect((await runtime.call(op("state"))).value).toEqual(Array(3).fill("unsupported"));

    expect((await runtime.call(op("lists"))).value).toEqual([[0, 1], ["a"], [1], [2, 4]]);

    const shot = { type: "image/png", bytes: Buffer.of(1, 2) };
    expect(await runtime.call(op("values"))).toMatchObject({
      media: [shot],
      value: [{ shot }, Buffer.of(7), [3], "2020-05-01", "1152921504606846976", "NaN", ["[Circular]"], "\ud800"],
    });
  });

  test("sends the model the bytes in a request", async () => {
    const runtime = withModel(running("probe"), ({ messages }) => JSON.stringify(messages[0]?.content));
    expect(JSON.parse((await runtime.call(op("look"))).content)).toEqual([{ type: "image", image: "AQI=" }]);
  });

  test("takes a bare @tool, and a function that leaves out the context or the arguments", async () => {
    expect((await running("terse").call({ name: "terse", arguments: { n: 1 } })).value).toEqual({ n: 1 });
    expect((await running("bare").call({ name: "bare" })).value).toBe("bare");
  });

  test("turns exceptions into hints, and keeps internal ones from the model", async () => {
    const runtime = running("probe");
    expect((await runtime.call(op("read", { path: "absent.txt" }))).error).toMatchObject({
      code: "tool_error",
      details: { category: "file_not_found" },
      cause: { name: "FileNotFoundError", stack: expect.stringContaining("env_tools.py") },
    });
    const { url } = await listen((_, response) => response.writeHead(429).end());
    expect((await runtime.call(op("fetch", { url }))).error).toMatchObject({
      retryable: true,
      details: { category: "rate_limited" },
    });
    const internal = await runtime.call(op("internal"));
    expect(internal.error).toMatchObject({ code: "internal", message: "The depot's key is revoked." });
    expect(internal.content).not.toContain("depot");
  });

  test("applies the package's own models and approval rule too", async () => {
    const shout = (options: string, word: string) =>
      running("shout", {}, { options: { type: "object", properties: { word: { default: options } } } }).call({
        name: "shout",
        arguments: { word },
      });
    expect((await shout(">", "hi")).value).toEqual({ word: ">HI" });
    expect((await shout(">", "hush")).error).toMatchObject({
      code: "invalid_input",
      message: "Invalid arguments: hush will not do",
    });
    expect((await shout("hush", "hi")).error?.code).toBe("invalid_input");
    expect((await shout("", "bad")).error?.code).toBe("invalid_output");
    expect((await running("refund").call({ name: "refund" })).error).toMatchObject(fault("approval_required"));
  });

  test("leaves formats and aliases to a model whose metadata Python exported", async () => {
    const args = ["-B", "-m", "toolbay", "env_tools", "--package", "env-tools", "--version", "1.0.0"];
    const variables = { ...process.env, PYTHONPATH: join(root, "python") };
    const { stdout } = await exec(program("python"), args, { cwd: folder, env: variables });
    const { metadata, implementation } = JSON.parse(stdout).book;
    const env = pythonEnv({ workspace: folder, packages: { env_tools: wheel }, registry: emptyIndex });
    const runtime = open({ tools: [bindTool(metadata, implementation)({ env })] });
    const { value, error } = await runtime.call({ name: "book", arguments: { at: "2030-01-02T10:00:00" } });
    expect(value ?? error).toEqual({ startsAt: "2030-01-02T10:00:00" });
  });

  test("keeps a child whose tool heeds a cancellation, and replaces one that dies", async () => {
    const runtime = running("probe", { maxProcesses: 1, graceMs: 20_000 });
    const pid = await pidIn(runtime);
    for (const name of ["heed", "sleep"]) {
      void runtime.call(op(name));
      expect((await runtime.cancel((await waiting(runtime)).id)).status).toBe("cancelled");
    }
    expect((await runtime.call(op("sleep", { seconds: 0 }))).value).toBe("rested");
    expect(await pidIn(runtime)).toBe(pid);
    expect((await runtime.call(op("exit"))).status).toBe("unknown");
    expect(await pidIn(runtime)).not.toBe(pid);
  });

  test("kills a tool that spins past its deadline, with all that it started", async () => {
    const runtime = running("probe", { graceMs: 100 }, { timeoutMs: 2000 });
    await runtime.ready();
    const [{ pid, grandchild }, result] = await Promise.all([waiting(runtime), runtime.call(op("spin"))]);
    expect(result.status).toBe("timeout");
    await ended(pid, grandchild);
  });

  test("installs from an index, with an interpreter that has no pip too", async () => {
    const file = "env_tools-1.0.0-py3-none-any.whl";
    const { url } = await listen((request, response) => {
      if (request.url === `/${file}`) response.end(readFileSync(wheel));
      else
        response.writeHead(200, { "content-type": "text/html" }).end(`<!DOCTYPE html><a href="/${file}">${file}</a>`);
    });
    const bare = join(scratchFolder(), "bare");
    execFileSync(program("python"), ["-m", "venv", "--without-pip", bare]);
    const echo = (version: string, python?: string) =>
      running("probe", { packages: {}, registry: url, python }, {}, version).call(op("echo", { value: 1 }));
    const [found, absent] = await Promise.all([echo("1.0.0", join(bare, "bin/python")), echo("2.0.0")]);
    expect(found.value ?? found.error).toBe(1);
    expect(absent.error).toMatchObject({
      ...fault("package_unavailable"),
      message: expect.stringContaining("env-tools==2.0.0"),
    });
  });

  test("says what is wrong with the version, the export or the interpreter", async () => {
    await expect(running("probe", {}, {}, "1.1").ready()).rejects.toMatchObject(fault("version_mismatch"));
    await expect(running("absent").ready()).rejects.toMatchObject(fault("package_unavailable"));
    await expect(running("probe", { python: join(folder, "no-python") }).ready()).rejects.toMatchObject(
      fault("start_failed"),
    );
  });

  test("exports the metadata that the example has", async () => {
    const example = join(root, "examples/python-tools");
    const args = ["-B", "-m", "toolbay", "csv_tools", "--package", "csv-tools", "--version", "1.0.0"];
    const exported = await exec(program("python"), args, {
      cwd: example,
      env: { ...process.env, PYTHONPATH: join(root, "python") },
    });
    expect(JSON.parse(exported.stdout)).toEqual(JSON.parse(readFileSync(join(example, "tools.json"), "utf8")));
  });
});
