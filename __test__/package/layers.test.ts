// Imports between the folders of js/ go one way. Type imports and lazy imports count too.

import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { root } from "../support/runtime.js";

/** Lowest first. A folder may import only from itself and from earlier rows. */
const LAYERS = [
  ["shared"],
  ["define"],
  ["values"],
  ["native"],
  ["schemas"],
  ["runtime"],
  ["packaged"],
  ["environments"],
  ["agent"],
  ["adapters", "mcp", "openapi", "testing"],
  ["server"],
  ["cli"],
  // The only loose files: the package's entries, of which the last re-exports the first.
  ["index.ts", "builtins.ts"],
  ["compat.ts"],
];

const source = join(root, "js");
const topOf = (path: string): string => (path.split(sep)[0] as string).replace(/\.js$/, ".ts");
const layerOf = (path: string): number => LAYERS.findIndex((row) => row.includes(topOf(path)));

/** The imports in a file's text that break the order. Importing the package by its own name would get around it. */
function forbiddenImports(file: string, text: string): string[] {
  return ts
    .preProcessFile(text)
    .importedFiles.map(({ fileName }) => fileName)
    .filter((specifier) => {
      if (!specifier.startsWith(".")) return /^toolbay(\/|$)/.test(specifier);
      const target = join(dirname(file), specifier);
      return topOf(target) !== topOf(file) && (layerOf(target) < 0 || layerOf(target) >= layerOf(file));
    })
    .map((specifier) => `js/${file} imports ${specifier}`);
}

test("everything at the top of js/ has a layer", () => {
  const found = readdirSync(source).filter((name) => !name.startsWith("."));
  expect(found.sort()).toEqual(LAYERS.flat().sort());
});

test("no file imports from a layer above it or beside it", () => {
  const files = readdirSync(source, { recursive: true, encoding: "utf8" }).filter((file) => /\.tsx?$/.test(file));
  expect(files).toContain(join("cli", "main.ts"));
  expect(files.flatMap((file) => forbiddenImports(file, readFileSync(join(source, file), "utf8")))).toEqual([]);
});

test.each([
  'import { a } from "../server/index.js";',
  'import type { A } from "../server/index.js";',
  'import "../testing/index.js";',
  'export * from "../index.js";',
  'const load = () => import("../cli/main.js");',
  'type A = import("../cli/command.js").Command;',
  'import { a } from "../../scripts/build.mjs";',
  'import { a } from "toolbay/server";',
])("the check finds %s", (text) => {
  expect(forbiddenImports(join("mcp", "file.ts"), text)).toHaveLength(1);
});
