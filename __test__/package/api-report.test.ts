import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exec, root, scratchFolder } from "../support/runtime.js";

const read = (...path: string[]) => readFileSync(join(...path), "utf8");

test("api/ is the public API of this build", { timeout: 300_000 }, async () => {
  const fresh = scratchFolder();
  expect(await exec(process.execPath, ["scripts/api-report.mjs", fresh], { timeout: 290_000 })).toMatchObject({
    code: 0,
  });
  expect(readdirSync(join(root, "api"))).toEqual(readdirSync(fresh));
  for (const file of readdirSync(fresh)) {
    const advice = `api/${file} is stale. If you meant to change the public API, run: npm run api`;
    expect(read(root, "api", file), advice).toBe(read(fresh, file));
  }
});

test("the report lists as values just what each entry exports when it runs", async () => {
  const sections = read(root, "api/types.txt").split(/^## /m);
  const entries = Object.keys(JSON.parse(read(root, "package.json")).exports).filter((path) => !path.endsWith(".json"));
  for (const entry of entries.map((path) => `toolbay${path.slice(1)}`)) {
    const lines = sections.find((section) => section.startsWith(`${entry}\n`))?.split("\n") ?? [];
    const values = lines.slice(1).filter((line) => line !== "" && !line.startsWith("type "));
    expect(values, entry).toEqual(Object.keys(await import(entry)).sort());
  }
});
