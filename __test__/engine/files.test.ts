import { readdirSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { guest, inNode, type Work } from "../support/engine.js";
import { folder } from "../support/wasm.js";

test("node:fs/promises works as in Node", async () => {
  const work: Work<string> = async ({ fs }, root) => {
    const at = (name: string) => `${root}/${name}`;
    const steps = [
      async () => (await fs.mkdir(at("a/b/c"), { recursive: true }))?.slice(root.length),
      () => fs.mkdir(at("a/b"), { recursive: true }),
      () => fs.mkdir(at("a")),
      () => fs.writeFile(at("a/é.txt"), "\ufefflong first text"),
      () => fs.writeFile(at("a/é.txt"), "\ufeffé\r\n"),
      () => fs.appendFile(at("a/é.txt"), Uint8Array.of(0, 33)),
      () => fs.writeFile(at("a/é.txt"), "", { flag: "wx" }),
      () => fs.readFile(at("a/é.txt"), "utf8"),
      () => fs.readFile(new URL(`file://${at("a/%C3%A9.txt")}`)),
      () => fs.readFile(at("a/é.txt"), { signal: AbortSignal.abort() }).catch(({ name }) => name),
      () => fs.readFile(at("a")),
      () => fs.readFile(at("none")),
      () => fs.readFile(at("a/é.txt/x")),
      () => fs.mkdir(at("a/é.txt"), { recursive: true }),
      () => fs.writeFile(at("large"), "x".repeat(3_000_000)),
      () => fs.appendFile(at("large"), "y".repeat(300_000)),
      async () => (await fs.readFile(at("large"), "utf8")).lastIndexOf("xy"),
      async () => [(await fs.stat(at("large"))).size, (await fs.stat(at("a"))).isDirectory()],
      async () => Math.abs(Date.now() - (await fs.stat(at("large"))).mtime.getTime()) < 60_000,
      () => fs.copyFile(at("a/é.txt"), at("a/b/copy")),
      () => fs.rename(at("a/b/copy"), at("a/b/moved")),
      async () => (await fs.readdir(root, { recursive: true })).sort(),
      async () => (await fs.readdir(at("a"), { withFileTypes: true })).map((entry) => [entry.name, entry.isFile()]),
      () => fs.rmdir(at("a")),
      () => fs.unlink(at("large")),
      () => fs.access(at("large")),
      () => fs.rm(at("none"), { force: true }),
      () => fs.rm(at("a"), { recursive: true }),
      () => fs.readdir(root),
    ];
    const results = [];
    for (const step of steps) results.push(await step().catch(({ code }) => ({ code })));
    return results;
  };
  const { run } = await guest({ filesystem: { scratch: "write" } });
  expect(await run(work, "/scratch")).toEqual(await inNode(work, folder()));
});

test("paths start at /workspace, and reach only what is granted", async () => {
  const [workspaceDir, outside] = [folder(), join(folder(), "outside")];
  writeFileSync(join(workspaceDir, "a.txt"), "a");
  writeFileSync(outside, "private");
  symlinkSync(outside, join(workspaceDir, "link"));
  const { run } = await guest({ filesystem: { workspace: "read" }, workspaceDir });
  const read: Work<string[]> = ({ fs }, paths) =>
    Promise.all(paths.map((path) => fs.readFile(path, "utf8").catch(({ code }) => code)));
  expect(await run(read, ["a.txt", "/workspace/b/../a.txt", outside, "../a.txt", "link", "/scratch/a"])).toEqual([
    ...["a", "a"],
    ...["EACCES", "EACCES", "EPERM", "EACCES"],
  ]);
  expect(await run(({ fs }) => fs.writeFile("b.txt", "b").catch(({ code }) => code))).toBe("EPERM");
  expect(readdirSync(workspaceDir).sort()).toEqual(["a.txt", "link"]);
});

test("access answers by the grant, and changes nothing", async () => {
  const workspaceDir = folder();
  const file = join(workspaceDir, "a.txt");
  writeFileSync(file, "a");
  utimesSync(file, 1, 1);
  const ask: Work = ({ fs }) => {
    const { R_OK, W_OK, X_OK } = fs.constants;
    const may = (path: string, mode: number) => fs.access(path, mode).catch(({ code }) => code);
    return Promise.all(
      ["a.txt", ".", "none"].map((path) =>
        Promise.all([R_OK, W_OK, X_OK].map(async (mode) => (await may(path, mode)) ?? "yes")),
      ),
    );
  };
  for (const [workspace, toWrite] of [
    ["read", "EPERM"],
    ["write", "yes"],
  ] as const) {
    const { run } = await guest({ filesystem: { workspace }, workspaceDir });
    expect(await run(ask)).toEqual([
      ["yes", toWrite, "EACCES"],
      ["yes", toWrite, "yes"],
      ["ENOENT", "ENOENT", "ENOENT"],
    ]);
  }
  expect(readdirSync(workspaceDir)).toEqual(["a.txt"]);
  expect(statSync(file)).toMatchObject({ size: 1, mtimeMs: 1000 });
});

test("with no grant, the error says which to add", async () => {
  const { error } = await (await guest()).call(({ fs }) => fs.readFile("a.txt"));
  expect(error?.message).toMatch(/EACCES: permission denied, open 'a.txt'.*wasmEnv\(\{ filesystem \}\)/);
});
