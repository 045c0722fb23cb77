// With `search` on: the list that a model is offered, and that `call_tool` is the named tool's own call for every caller.
import { setTimeout as sleep } from "node:timers/promises";
import type { ModelMessage } from "ai";
import { defineTool, type Runtime, type RuntimeOptions } from "toolbay";
import { createMcpHandler } from "toolbay/mcp";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { add, calling, fetchPage, refunds, scripted, whoami } from "../support/agent.js";
import { handle } from "../support/api.js";
import { chatModel } from "../support/chat-model.js";
import { CHATS, told } from "../support/chats.js";
import { serve } from "../support/environments.js";
import { connect, ERAS } from "../support/mcp.js";
import { eventually, latch, open, warnings } from "../support/runtime.js";
import { turn, type Written } from "../support/turns.js";

const LISTED = ["find_tools", "call_tool", "read_result"];
const SUM = { name: "add", arguments: { a: 1, b: 2 } };
const REFUND = { name: "refund", arguments: { cents: 5 } };

const searching = (options: RuntimeOptions = {}): Runtime => open({ tools: [add], search: true, ...options });
const callTool = (runtime: Runtime, given: unknown) => runtime.call({ name: "call_tool", arguments: given as string });
const namesOf = (runtime: Runtime, skills?: string[]) =>
  runtime.provider("anthropic", { skills }).tools.map(({ name }) => name);

describe("the list", () => {
  test.each(["openai-chat", "openai-responses", "anthropic", "gemini", "mcp"] as const)(
    "never changes for %s",
    (name) => {
      for (const strict of [false, true]) {
        const runtime = searching();
        const { tools, warnings } = runtime.provider(name, { strict });
        runtime.tools.register(whoami);
        expect(runtime.provider(name, { strict }).tools).toEqual(tools);
        expect(warnings).toEqual([]);
        expect(JSON.stringify(tools)).toContain('"arguments":{"type":"object"');
      }
    },
  );

  test("has the tools in `always` that the skills offer, and a missing one is a warning", async () => {
    const warned = warnings();
    const skills = [{ name: "me", toolNames: ["whoami"] }];
    const runtime = searching({ tools: [add, whoami], skills, search: { always: ["add", "later"] } });
    expect(namesOf(runtime)).toEqual(["add", ...LISTED]);
    expect(namesOf(runtime, ["me"])).toEqual(LISTED);
    expect(runtime.tools.list().map(({ name }) => name)).toEqual(["add", "whoami"]);
    expect(await warned("TOOLBAY_SEARCH")).toEqual([expect.stringContaining('"later"')]);
  });

  test.each(["find_tools", "call_tool"])("%s is reserved only while search is on", async (name) => {
    const tools = [defineTool({ name, execute: () => "mine" })];
    expect(() => searching({ tools })).toThrow("a built-in tool");
    const runtime = searching({ tools, search: false, quotas: [{ name: "one", per: "all", max: 1 }] });
    expect((await turn(runtime, [[name], [name]])).map(({ status }) => status)).toEqual(["ok", "denied"]);
  });
});

describe("call_tool", () => {
  test("hooks, quotas, approvers and results see the named tool", async () => {
    const { refund, paid } = refunds();
    const seen: unknown[] = [];
    const note = ({ name, input }: { name: string; input: unknown }) => void seen.push({ name, arguments: input });
    const quotas = [{ name: "cents", tools: ["refund"], per: "all", max: 9, amount: "cents" }] as const;
    const runtime = searching({ tools: [refund], quotas, onToolCall: note, onToolResult: note });
    const [waiting] = await turn(runtime, [["call_tool", { name: "refund", arguments: { cents: "5" } }]]);
    expect(waiting).toMatchObject({ name: "refund", status: "pending", repairs: [{ path: "cents" }] });
    expect(await runtime.approvals.list()).toMatchObject([{ name: "refund", input: { cents: 5 } }]);
    await runtime.approvals.approve(String(waiting?.id), { resume: true });
    expect([paid, seen]).toEqual([[5], [REFUND, REFUND]]);
    expect((await callTool(runtime, REFUND)).error?.code).toBe("quota_exceeded");
  });

  test("a provider is answered under the name and id that the model used", async () => {
    const said = { role: "model", parts: [{ functionCall: { id: "c1", name: "call_tool", args: SUM } }] };
    const { messages } = await searching().provider("gemini").respond(said);
    expect(messages).toMatchObject([
      { parts: [{ functionResponse: { id: "c1", name: "call_tool", response: { output: "3" } } }] },
    ]);
  });

  test("in strict mode the arguments are the tool's own, with their nulls", async () => {
    const echo = defineTool({ name: "a.echo", input: z.object({ name: z.null() }), execute: (input) => input });
    const call = { name: "call_tool", arguments: '{"name":"a.echo","arguments":{"name":null}}' };
    const { results } = await searching({ tools: [echo] })
      .provider("openai-chat", { strict: true })
      .respond({ role: "assistant", tool_calls: [{ id: "c1", type: "function", function: call }] });
    expect(results).toMatchObject([{ value: { name: null }, repairs: [] }]);
  });

  test("a tool's own keys called name and arguments reach it as they are", async () => {
    const input = z.object({ name: z.null(), arguments: z.string() });
    const runtime = searching({ tools: [defineTool({ name: "echo", input, execute: (given) => given })] });
    const args = { name: "echo", arguments: { name: null, arguments: '{ "a": null }' } };
    const answers = [
      await runtime
        .provider("gemini")
        .respond({ role: "model", parts: [{ functionCall: { name: "call_tool", args } }] }),
      await runtime
        .provider("anthropic", { strict: true })
        .respond({ role: "assistant", content: [{ type: "tool_use", id: "c1", name: "call_tool", input: args }] }),
    ];
    for (const { results } of answers) expect(results).toMatchObject([{ value: args.arguments, repairs: [] }]);
  });

  test.each([
    { name: "add", arguments: '{"a":1,"b":2}' },
    { name: "functions.add", arguments: { a: 1, b: 2 } },
    { input: SUM },
    "```json\n{'name': 'add', 'arguments': {'a': 1, 'b': 2,}}\n```",
  ])("repairs %j, unless repair is off", async (given) => {
    expect(await callTool(searching(), given)).toMatchObject({ name: "add", value: 3 });
    expect((await callTool(searching({ repair: false }), given)).status).toBe("error");
  });

  test.each([
    [{}, "call_tool", "name"],
    [{ name: "add", a: 1, b: 2 }, "call_tool", "arguments"],
    [{ ...SUM, dryRun: true }, "call_tool", "dryRun"],
    ['{"name":"add","name":"whoami"}', "call_tool", "name"],
    ['{"name":"add","arguments":{"a":1', "call_tool", "truncated"],
    [{ name: "call_tool", arguments: { name: "call_tool", arguments: SUM } }, "call_tool", "name"],
    [{ name: "add", arguments: { a: 1 } }, "add", "b"],
    ['{"name":"add","arguments":{"a":1,"a":2,"b":2}}', "add", "a"],
    ['{"name":"add","arguments":{"a":9007199254740993,"b":2}}', "add", "a"],
  ])("refuses %j", async (given, name, word) => {
    const result = await callTool(searching({ tools: [add, whoami] }), given);
    expect(result).toMatchObject({ name, error: { code: "invalid_input" }, content: expect.stringContaining(word) });
  });

  test("reaches no tool that the skills leave out", async () => {
    const runtime = searching({ tools: [add, whoami], skills: [{ name: "me", toolNames: ["whoami"] }] });
    const results = await turn(
      runtime,
      [
        ["call_tool", SUM],
        ["find_tools", { query: "add" }],
      ],
      { skills: ["me"] },
    );
    expect(results).toMatchObject([
      { error: { code: "unknown_tool" }, content: expect.stringContaining("find_tools") },
      { value: [] },
    ]);
  });

  test("a turn's reads run side by side, and its writes in order", async () => {
    const [log, second] = [[] as string[], latch()];
    const read = (name: string, execute: () => unknown) =>
      defineTool({ name, annotations: { readOnly: true }, execute });
    const write = (name: string, ms: number) =>
      defineTool({ name, execute: () => sleep(ms).then(() => log.push(name)) });
    const tools = [read("r1", () => second), read("r2", () => second.release()), write("w1", 30), write("w2", 0)];
    await turn(
      searching({ tools }),
      tools.map(({ name }): Written => ["call_tool", { name }]),
    );
    expect(log).toEqual(["w1", "w2"]);
  });

  test("is a step of a transaction", async () => {
    const result = await searching().transaction((tx) => tx.call({ name: "call_tool", arguments: SUM }));
    expect(JSON.stringify(result)).toContain('"name":"add"');
  });
});

describe("callers", () => {
  test.each(CHATS)("%s finds a tool, pauses for it and runs it once", async (_, start) => {
    const { refund, paid } = refunds();
    const runtime = searching({ tools: [add, refund] });
    const model = await chatModel(
      [
        ["c1", "find_tools", { query: "refunds" }],
        ["c2", "refund", { cents: 1 }],
      ],
      [["c3", "call_tool", REFUND]],
    );
    const chat = start(runtime, model, { options: { trustApprovals: true } });
    const paused = await chat.say("Refund me.");
    expect(await runtime.approvals.list()).toMatchObject([{ id: paused[0], name: "refund" }]);
    await chat.answer(true);
    expect(paid).toEqual([5]);
    expect(told(model)).toEqual([
      expect.stringContaining('"cents"'),
      expect.stringContaining("Call call_tool"),
      "Receipt 1 for 5",
    ]);
    for (const { tools } of model.requests) expect(tools.map((tool) => tool.function.name)).toEqual(LISTED);
  });

  test("the agent finds an ask's own tools, and keeps a repaired call as one of call_tool", async () => {
    const script = [
      calling("find_tools", { query: "numbers" }),
      calling("call_tool", "{name: 'add', arguments: {a: '1', b: 2}}"),
      "Done.",
    ];
    const { agent, model } = scripted(script, { tools: [whoami], search: true });
    const { calls, messages } = await agent.ask("Add.", { tools: [add] });
    expect(calls).toMatchObject([{ value: [{ name: "add" }] }, { name: "add", value: 3 }]);
    expect(messages.slice(3, 5)).toMatchObject([
      { content: [{ toolName: "call_tool", input: SUM }] },
      { content: [{ toolName: "call_tool" }] },
    ]);
    for (const { tools } of model.requests) expect(tools.map(({ name }) => name)).toEqual(LISTED);
  });

  test.each([
    ["find_tools", "", "trusted"],
    ["call_tool", "add", "trusted"],
    ["call_tool", "fetch_page", "untrusted"],
    ["call_tool", "gone", "untrusted"],
  ])("a history with %s %s is %s", async (toolName, name, trust) => {
    const { agent } = scripted(() => calling("whoami"), { tools: [add, fetchPage, whoami], search: true, maxSteps: 1 });
    const call = { toolCallId: "c1", toolName };
    const history: ModelMessage[] = [
      { role: "assistant", content: [{ type: "tool-call", ...call, input: { name } }] },
      { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "text", value: "3" } }] },
      { role: "user", content: "Go on." },
    ];
    expect((await agent.ask(history)).calls).toMatchObject([{ value: { trust } }]);
  });

  test.each(ERAS)("MCP, in the %s era", async (era) => {
    const handler = createMcpHandler(searching());
    const served = await serve(handler.fetch);
    const { client, call } = await connect(era, served.url);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(LISTED);
    expect((await call("find_tools", { query: "adding" })).text).toContain('"add"');
    expect((await call("call_tool", SUM)).text).toBe("3");
    expect(await call("call_tool", { name: "ad" })).toMatchObject({
      isError: true,
      text: expect.stringContaining("add"),
    });
    await client.close();
  });

  test("an MCP client hears only of changes to its list", async () => {
    const runtime = searching({ search: { always: ["add"] } });
    const { client, call } = await connect("initialize", (await serve(createMcpHandler(runtime).fetch)).url);
    let notices = 0;
    Object.assign(client, { fallbackNotificationHandler: async () => void notices++ });
    await client.listTools();
    runtime.tools.register(whoami);
    expect((await call("call_tool", { name: "whoami" })).isError).toBeUndefined();
    runtime.tools.unregister("add");
    await eventually(() => expect(notices).toBeGreaterThan(0));
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(LISTED);
    expect(notices).toBe(1);
    await client.close();
  });

  test("HTTP", async () => {
    const { acme } = await handle(searching({ tools: [refunds().refund] }));
    const post = async (name: string, given: object) => (await acme.post("/v1/calls", { name, arguments: given })).body;
    expect(await post("find_tools", { query: "refund" })).toMatchObject({ value: [{ name: "refund" }] });
    expect(await post("call_tool", REFUND)).toMatchObject({ name: "refund", status: "pending" });
  });
});
