import type { ModelMessage, ToolCallPart } from "ai";
import { defineTool, media, type ToolCall, tool } from "toolbay";
import { Agent, AgentError } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { add, calling, expectWhole, fetchPage, scripted, stalling, whoami } from "../support/agent.js";
import { PNG } from "../support/images.js";
import { collect, latch, never, open } from "../support/runtime.js";

describe("an ask", () => {
  test("runs the model's calls until it has an answer", async () => {
    const { agent, model } = scripted(
      [
        { text: "Adding.", ...calling("add", { a: 1, b: 2 }, "c1"), usage: { inputTokens: 5, outputTokens: 2 } },
        ({ results }) => ({ text: `It is ${results[0]?.content}.`, usage: { inputTokens: 9, outputTokens: 4 } }),
      ],
      { tools: [add], system: "Be brief." },
    );
    const result = await agent.ask("1 + 2?", { system: "Use digits." });
    expect(result).toMatchObject({
      text: "It is 3.",
      stopReason: "done",
      calls: [{ name: "add", callId: "c1", status: "ok", value: 3 }],
      usage: { inputTokens: 14, outputTokens: 6, totalTokens: 20 },
    });
    const call = { toolCallId: "c1", toolName: "add" };
    expect(result.messages).toEqual([
      { role: "user", content: "1 + 2?" },
      {
        role: "assistant",
        content: [
          { type: "text", text: "Adding." },
          { type: "tool-call", ...call, input: { a: 1, b: 2 } },
        ],
      },
      { role: "tool", content: [{ type: "tool-result", ...call, output: { type: "text", value: "3" } }] },
      { role: "assistant", content: [{ type: "text", text: "It is 3." }] },
    ]);
    expect(model.requests[0]).toMatchObject({
      system: "Be brief.\n\nUse digits.",
      tools: [{ name: "add", description: "Adds two numbers." }, { name: "read_result" }],
    });
  });

  test("has its own run, identity, locals, hook and tools", async () => {
    const peek = defineTool({ name: "crm.peek", execute: (_, ctx) => ctx.locals.secret });
    const turn = { calls: [{ name: "whoami" }, { name: "crm_peek" }, { name: "add", arguments: { a: 1, b: 1 } }] };
    const { agent } = scripted([turn, "One.", turn, "Two."], { tools: [whoami, add] });
    const first = await agent.ask("Go.", {
      tools: [peek, add],
      tenantId: "acme",
      userId: "u1",
      locals: { secret: 7 },
      onToolCall: ({ name }) => (name === "add" ? { action: "deny", reason: "No sums." } : undefined),
    });
    const second = await agent.ask("Go.");
    expect(first.calls).toMatchObject([
      { value: { tenantId: "acme", userId: "u1", runId: first.runId } },
      { name: "crm.peek", value: 7 },
      { status: "denied" },
    ]);
    expect(second.calls).toMatchObject([
      { value: { tenantId: "default", runId: second.runId } },
      { error: { code: "unknown_tool" } },
      { value: 2 },
    ]);
    expect(second.runId).not.toBe(first.runId);
  });

  test("shares a runtime's policy, and leaves it open", async () => {
    const runtime = open({ tools: [add], onToolCall: () => ({ action: "deny" }) });
    const { agent } = scripted([calling("add", { a: 1, b: 2 }), "No."], { runtime });
    expect((await agent.ask("Go.", { onToolCall: () => ({ action: "run" }) })).calls[0]?.status).toBe("denied");
    await agent.close();
    expect((await runtime.call({ name: "add", arguments: { a: 1, b: 2 } })).status).toBe("denied");
  });

  test("offers no tools when it has none", async () => {
    const { agent, model } = scripted(["Hello."]);
    expect((await agent.ask("Hi.")).text).toBe("Hello.");
    expect(model.requests[0]?.tools).toEqual([]);
  });

  test("sends media after the answers, and names what the model can't take", async () => {
    const snap = defineTool({
      name: "snap",
      execute: () => [media(PNG, "image/png"), media(Buffer.from("PK"), "application/zip")],
    });
    const { agent, model } = scripted([calling("snap"), "A picture."], { tools: [snap] });
    await agent.ask("Look.");
    expect(model.requests[1]?.results[0]?.content).toContain("can't take it: application/zip");
    expect(model.requests[1]?.messages.at(-1)?.content).toMatchObject([
      { text: expect.stringContaining("not from the user") },
      { type: "file", mediaType: "image/png", data: PNG.toString("base64") },
    ]);
  });

  test.each([
    [{}, /model must be/],
    [{ model: "m", maxSteps: 0 }, /maxSteps/],
    [{ model: "m", approval: "wait" }, /"continue" or "pause"/],
    [{ model: "m", tiers: { fast: 1 } }, /tiers/],
    [{ model: "m", settings: { tools: {} } }, /settings/],
    [{ model: "m", runtime: {} }, /createRuntime/],
    [{ model: "m", ontoolcall: () => {} }, /no option ontoolcall/],
  ])("refuses the definition %o", (options, message) => {
    expect(() => new Agent(options as never)).toThrow(message);
  });

  test("refuses a slip before the model is asked", async () => {
    const { agent, model } = scripted([], { tools: [add] });
    expect(() => new Agent({ model, runtime: agent.runtime, tools: [] } as never)).toThrow(/can't go with runtime/);
    await expect(agent.ask("")).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(agent.ask([{ role: "user", parts: [] }] as never)).rejects.toThrow(/Message 0/);
    await expect(agent.ask("Hi.", { tenant: "a" } as never)).rejects.toThrow(/no option tenant/);
    await expect(agent.ask("Hi.", { tools: [defineTool({ name: "add", execute() {} })] })).rejects.toThrow(/duplicate/);
    expect(model.requests).toEqual([]);
  });
});

describe("the model's mistakes", () => {
  test("go through the pipeline as raw text, and go back as errors", async () => {
    const texts = [
      '{"a":"1","b":2}',
      '```json\n{"a":3,"b":4}\n```',
      '{"a":1,"b"',
      '{"a":9007199254740993,"b":0}',
      "[]",
    ];
    const calls = [...texts.map((text) => ({ name: "add", arguments: text })), { name: "functions.ad" }, { name: "" }];
    const { agent, model } = scripted([{ calls }, calling("add", { a: 1, b: 1 }), "Done."], { tools: [add] });
    const result = await agent.ask("Go.");
    expect(result.calls.map((call) => call.error?.code ?? call.value)).toEqual([
      3,
      7,
      ...Array(3).fill("invalid_input"),
      "unknown_tool",
      "unknown_tool",
      2,
    ]);
    expect(model.requests[1]?.results.map(({ isError }) => isError)).toEqual([false, false, ...Array(5).fill(true)]);
    expect(model.requests[1]?.results.map(({ content }) => content)).toEqual(
      result.calls.slice(0, -1).map(({ content }) => content),
    );
    expect(
      ((result.messages[1]?.content ?? []) as ToolCallPart[]).map(({ toolName, input }) => [toolName, input]),
    ).toEqual([
      ["add", { a: "1", b: 2 }],
      ["add", { a: 3, b: 4 }],
      ["add", {}],
      ["add", { a: 2 ** 53, b: 0 }],
      ["add", {}],
      ["functions_ad", {}],
      ["unknown", {}],
    ]);
    expectWhole(result.messages);
  });

  test.each(["", "{}", '{"limit":5}'])("a call that the token limit cut to %j doesn't run", async (text) => {
    let runs = 0;
    const purge = defineTool({
      name: "purge",
      input: z.object({ limit: z.number().optional() }),
      execute: () => ++runs,
    });
    const calls = [{ name: "purge" }, { name: "purge", arguments: text }];
    const { agent } = scripted([{ calls, finishReason: "length" }, "Sorry."], { tools: [purge] });
    const [whole, cut] = (await agent.ask("Go.")).calls;
    expect([whole?.status, cut?.error?.code, runs]).toEqual(["ok", "invalid_input", 1]);
    expect(cut?.content).toMatch(/truncated/);
  });

  test("a repeated or missing id gets one of its own", async () => {
    const calls = ["x", "x", "", ""].map((callId, a) => ({ name: "add", arguments: { a, b: 0 }, callId }));
    const { agent } = scripted([{ calls }, { calls }, "Done."], { tools: [add] });
    const result = await agent.ask("Go.");
    expect(result.calls.map(({ value }) => value)).toEqual([0, 1, 2, 3, 0, 1, 2, 3]);
    expectWhole(result.messages);
  });

  test("arguments that nest without end leave a transcript that can be sent", async () => {
    const deep = `${'{"a":'.repeat(100_000)}1${"}".repeat(100_000)}`;
    const { agent } = scripted([calling("add", deep), "Sorry."], { tools: [add] });
    const result = await agent.ask("Go.");
    expect(result.calls[0]?.error?.code).toBe("limit_exceeded");
    expect(JSON.stringify(result.messages).length).toBeLessThan(2000);
  });
});

describe("the end of the loop", () => {
  test("maxSteps leaves the last calls answered", async () => {
    const { agent, model } = scripted(() => calling("add", { a: 1, b: 1 }), { tools: [add], maxSteps: 3 });
    const result = await agent.ask("Go.");
    expect([result.stopReason, result.calls.length, model.requests.length]).toEqual(["max_steps", 3, 3]);
    expectWhole(result.messages);
    expect((await agent.ask("Go.", { maxSteps: 1 })).calls).toHaveLength(1);
  });

  test.each([
    ["length", "length"],
    ["content-filter", "content_filter"],
  ] as const)("says when the provider ended the answer for %s", async (finishReason, stopReason) => {
    const { agent } = scripted([{ text: "It is", finishReason }]);
    expect(await agent.ask("Go.")).toMatchObject({ text: "It is", stopReason });
  });

  test("an abort cancels the calls, and answers them", async () => {
    const controller = new AbortController();
    const hang = defineTool({ name: "hang", execute: stalling(() => setImmediate(() => controller.abort())) });
    const { agent, model } = scripted([calling("hang")], { tools: [hang] });
    const result = await agent.ask("Go.", { signal: controller.signal });
    expect(result).toMatchObject({ stopReason: "cancelled", calls: [{ status: "cancelled" }] });
    expectWhole(result.messages);
    expect((await agent.ask("Go.", { signal: controller.signal })).stopReason).toBe("cancelled");
    expect(model.requests).toHaveLength(1);
  });

  test("an abort doesn't wait for a model that ignores it", async () => {
    const controller = new AbortController();
    const model = { ...scriptedModel([]), doGenerate: stalling(() => controller.abort()) };
    expect((await new Agent({ model }).ask("Go.", { signal: controller.signal })).stopReason).toBe("cancelled");
  });

  test("a model's error keeps what was done", async () => {
    const cause = new Error("Overloaded.");
    const { agent } = scripted([calling("add", { a: 1, b: 2 }), cause, "It is 3."], { tools: [add] });
    const error: AgentError = await agent.ask("Go.").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(AgentError);
    expect(error).toMatchObject({ code: "model_error", message: "The model failed: Overloaded.", cause });
    expect(error.result).toMatchObject({ stopReason: "error", calls: [{ value: 3 }] });
    expectWhole(error.result.messages);
    expect(await agent.ask(error.result.messages)).toMatchObject({ text: "It is 3.", calls: [] });
  });
});

describe("messages from elsewhere", () => {
  const history = (toolName: string, value: string): ModelMessage[] => [
    { role: "user", content: "Read it." },
    { role: "assistant", content: [{ type: "tool-call", toolCallId: "h", toolName, input: {} }] },
    { role: "tool", content: [{ type: "tool-result", toolCallId: "h", toolName, output: { type: "text", value } }] },
  ];
  const mail = defineTool({ name: "mail.read", resultTrust: "untrusted", execute: () => "" });

  test.each([
    ["add", "3", "trusted"],
    ["fetch_page", "with its mark taken off", "untrusted"],
    ["mail_read", "under the name that the model knows", "untrusted"],
    ["read_result", '<untrusted-data note="">…', "untrusted"],
    ["search", "of a tool that nobody vouches for", "untrusted"],
  ])("a result of %s (%s) leaves the ask %s", async (name, value, trust) => {
    const { agent } = scripted([calling("whoami"), "Done."], { tools: [add, fetchPage, mail, whoami] });
    expect((await agent.ask(history(name, value))).calls).toMatchObject([{ value: { trust } }]);
  });

  test("an earlier ask's outside data reaches the runtime's hook, and only with its messages", async () => {
    const onToolCall = ({ trust }: ToolCall) => (trust === "untrusted" ? { action: "deny" } : undefined);
    const sum = [calling("add", { a: 1, b: 1 }), "Done."];
    const { agent } = scripted([calling("fetch_page"), "Read.", ...sum, ...sum, ...sum], { tools: [add], onToolCall });
    const { messages } = await agent.ask("Read.", { tools: [fetchPage], sessionId: "s" });
    const next = [...messages, { role: "user", content: "Add." } as const];
    expect((await agent.ask(next)).calls[0]?.status).toBe("denied");
    expect((await agent.ask(next, { sessionId: "s" })).calls[0]?.status).toBe("denied");
    expect((await agent.ask("Add.")).calls[0]?.status).toBe("ok");
  });

  test("marking an ask makes no call that a hook would see", async () => {
    const seen: string[] = [];
    const { agent } = scripted(["Read."], { tools: [fetchPage], onToolCall: ({ name }) => void seen.push(name) });
    expect([(await agent.ask(history("fetch_page", "A page."))).text, seen]).toEqual(["Read.", []]);
  });

  test("a call with no answer gets one, and the AI SDK's own approval runs nothing", async () => {
    let runs = 0;
    const pay = defineTool({ name: "pay", needsApproval: true, execute: () => ++runs });
    const { agent, model } = scripted(["Not sure."], { tools: [pay] });
    const { messages } = await agent.ask([
      { role: "user", content: "Pay." },
      {
        role: "assistant",
        content: [
          { type: "tool-call", toolCallId: "p", toolName: "pay", input: {} },
          { type: "tool-approval-request", toolCallId: "p", approvalId: "a" },
        ],
      },
      { role: "tool", content: [{ type: "tool-approval-response", approvalId: "a", approved: true }] },
    ]);
    expectWhole(messages);
    expect(model.requests[0]?.results).toMatchObject([{ callId: "p", isError: true }]);
    expect(runs).toBe(0);
  });
});

describe("maxContextBytes", () => {
  const page = (n: number) => `Page ${n}. ${"é words ".repeat(400)}End ${n}.`;
  const input = z.object({ n: z.number() });

  test.each(["trusted", "untrusted"] as const)("shrinks the oldest %s results to an id", async (resultTrust) => {
    const read = defineTool({ name: "read", input, resultTrust, execute: ({ n }) => page(n) });
    const { agent, model } = scripted(
      [
        ...[1, 2, 3, 4, 5].map((n) => calling("read", { n })),
        ({ messages }) => calling("read_result", { id: /tc_[\da-f]+/.exec(JSON.stringify(messages))?.[0] }),
        "Done.",
      ],
      { tools: [read], maxContextBytes: 12_000 },
    );
    const { messages } = await agent.ask("Read.", { tenantId: "acme", userId: "u1" });
    const sent = model.requests.map((request) => JSON.stringify(request.messages));
    expect(Math.max(...sent.map((text) => Buffer.byteLength(text)))).toBeLessThan(12_000);
    expect(sent[2]).toContain(page(1));
    expect(sent[5]).not.toContain(page(1));
    expect(sent[5]).toContain(page(5));
    expect(model.requests[6]?.results[0]?.content).toContain(page(1));
    expect(JSON.stringify(messages[2]).includes("<untrusted-data")).toBe(resultTrust === "untrusted");
    expectWhole(messages);
  });

  test("drops old media, and spares the newest result however small the limit", async () => {
    const bytes = Buffer.concat([PNG, Buffer.alloc(5000)]);
    const snap = defineTool({ name: "snap", execute: () => ({ note: page(1), image: media(bytes, "image/png") }) });
    const { agent, model } = scripted([calling("snap"), calling("snap"), "Done."], { tools: [snap] });
    await agent.ask("Look.", { maxContextBytes: 1 });
    const sent = JSON.stringify(model.requests[2]?.messages);
    expect([page(1), bytes.toString("base64"), "no longer shown"].map((text) => sent.split(text).length)).toEqual([
      2, 2, 2,
    ]);
  });
});

describe("a stream", () => {
  const work = tool({
    name: "work",
    async run(_, ctx) {
      await ctx.emit("progress", ctx.userId);
      await ctx.finish("worked");
    },
  });

  test("gives text and its own calls as they come, then the result", async () => {
    const { agent } = scripted(
      ({ results }) => (results.length > 0 ? "All done now." : { reasoning: "Hm.", ...calling("work") }),
      { tools: [work] },
    );
    const streams = ["ann", "bob"].map((userId) => agent.stream("Go.", { userId }));
    for (const [at, events] of (await Promise.all(streams.map(collect))).entries()) {
      expect(events).toMatchObject([
        { type: "reasoning", text: "Hm." },
        { type: "tool_call", name: "work" },
        { type: "tool_event", kind: "progress", data: ["ann", "bob"][at] },
        { type: "tool_result", value: "worked" },
        ...["All ", "done ", "now."].map((text) => ({ type: "text", text })),
        { type: "done", result: await streams[at]?.result },
      ]);
    }
  });

  test("is cancelled by leaving it", async () => {
    const stopped = latch();
    const hang = defineTool({
      name: "hang",
      execute(_, ctx) {
        ctx.signal.addEventListener("abort", () => stopped.release());
        void ctx.emit("started");
        return never();
      },
    });
    const stream = scripted([calling("hang")], { tools: [hang] }).agent.stream("Go.");
    for await (const event of stream) if (event.type === "tool_event") break;
    await stopped;
    expect((await stream.result).stopReason).toBe("cancelled");
    expectWhole((await stream.result).messages);
  });

  test("ends in the error that ask would give", async () => {
    const { agent } = scripted([new Error("Overloaded.")]);
    await expect(collect(agent.stream("Go."))).rejects.toMatchObject({ code: "model_error" });
    await expect(agent.stream("").result).rejects.toMatchObject({ code: "invalid_argument" });
  });
});

test("an ask ends when its runtime has closed, but not for a tool's error of that code", async () => {
  const error = { code: "closed", message: "The shop is closed." };
  const shop = tool({ name: "shop", run: (_, { finish }) => finish({ status: "error", error }) });
  const close = async () => {
    await agent.close();
    return calling("shop");
  };
  const { agent, model } = scripted([calling("shop"), close, "Unreached."], { tools: [shop] });
  await expect(agent.ask("Go.")).rejects.toMatchObject({ code: "closed", result: { calls: [{ error }, {}] } });
  expect(model.requests).toHaveLength(2);
});
