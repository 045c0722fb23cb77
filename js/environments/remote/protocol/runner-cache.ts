// Gets a tool ready for the options that a caller sent.

import { FACTORY, held, TOOL } from "../../../define/brand.js";
import { isEnvironmentError } from "../../../define/environment.js";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import type { Tool, ToolSpec } from "../../../define/types.js";
import { LocalRunner } from "../local-runner.js";

/** An app has a few sets of options for a tool. The bound is for a caller that doesn't. */
const MAX_RUNNERS = 64;

/** Gives a tool's runner. A factory takes the caller's options; a tool that has been placed keeps its own. */
export function opener(entry: unknown): (options: object) => LocalRunner {
  if (!held(entry, FACTORY)) {
    const runner = new LocalRunner(held(entry, TOOL) as ToolSpec);
    return () => runner;
  }
  const runners = new Map<string, LocalRunner>();
  return (options) => {
    const key = JSON.stringify(options);
    const runner = runners.get(key) ?? open(entry as (options: object) => Tool, options);
    runners.delete(key);
    runners.set(key, runner);
    // One that is forgotten still finishes its calls, and holds nothing that needs closing.
    if (runners.size > MAX_RUNNERS) runners.delete(runners.keys().next().value as string);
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
