// Works out which files an app means, and which package they belong to. It reads only package.json.

import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { environmentError } from "../../define/environment.js";
import { isObject } from "../../define/fields.js";
import type { PackagedImplementation } from "../../define/types.js";
import { type Base, findPackage, installedPackage, pathOf } from "../../packaged/load.js";
import { executableOf, type Manifest, readManifest } from "../../packaged/manifest.js";
import { localPath } from "../../runtime/local-path.js";
import { ownPath } from "../../shared/own-package.js";
import { ancestors, isWithin } from "../../shared/paths.js";

/** What is to be bundled. */
export interface Target {
  /** What messages call it. */
  readonly label: string;
  /** The real path of the package, or of a file's project. */
  readonly folder: string;
  /** Whether it was named as a file, and so may use all that its project has installed. */
  readonly isProject: boolean;
  /** For a file in the app's own project: its folder, which is all of the project that it may import. */
  readonly confinedTo?: string | undefined;
  readonly entries: readonly Entry[];
  /** A packaged tool's schemas are in its metadata, so its library needs no exporter. */
  readonly needsSchemas: boolean;
}

export interface Entry {
  /** From the folder, as in `./src/tools.ts`. */
  readonly path: string;
  /** The exports to take. By default, each that is a tool. */
  readonly names?: readonly string[] | undefined;
}

const FILE = /\.(?:[cm]?[jt]s|[jt]sx|wasm)$/i;
/** A package's name, and then one of its exports. */
const PACKAGE = /^((?:@[\w-][\w.-]*\/)?[\w-][\w.-]*)(\/.+)?$/;

const unavailable = (message: string): Error => environmentError("package_unavailable", message);
const statOf = (path: string) => statSync(path, { throwIfNoEntry: false });

/** A string is the path of a component that was built ahead of time. */
export function findTarget(source: string | URL, from: Base): Target | string {
  const [given, start] = [String(source), pathOf(from)];
  const base = statOf(start)?.isDirectory() ? start : dirname(start);
  const path = source instanceof URL || /^file:/i.test(given) ? localPath(source) : resolve(base, given);
  const [, name, subpath] = (FILE.test(given) && statOf(path)?.isFile() ? null : PACKAGE.exec(given)) ?? [];
  if (name !== undefined) {
    const found = installedPackage(name, start);
    if (found) return packageTarget(given, found.folder, found.manifest, subpath && `.${subpath}`);
    throw unavailable(
      FILE.test(given)
        ? `There is no file ${path}.`
        : `The npm package ${name} can't be found from ${start}. Install it, or start a path with ./`,
    );
  }
  const found = statOf(path);
  if (found?.isFile()) return /\.wasm$/i.test(path) ? path : fileTarget(path);
  const manifest = found?.isDirectory() ? readManifest(path) : undefined;
  if (!manifest) throw unavailable(`There is no file ${found?.isDirectory() ? join(path, "package.json") : path}.`);
  return packageTarget(path, path, manifest, undefined);
}

export function packagedTarget(implementation: PackagedImplementation, from: Base): Target {
  const { folder, manifest } = findPackage(implementation, from);
  const label = `${implementation.package}@${implementation.version}`;
  const entries = [{ path: exportOf(label, manifest, implementation.entry) }];
  return { label, folder: realpathSync(folder), isProject: false, entries, needsSchemas: false };
}

/** The file itself may be a link, which the bundler follows only within the project. */
function fileTarget(path: string): Target {
  const parent = realpathSync(dirname(path));
  const folder = installedFolderOf(parent) ?? [...ancestors(parent)].find(hasManifest) ?? parent;
  const entries = [{ path: `./${relative(folder, join(parent, basename(path))).replaceAll(sep, "/")}` }];
  const isProject = !installedFolderOf(parent);
  const confinedTo = isProject && holdsTheApp(folder) ? parent : undefined;
  return { label: path, folder, isProject, confinedTo, entries, needsSchemas: true };
}

/** Any one sign will do: a process manager has its own script, and a service may start in any folder. */
function holdsTheApp(folder: string): boolean {
  const signs = [process.cwd(), process.argv[1], ownPath()];
  return signs.some((path) => path && existsSync(path) && isWithin(folder, realpathSync(path)));
}

function hasManifest(folder: string): boolean {
  return statOf(join(folder, "package.json")) !== undefined;
}

/** The folder in a `node_modules` that a path is in, if it is in one. */
export function installedFolderOf(path: string): string | undefined {
  return /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/s.exec(path)?.[0];
}

/** A tool library's public exports only describe its tools. Their code is in the runtime entries that it names. */
function packageTarget(label: string, folder: string, manifest: Manifest, subpath: string | undefined): Target {
  const library = [manifest.toolbay, manifest.brain].map((field) => isObject(field) && field.tools).find(isObject);
  const named = Object.entries(library ?? {}).filter(([key]) => subpath === undefined || key === subpath);
  const entries = named.map(([key, entry]): Entry => {
    const { runtime, exports } = isObject(entry) ? entry : ({} as Manifest);
    if (typeof runtime !== "string" || !Array.isArray(exports)) {
      throw unavailable(`${label}: package.json: toolbay.tools[${JSON.stringify(key)}] needs runtime and exports.`);
    }
    return { path: exportOf(label, manifest, runtime), names: exports.map(String) };
  });
  if (entries.length === 0) entries.push({ path: exportOf(label, manifest, subpath ?? ".") });
  return { label, folder: realpathSync(folder), isProject: false, entries, needsSchemas: true };
}

function exportOf(label: string, manifest: Manifest, subpath: string): string {
  const path = executableOf(manifest, subpath);
  if (path === undefined) throw unavailable(`${label} has no export ${JSON.stringify(subpath)}.`);
  return path;
}
