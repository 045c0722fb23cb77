// One Zod tool in each framework, by the shortest public way from raw arguments to the text that the model gets.
// No model is asked, and no agent loop runs.

import { executeTool, safeParseJSON } from "@ai-sdk/provider-utils";
import { tool as langChainTool } from "@langchain/core/tools";
import { InMemoryTransport, LATEST_PROTOCOL_VERSION, McpServer } from "@modelcontextprotocol/server";
import { tool as agentsTool, RunContext, setTracingDisabled } from "@openai/agents";
import { tool as aiTool, asSchema } from "ai";

setTracingDisabled(true);
for (const name of Object.keys(process.env)) if (/^LANG(CHAIN|SMITH)_/.test(name)) delete process.env[name];

const about = { name: "echo", description: "Gives back its arguments." };
const echo = (args) => args;

function openAiAgents(input, text) {
  const tool = agentsTool({ ...about, parameters: input, execute: echo });
  const context = new RunContext();
  return async () => JSON.stringify(await tool.invoke(context, text));
}

function langChain(input, text) {
  const tool = langChainTool(echo, { ...about, schema: input });
  return async () => (await tool.invoke({ type: "tool_call", id: "1", name: "echo", args: JSON.parse(text) })).content;
}

/** The AI SDK runs tools only inside `generateText`. These are the two helpers that it does so with. */
function aiSdk(input, text) {
  const { inputSchema, execute } = aiTool({ ...about, inputSchema: input, execute: echo });
  return async () => {
    const { value } = await safeParseJSON({ text, schema: asSchema(inputSchema) });
    for await (const { output } of executeTool({ execute, input: value, options: { toolCallId: "1", messages: [] } })) {
      return JSON.stringify(output);
    }
  };
}

/** Only the server's side is timed: its messages come as objects, from no client. */
async function mcpSdk(input, text) {
  const server = new McpServer({ name: "bench", version: "1" });
  server.registerTool("echo", { inputSchema: input }, (args) => ({
    content: [{ type: "text", text: JSON.stringify(args) }],
  }));
  const [near, far] = InMemoryTransport.createLinkedPair();
  await server.connect(far);
  let id = 0;
  const ask = (method, params) =>
    new Promise((resolve) => {
      near.onmessage = resolve;
      near.send({ jsonrpc: "2.0", id: ++id, method, params });
    });
  const clientInfo = { name: "bench", version: "1" };
  await ask("initialize", { protocolVersion: LATEST_PROTOCOL_VERSION, capabilities: {}, clientInfo });
  return async () => (await ask("tools/call", { name: "echo", arguments: JSON.parse(text) })).result.content[0].text;
}

/** @returns {Promise<Record<string, import("./measure.mjs").Contender>>} */
export async function frameworks(input, text) {
  return {
    "OpenAI Agents, tool.invoke": { run: openAiAgents(input, text) },
    "LangChain, tool.invoke": { run: langChain(input, text) },
    "MCP SDK, a server's tools/call": { run: await mcpSdk(input, text) },
    "AI SDK, its parse and execute helpers": { run: aiSdk(input, text) },
  };
}
