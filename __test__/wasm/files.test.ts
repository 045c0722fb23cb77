import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { wasmEnv } from "toolbay";
import { afterEach, describe, expect, test, vi } from "vitest";
import { emitted, folder, guestTool, inProcess, PROBE, probe, runtimeWith } from "../support/wasm.js";

const refused = { err: expect.any(String) };
const done = { ok: null };

afterEach(() => void vi.unstubAllEnvs());

/** A workspace with one file, beside a file that the guest must never reach. */
function workspace() {
  const outside = folder();
  const workspaceDir = join(outside, "shared");
  mkdirSync(workspaceDir);
  writeFileSync(join(outside, "private.txt"), "private");
  writeFileSync(join(workspaceDir, "notes.txt"), "notes");
  return { outside, workspaceDir };
}

describe("with no grants", () => {
  test("a guest has no folders, variables, arguments or input", async () => {
    const { outside, workspaceDir } = workspace();
    const { steps } = await probe({ workspaceDir });
    const paths = [join(outside, "private.txt"), "/workspace/notes.txt"];
    expect(
      await steps(
        { op: "surroundings" },
        ...paths.map((path) => ({ op: "read", path })),
        ...["/", ".", "/scratch", "/secrets"].map((path) => ({ op: "list", path })),
      ),
    ).toEqual([{ ok: { env: [], args: [], stdin: "", folders: [] } }, ...Array(6).fill(refused)]);
  });

  test("what it prints never reaches the process's own output", async () => {
    const program = `
      const call = await open(PROBE);
      console.log(JSON.stringify((await call({ steps: [{ op: "print", text: "not JSON\\n" }] })).status));`;
    expect(await inProcess(program)).toBe("ok");
  });
});

describe("/workspace", () => {
  test("can be read but not changed under a read grant", async () => {
    const { workspaceDir } = workspace();
    const { steps } = await probe({ filesystem: { workspace: "read", scratch: "write" }, workspaceDir });
    expect(
      await steps(
        { op: "read", path: "/workspace/notes.txt" },
        { op: "list", path: "/workspace" },
        { op: "write", path: "/workspace/notes.txt", text: "changed" },
        { op: "write", path: "/workspace/new.txt", text: "new" },
        { op: "remove", path: "/workspace/notes.txt" },
        { op: "rename", from: "/workspace/notes.txt", to: "/scratch/notes.txt" },
        { op: "link", from: "/workspace/notes.txt", to: "/scratch/notes.txt" },
        { op: "symlink", target: "notes.txt", name: "alias" },
      ),
    ).toEqual([{ ok: "notes" }, { ok: ["notes.txt"] }, ...Array(6).fill(refused)]);
    expect(readdirSync(workspaceDir)).toEqual(["notes.txt"]);
    expect(readFileSync(join(workspaceDir, "notes.txt"), "utf8")).toBe("notes");
  });

  test("can be changed under a write grant", async () => {
    const { workspaceDir } = workspace();
    const { steps } = await probe({ filesystem: { workspace: "write" }, workspaceDir });
    expect(
      await steps(
        { op: "write", path: "/workspace/new.txt", text: "new" },
        { op: "remove", path: "/workspace/notes.txt" },
        { op: "symlink", target: "new.txt", name: "alias" },
        { op: "read", path: "/workspace/alias" },
      ),
    ).toEqual([done, done, done, { ok: "new" }]);
    expect(readdirSync(workspaceDir)).toEqual(["alias", "new.txt"]);
  });

  test("can't be left by .. or a symlink, old or new", async () => {
    const { outside, workspaceDir } = workspace();
    symlinkSync(join(outside, "private.txt"), join(workspaceDir, "absolute"));
    symlinkSync("../private.txt", join(workspaceDir, "relative"));
    symlinkSync("..", join(workspaceDir, "up"));
    symlinkSync("../planted.txt", join(workspaceDir, "dangling"));
    const { steps } = await probe({ filesystem: { workspace: "write" }, workspaceDir });
    const paths = ["../private.txt", "absolute", "relative", "up/private.txt", "dangling", "../planted.txt"];
    const attempts = [
      ...paths.flatMap((path) => ["read", "write"].map((op) => ({ op, path: `/workspace/${path}`, text: "x" }))),
      { op: "list", path: "/workspace/up" },
      { op: "remove", path: "/workspace/up/private.txt" },
      { op: "rename", from: "/workspace/notes.txt", to: "/workspace/../notes.txt" },
      { op: "link", from: "/workspace/up/private.txt", to: "/workspace/copy" },
      ...["../private.txt", "a/../../private.txt", "..", outside].map((target) => ({
        op: "symlink",
        target,
        name: "l",
      })),
    ];
    expect(await steps(...attempts)).toEqual(attempts.map(() => refused));
    expect(readdirSync(outside)).toEqual(["private.txt", "shared"]);
    expect(readFileSync(join(outside, "private.txt"), "utf8")).toBe("private");
  });

  test("can't be written if the code cache is in it, or is reached through it", async () => {
    const { outside, workspaceDir } = workspace();
    symlinkSync(folder(), join(workspaceDir, "link"));
    symlinkSync(workspaceDir, join(outside, "alias"));
    const ready = async (workspace: "read" | "write", cache: string) => {
      vi.stubEnv("TOOLBAY_CACHE_DIR", cache);
      await probe({ filesystem: { workspace }, workspaceDir });
    };
    for (const cache of ["shared", "shared/not/yet", "shared/link", "alias/cache"]) {
      await expect(ready("write", join(outside, cache))).rejects.toThrow(/holds Toolbay's code cache/);
    }
    await ready("read", workspaceDir);
    await ready("write", `${workspaceDir}-cache`);
  });

  test("that is missing fails ready() and the call", async () => {
    const env = wasmEnv({ filesystem: { workspace: "read" }, workspaceDir: join(folder(), "absent") });
    const runtime = runtimeWith({ tools: [guestTool(PROBE)({ env })] });
    await expect(runtime.ready()).rejects.toThrow(/workspaceDir .*absent can't be opened/);
    expect((await runtime.call({ name: "guest", arguments: {} })).error?.code).toBe("environment_error");
  });
});

describe("/scratch", () => {
  const write = { op: "write", path: "/scratch/a.txt", text: "a" };

  async function scratchProbe(timeoutMs?: number, more = {}) {
    const temporary = folder();
    vi.stubEnv("TMPDIR", temporary);
    return { temporary, ...(await probe({ filesystem: { scratch: "write" }, ...more }, { timeoutMs })) };
  }

  test("starts empty for each call, even while another is using its own", async () => {
    const { runtime, temporary, call, steps } = await scratchProbe();
    const other = await call(write, { op: "returned" }, { op: "sleep", ms: 60_000 });
    expect(readdirSync(temporary)).toHaveLength(1);
    expect(
      await steps({ op: "list", path: "/scratch" }, { op: "list", path: "/scratch/.." }, write, {
        ...write,
        op: "read",
      }),
    ).toEqual([{ ok: [] }, refused, done, { ok: "a" }]);
    await runtime.cancel(other.id);
    await expect.poll(() => readdirSync(temporary), { timeout: 10_000 }).toEqual([]);
  });

  test.each([
    { op: "return", text: "1" },
    { op: "finish", json: "1" },
    { op: "fail", code: "no", message: "No." },
    { op: "panic", message: "No." },
    { op: "nest", path: "/scratch", depth: 3000 },
  ])(
    "is gone when the result of $op arrives",
    async (last) => {
      const { temporary, call } = await scratchProbe(60_000);
      const result = await call(write, last);
      expect(result.status).not.toBe("timeout");
      expect(JSON.stringify(result.value ?? null)).not.toContain("err");
      expect(readdirSync(temporary)).toEqual([]);
    },
    60_000,
  );

  test("is removed after a timeout", async () => {
    const { temporary, call } = await scratchProbe(300);
    expect((await call({ op: "heartbeat", path: "/scratch/beat" })).status).toBe("timeout");
    await expect.poll(() => readdirSync(temporary), { timeout: 10_000 }).toEqual([]);
  });

  test("is removed without following a symlink in it", async () => {
    const { outside, workspaceDir } = workspace();
    symlinkSync(outside, join(workspaceDir, "link"));
    const filesystem = { scratch: "write", workspace: "write" };
    const { temporary, steps } = await scratchProbe(undefined, { filesystem, workspaceDir });
    expect(await steps({ op: "rename", from: "/workspace/link", to: "/scratch/link" })).toEqual([done]);
    expect(readdirSync(temporary)).toEqual([]);
    expect(existsSync(join(outside, "private.txt"))).toBe(true);
  });

  const leaving = (how: string) => `
    const call = await open(PROBE, { filesystem: { scratch: "write" } });
    const { status } = await call({ steps: [${JSON.stringify(write)}, { op: "returned" }, { op: "spin" }] });
    console.log(JSON.stringify(status));
    ${how};`;

  test("is removed when the process exits mid-call", async () => {
    const TMPDIR = folder();
    expect(await inProcess(leaving("process.exit(0)"), { env: { TMPDIR } })).toBe("running");
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test("is removed by a later process after a kill, which leaves live ones alone", async () => {
    const { temporary: TMPDIR, call } = await scratchProbe();
    await call(write, { op: "returned" }, { op: "sleep", ms: 60_000 });
    const live = readdirSync(TMPDIR);
    await expect(inProcess(leaving('process.kill(process.pid, "SIGKILL")'), { env: { TMPDIR } })).rejects.toMatchObject(
      { signal: "SIGKILL" },
    );
    expect(readdirSync(TMPDIR)).toHaveLength(2);
    for (const name of readdirSync(TMPDIR)) utimesSync(join(TMPDIR, name), 0, 0);
    await inProcess(leaving("process.exit(0)"), { env: { TMPDIR } });
    expect(readdirSync(TMPDIR)).toEqual(live);
  });
});

describe("/secrets", () => {
  const secrets = { API_KEY: "hunter2-hunter2", "tls.pem": "first line\nsecond line\n" };

  test("holds exactly the granted values, read-only", async () => {
    // Longer ones would be masked in the result.
    const readable = { API_KEY: "hunter2", "tls.pem": "one\ntwo\n" };
    const { steps } = await probe({ secrets: readable });
    expect(
      await steps(
        { op: "read", path: "/secrets/API_KEY" },
        { op: "read", path: "/secrets/tls.pem" },
        { op: "surroundings" },
        { op: "read", path: "/secrets/PATH" },
        { op: "write", path: "/secrets/API_KEY", text: "x" },
        { op: "remove", path: "/secrets/API_KEY" },
        { op: "list", path: "/secrets/.." },
      ),
    ).toEqual([
      { ok: readable.API_KEY },
      { ok: readable["tls.pem"] },
      { ok: expect.objectContaining({ env: [], folders: ["/secrets"] }) },
      ...Array(4).fill(refused),
    ]);
  });

  test("are masked in what the guest prints", async () => {
    const { runtime, call } = await probe({ secrets });
    const result = await call({ op: "print", text: secrets["tls.pem"] }, { op: "panic", message: secrets.API_KEY });
    const shown = JSON.stringify([result.error, result.content, await emitted(runtime, result.id)]);
    expect(shown).toContain("[secret]");
    expect(shown).not.toMatch(/hunter2|second line/);
  });

  test("are masked in its error, where they overlap, and where a cap cuts one in two", async () => {
    const key = "sk-live-0123456789";
    const { runtime, call } = await probe({ secrets: { A: "sk-live", B: ` ${key}\n`, C: "6789-tail" } });
    const failed = await call({ op: "fail", code: "no", message: `é ${key}-tail, ${key}.` });
    expect(failed.error?.message).toBe("é [secret], [secret].");

    const long = await call({ op: "print", text: ".".repeat(64 * 1024 - 12) + key });
    expect(await emitted(runtime, long.id)).toEqual([
      ["stdout", { text: `${".".repeat(64 * 1024 - 12)}[secret]`, truncated: true }],
    ]);
    const crashed = await call({ op: "print", stderr: true, text: key + ".".repeat(4096 - 12) }, { op: "recurse" });
    expect(crashed.error?.details).toEqual({ stderr: `[secret]${".".repeat(4096 - 12)}` });
  });

  test.each([
    { secrets: "123456789" },
    { secrets: { PIN: 123456789 } },
    { network: ["https://api.example.com/?key=123456789"] },
  ])("are not quoted by the refusal of %j", (grants) => {
    expect(() => wasmEnv(grants as never)).toThrow(/^wasmEnv: (secrets|network)(?!.*123456789)/);
  });
});

test.each([
  [{ filesystem: { workspace: "read" } }, /workspaceDir: "/],
  [{ filesystem: { workspace: "rw" }, workspaceDir: "." }, /read.*write/],
  [{ filesystem: { home: "read" } }, /home/],
  [{ secrets: { "../key": "x" } }, /secrets has the name "..\/key"/],
  [{ secrets: { KEY: undefined } }, /KEY/],
  [{ name: "reports", memoryBytes: 64 }, /"reports".*memoryBytes/],
  [{ filesystem: { scratch: true } }, /"read" or "write"/],
  [{ filesystem: ["read"], workspaceDir: "." }, /"read" or "write"/],
  [{ secrets: new Map([["KEY", "x"]]) }, /an object of strings/],
  [{ secrets: { KEY: () => "x" } }, /KEY must be a string/],
  [{ memoryBytes: Number.NaN }, /memoryBytes must be a number/],
  [{ workspaceDir: new URL("https://example.com") }, /a path or a local file URL/],
  [{ netwrok: [] }, /netwrok.*network/],
  [{ filesystem: { scrach: "write" } }, /scrach.*scratch/],
  [{ model: "yes" }, /model must be true or false/],
])("the grants %j are refused at once", (grants, message) => {
  expect(() => runtimeWith({ tools: [guestTool(PROBE)({ env: wasmEnv(grants as never) })] })).toThrow(message);
});
