import { createHash } from "node:crypto";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { loadComponent } from "toolbay";
import { afterEach, describe, expect, test, vi } from "vitest";
import { listen } from "../support/loopback.js";
import { ECHO, folder, guestTool, inProcess, PROBE, runtimeWith, TYPED } from "../support/wasm.js";
import { needing } from "../support/wasm-bytes.js";

const echo = readFileSync(ECHO);
const sha256 = createHash("sha256").update(echo).digest("hex");
const request = { name: "guest", arguments: { n: 1 } };
const echoed = { status: "ok", value: { n: 1 } };

afterEach(() => void vi.unstubAllEnvs());

/** A component with a name swapped for another of the same length. */
function renamed(path: string, from: string | RegExp, to: string): Buffer {
  return Buffer.from(readFileSync(path, "latin1").replaceAll(from, to), "latin1");
}

async function serve(body: Buffer) {
  vi.stubEnv("TOOLBAY_CACHE_DIR", folder());
  const server = await listen((request, response) => {
    served.requests++;
    // Written in two steps, the body has no declared length.
    if (request.url?.startsWith("/tool.wasm")) response.write(body);
    else response.statusCode = 404;
    response.end();
  });
  const served = { url: `${server.url}/tool.wasm`, requests: 0 };
  return served;
}

describe("sources", () => {
  test.each([
    ["a file URL", pathToFileURL(ECHO)],
    ["a path", ECHO],
    ["a relative path", relative(process.cwd(), ECHO)],
    ["bytes", new Uint8Array(echo)],
  ])("%s loads", async (_, source) => {
    expect(await runtimeWith({ tools: [guestTool(source)] }).call(request)).toMatchObject(echoed);
  });

  test("a URL is fetched on first use, once for all calls and runtimes", async () => {
    const server = await serve(echo);
    const runtimes = [1, 2].map(() => runtimeWith({ tools: [guestTool(server.url, { sha256 })] }));
    expect(server.requests).toBe(0);
    const results = await Promise.all([...runtimes, ...runtimes].map((runtime) => runtime.call(request)));
    expect(results).toMatchObject(Array(4).fill(echoed));
    expect(server.requests).toBe(1);
  });

  test("a download that is changed, missing or too large is refused, without showing the URL's query", async () => {
    const { url } = await serve(readFileSync(TYPED));
    const refusal = async (url: string, limits = {}) =>
      (await runtimeWith({ tools: [guestTool(`${url}?key=hunter2`, { sha256 })], limits }).call(request)).error
        ?.message;
    const messages = [await refusal(url), await refusal(`${url}/../gone`), await refusal(url, { componentBytes: 999 })];
    expect(messages).toEqual(
      [`, not ${sha256}`, "404", "limits.componentBytes"].map((part) => expect.stringContaining(part)),
    );
    expect(messages.join()).not.toContain("hunter2");
  });

  test("a URL needs https and a hash", () => {
    const define = (url: string, options?: { sha256: string }) => () =>
      runtimeWith({ tools: [guestTool(url, options)] });
    expect(define("https://127.0.0.1/tool.wasm")).toThrow(/sha256/);
    expect(define("https://127.0.0.1/tool.wasm", { sha256: "abc" })).toThrow(/sha256/);
    expect(define("http://tools.invalid/tool.wasm", { sha256 })).toThrow(/https/);
  });

  test("a file is not read until it is needed, and is tried again after a failure", async () => {
    const path = join(folder(), "late.wasm");
    const runtime = runtimeWith({ tools: [guestTool(path)] });
    await expect(runtime.ready()).rejects.toThrow(/late\.wasm was not found/);
    copyFileSync(ECHO, path);
    expect(await runtime.call(request)).toMatchObject(echoed);
  });

  test("ready() loads ahead of time, and a rebuilt file is picked up by a new runtime only", async () => {
    const path = join(folder(), "tool.wasm");
    copyFileSync(ECHO, path);
    const first = runtimeWith({ tools: [guestTool(path)] });
    await first.ready();
    copyFileSync(PROBE, path);
    expect(await first.call(request)).toMatchObject(echoed);
    expect((await runtimeWith({ tools: [guestTool(path)] }).call(request)).error?.message).toContain("steps");
  });

  test.each([ECHO, echo])("limits.componentBytes holds even for code that is compiled already (%#)", async (source) => {
    await runtimeWith({ tools: [guestTool(source)] }).ready();
    const { error } = await runtimeWith({ tools: [guestTool(source)], limits: { componentBytes: 1000 } }).call(request);
    expect(error).toMatchObject({ code: "limit_exceeded", message: expect.stringContaining("limits.componentBytes") });
  });
});

describe("a file that can't be a tool says why, and what to do", () => {
  test.each([
    ["a core module", Buffer.from("\0asm\x01\0\0\0"), /core WebAssembly module.*wasm32-wasip2/],
    ["another world", Buffer.from("\0asm\x0d\0\x01\0"), /another world.*no `run` export.*brain:tool@0\.2\.0/],
    ["another run", renamed(ECHO, "deadline-at-ms", "deadline-in-ms"), /`run` export of the wrong type.*brain:tool/],
    ["an unknown import", renamed(TYPED, "brain:tool/host", "other:tool/host"), /other:tool\/host.*Remove the import/],
    ["a later ABI", renamed(TYPED, "tool/host@0.2.0", "tool/host@0.3.0"), /host@0\.3\.0.*may import brain:tool@0\.2/],
    ["an unknown function", renamed(TYPED, "telemetry", "telepathy"), /telepathy/],
    ["an exception's tag", needing.tag, /uses exception handling.*without that/],
    ["try_table", needing.tryTable, /uses exception handling/],
    ["the earlier try", needing.legacyTry, /uses exception handling/],
    ["a struct", needing.struct, /uses garbage collection/],
    ["an externref", needing.externref, /uses garbage collection/],
    ["a shared memory", needing.sharedMemory, /uses threads/],
    ["text", Buffer.from("<!doctype html>"), /not WebAssembly/],
    ["a Git LFS pointer", Buffer.from("version https://git-lfs.github.com/spec/v1\n"), /git lfs pull/],
    ["nothing", Buffer.alloc(0), /is empty/],
    ["half a file", echo.subarray(0, echo.length / 2), /cut off.*again/],
    ["all but a byte", echo.subarray(0, -1), /cut off/],
  ])("%s", async (_, bytes, message) => {
    const path = join(folder(), "bad.wasm");
    writeFileSync(path, bytes);
    const runtime = runtimeWith({ tools: [guestTool(path)] });
    await expect(runtime.ready()).rejects.toThrow(message);
    const { error } = await runtime.call(request);
    expect(error).toMatchObject({ code: "environment_error", message: expect.stringContaining(path) });
  });

  test("a file that is cut off anywhere", async () => {
    for (let length = 1; length < 13_000; length += length < 250 ? 1 : 211) {
      const { error } = await runtimeWith({ tools: [guestTool(echo.subarray(0, length))] }).call(request);
      expect(error?.message, `at ${length}`).toContain("cut off");
    }
  });

  test("a folder", async () => {
    await expect(runtimeWith({ tools: [guestTool(folder())] }).ready()).rejects.toThrow(/is not a file/);
  });

  test("loadComponent, of one that doesn't describe itself", async () => {
    await expect(loadComponent(ECHO)).rejects.toThrow(/doesn't export toolbay:tool\/describe.*component\(/);
  });
});

describe("the disk cache", { timeout: 60_000 }, () => {
  function cache() {
    const base = folder();
    const entries = join(base, "components");
    const program = "console.log(JSON.stringify((await (await open(ECHO))({ n: 1 })).value));";
    return {
      base,
      entries,
      run: async () => expect(await inProcess(program, { env: { TOOLBAY_CACHE_DIR: base } })).toEqual({ n: 1 }),
      entry: () => {
        expect(readdirSync(entries)).toEqual([expect.stringMatching(/\.cwasm$/)]);
        return join(entries, readdirSync(entries).join());
      },
    };
  }

  test("is written once by processes that race, and then only read", async () => {
    const { run, entry } = cache();
    await Promise.all(Array.from({ length: 6 }, run));
    const { ino } = statSync(entry());
    await run();
    expect(statSync(entry()).ino).toBe(ino);
  });

  test("replaces an entry that is damaged in any way", async () => {
    const { run, entry } = cache();
    await run();
    const intact = readFileSync(entry());
    const flipped = (at: number) => intact.map((byte, index) => (index === at ? byte ^ 1 : byte));
    const cut = [0, 5, intact.length >> 1].map((length) => intact.subarray(0, length));
    for (const damaged of [...cut, flipped(4200), flipped(intact.length - 1), Buffer.alloc(intact.length)]) {
      writeFileSync(entry(), damaged);
      await run();
      expect(readFileSync(entry()).equals(intact)).toBe(true);
    }
  });

  test("is not used where others can write, and is done without where it can't be made", async () => {
    const open = cache();
    mkdirSync(open.entries);
    chmodSync(open.entries, 0o777);
    await open.run();
    expect(readdirSync(open.entries)).toEqual([]);

    const blocked = cache();
    writeFileSync(blocked.entries, "a file");
    await blocked.run();
  });
});
