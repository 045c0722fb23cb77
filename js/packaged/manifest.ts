// Reads a package.json, and finds the files behind its exports.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isObject } from "../define/fields.js";
import { decodeUtf8 } from "../shared/bytes.js";
import { codeOf, messageOf } from "../shared/errors.js";

export type Manifest = Readonly<Record<string, unknown>>;

export const NPM_VERSION = /^\d+\.\d+\.\d+(?:-[\da-z.-]+)?(?:\+[\da-z.-]+)?$/i;

/** The package.json of a folder, if it has one. */
export function readManifest(folder: string): Manifest | undefined {
  const file = join(folder, "package.json");
  let manifest: unknown;
  try {
    const text = decodeUtf8(readFileSync(file));
    if (text === undefined) throw new Error("it is not UTF-8");
    manifest = JSON.parse(text);
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(codeOf(error) as string)) return undefined;
    throw new Error(`${file} can't be read as JSON: ${messageOf(error)}`);
  }
  if (!isObject(manifest)) throw new Error(`${file} must hold an object.`);
  return manifest;
}

/** A file that an export can mean. */
export interface Target {
  /** As package.json gives it, such as `./dist/index.js`. */
  readonly path: string;
  /** The conditions under which it is meant, outermost first. */
  readonly conditions: readonly string[];
}

/** Every file that `exports` gives for a subpath, in order of precedence. */
export function targetsOf({ exports }: Manifest, subpath: string): Target[] {
  const bySubpath = isObject(exports) && Object.keys(exports).some((key) => key.startsWith("."));
  if (!bySubpath) return subpath === "." ? leaves(exports, []) : [];
  if (Object.hasOwn(exports, subpath)) return leaves(exports[subpath], []);
  // Node prefers the pattern with the longest beginning, and then the longest in all.
  const patterns = Object.keys(exports).sort((a, b) => b.indexOf("*") - a.indexOf("*") || b.length - a.length);
  for (const pattern of patterns) {
    const [start = "", end] = pattern.split("*");
    if (end === undefined || subpath.length < pattern.length) continue;
    if (!subpath.startsWith(start) || !subpath.endsWith(end)) continue;
    const matched = subpath.slice(start.length, subpath.length - end.length);
    return leaves(exports[pattern], []).map((leaf) => ({ ...leaf, path: leaf.path.split("*").join(matched) }));
  }
  return [];
}

function leaves(target: unknown, conditions: string[]): Target[] {
  if (typeof target === "string") return [{ path: target, conditions }];
  if (Array.isArray(target)) return leaves(target[0], conditions);
  if (!isObject(target)) return [];
  return Object.entries(target).flatMap(([condition, inner]) => leaves(inner, [...conditions, condition]));
}

/** The file that Node would import for a subpath, or else the one that it would require. */
export function executableOf(manifest: Manifest, subpath: string): string | undefined {
  if (manifest.exports === undefined) {
    return subpath === "." ? `./${typeof manifest.main === "string" ? manifest.main : "index.js"}` : subpath;
  }
  const under = (way: string): Target | undefined =>
    targetsOf(manifest, subpath).find(({ conditions }) =>
      conditions.every((condition) => [way, "node", "module-sync", "default"].includes(condition)),
    );
  return (under("import") ?? under("require"))?.path;
}

/** Whether a path of `exports` stays within its package, which is all that Node allows. */
export function isInside(path: string): boolean {
  return path.startsWith("./") && !path.split(/[/\\]/).some((part) => part === ".." || part === "node_modules");
}
