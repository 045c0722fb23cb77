import { buildRuntime } from "../runtime/runtime.js";
import type { Placed, Runtime, RuntimeOptions, ToolEntry } from "../runtime/types.js";
import { runnable } from "./runnable.js";

/** Makes a runtime. It does no I/O, and throws only for a bad definition. */
export function createRuntime<const Tools extends readonly ToolEntry[] = readonly ToolEntry[]>(
  options: RuntimeOptions<Tools> = {},
): Runtime<Placed<Tools[number]>> {
  return buildRuntime(options, runnable) as never;
}
