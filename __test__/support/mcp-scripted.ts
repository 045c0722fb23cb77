/** An MCP server that follows a script, for the real clients of both SDKs. */
import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { type McpToolsOptions, mcpTools } from "toolbay/mcp";
import { onTestFinished } from "vitest";
import { open } from "./runtime.js";

export const CLIENTS = [
  ["SDK 1", Client1],
  ["SDK 2", Client],
] as const;
type ClientClass = (typeof CLIENTS)[number][1];

export const OBJECT = { type: "object" };
export const text = (words: string) => ({ type: "text", text: words });

export interface Script {
  /** The list, in pages of two. */
  tools: object[];
  /** Answers `tools/call` with a result, or with `{ error }`. */
  answer?(params: { name: string; arguments: unknown }): unknown;
}

/** A server that says exactly what it is told to, valid or not. */
export async function scriptedServer(AnyClient: ClientClass, { tools, answer }: Script, options?: McpToolsOptions) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  const received: { method: string; params: never }[] = [];
  far.onmessage = async (message) => {
    const { id, method, params } = message as { id?: number; method: string; params: never };
    received.push({ method, params });
    if (id === undefined) return;
    const from = Number((params as { cursor?: string } | undefined)?.cursor ?? 0);
    const results: Record<string, () => unknown> = {
      initialize: () => ({
        protocolVersion: "2025-11-25",
        capabilities: { tools: {} },
        serverInfo: { name: "far", version: "1" },
      }),
      "tools/list": () => ({
        tools: tools.slice(from, from + 2),
        ...(from + 2 < tools.length && { nextCursor: `${from + 2}` }),
      }),
      "tools/call": () => answer?.(params),
    };
    const result = (await results[method]?.()) as object;
    await far.send({ jsonrpc: "2.0", id, ...("error" in result ? result : { result }) } as never);
  };
  const client = new AnyClient({ name: "test", version: "1.0.0" });
  await client.connect(near as never);
  onTestFinished(() => client.close());
  const runtime = open({ tools: await mcpTools(client, options) });
  return { runtime, client, far, received, names: runtime.tools.list().map(({ name }) => name) };
}
