// Tool libraries on disk, built by the real CLI.

import { mkdirSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect } from "vitest";
import { root, scratchFolder, toolbay, writeFiles } from "./runtime.js";

export const manifestFor = (exports: unknown, changes: object = {}) => ({
  name: "@acme/tools",
  version: "1.2.3",
  type: "module",
  exports: { ".": "./dist/index.js", "./runtime": "./dist/runtime.js" },
  peerDependencies: { toolbay: "*" },
  toolbay: { tools: { ".": { runtime: "./runtime", exports } } },
  ...changes,
});

/** A compiled library, in a project that has Toolbay and the schema libraries. */
export function library(source: string, changes: object = {}, project = scratchFolder()) {
  const modules = join(project, "node_modules");
  mkdirSync(modules);
  symlinkSync(root, join(modules, "toolbay"), "junction");
  for (const name of ["zod", "zod3", "valibot", "arktype"])
    symlinkSync(join(root, "node_modules", name), join(modules, name), "junction");
  const folder = join(modules, "@acme/tools");
  const exports = Array.from(source.matchAll(/export const (\w+)/g), ([, name]) => name);
  writeFiles(folder, {
    "package.json": manifestFor(exports, changes),
    "dist/runtime.js": `
      import { component, defineTool, tool } from "toolbay/define";
      import { z } from "zod";
      ${source}`,
  });
  return { project, folder };
}

export const toolbayBuild = (...args: string[]) => toolbay(["build", ...args]);

export async function built(folder: string) {
  const { code, stdout, stderr } = await toolbayBuild(folder);
  expect(code, stderr).toBe(0);
  return stdout;
}

/** Loads a package as Node would for a module of the project. */
export const load = (project: string, specifier = "@acme/tools") => createRequire(join(project, "app.js"))(specifier);
