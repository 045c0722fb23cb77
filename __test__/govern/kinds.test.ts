// An override on each kind of tool, and through each kind of caller. The adapters have theirs in their contract.

import {
  bindTool,
  component,
  defineTool,
  httpEnv,
  nodeEnv,
  type Overrides,
  override,
  redact,
  type Tool,
  ToolError,
  tool,
} from "toolbay";
import { kvTools } from "toolbay/builtins";
import { mcpTools, serveMcpHttp } from "toolbay/mcp";
import { createToolHandler } from "toolbay/server";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { calling, scripted } from "../support/agent.js";
import { handle } from "../support/api.js";
import { ANY, bound, library, serve } from "../support/environments.js";
import { connect } from "../support/mcp.js";
import { open } from "../support/runtime.js";
import { ECHO, emitted, guestTool, PROBE } from "../support/wasm.js";

const input = z.object({ key: z.string(), value: z.string() });
const INPUT = { ...z.toJSONSchema(input) };
const echo = tool({ name: "echo", input, annotations: { openWorld: false }, execute: (given) => given });
const POLICY: Overrides<"note", unknown, "key"> = {
  name: "note",
  fixed: { key: (ctx) => ctx.tenantId },
  needsApproval: (given) => (given as { value: string }).value === "ask",
  onToolResult: redact({ patterns: ["secret"] }),
  concurrency: 1,
};

async function served(...tools: Parameters<typeof createToolHandler>[0]["tools"]) {
  return httpEnv({ url: (await serve(createToolHandler({ tools, authorize: () => true }))).url });
}

async function mcpClient(...tools: Tool[]) {
  const server = await serveMcpHttp(open({ tools }));
  const peer = await connect("stateless", server.url);
  onTestFinished(() => peer.client.close().then(server.close));
  return peer;
}

const packaged = () => {
  const from = library(`import { tool } from "${import.meta.resolve("toolbay/define")}";
    export const echo = tool({ name: "echo", input: ${JSON.stringify(INPUT)}, options: ${JSON.stringify(ANY)}, execute: (given) => given });`);
  return { from, factory: bound("echo", { input: INPUT }, from) };
};

test.each<[string, () => Tool | Promise<Tool>]>([
  ["a handler", () => echo()],
  ["a built-in tool", () => kvTools()[1] as Tool],
  ["a component", () => bindTool({ name: "echo", input: INPUT }, component(ECHO))()],
  ["a packaged tool", () => packaged().factory()],
  [
    "a tool in a child process",
    () => {
      const { from, factory } = packaged();
      return factory({ env: nodeEnv({ workspace: from }) });
    },
  ],
  ["a tool on a server", async () => echo({ env: await served(echo) })],
  ["an MCP tool", async () => (await mcpTools((await mcpClient(echo())).client))[0] as Tool],
])("governs %s", async (_, make) => {
  const runtime = open({ tools: [override(await make(), POLICY)] });
  const call = (args: object) => runtime.call({ name: "note", arguments: args }, { tenantId: "acme" });
  const result = await call({ value: "a secret" });
  expect(JSON.stringify(result.value)).toContain('{"key":"acme","value":"a ***"}');
  expect((await call({ key: "other", value: "x" })).error?.code).toBe("invalid_input");
  const parked = await call({ value: "ask" });
  expect([parked.status, (await runtime.approvals.approve(parked.id, { resume: true })).status]).toEqual([
    "pending",
    "ok",
  ]);
});

describe("a tool on a server", () => {
  test("runs without a yes once the app has waived its gate", async () => {
    const gated = tool({ name: "pay", needsApproval: true, execute: () => "Paid." });
    const runtime = open({ tools: [override(gated, { needsApproval: false })({ env: await served(gated) })] });
    expect((await runtime.call({ name: "pay" })).value).toBe("Paid.");
  });

  test("is retried by its caller alone", async () => {
    const keys: string[] = [];
    const busy = tool({
      name: "busy",
      annotations: { readOnly: true },
      retry: { attempts: 3, backoffMs: 1 },
      execute: (_, ctx) => Promise.reject(ToolError.failed(`${keys.push(ctx.idempotencyKey)}`, { retryable: true })),
    });
    const { id } = await open({ tools: [busy({ env: await served(busy) })] }).call({ name: "busy" });
    expect(keys).toEqual([id, id, id]);
  });

  test("can't be overridden there, where it would count for nothing", () => {
    const tools = [override(echo, POLICY)];
    expect(() => createToolHandler({ tools, authorize: () => true })).toThrow(/an overridden tool can't be served/);
  });
});

test("a component is retried in a fresh instance, and its events pass the hook", async () => {
  const made = override(guestTool(PROBE), {
    annotations: { idempotent: true },
    retry: { attempts: 2, backoffMs: 1 },
    onToolResult: (_, outcome, { event }) => (event ? { status: "ok", value: "seen" } : outcome),
  });
  const runtime = open({ tools: [made] });
  const failure = JSON.stringify({ status: "error", error: { message: "Busy.", retryable: true } });
  const steps = [
    { op: "emit", kind: "try", json: "1" },
    { op: "finish", json: failure },
  ];
  const { id, error } = await runtime.call({ name: "guest", arguments: { steps } });
  expect([error?.message, await emitted(runtime, id)]).toEqual(["Busy.", Array(2).fill(["try", "seen"])]);
});

test("openWorld is MCP's openWorldHint both ways, and only a trusted server may deny it", async () => {
  const fetching = defineTool({ name: "fetch", annotations: { openWorld: true }, execute: () => 1 });
  const { client } = await mcpClient(echo(), fetching);
  const listed = async (trustAnnotations: boolean) => {
    const tools = await mcpTools(client, { trustAnnotations, filter: ({ name }) => name !== "read_result" });
    return open({ tools })
      .tools.list()
      .map(({ annotations }) => annotations);
  };
  expect(await listed(true)).toEqual([{ openWorld: false }, { openWorld: true }]);
  expect(await listed(false)).toEqual([{}, { openWorld: true }]);
});

describe("it holds through", () => {
  const note = override(echo(), POLICY);
  const args = { value: "a secret" };
  const TOLD = '{"key":"default","value":"a ***"}';

  test("a strict provider", async () => {
    const provider = open({ tools: [note] }).provider("openai-chat", { strict: true });
    const call = { id: "c1", type: "function", function: { name: "note", arguments: JSON.stringify(args) } };
    const turn = await provider.respond({ role: "assistant", tool_calls: [call] } as never);
    expect(JSON.stringify(turn)).toContain(JSON.stringify(TOLD));
  });

  test("the agent, whose own hook runs too", async () => {
    const seen: unknown[] = [];
    const onToolResult = (_: unknown, outcome: unknown) => void seen.push(outcome);
    const { agent, model } = scripted([calling("note", args), "Done."], { tools: [note], onToolResult });
    await agent.ask("Go.");
    expect(seen).toEqual([{ status: "ok", value: JSON.parse(TOLD) }]);
    expect(JSON.stringify(model.requests[1])).toContain("a ***");
  });

  test("an MCP server", async () => {
    expect((await (await mcpClient(note)).call("note", args)).text).toBe(TOLD);
  });

  test("the HTTP API", async () => {
    const { acme } = await handle(open({ tools: [note] }));
    const { body } = await acme.post("/v1/calls", { name: "note", arguments: args });
    expect(body.value).toEqual({ key: "acme", value: "a ***" });
  });
});
