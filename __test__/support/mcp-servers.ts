/** Servers of the official SDKs, and config files that list them. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import type { Runtime, RuntimeOptions } from "toolbay";
import { type McpServersOptions, mcpServers } from "toolbay/mcp";
import { onTestFinished } from "vitest";
import { open, root, scratchFolder } from "./runtime.js";

const UPSTREAM = join(root, "__test__/fixtures/mcp-upstream.mjs");
export type Descriptions = Record<string, string | null>;

export const stdioEntry = (era = "initialize", ...args: string[]) => ({
  command: process.execPath,
  args: [UPSTREAM, era, ...args],
});

/** A folder with an mcp.json that lists one stdio server, `shop`, whose tools `describe` changes. */
export function project(toolbay?: object, era = "initialize") {
  const folder = scratchFolder();
  const [config, lock, tools] = ["mcp.json", "toolbay.lock.json", "tools.json"].map((name) => join(folder, name));
  writeFileSync(config as string, JSON.stringify({ mcpServers: { shop: stdioEntry(era, tools as string) }, toolbay }));
  const describe = (descriptions: Descriptions) => writeFileSync(tools as string, JSON.stringify(descriptions));
  return { folder, config: config as string, lock: lock as string, describe };
}

export async function start(config: string | object, options?: McpServersOptions) {
  const servers = await mcpServers(config, { startupMs: 50_000, ...options });
  onTestFinished(servers.close);
  return servers;
}

/** A runtime that follows a config's servers. */
export async function follow(config: string | object, options?: McpServersOptions, settings?: RuntimeOptions) {
  const servers = await start(config, options);
  const runtime: Runtime = open({ ...servers.runtimeOptions, ...settings, tools: servers.tools });
  servers.follow(runtime);
  const names = () => runtime.tools.list().map(({ name }) => name);
  const about = async (name = "shop_about", identity = {}) =>
    JSON.parse(String((await runtime.call({ name }, identity)).value));
  return { servers, runtime, names, about };
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** On loopback. A restart forgets every session. */
export async function httpServer(era: "initialize" | "stateless" | "sse") {
  const { upstream } = await import(UPSTREAM);
  const descriptions: Descriptions = {};
  const make = () => upstream(era === "sse" ? "initialize" : era, () => descriptions);
  const sessions = new Map<string, StreamableHTTPServerTransport>();
  const streams = new Map<string, SSEServerTransport>();
  const stateless = createMcpHandler(make);
  const listeners: Record<typeof era, RequestListener> = {
    stateless: toNodeHandler(stateless) as never,
    async initialize(request, response) {
      const id = request.headers["mcp-session-id"] as string | undefined;
      if (id && !sessions.has(id)) return void response.writeHead(404).end();
      const transport: StreamableHTTPServerTransport =
        sessions.get(id ?? "") ??
        new StreamableHTTPServerTransport({
          sessionIdGenerator: randomUUID,
          onsessioninitialized: (made) => void sessions.set(made, transport),
        });
      if (!id) await (await make()).connect(transport);
      await transport.handleRequest(request, response);
    },
    async sse(request, response) {
      const stream = streams.get(request.url?.split("sessionId=")[1] ?? "");
      if (stream) return stream.handlePostMessage(request, response);
      if (request.method !== "GET") return void response.writeHead(405).end();
      const transport = new SSEServerTransport("/messages", response);
      streams.set(transport.sessionId, transport);
      await (await make()).connect(transport);
    },
  };
  const server = createServer(listeners[era]);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const stop = async () => {
    const closed = new Promise((done) => server.close(done));
    server.closeAllConnections();
    sessions.clear();
    streams.clear();
    await closed;
  };
  onTestFinished(stop);
  return {
    url: `http://127.0.0.1:${port}/mcp`,
    descriptions,
    stop,
    start: () => once(server.listen(port, "127.0.0.1"), "listening"),
    forgetSessions: () => sessions.clear(),
    announce: () => stateless.notify.toolsChanged(),
  };
}
