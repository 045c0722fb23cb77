// Installs a package once, however many processes want it, and whichever of them crash.
//
// Each attempt has a numbered folder, and making that folder is taking the lock. An attempt counts only once it has been
// marked ready, and no two ever share a folder. So misjudging an attempt as dead costs a second install, and nothing worse.

import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, stat, utimes, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, messageOf } from "../../../shared/errors.js";
import { sha256 } from "../../../shared/hash.js";
import { DAY_MS } from "../../../shared/timers.js";
import { cacheFolder } from "../../cache-folder.js";
import { evict, holdUntil, markUsed, READY, sizeOf } from "./eviction.js";

const POLL_MS = 100;
const HEARTBEAT_MS = 2000;
/** An attempt whose owner has been silent for this long is no longer waited for. */
const SILENCE_MS = 30_000;
/** One that has been silent for this long counts as dead, even if its owner is on another machine. */
const ABANDONED_MS = DAY_MS;
const OWNER = ".owner";

export interface Recipe {
  readonly kind: "npm" | "python";
  /** A readable part of the folder's name. */
  readonly label: string;
  /** All that makes one installation differ from another. */
  readonly inputs: readonly unknown[];
  /** A path in the folder that `build` makes. An installation that has lost it, as when a cache is half deleted, is made anew. */
  readonly product: string;
  /** Fills an empty folder. */
  build(folder: string): Promise<void>;
}

/** Gives the path of the product in a finished installation, which isn't evicted until `signal` aborts. */
export async function installOnce(recipe: Recipe, signal: AbortSignal): Promise<string> {
  const { kind, label, inputs } = recipe;
  const digest = sha256(JSON.stringify(inputs)).slice(0, 32);
  const home = await makeHome(kind, `${label.replace(/[^\w.-]/g, "_").slice(0, 80)}-${digest}`);
  await clearUnfinished(dirname(home));
  const folder = await finishedAttempt(home, recipe, signal);
  holdUntil(signal, home);
  return join(folder, recipe.product);
}

async function makeHome(...path: string[]): Promise<string> {
  try {
    const home = join(cacheFolder(), ...path);
    await mkdir(home, { recursive: true, mode: 0o700 });
    return home;
  } catch (cause) {
    throw new Error(`${messageOf(cause)}. Installing takes a HOME, and any TOOLBAY_CACHE_DIR, that can be written.`, {
      cause,
    });
  }
}

async function finishedAttempt(home: string, { product, build }: Recipe, signal: AbortSignal): Promise<string> {
  for (;;) {
    signal.throwIfAborted();
    await markUsed(home);
    // It may have been evicted, or deleted by hand.
    await mkdir(home, { recursive: true, mode: 0o700 });
    const numbers = await numbersIn(home);
    const attempts = numbers.map((number) => join(home, String(number)));
    const states = await Promise.all(attempts.map(stateOf));
    // The mark is looked for last, as an owner may finish and exit while its state is read.
    const ready = attempts.find((attempt) => [READY, product].every((path) => existsSync(join(attempt, path))));
    if (ready) return ready;
    const folder = join(home, String((numbers.at(-1) ?? 0) + 1));
    if (states.includes("working") || !(await claim(folder))) {
      await sleep(POLL_MS, undefined, { signal });
      continue;
    }
    await attempt(folder, build);
    // A silent one may yet go on. The others are dead, or have lost their product.
    await Promise.allSettled(attempts.filter((_, index) => states[index] !== "silent").map(remove));
    await evict(dirname(home));
    return folder;
  }
}

async function numbersIn(home: string): Promise<number[]> {
  const names = (await readdir(home)).filter((name) => /^\d+$/.test(name));
  return names.map(Number).sort((a, b) => a - b);
}

/**
 * Frees the space of dead attempts at any package, which may never be asked for again. Each keeps its folder, so that
 * no new attempt gets the number while another process is still clearing it. What can't be cleared is left.
 */
async function clearUnfinished(cache: string): Promise<void> {
  const clear = async (folder: string): Promise<void> => {
    if ((await stateOf(folder)) !== "dead" || existsSync(join(folder, READY))) return;
    // The owner file goes first, so that an owner which is still alive notices and fails.
    await remove(join(folder, OWNER));
    for (const name of await readdir(folder)) await remove(join(folder, name));
    // A change to the folder would pass for a heartbeat.
    await utimes(folder, 0, 0);
  };
  for (const name of await readdir(cache).catch(() => [])) {
    const home = join(cache, name);
    for (const number of await numbersIn(home).catch(() => [])) await clear(join(home, String(number))).catch(() => {});
  }
}

async function claim(folder: string): Promise<boolean> {
  try {
    await mkdir(folder);
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

async function attempt(folder: string, build: Recipe["build"]): Promise<void> {
  const heartbeat = setInterval(() => void utimes(folder, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    await writeFile(join(folder, OWNER), JSON.stringify({ host: hostname(), pid: process.pid }));
    await build(folder);
    const bytes = await sizeOf(folder);
    // If the folder was removed meanwhile, a package manager may have made it again, with only half of the files.
    await stat(join(folder, OWNER));
    await writeFile(join(folder, READY), String(bytes));
  } catch (error) {
    await remove(folder).catch(() => {});
    throw error;
  } finally {
    clearInterval(heartbeat);
  }
}

async function stateOf(folder: string): Promise<"working" | "silent" | "dead" | "finished"> {
  if (existsSync(join(folder, READY))) return "finished";
  try {
    const { host, pid } = JSON.parse(await readFile(join(folder, OWNER), "utf8")) as { host: string; pid: number };
    if (host === hostname()) process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) === "ESRCH") return "dead";
  }
  const touched = await stat(folder).then(({ mtimeMs }) => mtimeMs, Date.now);
  if (Date.now() - touched > ABANDONED_MS) return "dead";
  return Math.abs(Date.now() - touched) < SILENCE_MS ? "working" : "silent";
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}
