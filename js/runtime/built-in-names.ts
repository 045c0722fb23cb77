// The tools that the core adds by itself.

export const READ_RESULT = "read_result";
export const RUN_SCRIPT = "run_script";
export const FIND_TOOLS = "find_tools";
export const CALL_TOOL = "call_tool";
