// What must hold of tools that were made from someone else's definitions.

import assert from "node:assert/strict";
import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { transformSync } from "esbuild";
import { createRuntime } from "toolbay";
import { mcpTools } from "toolbay/mcp";
import { assertUnpolluted } from "./invariants.mjs";

process.removeAllListeners("warning");

/** What `mcpTools` makes of a server that lists this one tool, as "theirs". */
export async function listedByServer(tool) {
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const serverInfo = { name: "fuzz", version: "1" };
  theirs.onmessage = ({ id, method, params }) => {
    const greeting = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo };
    const result = method === "initialize" ? greeting : { tools: [{ name: "theirs", ...tool }] };
    if (id !== undefined) theirs.send({ jsonrpc: "2.0", id, result });
  };
  const client = new Client(serverInfo, { versionNegotiation: { mode: "legacy" } });
  await client.connect(ours);
  return mcpTools(client).finally(() => client.close());
}

/** They register, export for every provider, are declared in TypeScript that parses, and judge any arguments. None runs. */
export async function assertUsable(tools, inputs) {
  const runtime = createRuntime({ tools, scripts: true, onToolCall: () => ({ action: "deny" }) });
  for (const name of ["openai-chat", "openai-responses", "anthropic", "gemini", "mcp"]) {
    for (const strict of name === "gemini" || name === "mcp" ? [false] : [false, true]) {
      assert.ok(runtime.provider(name, { strict }).tools.length > 0);
    }
  }
  const { description } = runtime.tools.list().find(({ name }) => name === "run_script");
  const declarations = description.match(/\n\n((?:declare|type|interface) .*)/s)?.[1];
  if (declarations) assert.equal(transformSync(declarations, { loader: "ts" }).code, "");
  else assert.ok(tools.length === 0 || description.includes("find_tools"), description);

  for (const { name } of tools) {
    for (const input of ["{}", ...inputs]) {
      const { error, status, content } = await runtime.call({ name, arguments: input });
      assert.ok(status === "denied" || ["invalid_input", "limit_exceeded"].includes(error.code), content);
    }
  }
  await runtime.close();
  assertUnpolluted();
}
