// What differs between the clients of MCP's SDK 1 and 2. Neither is imported.

import { messageOf } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { MAX_TIMER_MS } from "../../shared/timers.js";
import { maskingCredentials } from "./credentials.js";
import type { McpToolListing } from "./listing.js";

/** A connected `Client` of `@modelcontextprotocol/client` or `@modelcontextprotocol/sdk`. */
export interface McpClient {
  request(...args: never[]): Promise<unknown>;
  callTool(...args: never[]): Promise<unknown>;
  getServerCapabilities(): { readonly tools?: unknown } | undefined;
  readonly transport?: object | undefined;
}

export interface Progress {
  readonly progress: number;
  readonly total?: number;
  readonly message?: string;
}

interface RequestOptions {
  readonly signal?: AbortSignal | undefined;
  readonly timeout?: number;
  readonly onprogress?: (progress: Progress) => void;
}

/** Accepts any result, as a Zod schema for SDK 1 and a Standard Schema for SDK 2. */
const ANYTHING = {
  safeParse: (data: unknown) => ({ success: true, data }),
  "~standard": { version: 1, vendor: "toolbay", validate: (value: unknown) => ({ value }) },
};

/** Only SDK 2 has the method. */
const eraOf = (client: McpClient): unknown => (client as { getProtocolEra?(): unknown }).getProtocolEra?.();

/** Leaves the result unchecked, as the SDK would refuse a whole list for one bad tool. */
export function request(client: McpClient, method: string, params: object, options: RequestOptions): Promise<unknown> {
  return client.request(...([{ method, params }, ANYTHING, options] as never[]));
}

export function ping(client: McpClient, options: RequestOptions): Promise<unknown> {
  return request(client, eraOf(client) === "modern" ? "server/discover" : "ping", {}, options);
}

export function callTool(
  client: McpClient,
  { name, inputSchema }: McpToolListing,
  input: unknown,
  given: RequestOptions,
  context: object,
): Promise<unknown> {
  const params = { name, arguments: input };
  // In place of the SDKs' 60 s. The call's own deadline comes through its signal.
  const options = { ...given, timeout: MAX_TIMER_MS };
  // SDK 2 copies some arguments into headers, as the schema says. Given the definition, it also never sends a call twice.
  const args = eraOf(client) ? [{ ...options, toolDefinition: { name, inputSchema } }] : [undefined, options];
  return maskingCredentials(client.transport, context, () => client.callTool(...([params, ...args] as never[])));
}

/** Why a request failed: the server `refused` it, it was `unsent`, or its answer was `lost` and the server may have acted. */
export function failureKindOf(thrown: unknown): "refused" | "unsent" | "lost" {
  if (!isObject(thrown)) return "lost";
  const status = httpStatusOf(thrown);
  if (status !== undefined) return status >= 400 && status < 500 && status !== 408 ? "refused" : "lost";
  // SDK 1 reports a lost connection as if the server had sent it.
  if (typeof thrown.code === "number")
    return messageOf(thrown) === "MCP error -32000: Connection closed" ? "lost" : "refused";
  const code = isObject(thrown.cause) ? thrown.cause.code : undefined;
  return code === "ECONNREFUSED" || code === "ENOTFOUND" || messageOf(thrown) === "Not connected" ? "unsent" : "lost";
}

export function httpStatusOf(thrown: unknown): number | undefined {
  if (!isObject(thrown)) return undefined;
  const status = messageOf(thrown).startsWith("Streamable HTTP error") ? thrown.code : thrown.status;
  return typeof status === "number" ? status : undefined;
}
