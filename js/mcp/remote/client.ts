// What differs between the clients of MCP's SDK 1 and 2. Neither is imported.

import { MAX_TIMER_MS } from "../../shared/timers.js";
import { maskingCredentials } from "./credentials.js";
import type { McpToolListing } from "./listing.js";
import { dropNullFields } from "./nulls.js";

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
  { signal, onprogress }: Required<Omit<RequestOptions, "timeout">>,
  context: object,
): Promise<unknown> {
  const params = { name, arguments: input };
  // In place of the SDKs' 60 s. The call's own deadline comes through its signal.
  const options = { signal, onprogress, timeout: MAX_TIMER_MS };
  // `callTool` may reject the result of a tool that has run, so it is used only where it copies arguments into headers.
  // Given a definition with no output schema, it checks none, and never sends a call twice.
  const send = (): Promise<unknown> =>
    eraOf(client) === "modern"
      ? client.callTool(...([params, { ...options, toolDefinition: { name, inputSchema } }] as never[]))
      : request(client, "tools/call", params, options);
  dropNullFields(client.transport);
  return maskingCredentials(client.transport, context, send);
}
