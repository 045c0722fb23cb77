// Reads `toolbay.tools` from a library's package.json, and works out which files are to be read and written.

import { dirname, join, posix } from "node:path";
import { ToolbayError } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { executableOf, isInside, type Manifest, NPM_VERSION, readManifest, targetsOf } from "../manifest.js";

export interface Library {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly name: string;
  readonly version: string;
  readonly entries: readonly Entry[];
}

/** One public export, and the executable one that it stands for. */
export interface Entry {
  /** Where package.json describes it, for messages. */
  readonly field: string;
  readonly subpath: string;
  readonly runtime: { readonly subpath: string; readonly path: string };
  readonly exports: readonly string[];
  readonly files: readonly ClientFile[];
}

export interface ClientFile {
  readonly path: string;
  readonly format: "module" | "commonjs" | "declarations";
}

const EXAMPLE = '{ ".": { "runtime": "./runtime", "exports": ["readText"] } }';
const IDENTIFIER = /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u;
const JAVASCRIPT = /\.([cm]?)js$/;
const DECLARATIONS = /\.d\.[cm]?ts$/;

export function invalid(field: string, problem: string, cause?: unknown): ToolbayError {
  return new ToolbayError("invalid_definition", `package.json: ${field}: ${problem}`, cause ? { cause } : {});
}

export const exportField = (subpath: string): string => `exports[${JSON.stringify(subpath)}]`;

export function readLibrary(folder: string): Library {
  const manifest = readManifest(folder);
  if (!manifest) throw new ToolbayError("not_found", `There is no package.json in ${folder}.`);
  const { name, version } = manifest;
  if (typeof name !== "string" || name === "") throw invalid("name", "a library needs one, to be found by.");
  if (typeof version !== "string" || !NPM_VERSION.test(version)) {
    throw invalid("version", 'must be an exact version, such as "1.0.0".');
  }
  const toolsUnder = (key: string): unknown => (isObject(manifest[key]) ? manifest[key].tools : undefined);
  const key = toolsUnder("toolbay") === undefined && toolsUnder("brain") !== undefined ? "brain" : "toolbay";
  const tools = toolsUnder(key);
  if (!isObject(tools) || Object.keys(tools).length === 0) {
    const problem = tools === undefined ? "it is missing. It maps" : "must map";
    throw invalid(`${key}.tools`, `${problem} each public export to its executable one, as in ${EXAMPLE}.`);
  }
  const entries = Object.entries(tools).map(([subpath, given]) =>
    readEntry(folder, manifest, `${key}.tools[${JSON.stringify(subpath)}]`, subpath, given),
  );
  refuseOverlaps(manifest, entries);
  return { folder, manifest, name, version, entries };
}

function readEntry(folder: string, manifest: Manifest, field: string, subpath: string, given: unknown): Entry {
  if (!isSubpath(subpath))
    throw invalid(field, 'the key must be one of the package\'s exports, such as "." or "./fs".');
  if (!isObject(given)) throw invalid(field, "must be an object with runtime and exports.");
  const { runtime, exports, ...others } = given;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw invalid(`${field}.${unknown}`, "there is no such field. Give runtime and exports.");
  if (!isSubpath(runtime)) {
    throw invalid(`${field}.runtime`, 'must name the export that holds the tools\' code, such as "./runtime".');
  }
  if (runtime === subpath) throw invalid(`${field}.runtime`, "must be another export than the one that is generated.");
  if (!Array.isArray(exports) || exports.length === 0) {
    throw invalid(`${field}.exports`, 'must list the names that the tools are exported under, as in ["readText"].');
  }
  for (const [index, name] of exports.entries()) {
    const item = `${field}.exports[${index}]`;
    if (typeof name !== "string" || !IDENTIFIER.test(name)) throw invalid(item, "must be the name of an export.");
    if (exports.indexOf(name) < index) throw invalid(item, `${name} is listed twice.`);
  }

  const path = manifest.exports === undefined ? undefined : executableOf(manifest, runtime);
  if (path === undefined) {
    const advice = `Add ${JSON.stringify(runtime)}: "./dist/runtime.js" to exports.`;
    throw invalid(`${field}.runtime`, `${exportField(runtime)} gives no file for Node. ${advice}`);
  }
  if (!isInside(path) || !JAVASCRIPT.test(path)) {
    throw invalid(exportField(runtime), 'must be compiled JavaScript in the package, such as "./dist/runtime.js".');
  }
  const files = clientFiles(folder, manifest, subpath, field);
  return { field, subpath, runtime: { subpath: runtime, path }, exports, files };
}

function isSubpath(value: unknown): value is string {
  return typeof value === "string" && (value === "." || value.startsWith("./")) && !value.includes("*");
}

/** Each JavaScript file of an export, and the declarations that TypeScript would look for. Sources are left alone. */
function clientFiles(folder: string, manifest: Manifest, subpath: string, field: string): ClientFile[] {
  const targets = targetsOf(manifest, subpath);
  const outside = targets.find(({ path }) => !isInside(path));
  if (outside) throw invalid(exportField(subpath), `${outside.path} must start with ./ and stay within the package.`);
  const scripts = targets.filter(({ path }) => JAVASCRIPT.test(path));
  if (scripts.length === 0) {
    const advice = `Add ${JSON.stringify(subpath)}: "./dist/index.js" to exports, and it will be generated.`;
    throw invalid(field, `${exportField(subpath)} gives no JavaScript file. ${advice}`);
  }
  const declared = targets.filter(({ path }) => DECLARATIONS.test(path));
  const files = new Map<string, ClientFile["format"]>();
  for (const { path, conditions } of scripts) {
    files.set(posix.normalize(path), formatOf(folder, path));
    const covers = (types: readonly string[]): boolean =>
      types.every((condition) => condition === "types" || conditions.includes(condition));
    if (!declared.some((types) => covers(types.conditions))) {
      files.set(posix.normalize(path.replace(JAVASCRIPT, ".d.$1ts")), "declarations");
    }
  }
  for (const { path } of declared) files.set(posix.normalize(path), "declarations");
  return Array.from(files, ([path, format]) => ({ path, format }));
}

/** As Node decides it: by the extension, or else by the nearest package.json. */
function formatOf(folder: string, path: string): "module" | "commonjs" {
  if (!path.endsWith(".js")) return path.endsWith(".mjs") ? "module" : "commonjs";
  for (let scope = dirname(path); ; scope = dirname(scope)) {
    const manifest = readManifest(join(folder, scope));
    if (manifest || scope === ".") return manifest?.type === "module" ? "module" : "commonjs";
  }
}

function refuseOverlaps(manifest: Manifest, entries: readonly Entry[]): void {
  const owners = new Map<string, string>();
  for (const { subpath } of entries.map((entry) => entry.runtime)) {
    for (const { path } of targetsOf(manifest, subpath)) owners.set(posix.normalize(path), subpath);
  }
  for (const { subpath, files } of entries) {
    for (const { path } of files) {
      const owner = owners.get(path);
      if (owner !== undefined) {
        const problem = `${path} would be generated, but it belongs to ${exportField(owner)}.`;
        throw invalid(exportField(subpath), `${problem} Give this export a file of its own.`);
      }
      owners.set(path, subpath);
    }
  }
}
