// From a model's text to a function. Every step keeps each line where it was, so that errors name the model's own.

import { unreadable } from "../errors.js";
import { lineIn, linesIn } from "../stack.js";
import { withoutFence } from "./fence.js";
import { asFunctionBody, checkAllIsReached, loopsIn, withoutTypes } from "./parse.js";

/** What a script gives if it ends without a `return` of its own, and has no other value. */
export const NO_RETURN = Object.freeze({});

type Script = () => Promise<unknown>;

/** `f<T>(x)` is valid JavaScript too, as two comparisons. */
const TYPE_ARGUMENTS = /[\w\]]<[\w{"'[][^\n]{0,500}?>\(/;
const USES_TOOLS = /\btools\b/;
const BRACE_OR_RETURN = /[{}]|(?<=^|[\n;})])[ \t]{0,200}return\b/g;
// biome-ignore lint/security/noGlobalEval: running the script is the point, and this is the sandbox.
const evaluate = eval;

/** The parsers cost more than a short script does, so one that is plainly a function's body goes without them. */
export function compile(text: string): Script {
  const code = codeIn(text);
  const asWritten = TYPE_ARGUMENTS.test(code) ? undefined : tryToCompile(code);
  const isJavaScript = typeof asWritten === "function";
  if (isJavaScript && returnsAtTopLevel(code) && !mayForgetMain(code)) return asWritten;

  const { body, endsWithReturn } = asFunctionBody(isJavaScript ? code : withoutTypes(code));
  const run = tryToCompile(body);
  if (typeof run !== "function") throw unreadable(`SyntaxError: ${run.message}`, lineIn(run.stack));
  return endsWithReturn ? run : () => run().then((value) => (value === undefined ? NO_RETURN : value));
}

/** For a script that has made no call: it throws if that is because nothing runs the code that makes them. */
export function checkNoWorkIsSkipped(text: string): void {
  if (USES_TOOLS.test(text)) checkAllIsReached(javaScriptIn(text));
}

/** Where an interrupted script was. For a loop's own jump, the engine names the last call before the loop. */
export function busyLine(text: string, stack: string): number | undefined {
  const [lines, loops] = [linesIn(stack), tryToFindLoops(text)];
  const inLoop = lines.find((line) => loops.some(([first, last]) => first <= line && line <= last));
  const isInBuiltIn = /^.*\(native\)/.test(stack);
  const next = isInBuiltIn ? undefined : loops.find(([first]) => first > (lines[0] ?? Number.POSITIVE_INFINITY));
  return inLoop ?? next?.[0] ?? lines[0];
}

/** The engine runs some code that the parser refuses. */
function tryToFindLoops(text: string): ReturnType<typeof loopsIn> {
  try {
    return loopsIn(javaScriptIn(text));
  } catch {
    return [];
  }
}

function javaScriptIn(text: string): string {
  const code = codeIn(text);
  const isJavaScript = !TYPE_ARGUMENTS.test(code) && typeof tryToCompile(code) === "function";
  return isJavaScript ? code : withoutTypes(code);
}

function codeIn(text: string): string {
  return withoutFence(text).replace(/^\uFEFF?#!/, "//");
}

function tryToCompile(body: string): Script | SyntaxError {
  try {
    return evaluate(`(async function () {${body}\n;return this})`).bind(NO_RETURN);
  } catch (error) {
    if (error instanceof SyntaxError) return error;
    throw error;
  }
}

/** Whether a `return` has no closing brace left over after it. Where a string misleads this, the code runs as written. */
function returnsAtTopLevel(code: string): boolean {
  let depth = 0;
  for (const token of code.match(BRACE_OR_RETURN)?.reverse() ?? []) {
    if (token === "}") depth++;
    else if (token === "{") depth--;
    else if (depth === 0) return true;
  }
  return false;
}

function mayForgetMain(code: string): boolean {
  return code.includes("main") && /\b(function|const|let|var)\s+main\b/.test(code);
}
