// Installs a package once, however many processes want it, and whichever of them crash.
//
// Each attempt has a numbered folder, and making that folder is taking the lock. An attempt counts only once it has been
// marked ready, and no two ever share a folder. So misjudging an attempt as dead costs a second install, and nothing worse.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, stat, utimes, writeFile } from "node:fs/promises";
import { homedir, hostname } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 100;
const HEARTBEAT_MS = 2000;
/** An attempt whose owner has been silent for this long is passed over. */
const SILENCE_MS = 30_000;
const READY = ".ready";
const OWNER = ".owner";

function cacheFolder(): string {
  const { TOOLBAY_CACHE_DIR, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (TOOLBAY_CACHE_DIR) return resolve(TOOLBAY_CACHE_DIR);
  return join(
    [XDG_CACHE_HOME, LOCALAPPDATA].find((path) => path && isAbsolute(path)) ?? join(homedir(), ".cache"),
    "toolbay",
  );
}

export interface Recipe {
  readonly kind: "npm" | "python";
  /** For whoever looks into the cache. */
  readonly label: string;
  /** All that makes one installation differ from another. */
  readonly inputs: readonly unknown[];
  /** Fills an empty folder. */
  build(folder: string): Promise<void>;
}

/** Gives the folder of a finished installation. */
export async function installOnce({ kind, label, inputs, build }: Recipe, signal: AbortSignal): Promise<string> {
  const digest = createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 32);
  const home = join(cacheFolder(), kind, `${label.replace(/[^\w.-]/g, "_").slice(0, 80)}-${digest}`);
  for (;;) {
    signal.throwIfAborted();
    await mkdir(home, { recursive: true, mode: 0o700 });
    const numbers = (await readdir(home)).filter((name) => /^\d+$/.test(name)).map(Number);
    const attempts = numbers.sort((a, b) => a - b).map((number) => join(home, String(number)));
    const states = await Promise.all(attempts.map(stateOf));
    // The mark is looked for last, as an owner may finish and exit while its state is read.
    const ready = attempts.find((attempt) => existsSync(join(attempt, READY)));
    if (ready) return ready;
    const folder = join(home, String((numbers.at(-1) ?? 0) + 1));
    if (states.includes("working") || !(await claim(folder))) {
      await sleep(POLL_MS, undefined, { signal });
      continue;
    }
    await attempt(folder, build);
    await Promise.allSettled(attempts.filter((_, index) => states[index] === "dead").map(remove));
    return folder;
  }
}

async function claim(folder: string): Promise<boolean> {
  try {
    await mkdir(folder);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
    throw error;
  }
}

async function attempt(folder: string, build: Recipe["build"]): Promise<void> {
  const heartbeat = setInterval(() => void utimes(folder, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    await writeFile(join(folder, OWNER), JSON.stringify({ host: hostname(), pid: process.pid }));
    await build(folder);
    // If the folder was removed meanwhile, a package manager may have made it again, with only half of the files.
    await stat(join(folder, OWNER));
    await writeFile(join(folder, READY), "");
  } catch (error) {
    await remove(folder).catch(() => {});
    throw error;
  } finally {
    clearInterval(heartbeat);
  }
}

/** Only a dead attempt may be removed. A silent one may yet go on. */
async function stateOf(folder: string): Promise<"working" | "silent" | "dead"> {
  try {
    const { host, pid } = JSON.parse(await readFile(join(folder, OWNER), "utf8")) as { host: string; pid: number };
    if (host === hostname()) process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return "dead";
  }
  const touched = await stat(folder).then(({ mtimeMs }) => mtimeMs, Date.now);
  return Math.abs(Date.now() - touched) < SILENCE_MS ? "working" : "silent";
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}
