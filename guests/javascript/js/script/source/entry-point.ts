// Finds the function that a script defines as its work, and leaves for someone else to call.

import { type AnyNode, type Function as FunctionNode, getLineInfo } from "acorn";
import { unreadable } from "../errors.js";

/** An identifier, `await` or `return`. */
interface Word {
  readonly text: string;
  readonly start: number;
}

interface Definition {
  readonly name: string;
  readonly node: FunctionNode;
  /** Whether anything but its own definition, or an export, names it. */
  isUsed: boolean;
}

export function isFunction(node: AnyNode): node is AnyNode & FunctionNode {
  return /^(Arrow)?Function(Declaration|Expression)$/.test(node.type);
}

/** A function is called for the model only if it needs nothing but `tools`. */
export function argumentsFor(code: string, { params, start }: FunctionNode): string {
  const [first, ...others] = params.filter(({ type }) => type !== "AssignmentPattern" && type !== "RestElement");
  if (!first) return "";
  const parameter = others.length === 0 && first === params[0] ? code.slice(first.start, first.end) : "";
  if (parameter === "tools") return "tools";
  if (/^\{\s*tools\s*,?\s*\}$/.test(parameter)) return "{ tools }";
  const advice = "Nothing calls this function, and it needs arguments. Call it, and `return` its value.";
  throw unreadable(advice, getLineInfo(code, start).line);
}

export class TopLevel {
  readonly #code: string;
  readonly #functions = new Map<string, Definition>();
  /** Whether it does any work besides defining things. */
  #acts = false;

  constructor(code: string, statements: readonly AnyNode[], words: readonly Word[]) {
    this.#code = code;
    const defined = statements.map(definitionIn);
    for (const definition of defined) if (definition) this.#functions.set(definition.name, definition);

    let index = 0;
    for (const { text, start } of words) {
      while (start >= (statements[index] as AnyNode).end) index++;
      const [statement, own] = [statements[index] as AnyNode, defined[index]];
      if (onlyNames(statement)) continue;
      const named = this.#functions.get(text);
      if (named && named !== own) named.isUsed = true;
      const callsTool = text === "tools" && statement.type !== "VariableDeclaration";
      if (!own && (named || callsTool || text === "await" || text === "return")) this.#acts = true;
    }
  }

  definitionOf(node: AnyNode): Definition | undefined {
    const name = node.type === "Identifier" ? node.name : node.type === "FunctionDeclaration" && node.id?.name;
    return name ? this.#functions.get(name) : undefined;
  }

  /** The call that the script lacks, if it has one reading. Where it has several, this throws. */
  callOfEntryPoint(exported: AnyNode | undefined): string | undefined {
    const unused = [...this.#functions.values()].filter(({ isUsed }) => !isUsed);
    const call = ({ name, node }: Definition) => `${name}(${argumentsFor(this.#code, node)})`;
    if (exported) {
      const definition = this.definitionOf(exported);
      return definition?.isUsed === false ? call(definition) : undefined;
    }
    const main = unused.find(({ name }) => name === "main");
    const entry = main ?? unused.at(-1);
    if (!entry || (this.#acts && !main)) return undefined;
    if (!this.#acts && (main || unused.length === 1)) return call(entry);
    throw this.#uncalled(entry);
  }

  /** A script that only defines things has had its entry point called, or been refused. */
  checkAllAreCalled(exported: AnyNode | undefined): void {
    const unused = [...this.#functions.values()].findLast(({ isUsed }) => !isUsed);
    if (unused && this.#acts && !exported) throw this.#uncalled(unused);
  }

  #uncalled({ name, node }: Definition): Error {
    const advice = `Nothing calls ${name}. If it should run, end the script with \`return await ${name}()\`.`;
    return unreadable(advice, getLineInfo(this.#code, node.start).line);
  }
}

function definitionIn(statement: AnyNode): Definition | undefined {
  const node = ("declaration" in statement && statement.declaration) || statement;
  if (node.type === "FunctionDeclaration") return node.id ? { name: node.id.name, node, isUsed: false } : undefined;
  const [only, second] = node.type === "VariableDeclaration" ? node.declarations : [];
  if (second || only?.id.type !== "Identifier" || !only.init || !isFunction(only.init)) return undefined;
  return { name: only.id.name, node: only.init, isUsed: false };
}

/** An import, or an export of what is defined elsewhere. */
function onlyNames(statement: AnyNode): boolean {
  if (statement.type === "ExportNamedDeclaration") return !statement.declaration;
  if (statement.type === "ExportDefaultDeclaration") return statement.declaration.type === "Identifier";
  if (statement.type !== "ExpressionStatement") return statement.type === "ImportDeclaration";
  const { expression } = statement;
  if (expression.type !== "AssignmentExpression" || expression.right.type !== "Identifier") return false;
  const { left } = expression;
  return left.type === "MemberExpression" && left.object.type === "Identifier" && left.object.name === "module";
}
