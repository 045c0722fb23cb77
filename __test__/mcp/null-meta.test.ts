import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { mcpTools } from "toolbay/mcp";
import { expect, onTestFinished, test } from "vitest";
import { start } from "../support/mcp-servers.js";
import { receiver } from "../support/receiver.js";
import { open } from "../support/runtime.js";

const VALUE = { _meta: null, word: "crème" };
const RESULTS: Record<string, object> = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
  "tools/list": { tools: [{ name: "t", inputSchema: { type: "object" } }], _meta: null },
  "tools/call": { content: [], structuredContent: VALUE, _meta: null },
};
/** It writes each answer in two pieces. */
const SERVER = `require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const answer = JSON.stringify({ jsonrpc: "2.0", id, result: ${JSON.stringify(RESULTS)}[method] });
  if (id !== undefined) process.stdout.write(answer.slice(0, -5), () => setTimeout(console.log, 5, answer.slice(-5)));
})`;

async function entryFor(kind: string): Promise<{ command: string; args: string[] } | { url: string }> {
  if (kind === "stdio") return { command: process.execPath, args: ["--eval", SERVER] };
  const { url } = await receiver((response, { body }) => {
    const { id, method } = JSON.parse(body || "{}");
    if (id === undefined) return response.writeHead(body ? 202 : 405).end();
    const result = RESULTS[method];
    const json = JSON.stringify({
      jsonrpc: "2.0",
      id,
      ...(result ? { result } : { error: { code: -32601, message: "" } }),
    });
    return response
      .writeHead(200, { "content-type": kind })
      .end(kind.endsWith("json") ? json : `data: ${json}\r\n\r\n`);
  });
  return { url };
}

test.each(["stdio", "application/json", "text/event-stream"])("a result's _meta may be null, in %s", async (kind) => {
  const entry = await entryFor(kind);
  const tools = (await start({ mcpServers: { own: entry } })).tools;
  const sdks = [
    ["one_", Client1, Stdio1, Http1],
    ["two_", Client, StdioClientTransport, StreamableHTTPClientTransport],
  ] as const;
  for (const [prefix, AnyClient, Stdio, Http] of sdks) {
    const client = new AnyClient({ name: "test", version: "1" });
    await client.connect(("url" in entry ? new Http(new URL(entry.url)) : new Stdio(entry)) as never);
    onTestFinished(() => client.close());
    tools.push(...(await mcpTools(client, { prefix })));
  }
  const runtime = open({ tools });
  for (const name of ["own_t", "one_t", "two_t"]) {
    expect(await runtime.call({ name }), name).toMatchObject({ status: "ok", value: VALUE });
  }
});
