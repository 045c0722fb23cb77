// Rewrites what a model wrote as a module, a program or an expression into the body of a function.

import { type AnyNode, getLineInfo, type Options, parse, type Token, tokTypes } from "acorn";
import { transform } from "sucrase";
import { notCalled, unreadable } from "../errors.js";
import { NO_MODULES } from "../globals.js";
import { argumentsFor, isFunction, TopLevel } from "./entry-point.js";
import { lineBreaksOf } from "./fence.js";

type Edit = readonly [start: number, end: number, text: string];

const OPTIONS: Options = {
  ecmaVersion: "latest",
  allowReturnOutsideFunction: true,
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
};
const EXPORTED = "__exported";
const LOOP = /^(For|ForIn|ForOf|While|DoWhile)Statement$/;

/** Imports that nothing uses go too. */
export function withoutTypes(code: string): string {
  return parsing(() => transform(code, { transforms: ["typescript"], disableESTransforms: true }).code);
}

function read(code: string): { statements: AnyNode[]; topLevel: TopLevel } {
  const tokens: Token[] = [];
  const statements = parsing(() => parse(code, { ...OPTIONS, onToken: tokens })).body.filter(
    ({ type }) => type !== "EmptyStatement",
  );
  const names = tokens
    .filter(({ type }) => type === tokTypes.name || type === tokTypes._return)
    .map(({ start, end }) => ({ text: code.slice(start, end), start }));
  return { statements, topLevel: new TopLevel(code, statements, names) };
}

/** The first and last line of each loop, in the order written. */
export function loopsIn(code: string): [first: number, last: number][] {
  const loops: [number, number][] = [];
  const visit = (node: AnyNode): void => {
    if (LOOP.test(node.type) && node.loc) loops.push([node.loc.start.line, node.loc.end.line]);
    for (const child of Object.values(node).flat()) if (typeof child?.type === "string") visit(child);
  };
  visit(parse(code, { ...OPTIONS, locations: true }));
  return loops;
}

/** It throws for a function or a tool that is never called, or a statement after `return`. */
export function checkAllIsReached(code: string): void {
  const { statements, topLevel } = read(code);
  topLevel.checkAllAreCalled(statements.map(defaultExport).findLast(Boolean));
  for (const { start, end } of statements) {
    const name = /^tools\.([\w.]+);?$/.exec(code.slice(start, end))?.[1];
    if (name) throw notCalled(name, getLineInfo(code, start).line);
  }
  const steps = statements.filter((statement) => !isHoisted(statement));
  const early = steps.slice(0, -1).find(({ type }) => type === "ReturnStatement");
  if (!early) return;
  const advice = "Nothing after this `return` runs. Put it last, with its value on the same line.";
  throw unreadable(advice, getLineInfo(code, early.start).line);
}

export function asFunctionBody(code: string): { body: string; endsWithReturn: boolean } {
  const { statements, topLevel } = read(code);
  const edits = statements.flatMap((statement) => withoutModuleSyntax(code, statement));
  const last = statements.findLast((statement) => !isHoisted(statement));
  const exported = statements.map(defaultExport).findLast(Boolean);

  let ending = topLevel.callOfEntryPoint(exported);
  if (ending === undefined && exported && !topLevel.definitionOf(exported)) {
    ending = isFunction(exported) ? `${EXPORTED}(${argumentsFor(code, exported)})` : EXPORTED;
  }
  if (ending === undefined && last?.type === "ExpressionStatement" && !defaultExport(last)) {
    const { expression, start, end } = last;
    if (statements.length === 1 && isText(expression))
      throw unreadable("The script is only a string. Send the code itself.");
    const call = isFunction(expression) ? `(${argumentsFor(code, expression)})` : "";
    const close = code[end - 1] === ";" ? end - 1 : end;
    edits.push([start, start, ";return ("], [close, close, `)${call};`]);
  }
  const body = edited(code, edits) + (ending === undefined ? "" : `\n;return ${ending};`);
  return { body, endsWithReturn: last?.type === "ReturnStatement" };
}

function withoutModuleSyntax(code: string, statement: AnyNode): Edit[] {
  const { start, end } = statement;
  const exported = defaultExport(statement);
  if (exported) {
    // A parenthesis before the value belongs to it.
    const valueAt = start + code.slice(start, exported.start).replace(/\([\s(]*$/, "").length;
    if ("id" in exported && exported.id && exported.type.endsWith("Declaration")) return [[start, valueAt, ";"]];
    return [
      [start, valueAt, `;const ${EXPORTED} = `],
      [end, end, ";"],
    ];
  }
  if (statement.type === "ExportNamedDeclaration" && !statement.source) {
    return [[start, statement.declaration?.start ?? end, ";"]];
  }
  if (!("source" in statement)) return [];
  const bound = statement.type === "ImportDeclaration" ? statement.specifiers.map(({ local }) => local.name) : [];
  if (bound.join() === "tools") return [[start, end, ";"]];
  throw unreadable(NO_MODULES, getLineInfo(code, start).line);
}

/** The value of `export default` or `module.exports =`. */
function defaultExport(statement: AnyNode): AnyNode | undefined {
  if (statement.type === "ExportDefaultDeclaration") return statement.declaration;
  if (statement.type !== "ExpressionStatement" || statement.expression.type !== "AssignmentExpression")
    return undefined;
  const { left, right } = statement.expression;
  const isNamed = (node: AnyNode, name: string) => node.type === "Identifier" && node.name === name;
  const isExports =
    left.type === "MemberExpression" && isNamed(left.object, "module") && isNamed(left.property, "exports");
  return isExports ? right : undefined;
}

function isHoisted(statement: AnyNode): boolean {
  return /^(Function|Import|Export\w+)Declaration$/.test(statement.type);
}

function isText(node: AnyNode): boolean {
  return node.type === "TemplateLiteral"
    ? node.expressions.length === 0
    : node.type === "Literal" && typeof node.value === "string";
}

function edited(code: string, edits: Edit[]): string {
  let [result, copied] = ["", 0];
  for (const [start, end, text] of edits.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    result += code.slice(copied, start) + text + lineBreaksOf(code.slice(start, end));
    copied = end;
  }
  return result + code.slice(copied);
}

/** Both parsers throw an error with a `loc`, which they also append to its message. */
function parsing<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Error) || error instanceof RangeError) throw error;
    const message = error.message.replace(/ \(\d+:\d+\)$/, "");
    const { loc } = error as { loc?: { line: number } };
    throw unreadable(`SyntaxError: ${message}. Write JavaScript or TypeScript.`, loc?.line);
  }
}
