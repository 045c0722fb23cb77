import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, ECHO, folder, PROBE, TYPED } from "../support/wasm.js";

/** A copy of the typed guest, with some text swapped for other text of the same length. */
function altered(from: string, to: string): string {
  const path = join(folder(), "altered.wasm");
  writeFileSync(path, readFileSync(TYPED, "latin1").replaceAll(from, to), "latin1");
  return path;
}

test("shows a component's tool, imports and grants", () => {
  const { status, stdout } = cli("inspect", TYPED);
  expect(status).toBe(0);
  expect(stdout).toMatch(/name +quote\n +description +Prices an order\.\n +input +\{.*"customer"/);
  expect(stdout).toMatch(/Imports\n.*brain:tool\/host@0\.2\.0.*Grants.*\n +filesystem +wasmEnv/s);
  expect(stdout).not.toContain("network");
});

test("names only the grants that the imports could use", () => {
  const inspect = (path: string) => JSON.parse(cli("inspect", path, "--json").stdout);
  expect(inspect(PROBE).grants).toEqual(["filesystem", "network", "sockets", "model"]);
  expect(inspect(ECHO)).toEqual({ imports: expect.any(Array), exports: ["run"], grants: [] });
  expect(cli("inspect", ECHO).stdout).toContain("doesn't describe itself");
});

test("still lists the imports of one that wouldn't link, and fails", () => {
  const { status, stdout } = cli("inspect", altered("brain:tool/host", "other:tool/host"));
  expect(status).toBe(1);
  expect(stdout).toMatch(/Imports\n.*other:tool\/host.*Problem\n.*doesn't provide/s);
});

test("keeps a description from writing to the terminal or forging a line", () => {
  const { stdout } = cli("inspect", altered("Prices an order.", "\x1b[2J\nGrants none"));
  expect(stdout).toContain("\\u001b[2J\\u000aGrants none");
});

test("says what is wrong with the file or the command", () => {
  const core = join(folder(), "core.wasm");
  writeFileSync(core, "\0asm\x01\0\0\0");
  expect(cli("inspect", core)).toMatchObject({ status: 1, stderr: expect.stringContaining("core WebAssembly module") });
  expect(cli("inspect", "absent.wasm")).toMatchObject({ status: 2, stderr: expect.stringContaining("no file") });
  expect(cli("inspect")).toMatchObject({ status: 2, stderr: expect.stringContaining("FILE.wasm is missing") });
});
