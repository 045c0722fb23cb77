// Words a failure for the model, with its own line.

import { NO_MODULES } from "./globals.js";
import type { CallError, Failure } from "./protocol.js";
import { lineIn, stackAt } from "./stack.js";

const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/;
const MOST_QUOTED_CHARS = 160;
const MOST_MESSAGE_CHARS = 4000;

export const TOO_DEEP = "The script nests too deeply: over the limit of the stack.";

/** What the engine throws at its own limits. */
const EXHAUSTED = new Map([
  ["Maximum call stack size exceeded", TOO_DEEP],
  ["string too long", "The script ran out of memory: a string is too long."],
  ["invalid string length", "The script ran out of memory: a string is too long."],
]);

/** A failure that is worded already. */
export class ScriptError extends Error {
  readonly code: string;
  readonly line: number | undefined;

  constructor(code: string, message: string, line?: number) {
    super(message);
    this.code = code;
    this.line = line;
  }
}

export function unreadable(message: string, line?: number): ScriptError {
  return new ScriptError("invalid_input", message, line);
}

export function notCalled(name: string, line?: number): ScriptError {
  return unreadable(`tools.${name} is never called. Write \`await tools.${name}({ … })\`.`, line);
}

const toolErrors = new WeakMap<object, { name: string; code: string }>();
let source = "";

export function setSource(code: string): void {
  source = code;
}

/** What a call throws, with the stack of the line that made it. */
export function toolError(name: string, { message, ...fields }: CallError, line: number | undefined): Error {
  const error = Object.assign(new Error(message), fields);
  Object.defineProperty(error, "stack", { value: stackAt(line), writable: true, configurable: true });
  toolErrors.set(error, { name, code: fields.code });
  return error;
}

export function explain(thrown: unknown): Failure {
  const { code, message, line } = describe(thrown);
  const text = line === undefined ? undefined : source.split(LINE_BREAK)[line - 1]?.trim();
  const said = cut(message, MOST_MESSAGE_CHARS);
  if (!text) return { code, message: said };
  return { code, message: `${said}\nAt line ${line}: ${cut(text, MOST_QUOTED_CHARS)}`, line };
}

function describe(thrown: unknown): Failure {
  if (!(thrown instanceof Error)) return { code: "tool_error", message: `The script threw ${shown(thrown)}` };
  const line = lineIn(String(thrown.stack));
  if (thrown instanceof ScriptError) return { code: thrown.code, message: thrown.message, line: thrown.line ?? line };
  const call = toolErrors.get(thrown);
  if (call) return { code: call.code, message: `The call to ${call.name} failed: ${thrown.message}`, line };
  const exhausted = thrown instanceof RangeError ? EXHAUSTED.get(thrown.message) : undefined;
  if (exhausted) return { code: "limit_exceeded", message: exhausted, line };
  return { code: "tool_error", message: `${thrown.name}: ${thrown.message}${advice(thrown)}`, line };
}

function advice(error: Error): string {
  if (!(error instanceof ReferenceError)) return "";
  if (error.message.startsWith("could not load module")) return `. ${NO_MODULES}`;
  const name = /^(\w+) is not defined/.exec(error.message)?.[1];
  const called = name && new RegExp(`\\b(?:${name}\\.(\\w+)|(${name}))\\(`).exec(source);
  if (!called || /^[A-Z]/.test(name)) return "";
  return `. If you meant a tool, write \`await tools.${called[1] ?? called[2]}({ … })\`.`;
}

function shown(value: unknown): string {
  try {
    return JSON.stringify(value) ?? String(value);
  } catch {
    return "a value that is not an Error";
  }
}

function cut(text: string, most: number): string {
  return (text.length > most ? `${text.slice(0, most)}…` : text).toWellFormed();
}
