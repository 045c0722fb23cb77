// Every TypeScript and JavaScript snippet of the manual, checked as one strict program against the built package.

import { join, relative } from "node:path";
import ts from "typescript";
import { expect, onTestFinished, test } from "vitest";
import { APP } from "../support/manual/modules.js";
import { createProject, sourcesOf } from "../support/manual/project.js";
import { root } from "../support/runtime.js";

const OPTIONS: ts.CompilerOptions = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  lib: ["lib.es2023.d.ts"],
  types: ["node"],
  typeRoots: [join(root, "node_modules/@types")],
  strict: true,
  verbatimModuleSyntax: true,
  allowJs: true,
  checkJs: true,
  skipLibCheck: true,
  noEmit: true,
};

test("every snippet type-checks", { timeout: 300_000 }, async () => {
  const project = await createProject();
  onTestFinished(project.remove);
  const sources = sourcesOf(project).map((path) => join(project.folder, path));
  const program = ts.createProgram(sources, OPTIONS);

  const faults = ts.getPreEmitDiagnostics(program).map(({ file, start = 0, messageText }) => {
    const path = relative(project.folder, file?.fileName ?? "");
    const snippet = project.modules.find(({ name }) => path.startsWith(`${name}.`))?.snippet;
    const origin = snippet?.place.replace(/:\d+$/, "") ?? join(APP, "..", path);
    const line = (file?.getLineAndCharacterOfPosition(start).line ?? 0) + 1;
    return `${origin}:${line}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`;
  });
  expect(faults.join("\n")).toBe("");
  expect(project.modules.length).toBeGreaterThan(0);
});
