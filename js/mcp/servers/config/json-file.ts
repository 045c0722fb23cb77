// Reads a JSON file that a person may have edited, comments and trailing commas included.

import { readFileSync } from "node:fs";
import { getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import { decodeFile } from "../../../shared/bytes.js";

const MAX_BYTES = 16 * 2 ** 20;
const MAX_DEPTH = 500;

export const badConfig = (source: string, problem: string): ToolbayError =>
  new ToolbayError("invalid_definition", `${source}: ${problem}`);

/** No message quotes the text, which may hold keys. */
export function readJsonFile(path: string): unknown {
  const text = readText(path);
  const lineOf = (offset: number): number => text.slice(0, offset).split(/\r\n?|\n/).length;
  const errors: ParseError[] = [];
  let tree: Node | undefined;
  try {
    tree = parseTree(text, errors, { allowTrailingComma: true });
  } catch {
    throw badConfig(path, "it nests too deeply.");
  }
  const [error] = errors;
  if (error || !tree) {
    const kind = error ? printParseErrorCode(error.error).replace(/\B(?=[A-Z])/g, " ") : "value expected";
    const advice = /Escape/.test(kind) ? " Write each backslash twice." : "";
    throw badConfig(path, `line ${lineOf(error?.offset ?? 0)} is not valid JSON: ${kind.toLowerCase()}.${advice}`);
  }
  if (isDeeperThan(MAX_DEPTH, tree)) throw badConfig(path, "it nests too deeply.");
  const repeated = repeatedKey(tree);
  if (repeated) {
    throw badConfig(
      path,
      `line ${lineOf(repeated.offset)} repeats the key ${JSON.stringify(repeated.value)}. Merge the two.`,
    );
  }
  return getNodeValue(tree);
}

export function readText(path: string): string {
  try {
    const bytes = readFileSync(path);
    if (bytes.length > MAX_BYTES) throw new Error(`It is over ${MAX_BYTES} bytes`);
    return decodeFile(bytes);
  } catch (error) {
    throw badConfig(path, `it can't be read. ${messageOf(error)}.`);
  }
}

function isDeeperThan(depth: number, { type, children = [] }: Node): boolean {
  return depth < 0 || children.some((child) => isDeeperThan(type === "property" ? depth : depth - 1, child));
}

/** The later of two would silently win, and the earlier may be the one that gates a tool. */
function repeatedKey({ type, children = [] }: Node): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of children) {
    const key = type === "object" ? child.children?.[0] : undefined;
    // People write comments as "//" keys.
    if (key && seen.has(key.value) && !isComment(key.value)) return key;
    seen.add(key?.value);
    const within = repeatedKey(child);
    if (within) return within;
  }
  return undefined;
}

export const isComment = (key: string): boolean => /^(\/\/|[_$]comment$)/.test(key);
