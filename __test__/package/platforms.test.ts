// The installed package on other JavaScript runtimes, and where it can write next to nothing.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ended } from "../support/environments.js";
import { ALL_JOBS, expectJobs, installedApp, SLOW, succeed, userEnv } from "../support/packed.js";
import { scratchFolder } from "../support/runtime.js";
import { missing, program } from "../support/servers.js";
import { skipsWithout } from "../support/skipping.mjs";

let cwd: string;
beforeAll(async () => {
  cwd = await installedApp();
}, SLOW);

describe.for([
  ["bun", []],
  ["deno", ["run", "--allow-all"]],
] as const)("%s", { timeout: SLOW }, ([name, flags]) => {
  test.skipIf(missing(name))("does every job", () =>
    expectJobs([program(name), ...flags], scratchFolder(), ALL_JOBS, { cwd }),
  );

  test.skipIf(missing(name))("leaves no child of nodeEnv behind when it is killed", async () => {
    const args = [...flags, "jobs.mjs", scratchFolder(), "spinForever"];
    const app = spawn(program(name), args, { cwd, env: userEnv, stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void app.kill("SIGKILL"));
    const [line] = await once(createInterface(app.stdout), "line");
    expect(line).toMatch(/^\d+$/);
    app.kill("SIGKILL");
    await ended(Number(line));
  });
});

/** Runs the rest of its arguments as a user that the system doesn't know, who can write only in the first. */
const CONFINE = `set -e
  mount --bind "$0" "$0"
  for folder in / /tmp "$PWD"; do mount -o remount,bind,ro "$(findmnt --noheadings --first-only --output TARGET --target "$folder")"; done
  exec unshare --map-user=54321 --map-group=54321 "$@"`;
const readOnlyBut = (data: string) => ["--map-root-user", "--mount", "sh", "-c", CONFINE, data];
const canMount = () => spawnSync("unshare", [...readOnlyBut("/usr"), "true"]).status === 0;

describe.skipIf(skipsWithout(canMount, "A read-only mount takes unshare, and user namespaces."))(
  "on a read-only file system with no home folder",
  { timeout: SLOW },
  () => {
    const env = { PATH: process.env.PATH };

    test("every job is done, by nodeEnv too if the app has the package", async () => {
      const data = scratchFolder();
      const node = ["unshare", ...readOnlyBut(data), process.execPath];
      await expectJobs(node, data, ALL_JOBS, { cwd, env: { ...env, PROBES: join(cwd, "probes") } });
    });

    test.for([
      [{}, "homedir"],
      [{ HOME: "/" }, "EROFS|ENOENT"],
    ] as const)("an installation says what it needs, given %j", async ([home, cause]) => {
      const data = scratchFolder();
      const args = [...readOnlyBut(data), process.execPath, "jobs.mjs", data, "install"];
      const { stdout } = await succeed("unshare", args, { cwd, env: { ...env, ...home } });
      expect(stdout).toMatch(new RegExp(`(${cause}).*takes a HOME`));
    });

    test("nodeEnv installs once HOME is a folder that it can write", async () => {
      const data = scratchFolder();
      const node = ["unshare", ...readOnlyBut(data), process.execPath];
      await expectJobs(node, data, ["nodeEnv"], { cwd, env: { ...env, HOME: data, npm_config_offline: "true" } });
    });
  },
);
