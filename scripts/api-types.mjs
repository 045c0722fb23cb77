// Writes out what each entry of the package exports, and every declaration that those exports reach.

import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import ts from "typescript";
import { root } from "./toolchain.mjs";

const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed });

/**
 * Only the package's own declarations are read. Types from elsewhere are reported as imports.
 * @param {string[]} files
 */
function programOf(files) {
  const options = { module: ts.ModuleKind.NodeNext, noLib: true, types: [] };
  const host = ts.createCompilerHost(options);
  host.resolveModuleNameLiterals = (literals, from) =>
    literals.map(({ text }) =>
      text.startsWith(".") ? ts.resolveModuleName(text, from, options, host) : { resolvedModule: undefined },
    );
  return ts.createProgram(files, options, host);
}

/**
 * The statement that a declaration is, unless it is only a part of one, as a field or a parameter is.
 * @param {ts.Node} declaration
 */
function statementOf(declaration) {
  const node = ts.isVariableDeclaration(declaration) ? declaration.parent.parent : declaration;
  return node.parent && ts.isSourceFile(node.parent) ? node : undefined;
}

/** @param {ts.Node} statement */
const print = (statement) =>
  printer
    .printNode(ts.EmitHint.Unspecified, statement, statement.getSourceFile())
    .replace(/^(export )?(declare )?/, "")
    .replace(/^ +(#private|private (?!constructor).*);\n/gm, "")
    .replace(/import\("\.[^"]*"\)\./g, "");

/**
 * A line for a name that comes from another package, or that a file has renamed.
 * @param {ts.Declaration} declaration
 */
function importOf(declaration) {
  const statement = ts.findAncestor(
    declaration,
    (node) => ts.isImportDeclaration(node) || ts.isExportDeclaration(node),
  );
  const from = /** @type {ts.ImportDeclaration | undefined} */ (statement)?.moduleSpecifier?.getText();
  if (!from) return undefined;
  const name = declaration.getText().replace(/^type /, "");
  if (!from.startsWith('".')) return `${name} from ${from}`;
  return name.includes(" as ") ? name : undefined;
}

export function typesReport() {
  /** @type {{ name: string, exports: Record<string, { types?: string }> }} */
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const entries = Object.entries(manifest.exports).flatMap(([path, { types }]) =>
    types ? [{ name: manifest.name + path.slice(1), file: join(root, types) }] : [],
  );
  const program = programOf(entries.map(({ file }) => file));
  const checker = program.getTypeChecker();
  /** @type {Set<ts.Symbol>} */
  const seen = new Set();
  /** @type {Set<string>} */
  const imports = new Set();
  /** @type {{ name: string, statements: ts.Node[] }[]} */
  const reached = [];

  /** @param {ts.Symbol | undefined} symbol */
  function reach(symbol) {
    if (!symbol || seen.has(symbol)) return;
    seen.add(symbol);
    const declarations = symbol.declarations ?? [];
    if (symbol.flags & ts.SymbolFlags.Alias) {
      for (const line of declarations.map(importOf)) if (line) imports.add(line);
      reach(checker.getImmediateAliasedSymbol(symbol));
      return;
    }
    const statements = declarations.flatMap((declaration) => statementOf(declaration) ?? []);
    if (statements.length > 0) reached.push({ name: symbol.name, statements });
    for (const statement of statements) visit(statement);
  }

  /** @param {ts.Node} node */
  function visit(node) {
    if (ts.isIdentifier(node)) reach(checker.getSymbolAtLocation(node));
    ts.forEachChild(node, visit);
  }

  const sections = entries.map(({ name, file }) => {
    const source = program.getSourceFile(file);
    const module = source && checker.getSymbolAtLocation(source);
    if (!module) throw new Error(`${relative(root, file)} is missing. Run npm run build.`);
    const exported = checker.getExportsOfModule(module);
    for (const symbol of exported) reach(symbol);
    // Only a value is a property of the module.
    const values = new Set(checker.getPropertiesOfType(checker.getTypeOfSymbol(module)).map((symbol) => symbol.name));
    const isValue = (/** @type {ts.Symbol} */ symbol) =>
      values.has(symbol.name) && !symbol.declarations?.some(ts.isTypeOnlyImportOrExportDeclaration);
    const lines = exported.map((symbol) => (isValue(symbol) ? symbol.name : `type ${symbol.name}`));
    return `## ${name}\n\n${lines.sort().join("\n")}`;
  });

  // No file is named, so that moving a declaration changes nothing here.
  const declarations = reached.map(({ name, statements }) => `${name}\0${statements.map(print).join("\n")}`).sort();
  return [
    ...sections,
    `## Imported and renamed\n\n${[...imports].sort().join("\n")}`,
    "## Declarations",
    ...declarations.map((keyed) => keyed.slice(keyed.indexOf("\0") + 1)),
  ].join("\n\n");
}
