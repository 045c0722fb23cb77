import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type RuntimeOptions, wasmEnv } from "toolbay";
import { describe, expect, test } from "vitest";
import { folder, guestTool, probe, root, runtimeWith } from "../support/wasm.js";

const MIB = 1024 * 1024;
const over = (limit: string) => ({ code: "limit_exceeded", message: expect.stringContaining(`limits.${limit}`) });

async function lengthen(how: string, limits: RuntimeOptions["limits"], filesystem: object = { workspace: "write" }) {
  const workspaceDir = folder();
  const tools = [guestTool(join(root, "guests/sparse.wasm"))({ env: wasmEnv({ filesystem, workspaceDir }) })];
  const { error } = await runtimeWith({ tools, limits }).call({ name: "guest", arguments: { how } });
  return { error, size: statSync(join(workspaceDir, "sparse"), { throwIfNoEntry: false })?.size };
}

describe("limits.diskBytes", () => {
  test.each(["set-size", "write", "positioned-stream", "append"])("bounds a file that grows by %s", async (how) => {
    expect(await lengthen(how, { diskBytes: MIB })).toEqual({ error: undefined, size: MIB });
    const { error, size } = await lengthen(how, { diskBytes: MIB - 1 });
    expect(error).toMatchObject(over("diskBytes"));
    expect(size).toBeLessThan(MIB);
  });

  test("refuses a terabyte by default, in either folder", async () => {
    expect(await lengthen("terabyte", {})).toMatchObject({ error: over("diskBytes"), size: 0 });
    expect((await lengthen("terabyte", {}, { scratch: "write" })).error).toMatchObject(over("diskBytes"));
  });

  test("is shared by a call's files and folders, and starts afresh for each call", async () => {
    const workspaceDir = folder();
    writeFileSync(join(workspaceDir, "large"), "x".repeat(1000));
    const filesystem = { workspace: "write", scratch: "write" } as const;
    const { call } = await probe({ filesystem, workspaceDir }, { limits: { diskBytes: 100 } });
    const write = (path: string) => ({ op: "write", path, text: "x".repeat(60) });
    expect((await call(write("/scratch/a"))).status).toBe("ok");
    expect((await call(write("/workspace/a"))).status).toBe("ok");
    expect((await call(write("/scratch/a"), write("/workspace/b"))).error).toMatchObject(over("diskBytes"));
  });
});

describe("limits.diskFiles", () => {
  const file = (name: string) => ({ op: "write", path: `/workspace/${name}`, text: "" });

  test.each([
    file("c"),
    { op: "write", path: "/scratch/c", text: "" },
    { op: "nest", path: "/workspace", depth: 0 },
    { op: "symlink", target: "a", name: "c" },
    { op: "link", from: "/workspace/a", to: "/workspace/c" },
  ])("counts $op, but not a file that is written again", async (third) => {
    const workspaceDir = folder();
    const filesystem = { workspace: "write", scratch: "write" } as const;
    const { call } = await probe({ filesystem, workspaceDir }, { limits: { diskFiles: 2 } });
    expect((await call(file("a"), file("b"), file("a"), third)).error).toMatchObject(over("diskFiles"));
    expect(readdirSync(workspaceDir)).toEqual(["a", "b"]);
    expect((await call(file("a"), file("b"), file("a"), third)).value).toEqual(Array(4).fill({ ok: null }));
  });
});
