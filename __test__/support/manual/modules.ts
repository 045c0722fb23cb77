// Turns a page's TypeScript and JavaScript snippets into modules, whose line numbers are the page's.

import { existsSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { root } from "../runtime.js";
import { isScript, type Page, read, type Snippet } from "./markdown.js";

/** The app's own things, which snippets may use: `shared.ts` for all of docs/, and `guides/tools.ts` for that page. */
export const APP = "__test__/support/manual/app";

export interface Module {
  readonly snippet: Snippet;
  /** Its path in the project, less the extension. */
  readonly name: string;
  readonly source: string;
  /** The lines that state a value. */
  readonly statements: readonly number[];
}

/** Made from the whole path, since a guide and a reference page may have the same name. */
export const folderOf = (page: Page): string => page.path.replace(/\.md$/, "").replaceAll("/", "-");

/** The README has none, so that its snippet works as it is pasted. */
export function preludesOf(page: Page): string[] {
  const names = page.path === "README.md" ? [] : ["shared", page.path.replace(/^docs\/|\.md$/g, "")];
  return names.filter((name) => existsSync(join(root, APP, `${name}.ts`)));
}

const parse = (code: string) => ts.createSourceFile("snippet.ts", code, ts.ScriptTarget.Latest, true);

function bound(name: ts.BindingName): string[] {
  if (ts.isIdentifier(name)) return [name.text];
  return name.elements.flatMap((element) => (ts.isBindingElement(element) ? bound(element.name) : []));
}

function valuesOf(statement: ts.Statement): string[] {
  if (ts.isVariableStatement(statement))
    return statement.declarationList.declarations.flatMap(({ name }) => bound(name));
  if (ts.isFunctionDeclaration(statement) || ts.isClassDeclaration(statement))
    return statement.name ? [statement.name.text] : [];
  const clause = ts.isImportDeclaration(statement) ? statement.importClause : undefined;
  if (!clause || clause.isTypeOnly) return [];
  const bindings = clause.namedBindings;
  const named =
    bindings && ts.isNamedImports(bindings) ? bindings.elements.filter((each) => !each.isTypeOnly) : [bindings];
  return [clause, ...named].flatMap((each) => (each && "name" in each && each.name ? [each.name.text] : []));
}

const isExported = (statement: ts.Statement): boolean => statement.getText().startsWith("export ");

/** A comment that starts like a literal, after a statement or on the next line. Indented lines go on with it. */
const STATED = /^\n? *\/\/ ((?:["'[{\d]|(?:true|false|null|undefined)\b).*(?:\n *\/\/ {2}.*)*)/;

/** Makes `x; // 3` and `console.log(x); // 3` check that `x` is 3. */
function withChecks(file: ts.SourceFile, firstLine: number) {
  const statements: number[] = [];
  let [code, copied] = ["", 0];
  const visit = (node: ts.Node): void => {
    const literal = STATED.exec(file.text.slice(node.end))?.[1];
    if (literal === undefined || !ts.isExpressionStatement(node)) return void node.forEachChild(visit);
    const line = firstLine + file.getLineAndCharacterOfPosition(node.end).line;
    const stated = literal.replace(/\n *\/\//g, "").replaceAll("… }", '"…": true }');
    const value = node.expression.getText().replace(/^console\.log/, "");
    code += `${file.text.slice(copied, node.getStart())}$stated(${line}, ${value}, ${stated});`;
    copied = node.end;
    statements.push(line);
  };
  visit(file);
  return { code: code + file.text.slice(copied), statements };
}

/** Each snippet sees what the page's earlier ones declared or imported, and what its preludes export. */
export function modulesOf(page: Page): Module[] {
  const origins = new Map<string, string>([["$stated", "../app/stated.js"]]);
  for (const prelude of preludesOf(page)) {
    const exported = parse(read(`${APP}/${prelude}.ts`)).statements.filter(isExported);
    for (const value of exported.flatMap(valuesOf)) origins.set(value, `../app/${prelude}.js`);
  }
  return page.snippets.filter(isScript).map((snippet) => {
    const file = parse(snippet.code);
    const own = file.statements.flatMap(valuesOf);
    const { code, statements } = withChecks(file, snippet.line);
    const words = new Set(code.match(/[\w$]+/g));
    const imports = [...origins]
      .filter(([value]) => words.has(value) && !own.includes(value))
      .map(([value, origin]) => `import { ${value} } from "${origin}";`);
    const exports = file.statements.filter((statement) => !isExported(statement)).flatMap(valuesOf);
    for (const value of own) origins.set(value, `./line-${snippet.line}.js`);
    const source = `${imports.join(" ")}${"\n".repeat(snippet.line - 1)}${code}export { ${exports.join(", ")} };\n`;
    return { snippet, name: `${folderOf(page)}/line-${snippet.line}`, source, statements };
  });
}
