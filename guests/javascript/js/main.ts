// The script that is evaluated before a bundle. It defines the globals, and the entry points that the engine calls.

import "./web/index.js";
import { clearTimers, fail, flush, isTakenOver, pauseClock, rejected, settle, takeOver } from "./event-loop.js";
import { loading } from "./loading.js";
import { type Bundle, type Failure, native } from "./native.js";
import { modules } from "./node/index.js";
import { grantedVariables } from "./node/process.js";

interface Registration {
  describe(): string | Promise<string>;
  /** Runs before the snapshot, so that what a library builds on first use is in it. */
  warmUp?(): unknown;
  run(inputJson: string, configurationJson: string, deadlineAtMs: number): string | Promise<string>;
}

let registration: Registration | undefined;
let topLevel: Bundle;
let ownGlobals: Set<string | symbol>;
let mustLoadAgain = false;

/** The bundle's `__toolbay`. */
const toolbay = {
  host: native.host,
  modules,
  fail,
  takeOver,
  register(given: Registration): void {
    registration = given;
  },
  /** Words what was thrown and not caught. A bundle that has a source map replaces it. */
  explain(thrown: unknown): Failure {
    const message = thrown instanceof Error ? `${thrown}\n${thrown.stack}`.trimEnd() : String(thrown);
    return { code: "tool_error", message };
  },
};

export type Toolbay = typeof toolbay;

/** What the engine throws where a component would have trapped, or been stopped. */
const FATAL = new Map<string, Failure>([
  [
    "RangeError: Maximum call stack size exceeded",
    { code: "trap", message: "The tool crashed: stack overflow, from recursion that went too deep. " },
  ],
  ["RangeError: string too long", { code: "limit_exceeded", message: "The tool ran out of memory. " }],
  ["RangeError: invalid string length", { code: "limit_exceeded", message: "The tool ran out of memory. " }],
]);

function failure(thrown: unknown): Failure {
  const { code, message } = toolbay.explain(thrown);
  const fatal = thrown instanceof Error ? FATAL.get(`${thrown.name}: ${thrown.message}`) : undefined;
  return { code: fatal?.code ?? code, message: `${fatal?.message ?? ""}${message}`.toWellFormed() };
}

function entryPoint<Given extends unknown[], T>(work: (...given: Given) => T): (...given: Given) => T {
  return (...given) => {
    try {
      return work(...given);
    } catch (thrown) {
      throw failure(thrown);
    }
  };
}

function evaluate(): Registration {
  settle(topLevel(toolbay));
  flush();
  if (registration === undefined) throw new Error("The bundle didn't call __toolbay.register.");
  return registration;
}

function load(bundle: Bundle): void {
  topLevel = bundle;
  ownGlobals = new Set(Reflect.ownKeys(globalThis));
  loading.drewRandomness = false;
  const { warmUp } = evaluate();
  try {
    settle(warmUp?.());
    flush();
  } catch {
    // The first call will be slower, and will meet the error itself if it matters.
  }
  mustLoadAgain = loading.drewRandomness;
  loading.isUnderWay = false;
  pauseClock();
}

/** Whether the module would have loaded differently in this call. */
function isSnapshotStale(): boolean {
  if (mustLoadAgain) return true;
  if (!loading.listedVariables && loading.variables.size === 0) return false;
  return grantedVariables().some((name) => loading.listedVariables || loading.variables.has(name));
}

function run(inputJson: string, configurationJson: string, deadlineAtMs: number): string {
  if (isSnapshotStale()) {
    for (const key of Reflect.ownKeys(globalThis)) if (!ownGlobals.has(key)) Reflect.deleteProperty(globalThis, key);
    clearTimers();
    evaluate();
  }
  const answer = (registration as Registration).run(inputJson, configurationJson, deadlineAtMs);
  return isTakenOver ? (answer as string) : settle(answer);
}

native.setEntryPoints({
  load: entryPoint(load),
  describe: entryPoint(() => settle((registration as Registration).describe())),
  run: entryPoint(run),
  rejected,
});
