// `toolbay build`: reads a library's compiled tools, and writes its client entries.

import { existsSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { exportedTool } from "../load.js";
import { clientSource, MARK } from "./client.js";
import { type Described, describeTool } from "./describe.js";
import { type Entry, exportField, invalid, type Library, readLibrary } from "./plan.js";
import { unpublished } from "./published.js";

export interface BuildReport {
  readonly package: string;
  readonly version: string;
  readonly entries: readonly {
    readonly export: string;
    readonly files: readonly string[];
    readonly tools: readonly { readonly export: string; readonly name: string }[];
  }[];
  readonly warnings: readonly string[];
}

/** `folder` is a real path. Nothing is written unless every entry can be. */
export async function build(folder: string): Promise<BuildReport> {
  const library = readLibrary(folder);
  const contents = new Map<string, string | Uint8Array>();
  const needed = new Set<string>();
  const entries: BuildReport["entries"][number][] = [];
  const warnings: string[] = [];

  for (const entry of library.entries) {
    for (const { path } of entry.files) refuseToOverwrite(folder, entry, path);
    const tools = await describeEntry(library, entry);
    for (const { path, format } of entry.files) contents.set(path, clientSource(format, tools));
    needed.add(posix.normalize(entry.runtime.path));
    for (const { file, notes, implementation } of tools) {
      if (file) needed.add(file.path);
      if (file?.bytes) contents.set(file.path, file.bytes);
      warnings.push(...notes.map((note) => `${implementation.export}: ${note}`));
    }
    entries.push({
      export: entry.subpath,
      files: entry.files.map(({ path }) => path),
      tools: tools.map(({ implementation, metadata }) => ({ export: implementation.export, name: metadata.name })),
    });
  }

  for (const [path, content] of contents) write(join(folder, path), content);
  warnings.push(...unpublished(library, [...new Set([...contents.keys(), ...needed])]));
  const { dependencies, peerDependencies } = library.manifest;
  if (![dependencies, peerDependencies].some((listed) => isObject(listed) && "toolbay" in listed)) {
    warnings.push("package.json: peerDependencies lacks toolbay, which the client entry imports. Add it.");
  }
  return { package: library.name, version: library.version, entries, warnings };
}

async function describeEntry(library: Library, entry: Entry): Promise<Described[]> {
  const { field, runtime } = entry;
  const file = join(library.folder, runtime.path);
  if (!existsSync(file)) {
    const problem = `${exportField(runtime.subpath)} is ${runtime.path}, which doesn't exist.`;
    throw invalid(`${field}.runtime`, `${problem} Run tsc before toolbay build.`);
  }
  let exports: Record<string, unknown>;
  try {
    exports = await import(pathToFileURL(file).href);
  } catch (error) {
    throw invalid(`${field}.runtime`, `${runtime.path} could not be loaded: ${messageOf(error)}`, error);
  }
  return entry.exports.map((name, index) => {
    const tool = exportedTool(exports, name);
    if (tool) return describeTool(library, entry, name, tool);
    const tools = Object.keys(exports).filter((key) => exportedTool(exports, key));
    const problem = name in exports ? `${name} is not a tool` : `there is no export ${name}`;
    const found = tools.length > 0 ? `Its tools are ${tools.join(", ")}.` : "It exports no tools.";
    throw invalid(`${field}.exports[${index}]`, `${problem} in ${runtime.path}. ${found}`);
  });
}

function refuseToOverwrite(folder: string, { subpath }: Entry, path: string): void {
  const file = join(folder, path);
  const found = lstatSync(file, { throwIfNoEntry: false });
  if (!found || (found.isFile() && readFileSync(file, "utf8").trimStart().startsWith(MARK))) return;
  throw invalid(
    exportField(subpath),
    `${path} exists, and toolbay build didn't write it. Point the export at a file that neither you nor tsc write, ` +
      'such as "./dist/client.js", or delete the file if it is left over.',
  );
}

/** A file that is right already is left alone, so that watchers don't fire. */
function write(file: string, content: string | Uint8Array): void {
  if (existsSync(file) && readFileSync(file).equals(Buffer.from(content))) return;
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content);
}
