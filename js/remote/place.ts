import type { ToolSpec } from "../define/types.js";

/** The tool as a runtime registers it. */
export function runnable(tool: ToolSpec): ToolSpec {
  return tool;
}
