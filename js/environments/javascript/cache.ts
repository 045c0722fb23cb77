// Built modules on disk. An entry is a checksum, a line of JSON and the component. It appears by renaming, so readers never
// see part of one. A cache that is damaged, or can't be read or written, only makes loading slower.

import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../shared/hash.js";
import { ownVersion } from "../../shared/own-package.js";
import { cacheFolder } from "../cache-folder.js";
import { engineDigest } from "./engine.js";
import { type Answer, areUnchanged } from "./inputs.js";
import type { Target } from "./target.js";

export interface Build {
  readonly bytes: Uint8Array;
  /** What it said of itself. */
  readonly description: string;
}

const CHECKSUM_BYTES = 64;
/** Past this, the entries that were built longest ago are removed. */
const CAPACITY_BYTES = 512 * 1024 * 1024;

export function cachedBuild(target: Target): Build | undefined {
  try {
    const entry = readFileSync(join(ownFolder(), nameOf(target)));
    if (entry.toString("latin1", 0, CHECKSUM_BYTES) !== sha256(entry.subarray(CHECKSUM_BYTES))) return undefined;
    const end = entry.indexOf("\n");
    const [description, answers] = JSON.parse(entry.toString("utf8", CHECKSUM_BYTES, end)) as [string, Answer[]];
    return areUnchanged(answers) ? { bytes: entry.subarray(end + 1), description } : undefined;
  } catch {
    return undefined;
  }
}

export function cacheBuild(target: Target, answers: readonly Answer[], { bytes, description }: Build): void {
  const content = Buffer.concat([Buffer.from(`${JSON.stringify([description, answers])}\n`), bytes]);
  try {
    const folder = ownFolder();
    const partial = join(folder, `partial-${randomUUID()}`);
    writeFileSync(partial, Buffer.concat([Buffer.from(sha256(content)), content]), { mode: 0o600 });
    renameSync(partial, join(folder, nameOf(target)));
    prune(folder);
  } catch {
    // It is built again next time.
  }
}

function nameOf({ label: _, ...target }: Target): string {
  return sha256(JSON.stringify([ownVersion(), engineDigest(), target]));
}

/** Whoever can write an entry chooses the code that gets a tool's grants. So it throws if another user can. */
function ownFolder(): string {
  const folder = join(cacheFolder(), "modules");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(folder);
  if (process.geteuid && (uid !== process.geteuid() || mode & 0o022)) throw new Error(`${folder} is not private.`);
  return folder;
}

function prune(folder: string): void {
  const entries = readdirSync(folder).map((name) => ({ path: join(folder, name), stat: statSync(join(folder, name)) }));
  let kept = 0;
  for (const { path, stat } of entries.sort((a, b) => b.stat.mtimeMs - a.stat.mtimeMs)) {
    kept += stat.size;
    if (kept > CAPACITY_BYTES) rmSync(path, { force: true });
  }
}
