export { createMcpHandler, type McpHandler, type McpHandlerOptions } from "./handler.js";
export { type McpHttpOptions, type McpHttpServer, serveMcpHttp } from "./http.js";
export type { McpIdentity, McpServerOptions } from "./options.js";
export type { McpClient } from "./remote/client.js";
export type { McpToolListing } from "./remote/listing.js";
export { type McpToolsOptions, mcpTools } from "./remote/tools.js";
export { type McpConnection, type McpServeOptions, serveMcp } from "./stdio.js";
