export type { ToolClaim } from "../environments/remote/protocol/http.js";
export { type ApiHandler, createApiHandler } from "./api-handler.js";
export type { ApiKey, ApiKeyOptions, ApiKeys, KeyFilter, NewApiKey, Scope } from "./auth/keys.js";
export type { ApiHandlerOptions, ApiLimits } from "./options.js";
export { createToolHandler, type ToolHandlerOptions } from "./tool-handler/index.js";
