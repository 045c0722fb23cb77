import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { createRuntime, defineTool, type Tool } from "toolbay";
import { createMcpHandler, mcpTools, serveMcp } from "toolbay/mcp";
import { expectTypeOf, test } from "vitest";

const info = { name: "test", version: "1.0.0" };

test("mcpTools takes a client of either SDK", () => {
  expectTypeOf(mcpTools(new Client(info))).resolves.toEqualTypeOf<Tool[]>();
  mcpTools(new Client1(info), { needsApproval: (_, { tool, trust }) => tool.name !== "read" || trust === "untrusted" });
  // @ts-expect-error: a transport is not a client
  mcpTools(new InMemoryTransport());
});

test("a runtime is served whatever its tools", () => {
  const runtime = createRuntime({ tools: [defineTool({ name: "one", execute: () => 1 })] });
  serveMcp(runtime, { transport: new InMemoryTransport() });
  const handler = createMcpHandler(runtime, { identify: async () => new Response(null, { status: 401 }) });
  expectTypeOf(handler.fetch).returns.resolves.toEqualTypeOf<Response>();
});
