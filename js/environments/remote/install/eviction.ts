// Bounds a cache of installations. Each has a folder there, whose time of change says when it was last in use.

import { randomUUID } from "node:crypto";
import { lstat, readdir, readFile, rename, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";

/** The file that marks an attempt as finished. It holds the attempt's size in bytes. */
export const READY = ".ready";

const CAPACITY_BYTES = 2 * 1024 ** 3;
/** An installation that was used more recently may be running in some process, and stays whatever its size. */
const IDLE_MS = 60 * 60_000;

/** A cache that can't be written can't be evicted from either. */
export function markUsed(home: string): Promise<void> {
  return utimes(home, new Date(), new Date()).catch(() => {});
}

export function holdUntil(signal: AbortSignal, home: string): void {
  if (signal.aborted) return;
  const timer = setInterval(markUsed, IDLE_MS / 4, home).unref();
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** Links aren't followed: one leads to the app's own Toolbay. */
export async function sizeOf(path: string): Promise<number> {
  const found = await lstat(path);
  if (!found.isDirectory()) return found.size;
  return sum(await Promise.all((await readdir(path)).map((name) => sizeOf(join(path, name)))));
}

/** Removes the installations that were used longest ago, until the rest fit. What can't be read or removed is left. */
export async function evict(cache: string): Promise<void> {
  const measured = await Promise.allSettled((await readdir(cache)).map((name) => measure(join(cache, name))));
  const homes = measured.flatMap((each) => (each.status === "fulfilled" ? each.value : []));
  let kept = 0;
  for (const { home, bytes } of homes.sort((a, b) => b.usedAt - a.usedAt)) {
    kept += bytes;
    if (kept > CAPACITY_BYTES) await removeIfIdle(home).catch(() => {});
  }
}

async function measure(home: string): Promise<{ home: string; bytes: number; usedAt: number }> {
  const sizes = (await readdir(home)).map(async (attempt) => {
    const noted = await readFile(join(home, attempt, READY), "utf8").catch(() => "");
    return Number(noted) || sizeOf(join(home, attempt));
  });
  return { home, bytes: sum(await Promise.all(sizes)), usedAt: (await stat(home)).mtimeMs };
}

async function removeIfIdle(home: string): Promise<void> {
  if (Date.now() - (await stat(home)).mtimeMs < IDLE_MS) return;
  // It is moved first, so that nobody finds half of it.
  const moved = join(home, "..", `evicted-${randomUUID()}`);
  await rename(home, moved);
  await rm(moved, { recursive: true, force: true, maxRetries: 3 });
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
