import { execFileSync } from "node:child_process";
import { existsSync, linkSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineTool, wasmEnv } from "toolbay";
import { afterEach, expect, test, vi } from "vitest";
import { folder, guestTool, PROBE, probe, runtimeWith, type Step, type StepResult } from "../support/wasm.js";

const absent = { err: expect.stringMatching(/No such file/) };
const refused = { err: expect.any(String) };
const done = { ok: null };

afterEach(() => void vi.unstubAllEnvs());

/** An app whose store and stored results are in the folder that it grants. */
async function app(store = "agent.db") {
  const workspaceDir = folder();
  mkdirSync(join(workspaceDir, "data"));
  writeFileSync(join(workspaceDir, "notes.txt"), "notes");
  const env = wasmEnv({ filesystem: { workspace: "write", scratch: "write" }, workspaceDir });
  const large = defineTool({ name: "large", description: "Is stored.", execute: () => "x".repeat(1_000_000) });
  const tools = [guestTool(PROBE)({ env }), large];
  const runtime = runtimeWith({ tools, store: join(workspaceDir, store), journal: "all" });
  const { id } = await runtime.call({ name: "large" });
  const steps = async (...script: Step[]) =>
    (await runtime.call({ name: "guest", arguments: { steps: script } })).value as StepResult[];
  const isIntact = async () => expect((await runtime.artifacts.read(id)).length).toBeGreaterThanOrEqual(1_000_000);
  return { workspaceDir, steps, isIntact };
}

test("the store and its results seem not to be there, and the rest of the workspace works", async () => {
  const { workspaceDir, steps } = await app();
  const [result] = readdirSync(join(workspaceDir, "agent.db-artifacts"));
  const own = ["agent.db", "agent.db-wal", "agent.db-shm", `agent.db-artifacts/${result}`, "data/../agent.db"];
  for (const path of own) expect(existsSync(join(workspaceDir, path))).toBe(true);
  expect(await steps(...own.map((path) => ({ op: "read", path: `/workspace/${path}` })))).toEqual(
    own.map(() => absent),
  );
  const [listed, ...others] = await steps(
    { op: "list", path: "/workspace" },
    { op: "list", path: "/workspace/agent.db-artifacts" },
    { op: "write", path: "/workspace/data/new.txt", text: "new" },
    { op: "rename", from: "/workspace/data", to: "/workspace/moved" },
    { op: "read", path: "/workspace/moved/new.txt" },
  );
  expect((listed?.ok as string[] | undefined)?.sort()).toEqual(["data", "notes.txt"]);
  expect(others).toEqual([absent, done, done, { ok: "new" }]);
});

test("neither they, their names nor their folder can be written, moved, linked or removed", async () => {
  const { workspaceDir, steps, isIntact } = await app("data/agent.db");
  const before = readdirSync(workspaceDir, { recursive: true });
  const own = ["", "-wal", "-shm", "-journal", "-artifacts", "-artifacts/new"].map((end) => `data/agent.db${end}`);
  const attempts = [...own, "data"].flatMap((name) => {
    const path = `/workspace/${name}`;
    return [
      { op: "write", path, text: "x" },
      { op: "remove", path },
      { op: "rename", from: path, to: "/workspace/taken" },
      { op: "rename", from: path, to: "/scratch/taken" },
      { op: "rename", from: "/workspace/notes.txt", to: path },
      { op: "link", from: path, to: "/workspace/taken" },
      { op: "link", from: "/workspace/notes.txt", to: path },
      { op: "symlink", target: "notes.txt", name },
    ];
  });
  expect(await steps(...attempts)).toEqual(attempts.map(() => refused));
  expect(readdirSync(workspaceDir, { recursive: true })).toEqual(before);
  await isIntact();
});

test("no link leads to them, whoever made it", async () => {
  const { workspaceDir, steps, isIntact } = await app();
  symlinkSync("../agent.db", join(workspaceDir, "data/up"));
  linkSync(join(workspaceDir, "agent.db"), join(workspaceDir, "hard"));
  await steps(
    { op: "symlink", target: "agent.db", name: "own" },
    { op: "symlink", target: ".", name: "here" },
    { op: "symlink", target: "agent.db-journal", name: "dangling" },
  );
  const paths = ["data/up", "hard", "own", "here/here/agent.db", "dangling"].map((path) => `/workspace/${path}`);
  expect(await steps(...paths.map((path) => ({ op: "read", path })))).toEqual(paths.map(() => absent));
  expect(await steps(...paths.map((path) => ({ op: "write", path, text: "x" })))).toEqual(paths.map(() => refused));
  expect(await steps({ op: "read", path: "/workspace/here/notes.txt" })).toEqual([{ ok: "notes" }]);
  await isIntact();
});

test("the code cache and other calls' folders are hidden too", async () => {
  const workspaceDir = folder();
  vi.stubEnv("TOOLBAY_CACHE_DIR", join(workspaceDir, "cache"));
  vi.stubEnv("TMPDIR", workspaceDir);
  mkdirSync(join(workspaceDir, "cache/components"), { recursive: true });
  const { steps } = await probe({ filesystem: { workspace: "read", scratch: "write" }, workspaceDir });
  expect(await steps({ op: "list", path: "/workspace" }, { op: "list", path: "/workspace/cache/components" })).toEqual([
    { ok: [] },
    absent,
  ]);
});

test("a workspace among them is refused", async () => {
  const workspaceDir = join((await app()).workspaceDir, "agent.db-artifacts");
  await expect(probe({ filesystem: { workspace: "read" }, workspaceDir })).rejects.toThrow(/among Toolbay's own files/);
});

test.skipIf(process.platform === "win32")("a pipe in the workspace holds up nothing", async () => {
  const { workspaceDir, steps } = await app();
  execFileSync("mkfifo", [join(workspaceDir, "pipe")]);
  expect(await steps({ op: "read", path: "/workspace/pipe" })).toEqual([refused]);
});
