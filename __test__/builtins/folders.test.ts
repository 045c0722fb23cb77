import {
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { defineTool } from "toolbay";
import { builtinTools, fsTools, kvTools } from "toolbay/builtins";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { cacheFolder } from "../../js/environments/cache-folder.js";
import { open, scratchFolder, script, warnings } from "../support/runtime.js";

const read = (path: string) => ({ name: "fs.read", arguments: { path } });
const write = (path: string, contents = "x") => ({ name: "fs.write", arguments: { path, contents } });
const big = defineTool({ name: "big", execute: () => "secret ".repeat(5000) });
const acme = { tenantId: "acme" };

/** A root that doesn't exist yet, in a folder of the test's own. */
function workspace() {
  const outer = scratchFolder();
  return { outer, root: join(outer, "workspace") };
}

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

async function expectReserved(runtime: ReturnType<typeof open>, paths: string[], caller = {}) {
  for (const request of paths.flatMap((path) => [read(path), write(path)])) {
    const { content, error } = await runtime.call(request, caller);
    expect([request, content, error?.details]).toEqual([
      request,
      expect.stringContaining("reserved"),
      { category: "permission_denied", key: "path" },
    ]);
  }
}

describe("tenants", () => {
  test("each has a folder of its own, whatever its id holds", async () => {
    const { outer, root } = workspace();
    const runtime = open({ tools: builtinTools(root) });
    const long = "x".repeat(300);
    const ids = ["default", "Default", "a", "A", "a.", "a/b", "a_b", "..", "../workspace", "é", "e\u0301", "a\0"];
    ids.push(`${long}1`, `${long}2`);
    for (const tenantId of ids) {
      expect((await runtime.call(read("note"), { tenantId })).error?.details).toMatchObject({
        category: "file_not_found",
      });
      await runtime.call(write("note", tenantId), { tenantId });
    }
    for (const tenantId of ids) {
      expect((await runtime.call(read("note"), { tenantId })).value).toMatchObject({ contents: tenantId });
    }
    const notes = filesIn(outer).filter((file) => file.endsWith("note"));
    const folders = notes.map((file) => `${dirname(file).toLowerCase()}/`);
    expect(folders.map((one) => folders.filter((other) => other.startsWith(one)).length)).toEqual(ids.map(() => 1));
    expect(readdirSync(root)).toEqual(["note"]);
  });

  test("are out of reach of tools whose root is further up", async () => {
    const { outer, root } = workspace();
    await open({ tools: fsTools(root) }).call(write("note"), acme);
    const notes = filesIn(outer).filter((file) => file.endsWith("note"));
    expect(notes).toHaveLength(1);
    await expectReserved(
      open({ tools: fsTools(outer) }),
      notes.map((file) => relative(outer, file)),
    );
  });

  test("have their writes undone in their own folders", async () => {
    const runtime = open({ tools: fsTools(workspace().root) });
    await runtime.call(write("note", "old"), acme);
    const tx = await runtime.begin(acme);
    expect((await tx.call(write("note", "new"))).status).toBe("ok");
    await tx.rollback();
    expect((await runtime.call(read("note"), acme)).value).toMatchObject({ contents: "old" });
  });

  test("have folders as private as the root", async () => {
    const { root } = workspace();
    mkdirSync(root, { mode: 0o700 });
    await open({ tools: fsTools(root) }).call(write("note"), acme);
    expect(statSync(`${root}-toolbay-tenants`).mode & 0o777).toBe(0o700);
  });

  test("share the root with shared: true", async () => {
    const { outer, root } = workspace();
    const runtime = open({ tools: builtinTools(root, { shared: true }) });
    await runtime.call(write("note", "ours"), acme);
    expect((await runtime.call(read("note"), { tenantId: "globex" })).value).toMatchObject({ contents: "ours" });
    expect(filesIn(outer)).toEqual([join(root, "note")]);
  });

  test("an app with none finds its files, and nothing is made beside them", async () => {
    const { outer, root } = workspace();
    mkdirSync(root);
    writeFileSync(join(root, "old"), "kept");
    const runtime = open({ tools: fsTools(root) });
    expect((await runtime.call(read("old"))).value).toMatchObject({ contents: "kept" });
    await runtime.call(write("new"));
    expect([readdirSync(outer), readdirSync(root)]).toEqual([["workspace"], ["new", "old"]]);
  });

  test("an app whose root already has files is told how to choose", async () => {
    const [{ root }, warned] = [workspace(), warnings()];
    mkdirSync(root);
    writeFileSync(join(root, "old"), "kept");
    const runtime = open({ tools: fsTools(root) });
    expect((await runtime.call(write("new"), acme)).status).toBe("ok");
    expect(await warned("TOOLBAY_FILES")).toEqual([expect.stringContaining("shared: true")]);
    for (const request of [read("old"), write("old")]) {
      expect((await runtime.call(request, acme)).error).toMatchObject({
        code: "environment_error",
        message: expect.stringMatching(/shared: true.*shared: false/),
      });
    }
    const readWith = (shared: boolean) => open({ tools: fsTools(root, { shared }) }).call(read("old"), acme);
    expect((await readWith(true)).value).toMatchObject({ contents: "kept" });
    expect((await readWith(false)).error?.details).toMatchObject({ category: "file_not_found" });
    expect(filesIn(root)).toEqual([join(root, "old")]);
  });

  test("a root that never was shared asks nothing of a later process", async () => {
    const { root } = workspace();
    mkdirSync(root);
    const runtime = open({ tools: fsTools(root), store: join(root, "agent.db") });
    await runtime.ready();
    await runtime.call(write("note"));
    await runtime.call(write("other"), acme);
    const later = await script(`
      import { createRuntime } from "toolbay";
      import { fsTools } from "toolbay/builtins";
      const runtime = createRuntime({ tools: fsTools(${JSON.stringify(root)}) });
      console.log((await runtime.call(${JSON.stringify(write("note"))}, { tenantId: "globex" })).status);`);
    expect(later).toMatchObject({ stdout: "ok\n", stderr: "" });
  });

  test("a misspelt or misplaced shared is refused", () => {
    expect(() => fsTools("x", { share: true } as never)).toThrow(/share\b.*shared/s);
    expect(() => fsTools("x", { shared: "false" } as never)).toThrow(/true or false/);
    expect(() => kvTools({ shared: true } as never)).toThrow(/shared/);
  });
});

describe("Toolbay's own files", () => {
  const BESIDE = ["agent.db", "agent.db-wal", "agent.db-shm", "agent.db-journal", "agent.db-artifacts/x"];

  test("are reserved before they exist", async () => {
    const root = scratchFolder();
    open({ store: join(root, "data/agent.db"), artifacts: join(root, "results") });
    symlinkSync("data/agent.db-wal", join(root, "dangling"));
    const paths = [...BESIDE.map((name) => `data/${name}`), "./data//AGENT.DB", "data", "dangling", "results/x"];
    await expectReserved(open({ tools: fsTools(root) }), paths);
    expect(readdirSync(root)).toEqual(["dangling"]);
  });

  test("are reserved under every link, and the store keeps its locks", async () => {
    const root = scratchFolder();
    const store = join(root, "agent.db");
    const runtime = open({ tools: [...builtinTools(root, { shared: true }), big], store });
    await runtime.call({ name: "kv.put", arguments: { key: "a", value: 1 } });
    const result = `agent.db-artifacts/${(await runtime.call({ name: "big" })).id}.toolbay`;
    const targets = ["agent.db", "agent.db-wal", "agent.db-shm", result];
    const links = targets.flatMap((target, n) => {
      symlinkSync(target, join(root, `soft${n}`));
      linkSync(join(root, target), join(root, `hard${n}`));
      return [`soft${n}`, `hard${n}`, `here/${target}`];
    });
    symlinkSync(".", join(root, "here"));
    await expectReserved(runtime, [...BESIDE, result, ...links, "hard0-wal"], acme);
    expect((await runtime.call(write("agent.db.txt"))).status).toBe("ok");

    // A process that finds no lock takes itself for the last, and removes the log when it closes.
    const other = await script(`
      import { createRuntime } from "toolbay";
      const runtime = createRuntime({ store: ${JSON.stringify(store)} });
      await runtime.ready();
      await runtime.close();`);
    expect([other.code, existsSync(`${store}-wal`)]).toEqual([0, true]);
  });

  test("of another process are known by their headers and names", async () => {
    const root = scratchFolder();
    const other = await script(`
      import { createRuntime, defineTool } from "toolbay";
      const tools = [defineTool({ name: "big", execute: () => "x".repeat(50000) })];
      const root = ${JSON.stringify(root)};
      const runtime = createRuntime({ tools, store: root + "/agent.db", artifacts: root + "/results" });
      await runtime.ready();
      process.stdout.write((await runtime.call({ name: "big" })).id);
      await runtime.close();`);
    const before = readFileSync(join(root, "agent.db"));
    const runtime = open({ tools: fsTools(root) });
    await expectReserved(runtime, [...BESIDE, `results/${other.stdout}.toolbay`]);
    expect(readFileSync(join(root, "agent.db")).equals(before)).toBe(true);
    writeFileSync(join(root, "app.db"), "SQLite format 3\0".padEnd(4096, "\0"));
    expect((await runtime.call(read("app.db"))).status).toBe("ok");
  });

  test("include the caches", async () => {
    const root = scratchFolder();
    vi.stubEnv("TOOLBAY_CACHE_DIR", join(root, "cache"));
    onTestFinished(() => void vi.unstubAllEnvs());
    await expectReserved(open({ tools: fsTools(root) }), ["cache/components/a.cwasm", "cache/npm/a/1/index.js"]);
  });

  test("include the caches under HOME, which JavaScript uses too, when XDG_CACHE_HOME is relative", async () => {
    const root = scratchFolder();
    const env = { TOOLBAY_CACHE_DIR: "", XDG_CACHE_HOME: "relative", LOCALAPPDATA: "", HOME: root };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(cacheFolder()).toBe(join(root, ".cache/toolbay"));
    const paths = [".cache/toolbay/modules/a", ".cache/toolbay/npm/a/1/index.js"];
    await expectReserved(open({ tools: fsTools(root) }), paths);
  });

  test("leave the rest of a root that is also the artifacts folder", async () => {
    const root = scratchFolder();
    const runtime = open({ tools: [...fsTools(root), big], artifacts: root });
    await expectReserved(runtime, [`${(await runtime.call({ name: "big" })).id}.toolbay`]);
    expect((await runtime.call(write("note"))).status).toBe("ok");
  });
});
