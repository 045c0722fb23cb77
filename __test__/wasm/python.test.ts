import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { cannotBuild, emitted, guestTool, root, runtimeWith } from "../support/wasm.js";

describe.skipIf(cannotBuild("python"))("a Python guest", { timeout: 300_000 }, () => {
  const guests = { "with WASI": "", "with --stub-wasi": "" };

  beforeAll(async () => {
    const { stdout } = await promisify(execFile)(process.execPath, ["scripts/build-guests.mjs", "python"], {
      cwd: root,
    });
    [guests["with WASI"] = "", guests["with --stub-wasi"] = ""] = stdout.trim().split("\n");
  }, 600_000);

  async function open(build: keyof typeof guests) {
    const runtime = runtimeWith({ tools: [guestTool(guests[build])] });
    await runtime.ready();
    return runtime;
  }

  test.each(["with WASI", "with --stub-wasi"] as const)("built %s emits and finishes, many at once", async (build) => {
    const runtime = await open(build);
    const call = () => runtime.call({ name: "guest", arguments: { text: "Été or été" } });
    for (const result of await Promise.all(Array.from({ length: 50 }, call))) {
      expect(result).toMatchObject({
        status: "ok",
        value: {
          words: 3,
          commonest: [
            ["été", 2],
            ["or", 1],
          ],
        },
      });
      expect(await emitted(runtime, result.id)).toEqual([["progress", { words: 3 }]]);
    }
  });

  test("that raises is a trap with the traceback", async () => {
    const runtime = await open("with WASI");
    const result = await runtime.call({ name: "guest", arguments: {} });
    expect(result.error).toMatchObject({
      code: "trap",
      message: expect.stringMatching(/Traceback.*KeyError: 'text'$/s),
    });
    expect(result.content).toContain("KeyError");
  });
});
