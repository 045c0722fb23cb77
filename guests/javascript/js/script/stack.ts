// Reads the script's own lines from a stack.

/** The engine's name for code that was given to `eval`. */
const SCRIPT = "<input>:";
const ENGINE_FRAME = /\n +at [^\n(]*\((?:(?:bundle|globals)\.js:\d+:\d+|native)\)/g;

const holder = { stack: "" };

function lineAt(stack: string, at: number): number | undefined {
  return at < 0 ? undefined : Number.parseInt(stack.slice(at + SCRIPT.length), 10) || undefined;
}

/** The innermost. */
export function lineIn(stack = ""): number | undefined {
  return lineAt(stack, stack.indexOf(SCRIPT));
}

/** Innermost first. */
export function linesIn(stack: string): number[] {
  return stack.split("\n").flatMap((frame) => lineIn(frame) ?? []);
}

/** The line that called a helper such as `sleep`, and not the helper's own. */
export function outermostLine(): number | undefined {
  const stack = String(new Error().stack);
  return lineAt(stack, stack.lastIndexOf(SCRIPT));
}

/** Each frame takes time to write, and the first is nearly always the script's. */
export function lineThatCalled(called: (...given: never[]) => unknown): number | undefined {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 1;
  Error.captureStackTrace(holder, called);
  Error.stackTraceLimit = limit;
  return lineIn(String(holder.stack)) ?? lineIn(String(new Error().stack));
}

export function stackAt(line: number | undefined): string {
  return line === undefined ? "" : `    at ${SCRIPT}${line}\n`;
}

export function withoutEngineFrames(text: string): string {
  return text.includes("    at ") ? text.replace(ENGINE_FRAME, "") : text;
}
