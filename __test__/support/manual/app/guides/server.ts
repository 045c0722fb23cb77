import type { ToolCall, Verdict } from "toolbay";

export const onToolCall = ({ trust }: ToolCall): Verdict => ({ action: trust === "trusted" ? "run" : "defer" });
