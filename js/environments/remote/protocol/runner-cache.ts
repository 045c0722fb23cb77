// Keeps a runner of a tool for each set of options that callers send.

import { FACTORY, held, TOOL } from "../../../define/brand.js";
import { isEnvironmentError } from "../../../define/environment.js";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import type { Tool, ToolSpec } from "../../../define/types.js";
import { BoundedMap } from "../../../shared/bounded-map.js";
import { LocalRunner } from "../local-runner.js";

/** Bounds a caller that keeps sending new options. A dropped runner still finishes its calls, and needs no closing. */
const MAX_RUNNERS = 64;

/** Gives a tool's runner. A factory takes the caller's options; a tool that has been placed keeps its own. */
export function runnerCache(entry: unknown): (options: object) => LocalRunner {
  if (!held(entry, FACTORY)) {
    const runner = new LocalRunner(held(entry, TOOL) as ToolSpec);
    return () => runner;
  }
  const runners = new BoundedMap<string, LocalRunner>(MAX_RUNNERS);
  return (options) => {
    const key = JSON.stringify(options);
    const runner = runners.get(key) ?? open(entry as (options: object) => Tool, options);
    runners.touch(key, runner);
    return runner;
  };
}

function open(factory: (options: object) => Tool, options: object): LocalRunner {
  try {
    return new LocalRunner(factory(options)[TOOL]);
  } catch (error) {
    throw isEnvironmentError(error) ? error : new ToolbayError("invalid_input", messageOf(error));
  }
}
