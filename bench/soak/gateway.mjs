// A gateway's two halves in the soaked process, so that they are measured: a server over stdio, served again on loopback.

import { fileURLToPath } from "node:url";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { mcpServers, serveMcpHttp } from "toolbay/mcp";

const args = [fileURLToPath(new URL("../gateway.mjs", import.meta.url)), "server"];

export const client = new Client({ name: "soak", version: "1" }, { versionNegotiation: { mode: "auto" } });

/** Connects `client`, and gives a function that closes it all. */
export async function openGateway(runtime) {
  const servers = await mcpServers({ mcpServers: { bench: { command: process.execPath, args } } });
  servers.follow(runtime);
  const served = await serveMcpHttp(runtime, { port: 0 });
  await client.connect(new StreamableHTTPClientTransport(new URL(served.url)));
  return async () => {
    for (const part of [client, served, servers]) await part.close();
  };
}
