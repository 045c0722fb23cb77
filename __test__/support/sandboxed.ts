// JavaScript modules on disk, for `loadSandboxed`.

import { mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { loadSandboxed, type ToolFactory } from "toolbay";
import { open, root, scratchFolder, writeFiles } from "./runtime.js";

type Files = Parameters<typeof writeFiles>[1];

/** One line, so that the source which follows it keeps its line numbers. */
export const IMPORTS = 'import { defineTool, media, tool, ToolError } from "toolbay";';

/** A module whose one tool, `value`, gives an expression. */
export const giving = (expression: string, before = "") =>
  `${IMPORTS} ${before}\nexport const value = defineTool({ name: "value", execute: async () => ${expression} });`;

export function link(folder: string, path: string, target: string): void {
  mkdirSync(dirname(join(folder, path)), { recursive: true });
  symlinkSync(target, join(folder, path), "junction");
}

/** Writes a project that depends on some of the checkout's own packages. */
export function writeProject(folder: string, files: Files, packages: readonly string[] = []): string {
  const dependencies = Object.fromEntries(packages.map((name) => [name, "*"]));
  writeFiles(folder, { "package.json": { name: "project", type: "module", dependencies }, ...files });
  for (const name of packages) link(folder, `node_modules/${name}`, join(root, "node_modules", name));
  return realpathSync(folder);
}

export const project = (files: Files, ...packages: string[]) => writeProject(scratchFolder(), files, packages);

/** Loads a file called tools.ts. */
export const loadSource = (source: string, ...packages: string[]) =>
  loadSandboxed(join(project({ "tools.ts": source }, ...packages), "tools.ts"));

/** What a module from `giving` gives. */
export async function valueFrom(...source: Parameters<typeof loadSandboxed>): Promise<unknown> {
  const { value } = await loadSandboxed(...source);
  const result = await open({ tools: [value as ToolFactory] }).call({ name: "value" });
  if (result.error) throw new Error(result.error.message);
  return result.value;
}
