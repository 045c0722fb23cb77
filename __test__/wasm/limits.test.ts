import { once } from "node:events";
import { existsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep, setImmediate as turnOfTheLoop } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { describe, expect, test } from "vitest";
import { ECHO, emitted, FICKLE, folder, guestTool, inProcess, PRELUDE, probe, runtimeWith } from "../support/wasm.js";

const MIB = 1024 * 1024;

describe("a guest that misbehaves ends clearly, and the next call works", () => {
  test.each([
    [{ op: "spin" }, "timeout", /./],
    [{ op: "sleep", ms: 3_600_000 }, "timeout", /./],
    [{ op: "recurse" }, "trap", /stack overflow/],
    [{ op: "allocate", mib: 4000 }, "limit_exceeded", /memory.*limits\.memoryBytes/],
    [{ op: "flood", bytes: 0 }, "limit_exceeded", /limits\.eventBytes/],
    [{ op: "flood", bytes: 3 * MIB }, "limit_exceeded", /limits\.eventBytes/],
    [{ op: "panic", message: "the widget broke" }, "trap", /panicked.*the widget broke$/s],
    [{ op: "exit" }, "trap", /exited with status 1/],
    [{ op: "hoard", path: "/secrets/KEY" }, "limit_exceeded", /too many files/],
  ])("%j", async (step, code, message) => {
    const timeoutMs = code === "timeout" ? 500 : 20_000;
    const { call } = await probe({ secrets: { KEY: "k" } }, { timeoutMs });
    const result = await call(step);
    expect(result.error).toMatchObject({ code, message: expect.stringMatching(message) });
    expect(result.status).toBe(code === "timeout" ? "timeout" : "error");
    expect((await call()).status).toBe("ok");
  });
});

test("an environment's memoryBytes replaces the runtime's, in either direction", async () => {
  const limits = { memoryBytes: 16 * MIB };
  const allocate = { op: "allocate", mib: 24 };
  expect((await (await probe({}, { limits })).call(allocate)).error?.code).toBe("limit_exceeded");
  expect((await (await probe({ memoryBytes: 32 * MIB }, { limits })).call(allocate)).status).toBe("ok");
  expect((await (await probe({ memoryBytes: 8 * MIB })).call(allocate)).error?.message).toMatch(
    / memoryBytes \(8388608/,
  );
  expect((await (await probe({ memoryBytes: 65536 })).call()).error?.code).toBe("limit_exceeded");
});

test("output is capped without failing the call, and a trap still carries the end of stderr", async () => {
  const { runtime, call } = await probe();
  const line = `${"x".repeat(999)}\n`;
  const chatty = await call({ op: "print", text: line, times: 20_000 });
  const events = (await emitted(runtime, chatty.id)).map(([, data]) => data as { text: string });
  expect(chatty.status).toBe("ok");
  expect(events.map((event) => event.text).join("")).toBe(line.repeat(66).slice(0, 65536));
  expect(events.at(-1)).toMatchObject({ truncated: true });

  const crashed = await call(
    { op: "print", text: line, times: 1000, stderr: true },
    { op: "panic", message: "at last" },
  );
  expect(crashed.error?.details).toEqual({ stderr: expect.stringContaining("at last") });
  expect(crashed.error?.message.length).toBeLessThan(5000);
});

test("no call sees another's memory", async () => {
  const { call, steps } = await probe();
  for (let round = 0; round < 5; round++) {
    await call({ op: "mark" }, { op: "panic", message: "left dirty" });
    const calls = await Promise.all(Array.from({ length: 4 }, () => steps({ op: "mark" }, { op: "mark" })));
    expect(calls).toEqual(Array(4).fill([{ ok: { calls: 0, dirty: 0 } }, { ok: { calls: 1, dirty: 0 } }]));
  }
});

test("short calls get through beside spinners", async () => {
  const { runtime, call } = await probe({}, { timeoutMs: Infinity });
  const spinners = await Promise.all(Array.from({ length: 8 }, () => call({ op: "returned" }, { op: "spin" })));
  for (let turn = 0; turn < 10; turn++) expect((await call()).status).toBe("ok");
  for (const { id } of spinners) expect((await runtime.get(id)).status).toBe("running");
});

test("calls that follow each other closely are all answered, whether or not others hang between them", async () => {
  const { call } = await probe({}, { timeoutMs: Infinity });
  const stream = async () => {
    for (let n = 0; n < 1000; n++) {
      if (n % 100 === 99) void call({ op: "sleep", ms: 3_600_000 });
      expect((await call({ op: "return", text: `${n}` })).value).toBe(n);
    }
  };
  await stream();
  await Promise.all([stream(), stream(), stream()]);
});

describe("a tool that has proved short, and so starts on the JavaScript thread", () => {
  async function proved(timeoutMs: number) {
    const runtime = runtimeWith({ tools: [guestTool(FICKLE)], limits: { timeoutMs } });
    const call = (way = "behave", options = {}) => runtime.call({ name: "guest", arguments: { way } }, options);
    await runtime.ready();
    for (let n = 0; n < 200; n++) await call();
    await turnOfTheLoop();
    return call;
  }

  test.each([
    ["spin", "timeout"],
    ["recurse", "trap"],
    ["allocate", "limit_exceeded"],
    ["panic", "trap"],
  ])("can still %s", async (way, code) => {
    const call = await proved(code === "timeout" ? 500 : 20_000);
    expect((await call(way)).error?.code).toBe(code);
    expect((await call()).status).toBe("ok");
  });

  test("leaves it when it spins, so that a timer can cancel it", async () => {
    const call = await proved(Infinity);
    expect((await call("spin", { signal: AbortSignal.timeout(20) })).status).toBe("cancelled");
  });

  test.each([1, 64])("lets timers fire while it is called without end, %i at a time", async (length) => {
    const runtime = runtimeWith({ tools: [guestTool(ECHO)] });
    let ticks = 0;
    const timer = setInterval(() => ticks++, 1);
    const stream = async () => {
      while (ticks < 200) expect((await runtime.call({ name: "guest", arguments: "{}" })).content).toBe("{}");
    };
    await Promise.all(Array.from({ length }, stream)).finally(() => clearInterval(timer));
  });
});

test("5,000 calls at once queue, and each gets its own answer", async () => {
  const { call } = await probe({}, { timeoutMs: 100_000 });
  const numbers = Array.from({ length: 5000 }, (_, n) => n);
  const results = await Promise.all(numbers.map((n) => call({ op: "sleep", ms: 20 }, { op: "return", text: `${n}` })));
  expect(results.map((result) => result.value)).toEqual(numbers);
}, 120_000);

test("a tool whose calls hang leaves room for other tools", async () => {
  const { call } = await probe({}, { timeoutMs: Infinity });
  const hang = () => call({ op: "returned" }, { op: "sleep", ms: 3_600_000 });
  await Promise.all(Array.from({ length: 500 }, hang));
  for (let more = 0; more < 1000; more++) void hang();
  const other = runtimeWith({ tools: [guestTool(ECHO)] });
  expect((await other.call({ name: "guest", arguments: {} })).status).toBe("ok");
}, 60_000);

describe("the guest itself stops", () => {
  /** A workspace in which a guest keeps appending to a file, so that the test can see whether it is alive. */
  function heart() {
    const workspaceDir = folder();
    const file = join(workspaceDir, "beat");
    const size = () => (existsSync(file) ? statSync(file).size : 0);
    const isBeating = async () => {
      const before = size();
      await sleep(300);
      return size() > before;
    };
    return {
      grants: { filesystem: { workspace: "write" }, workspaceDir } as const,
      beat: { op: "heartbeat", path: "/workspace/beat" },
      size,
      started: () => expect.poll(size, { timeout: 20_000 }).toBeGreaterThan(0),
      stopped: () => expect.poll(isBeating, { timeout: 10_000 }).toBe(false),
    };
  }

  test.each(["cancel", "close"])("on %s", async (how) => {
    const { grants, beat, started, stopped } = heart();
    const { runtime, call } = await probe(grants, { timeoutMs: Infinity });
    const { id } = await call({ op: "returned" }, beat);
    await started();
    await (how === "cancel" ? runtime.cancel(id) : runtime.close({ graceMs: 0 }));
    await stopped();
  });

  test("soon after it has called finish", async () => {
    const { grants, beat, started, stopped } = heart();
    const { call } = await probe(grants, { timeoutMs: Infinity });
    await call({ op: "write", path: beat.path, text: "." }, { op: "finish" }, beat);
    await started();
    await stopped();
  });

  test("at its deadline while the JavaScript thread is blocked", async () => {
    const { grants, beat, size, started } = heart();
    const { runtime, call } = await probe(grants, { timeoutMs: 1500 });
    const { id } = await call({ op: "returned" }, beat);
    await started();
    const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    block(2500);
    const atRest = size();
    block(300);
    expect(size()).toBe(atRest);
    expect((await runtime.wait(id)).status).toBe("timeout");
  });

  test("when its Worker is terminated, and the rest of the process goes on", async () => {
    const { grants, beat, started, stopped } = heart();
    const script = join(folder(), "worker.mjs");
    const program = `
      const call = await open(PROBE, ${JSON.stringify(grants)}, Infinity);
      (await import("node:worker_threads")).parentPort.postMessage((await call({ steps: [] })).status);
      await call({ steps: [${JSON.stringify(beat)}] });`;
    writeFileSync(script, PRELUDE + program);
    const worker = new Worker(script);
    expect(await once(worker, "message")).toEqual(["ok"]);
    await started();
    await worker.terminate();
    await stopped();
    expect((await (await probe()).call()).status).toBe("ok");
  });
});

test.runIf(process.platform === "linux")("all of it holds under ulimit -v 4 GB", { timeout: 120_000 }, async () => {
  const program = `
    const [call, brief] = [await open(PROBE), await open(PROBE, {}, 200)];
    const ending = async (step, run = call) => {
      const { error, value } = await run({ steps: [step] });
      return error?.code ?? value[0].ok;
    };
    const many = async (count, step) => [...new Set(await Promise.all(Array.from({ length: count }, () => ending(step))))];
    console.log(JSON.stringify([
      await ending({ op: "spin" }, brief),
      await ending({ op: "recurse" }),
      await many(5, { op: "allocate", mib: 4000 }),
      await ending({ op: "allocate", mib: 200 }),
      await ending({ op: "mark" }),
      await many(500, { op: "sleep", ms: 5 }),
    ]));`;
  expect(await inProcess(program, { before: "ulimit -v 4194304" })).toEqual([
    "timeout",
    "trap",
    ["limit_exceeded"],
    200 * MIB,
    { calls: 0, dirty: 0 },
    [null],
  ]);
});

test("a guest that floods a slow listener lets the event loop turn, and can be cancelled", async () => {
  const { runtime } = await probe({}, { limits: { eventBytes: 1024 * MIB } });
  const stop = new AbortController();
  let heard = 0;
  const unlisten = runtime.on("tool_event", () => {
    if (heard++ === 0) setTimeout(() => stop.abort());
    for (const until = performance.now() + 0.02; performance.now() < until; );
  });
  const steps = [{ op: "flood", bytes: 1 }];
  stop.signal.addEventListener("abort", unlisten);
  const { status } = await runtime.call({ name: "probe", arguments: { steps } }, { signal: stop.signal });
  // The guest's limit is 15 million events.
  expect([status, heard < 100_000]).toEqual(["cancelled", true]);
});
