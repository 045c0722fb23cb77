import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { digests, RECORD } from "../../scripts/build-engine.mjs";
import { root } from "../support/wasm.js";

const shipped = (name: string) => readFileSync(join(root, "dist/engine", name), "latin1");

test("engine.wasm was built from these sources (if not, run node scripts/build-engine.mjs)", () => {
  expect(readFileSync(RECORD, "utf8")).toBe(digests());
});

test.each(["engine.wasm", "globals.js", "NOTICES.txt"])("%s has no path of the machine that built it", (name) => {
  expect(shipped(name).match(/\/(home|root|tmp|Users)\/[\w./-]*|\.cargo\/|index\.crates\.io/)?.[0]).toBeUndefined();
});

test("the libraries that are built in are credited", () => {
  for (const name of ["QuickJS-ng", "wasi-libc", "encoding_rs", "undici", "core-js", "web-streams-polyfill"]) {
    expect(shipped("NOTICES.txt")).toMatch(new RegExp(`^==== .*${name}.* ====$`, "m"));
  }
});
