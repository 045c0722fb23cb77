export { createMcpHandler, type McpHandler, type McpHandlerOptions } from "./handler.js";
export { type McpHttpOptions, type McpHttpServer, serveMcpHttp } from "./http.js";
export type { McpIdentity, McpServerOptions } from "./options.js";
export type { McpClient } from "./remote/client.js";
export type { McpToolListing } from "./remote/listing.js";
export { type McpToolsOptions, mcpTools } from "./remote/tools.js";
export type { McpToolChange, McpToolDefinition } from "./servers/definition.js";
export { type McpCaller, type McpServers, type McpServersOptions, mcpServers } from "./servers/index.js";
export { type McpConnection, type McpServeOptions, serveMcp } from "./stdio.js";
