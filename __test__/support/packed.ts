/** The package as a user gets it. It is packed and installed once in a run, by the first test file that asks. */
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject } from "vitest";
import { readPage } from "./manual/markdown.js";
import { exec, root, writeFiles } from "./runtime.js";

export const SLOW = 30 * 60_000;

/** The environment, less what `npm test` says of this project. No program reports its use, or looks for an update. */
export const userEnv: NodeJS.ProcessEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/i.test(name)),
  ),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
  pnpm_config_update_notifier: "false",
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
};

const runFolder = (): string => inject("runFolder" as never);

const hasRust = (folder: string) => {
  try {
    return readdirSync(folder).some((name) => /^(cargo|rustc)(\.exe)?$/.test(name));
  } catch {
    return false;
  }
};

/** The environment with Rust taken off the PATH. A folder that has it is replaced by links to its other programs. */
export function withoutRust() {
  const folders = (process.env.PATH ?? "").split(delimiter).map((folder) => {
    if (!hasRust(folder)) return folder;
    const links = mkdtempSync(join(runFolder(), "bin-"));
    for (const name of readdirSync(folder))
      if (!/^(cargo|rust)/.test(name)) symlinkSync(join(folder, name), join(links, name));
    return links;
  });
  return { ...userEnv, PATH: folders.join(delimiter) };
}

export async function succeed(program: string, args: string[], options: object = {}) {
  const printed = await exec(program, args, { env: userEnv, timeout: SLOW, ...options });
  expect(printed.code, `${program} ${args.join(" ")}\n${printed.stdout}\n${printed.stderr}`).toBe(0);
  return printed;
}

/** Gives a folder that `fill` has filled, in this process or another. */
async function shared(name: string, fill: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = join(runFolder(), name);
  const outcome = `${folder}.outcome`;
  if (mkdirSync(folder, { recursive: true })) {
    const failure = await fill(folder).then(() => "", String);
    writeFileSync(`${outcome}.new`, failure);
    renameSync(`${outcome}.new`, outcome);
  }
  while (!existsSync(outcome)) await sleep(100);
  expect(readFileSync(outcome, "utf8")).toBe("");
  return folder;
}

export async function packed(): Promise<string> {
  const folder = await shared("pack", (to) => succeed("npm", ["pack", "--ignore-scripts", "--pack-destination", to]));
  return join(folder, readdirSync(folder)[0] ?? "");
}

/** An app that has the tarball installed. Tests may add files to it, and change none. */
export const installedApp = () =>
  shared("app", async (folder) => {
    await writeApp(folder);
    await succeed("npm", ["install", await packed()], { cwd: folder, env: withoutRust() });
  });

/** Writes the app of fixtures/deployed, which has yet to install Toolbay. */
export async function writeApp(folder: string): Promise<string> {
  cpSync(join(root, "__test__/fixtures/deployed"), folder, { recursive: true });
  cpSync(join(root, "guests/echo.wasm"), join(folder, "echo.wasm"));
  await succeed("tar", ["-czf", "probes.tgz", "probes"], { cwd: folder });
  return writeFiles(folder, { "package.json": {} });
}

/** What each of that app's jobs must give. */
const OUTCOMES = {
  main: {
    repaired: "Refunded 900 cents.",
    approved: "Refunded 14900 cents.",
    sandboxed: '{"n":21}',
    isKeptSmall: true,
    undone: ["A1"],
  },
  nodeEnv: [true, "cancelled", "unknown", "a", "nothing"],
  script: "Refunded 5 cents.",
  loadSandboxed: "/workspace",
  server: ["Refunded 7 cents.", true, 0],
  mcp: expect.stringContaining("Refunded 9 cents."),
};
type Job = keyof typeof OUTCOMES;
export const ALL_JOBS = Object.keys(OUTCOMES) as Job[];

/** Runs the app with `command`, which stands for `node`. The jobs may write in the folder `data`. */
export async function expectJobs([program = "", ...args]: string[], data: string, jobs: Job[], options: object) {
  const { stdout, stderr } = await succeed(program, [...args, "jobs.mjs", data, ...jobs], {
    timeout: 300_000,
    ...options,
  });
  const outcomes = JSON.parse(stdout.trim().split("\n").at(-1) ?? "");
  expect(outcomes, stderr).toEqual(Object.fromEntries(jobs.map((job) => [job, OUTCOMES[job]])));
  expect(stderr).not.toMatch(/warning/i);
}

/** The arguments of the manual's command that has `word`, with `source` as the last if it is given. */
export function documented(word: string, source?: string): string[] {
  const lines = readPage("docs/guides/production.md").snippets.flatMap(({ code }) => code.split("\n"));
  const [, ...args] = (lines.find((line) => line.includes(word)) ?? "").replace(/ +#.*/, "").split(" ");
  expect(args, word).not.toEqual([]);
  return source ? args.with(-1, source) : args;
}

/** npm's warnings, but for those about this machine's own settings. */
export const warningsIn = (stderr: string) =>
  stderr.split("\n").filter((line) => /^npm warn (?!Unknown \w+ config)/i.test(line));

/** Makes a folder a git repository with one commit. */
export async function commitAll(cwd: string): Promise<void> {
  const git = (...args: string[]) =>
    succeed("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd });
  await git("init", "--quiet");
  await git("add", "--all");
  await git("commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot");
}
