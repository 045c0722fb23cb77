// A call to an MCP server over stdio, directly and through `toolbay mcp serve mcp.json`, from the official client.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { McpServer, Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { printRace, race } from "./measure.mjs";

const SERVER = [fileURLToPath(import.meta.url), "server"];
const PROXY = [fileURLToPath(import.meta.url), "proxy"];
const BIN = fileURLToPath(new URL("../dist/cli/bin.js", import.meta.url));
const TEXT = "Where is order A-1042?";
/** Three processes have code to compile. */
const WARM_UP_CALLS = 3000;

function echoServer() {
  const server = new McpServer({ name: "bench", version: "1" });
  const echo = ({ text }) => ({ content: [{ type: "text", text }] });
  server.registerTool("echo", { inputSchema: z.object({ text: z.string() }) }, echo);
  return server;
}

/** What the SDK alone costs in the middle: it passes a call on, and does nothing else. */
async function bareProxy() {
  const client = await connect(SERVER, "legacy");
  process.stdin.on("end", () => client.close());
  serveStdio(() => {
    const server = new Server({ name: "proxy", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/call", ({ params: { name, arguments: args } }, { mcpReq: { signal } }) =>
      client.request({ method: "tools/call", params: { name, arguments: args } }, { signal }),
    );
    return server;
  });
}

async function connect(args, mode) {
  const client = new Client({ name: "bench", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command: process.execPath, args }));
  return client;
}

async function contender(args, name, mode) {
  const client = await connect(args, mode);
  const run = () => client.callTool({ name, arguments: { text: TEXT } });
  for (let call = 0; call < WARM_UP_CALLS; call++) await run();
  return { run, read: (result) => result.content[0].text.replace(/\n?<\/?untrusted-data.*\n?/g, ""), client };
}

async function measure() {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-bench-"));
  const config = join(folder, "mcp.json");
  writeFileSync(config, JSON.stringify({ mcpServers: { bench: { command: process.execPath, args: SERVER } } }));
  for (const [era, mode] of Object.entries({ initialize: "legacy", stateless: "auto" })) {
    const contenders = {
      "The server directly": await contender(SERVER, "echo", mode),
      "Through a bare proxy of the SDK": await contender(PROXY, "echo", mode),
      "Through the gateway, with its default store": await contender([BIN, "mcp", "serve", config], "bench_echo", mode),
    };
    printRace(`An MCP call over stdio, from a client of the ${era} era (target: 2.5x)`, await race(contenders, TEXT));
    for (const { client } of Object.values(contenders)) await client.close();
  }
  rmSync(folder, { recursive: true });
}

if (process.argv[2] === "server") serveStdio(echoServer);
else if (process.argv[2] === "proxy") await bareProxy();
else await measure();
