// The tools that the core adds by itself.

export const READ_RESULT = "read_result";
export const RUN_SCRIPT = "run_script";
export const FIND_TOOLS = "find_tools";
export const CALL_TOOL = "call_tool";

/** An imported tool can't have one of these, since it doesn't know which of them its runtime will have. */
export const BUILT_IN_NAMES: readonly string[] = [READ_RESULT, RUN_SCRIPT, FIND_TOOLS, CALL_TOOL];
