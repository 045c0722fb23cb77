// examples/packaged-tools, from a clean copy that takes Toolbay from this checkout.

import { cpSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { exampleCommand } from "../support/manual/markdown.js";
import { exec, root, scratchFolder, writeFiles } from "../support/runtime.js";

const SLOW = 10 * 60_000;
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/i.test(name)),
);

test("its README's command installs and builds the example library, and passes its fresh-consumer check", {
  timeout: SLOW,
}, async () => {
  // The example links to the checkout two folders up, and npm would run its `prepare`. So it gets a built copy.
  const checkout = scratchFolder();
  for (const name of readdirSync(root).filter((name) => name === "dist" || name.endsWith(".node")))
    cpSync(join(root, name), join(checkout, name), { recursive: true, dereference: true });
  writeFiles(checkout, {
    "package.json": { ...JSON.parse(readFileSync(join(root, "package.json"), "utf8")), scripts: {} },
  });
  const cwd = join(checkout, "examples/packaged-tools");
  const filter = (path: string) => !["node_modules", "dist", "package-lock.json"].includes(basename(path));
  cpSync(join(root, "examples/packaged-tools"), cwd, { recursive: true, filter });

  const command = exampleCommand("examples/packaged-tools");
  const quietly = { ...env, npm_config_prefer_offline: "true", npm_config_audit: "false" };
  const { code, stdout, stderr } = await exec("sh", ["-c", command], { cwd: checkout, env: quietly, timeout: SLOW });
  expect(code, `${command}\n${stdout}\n${stderr}`).toBe(0);
  expect(stdout).toMatch(/\bpass 4\b/);
});
