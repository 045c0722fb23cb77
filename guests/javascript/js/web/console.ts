// `console`, which formats as Node's does.

import { format, inspect } from "node-inspect-extracted";
import { now } from "../event-loop.js";
import { defineGlobals, native } from "../native.js";

const counts = new Map<string, number>();
const startTimes = new Map<string, number>();
let indent = "";

function printer(isError: boolean) {
  return (...values: unknown[]): void => {
    const text = format(...values).toWellFormed();
    native.print(`${indent}${text.replaceAll("\n", `\n${indent}`)}\n`, isError);
  };
}

const [log, error] = [printer(false), printer(true)];

function group(...label: unknown[]): void {
  if (label.length > 0) log(...label);
  indent += "  ";
}

function timeLog(label = "default", ...values: unknown[]): void {
  const started = startTimes.get(label);
  if (started !== undefined) log("%s: %sms", label, (now() - started).toFixed(3), ...values);
}

defineGlobals({
  console: {
    log,
    info: log,
    debug: log,
    table: (rows: unknown) => log(rows),
    dir: (value: unknown, options?: object) => log(inspect(value, options)),
    warn: error,
    error,
    trace: (...values: unknown[]) => error("Trace:", format(...values)),
    assert: (holds: unknown, ...values: unknown[]) =>
      holds ? undefined : error("Assertion failed:", format(...values)),
    group,
    groupCollapsed: group,
    groupEnd(): void {
      indent = indent.slice(2);
    },
    count: (label = "default") => log("%s: %d", label, counts.set(label, (counts.get(label) ?? 0) + 1).get(label)),
    countReset: (label = "default") => void counts.delete(label),
    time: (label = "default") => void startTimes.set(label, now()),
    timeLog,
    timeEnd(label = "default"): void {
      timeLog(label);
      startTimes.delete(label);
    },
  },
});
