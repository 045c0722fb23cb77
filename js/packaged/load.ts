// Finds a packaged tool's code where npm has installed it, and loads it.

import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { FACTORY, held, TOOL } from "../define/brand.js";
import { environmentError } from "../define/environment.js";
import { messageOf, type ToolbayError } from "../define/errors.js";
import type { PackagedImplementation, Tool, ToolFactory } from "../define/types.js";
import { ancestors } from "../shared/paths.js";
import { executableOf, isInside, type Manifest, readManifest } from "./manifest.js";

/** Where to look for a package: a folder or a file, as a path or a file URL. The working directory by default. */
export type Base = string | URL | undefined;

/**
 * Imports the factory or the tool that an implementation names. Rejects with an `environment_error`, whose
 * `details.reason` says why.
 */
export async function loadImplementation(
  implementation: PackagedImplementation,
  from: Base,
): Promise<Tool | ToolFactory> {
  const file = findEntry(implementation, from);
  // The comments keep a bundler of the app from looking for modules that this might mean.
  const loading = import(/* webpackIgnore: true */ /* @vite-ignore */ pathToFileURL(file).href);
  return pick(
    implementation,
    await loading.catch((error: unknown) => Promise.reject(unloadable(implementation, error))),
  );
}

/** As `loadImplementation`, but synchronous. It fails for a module with a top-level `await`. */
export function requireImplementation(implementation: PackagedImplementation, from: Base): Tool | ToolFactory {
  const file = findEntry(implementation, from);
  let exports: Record<string, unknown>;
  try {
    exports = createRequire(file)(file);
  } catch (error) {
    throw unloadable(implementation, error);
  }
  return pick(implementation, exports);
}

/** The package that holds `start`, or else the one that Node would find from there. */
export function installedPackage(name: string, start: string): { folder: string; manifest: Manifest } | undefined {
  for (const ancestor of ancestors(start)) {
    for (const folder of [ancestor, join(ancestor, "node_modules", name)]) {
      const manifest = manifestIn(folder, folder !== ancestor);
      if (manifest && (folder !== ancestor || manifest.name === name)) return { folder, manifest };
    }
  }
  return undefined;
}

/** As `installedPackage`, but it must be there, and of the exact version. */
export function findPackage(
  { package: name, version }: PackagedImplementation,
  from: Base,
): { folder: string; manifest: Manifest } {
  const start = pathOf(from);
  const found = installedPackage(name, start);
  if (!found) {
    throw environmentError(
      "package_unavailable",
      `The npm package ${name} can't be found from ${start}. Install ${name}@${version}, or give the tool an env.`,
    );
  }
  if (found.manifest.version === version) return found;
  throw environmentError(
    "version_mismatch",
    `The tool was built for ${name}@${version}, but ${found.folder} has version ${String(found.manifest.version)}. ` +
      "Install that version, or run toolbay build in the library after changing its version.",
  );
}

export function pathOf(from: Base): string {
  const location = String(from ?? "");
  if (/^file:/i.test(location)) return fileURLToPath(location);
  // A module that didn't come from a file says nothing of where packages are.
  return /^[a-z][a-z\d+.-]+:/i.test(location) ? process.cwd() : resolve(location);
}

/** A broken package.json of an ancestor is skipped, as it may be another project's. That of the package is an error. */
function manifestIn(folder: string, isPackage: boolean): Manifest | undefined {
  try {
    return readManifest(folder);
  } catch (error) {
    if (isPackage) throw environmentError("package_unavailable", messageOf(error), error);
    return undefined;
  }
}

function findEntry(implementation: PackagedImplementation, from: Base): string {
  const { folder, manifest } = findPackage(implementation, from);
  const path = executableOf(manifest, implementation.entry);
  if (path === undefined || !isInside(path)) {
    throw environmentError("package_unavailable", `${label(implementation)} has no export "${implementation.entry}".`);
  }
  try {
    return realpathSync(join(folder, path));
  } catch (error) {
    throw unloadable(implementation, error);
  }
}

function pick(implementation: PackagedImplementation, exports: Record<string, unknown>): Tool | ToolFactory {
  const entry = exportedTool(exports, implementation.export);
  if (entry) return entry;
  const problem = `exports no tool named "${implementation.export}" from "${implementation.entry}"`;
  throw environmentError("package_unavailable", `${label(implementation)} ${problem}.`);
}

/** CommonJS puts its exports one level further down. */
export function exportedTool(exports: Record<string, unknown>, name: string): Tool | ToolFactory | undefined {
  const candidates = [exports[name], (exports.default as Record<string, unknown> | null | undefined)?.[name]];
  return candidates.find((value) => held(value, FACTORY) ?? held(value, TOOL)) as Tool | ToolFactory | undefined;
}

function unloadable(implementation: PackagedImplementation, error: unknown): ToolbayError {
  const problem = `"${implementation.entry}" of ${label(implementation)} could not be loaded`;
  return environmentError("package_unavailable", `${problem}: ${messageOf(error)}`, error);
}

function label(implementation: PackagedImplementation): string {
  return `${implementation.package}@${implementation.version}`;
}
