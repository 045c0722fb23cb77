import { defineSkill, defineTool, type RuntimeOptions } from "toolbay";
import { serveMcpHttp } from "toolbay/mcp";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { add, calling, scripted } from "../support/agent.js";
import { sampleApi } from "../support/api.js";
import { connect } from "../support/mcp.js";
import { open } from "../support/runtime.js";

const RENAMED = [{ path: "", kind: "tool_name" }];

function withNames(names: string[], options: RuntimeOptions = {}) {
  return open({ tools: names.map((name) => defineTool({ name, execute: () => name })), ...options });
}

test.each([
  ["shelf.list<|channel|>commentary", "shelf.list"],
  ["shelf.list<|channel|>commentary json", "shelf.list"],
  ["shelf.list <|constrain|>json<|message|>", "shelf.list"],
  ["<|start|>assistant<|channel|>analysis to=functions.shelf.list", "shelf.list"],
  ["[TOOL_CALLS]shelf.list[ARGS]", "shelf.list"],
  ["shelf.list</arg_value>", "shelf.list"],
  [" functions.shelf.list:0", "shelf.list"],
  ["default_api:list", "list"],
  ["functions.list<|channel|>commentary", "functions.list"],
  ["analysis<|channel|>analysis", "analysis"],
])("%s runs %s", async (name, meant) => {
  const names = ["shelf.list", "list", "functions.list", "analysis"];
  expect(await withNames(names).call({ name })).toMatchObject({ name: meant, value: meant, repairs: RENAMED });
  expect((await withNames(names, { repair: false }).call({ name })).error?.code).toBe("unknown_tool");
});

test.each(
  [
    "shelf.list",
    "functions/list",
    "list:0",
    "lists<|channel|>commentary",
    "list<|channel|>purge",
    "list<arg_key>path</arg_key><arg_value>/tmp</arg_value>",
    "list<dry_run>",
    "<|channel|>analysis",
    "functions.",
    "functions.".repeat(100_000),
  ].map((name) => [name.slice(0, 60), name]),
)("%s is unknown", async (_, name) => {
  expect((await withNames(["list", "purge", "analysis"]).call({ name })).error?.code).toBe("unknown_tool");
});

test("a tool that no skill offers is not run, nor taken for another", async () => {
  const tools = ["list", "functions.list", "purge"].map((name) => defineTool({ name, execute: () => name }));
  const skill = defineSkill({ name: "look", toolNames: ["list"] });
  const calls = ["functions.list", "functions.purge"].map((name) => ({ name }));
  const { agent } = scripted([{ calls }, "Done."], { tools, skills: [skill] });
  const made = (await agent.ask("Go.", { skills: ["look"] })).calls;
  expect(made.map(({ error }) => error?.code)).toEqual(["unknown_tool", "unknown_tool"]);
});

test("a provider's export is undone under a repaired name, a wrapper, markup and a lone item", async () => {
  const input = z.object({
    stock: z.record(z.string(), z.number()),
    rows: z.array(z.object({ tags: z.record(z.string(), z.string()) })),
  });
  const runtime = open({ tools: [defineTool({ name: "shelf.set", input, execute: (given) => given })] });
  const pairs = (value: unknown) => [{ key: "oak", value }];
  const sent = { shelf_set: { "stock</arg_key>": pairs(1), rows: { tags: pairs("old") } } };
  const call = {
    id: "c",
    type: "function",
    function: { name: "functions.shelf_set", arguments: JSON.stringify(sent) },
  };
  const provider = runtime.provider("openai-chat", { strict: true });
  const [result] = (await provider.respond({ role: "assistant", tool_calls: [call] })).results;
  expect(result?.value).toEqual({ stock: { oak: 1 }, rows: [{ tags: { oak: "old" } }] });
  expect(result?.repairs.map(({ kind }) => kind)).toEqual(["tool_name", "wrapper", "item_to_array", "markup_in_key"]);
});

test("the key that an export puts a union under is no wrapper", async () => {
  const input = z.union([z.object({ id: z.number() }), z.object({ title: z.string() })]);
  const runtime = open({ tools: [defineTool({ name: "find", input, execute: (given) => given })] });
  const provider = runtime.provider("openai-chat", { strict: true });
  const [key = ""] = Object.keys(provider.tools[0]?.function.parameters.properties as object);
  const call = { id: "c", type: "function", function: { name: "find", arguments: `{"${key}":{"id":1}}` } };
  const { results } = await provider.respond({ role: "assistant", tool_calls: [call] });
  expect(results).toMatchObject([{ value: { id: 1 }, repairs: [] }]);
});

test("an agent's transcript has the name that was meant", async () => {
  const { agent, model } = scripted([calling("add<|channel|>commentary", { a: 1, b: 2 }), "Done."], { tools: [add] });
  expect((await agent.ask("Go.")).calls).toMatchObject([{ name: "add", value: 3, repairs: RENAMED }]);
  expect(JSON.stringify(model.requests[1]?.messages).match(/"toolName":"[^"]*"/g)).toEqual(
    Array(2).fill('"toolName":"add"'),
  );
});

test("the MCP and HTTP servers repair a name", async () => {
  const server = await serveMcpHttp(open({ tools: [add] }));
  const peer = await connect("stateless", server.url);
  onTestFinished(() => peer.client.close().then(server.close));
  expect((await peer.call("functions.add", { arguments: { a: 1, b: 2 } })).text).toBe("3");

  const { acme } = await sampleApi();
  const { body } = await acme.post("/v1/calls", { name: "default_api.look", arguments: { cents: 5 } });
  expect(body).toMatchObject({ name: "look", status: "ok", repairs: RENAMED });
});

test.each([
  ["string", "none"],
  ["string", "undefined"],
  ["string", "<item>ash</item><item>yew</item>"],
  ["object", { item: [{ n: 1 }, { n: 2 }] }],
  ["object", { 0: { n: 1 }, 1: { n: 2 } }],
])("what may be no %s, or several, is not a lone item: %j", async (type, v) => {
  const input = { type: "object", properties: { v: { type: "array", items: { type } } } };
  const runtime = open({ tools: [defineTool({ name: "t", input, execute: () => 1 })] });
  expect((await runtime.call({ name: "t", arguments: { v } })).error?.code).toBe("invalid_input");
});
