// Serves the support desk's tools over stdio, and takes them into another runtime, with a policy of its own.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { createRuntime } from "toolbay";
import { mcpTools } from "toolbay/mcp";

/** @param {string} relative */
const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

// In an app: { command: "npx", args: ["--no", "toolbay", "mcp", "serve", "tools.mjs"] }, or any other MCP server.
const args = [path("../../dist/cli/bin.js"), "mcp", "serve", path("../support-desk/tools.mjs")];
const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command: process.execPath, args }));

const tools = await mcpTools(client, {
  prefix: "desk_",
  needsApproval: (_input, { tool }) => tool.name === "refund",
});
const folder = mkdtempSync(join(tmpdir(), "mcp-"));
const runtime = createRuntime({ tools, store: join(folder, "agent.db") });
console.log(`Tools: ${tools.map(({ name }) => name).join(", ")}\n`);

const order = await runtime.call({ name: "desk_find_order", arguments: { id: "A-1042" } });
console.log(`The server's answer is marked as outside data:\n${order.content}\n`);

const parked = await runtime.call({ name: "desk_refund", arguments: { order: "A-1042", cents: "500" } });
console.log(`The refund is ${parked.status}, after ${parked.repairs.length} repair. The server hasn't heard of it.`);
const refund = await runtime.approvals.approve(parked.id, { by: "example", resume: true });
console.log("Once approved:", refund.value);

await runtime.close();
await client.close();
rmSync(folder, { recursive: true });
