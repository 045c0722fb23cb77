// The manual's commands, with each package manager. package.test.ts has the git install that builds all of Toolbay.

import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  ALL_JOBS,
  commitAll,
  documented,
  expectJobs,
  packed,
  SLOW,
  succeed,
  userEnv,
  warningsIn,
  writeApp,
} from "../support/packed.js";
import { exec, root, scratchFolder, writeFiles } from "../support/runtime.js";
import { missing, program } from "../support/servers.js";

describe.for([
  ["npm 10", "npm10"],
  ["npm 12", "node24"],
] as const)("%s installs with no warning", { timeout: SLOW }, ([version, name]) => {
  /** Gives the environment that has this npm. */
  async function install(cwd: string, args: string[]) {
    const folder = name === "npm10" ? join(program(name), "../../../.bin") : dirname(program(name));
    const env = { ...userEnv, PATH: folder + delimiter + process.env.PATH };
    const npm = (args: string[]) => succeed("npm", args, { cwd, env });
    expect(`npm ${(await npm(["--version"])).stdout}`).toContain(`${version}.`);
    expect(warningsIn((await npm(args)).stderr)).toEqual([]);
    return env;
  }

  test.skipIf(missing(name))("from the tarball", async () => {
    const cwd = await writeApp(scratchFolder());
    const env = await install(cwd, documented("npm install ./", await packed()));
    await expectJobs(["node"], scratchFolder(), ["main", "loadSandboxed"], { cwd, env });
  });

  test.skipIf(missing(name))("from git, and runs the build once", async () => {
    // npm can't clone from a path with a space in it.
    const repository = mkdtempSync(join(tmpdir(), "toolbay-"));
    onTestFinished(() => rmSync(repository, { recursive: true, force: true }));
    // A build takes minutes, and what differs between versions of npm is which scripts they run and warn of.
    const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
    writeFiles(repository, {
      "package.json": { ...manifest, dependencies: {}, devDependencies: {} },
      "scripts/build.mjs": `import fs from "node:fs";
        fs.mkdirSync("dist", { recursive: true });
        fs.appendFileSync("dist/builds", process.env.npm_lifecycle_event);`,
    });
    await commitAll(repository);
    const cwd = writeFiles(scratchFolder(), { "package.json": {} });
    await install(cwd, documented("git+", `git+${pathToFileURL(repository)}`));
    expect(readFileSync(join(cwd, "node_modules/toolbay/dist/builds"), "utf8")).toBe("postprepare");
  });
});

test.skipIf(missing("pnpm"))("pnpm installs the tarball, and it does every job", { timeout: SLOW }, async () => {
  const cwd = await writeApp(scratchFolder());
  await succeed(program("pnpm"), [...documented("pnpm add", await packed()), "--store-dir", scratchFolder()], { cwd });
  await expectJobs([process.execPath], scratchFolder(), ALL_JOBS, { cwd });
});

test("a first build installs its dependencies with no warning", { timeout: SLOW }, async () => {
  const cwd = scratchFolder();
  for (const path of ["package.json", "package-lock.json", "scripts"])
    cpSync(join(root, path), join(cwd, path), { recursive: true });
  // npm checks every package's engines, and writes nothing. The build then stops, as the clone has no Rust sources.
  const env = { ...userEnv, npm_config_dry_run: "true", npm_config_loglevel: "notice" };
  const { stderr } = await exec(process.execPath, ["scripts/build.mjs"], { cwd, env, timeout: SLOW });
  expect(stderr).toMatch(/added \d+ packages/);
  expect(warningsIn(stderr)).toEqual([]);
});
