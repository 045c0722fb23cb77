export type { ToolClaim } from "../remote/protocol/http.js";
export { createToolHandler, type ToolHandlerOptions } from "./tool-handler.js";
