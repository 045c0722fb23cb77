// A script's calls take the whole pipeline.

import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { type CallEvent, defineTool, guardUntrusted, media, redact, type ToolCall, tool } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { REFUND_ONE, shop } from "../support/orders.js";
import { collect, open } from "../support/runtime.js";
import { run, scriptTools, waitedFor } from "../support/scripts.js";

test("the model gets the value and the logs, and none of the values in between", async () => {
  const rows = defineTool({ name: "rows", execute: () => Array.from({ length: 50_000 }, (_, n) => `row ${n}`) });
  const runtime = open({ tools: [rows], scripts: true });
  expect(await run(runtime, "return (await tools.rows()).length")).toMatchObject({ value: 50_000, content: "50000" });
  const logged = await run(runtime, "console.log('seen', (await tools.rows()).at(-1)); return { ok: 1 }");
  expect(logged).toMatchObject({ value: { ok: 1 }, content: 'Returned: {"ok":1}\nLogged:\nseen row 49999' });
  const large = await run(runtime, "return tools.rows()");
  expect([large.content.length < 30_000, (large.value as string[]).length]).toEqual([true, 50_000]);
});

test("a call has the script's identity, locals, hooks and async context, and its id as parentId", async () => {
  const [storage, seen, events] = [new AsyncLocalStorage<string>(), [] as ToolCall[], [] as unknown[]];
  const who = defineTool({
    name: "who",
    input: z.object({ n: z.number() }),
    execute: ({ n }, { tenantId, userId, sessionId, locals }) => [
      n,
      tenantId,
      userId,
      sessionId,
      locals,
      storage.getStore(),
    ],
  });
  const runtime = open({ tools: [who], scripts: true });
  runtime.on("tool_result", ({ name, parentId }) => events.push([name, parentId]));
  const caller = {
    tenantId: "t",
    userId: "u",
    sessionId: "s",
    locals: { db: 1 },
    onToolCall: (call: ToolCall) => void seen.push(call),
  };
  const { id, value } = await storage.run("request", () =>
    run(runtime, "return Promise.all([tools.who({ n: '1' }), tools.who({ n: 2 })])", caller),
  );
  expect(value).toEqual([1, 2].map((n) => [n, "t", "u", "s", { db: 1 }, "request"]));
  expect(seen).toMatchObject([{ id, isScript: true }, { parentId: id }, { parentId: id }]);
  expect(events).toEqual([
    ["who", id],
    ["who", id],
    ["run_script", undefined],
  ]);
});

test("a refusal throws with its status and code, and equal calls are two calls", async () => {
  const { start, started } = scriptTools();
  const runtime = start({
    quotas: [{ name: "payments", tools: ["pay"], per: "all", max: 2 }],
    onToolCall: ({ name }) => (name === "refund" ? { action: "deny", reason: "Not today." } : undefined),
  });
  const code = `const seen = [];
    for (const name of ["pay", "pay", "pay", "refund", "decline", "absent", "run_script"])
      seen.push(await tools[name]({ n: 1 }).catch((error) => error.status + " " + error.code));
    return seen;`;
  const refusals = [
    "denied quota_exceeded",
    "denied denied",
    "error tool_error",
    "error unknown_tool",
    "error unknown_tool",
  ];
  expect((await run(runtime, code, { sessionId: "s" })).value).toEqual([1, 1, ...refusals]);
  expect(started).toEqual(["pay:1", "pay:1", "decline:1"]);
});

test("at most 32 calls run at once", async () => {
  let [now, most] = [0, 0];
  const slow = defineTool({
    name: "slow",
    async execute() {
      most = Math.max(most, ++now);
      await sleep(20);
      now--;
    },
  });
  const code = "return (await Promise.all(Array.from({ length: 100 }, () => tools.slow()))).length";
  expect([(await run(open({ tools: [slow], scripts: true }), code)).value, most]).toEqual([100, 32]);
});

test("a script waits for a call that goes on in the background, and for one that it didn't await", async () => {
  const finished: number[] = [];
  const later = tool({ name: "later", run: (_, { finish }) => void sleep(20).then(() => finish(finished.push(1))) });
  const runtime = open({ tools: [later], scripts: true });
  expect((await run(runtime, "const first = await tools.later(); tools.later(); return first")).value).toBe(1);
  expect(finished).toHaveLength(2);
});

test("an untrusted result makes its later calls and its own result untrusted", async () => {
  const { start, started } = scriptTools({ onToolCall: guardUntrusted() });
  const runtime = start();
  const code =
    "await tools.pay({ n: 1 }); await tools.browse({ n: 2 }); await tools.read({ n: 3 }); return tools.pay({ n: 4 })";
  const script = await run(runtime, code, { sessionId: "s" });
  expect(started).toEqual(["pay:1", "browse:2", "read:3"]);
  expect(await runtime.approvals.list()).toMatchObject([{ name: "pay", trust: "untrusted", parentId: script.id }]);
  await runtime.approvals.approve(waitedFor(script), { resume: true });
  expect(await runtime.get(script.id)).toMatchObject({ value: 4, trust: "untrusted" });
  expect((await run(runtime, "return tools.read({ n: 5 })", { sessionId: "s" })).value).toBe(5);
});

test("onToolResult sees a value before the script does, and then the script's own", async () => {
  const runtime = scriptTools().start({ onToolResult: redact({ patterns: [/secret-\d+/g] }) });
  const code =
    "console.log('secret-' + 2); return [(await tools.read({ n: 'secret-1' })).includes('1'), 'secret-' + 3]";
  const result = await run(runtime, code);
  expect((result.value as unknown[])[0]).toBe(false);
  expect(JSON.stringify(result)).not.toMatch(/secret-\d/);
});

test("`tools` and skills limit what it may call, and `only` what a model is offered", async () => {
  const { start } = scriptTools({ skills: [{ name: "reading", description: "", toolNames: ["read"] }] });
  const code =
    "return Promise.all(['read', 'refund', 'pay'].map((name) => tools[name]({ n: 1 }).catch((error) => error.code)))";
  const limited = start({ scripts: { tools: ["re*"], only: true }, onApproval: () => true });
  expect((await run(limited, code)).value).toEqual([1, 1, "unknown_tool"]);
  expect((await run(start(), code, { skills: ["reading"] })).value).toEqual([1, "unknown_tool", "unknown_tool"]);

  const provider = limited.provider("anthropic");
  expect(provider.tools.map(({ name }) => name)).toEqual(["run_script", "find_tools", "read_result"]);
  const answer = await provider.respond({
    role: "assistant",
    content: [{ type: "tool_use", id: "a", name: "read", input: {} }],
  });
  expect(JSON.stringify(answer)).toContain("Call this tool from run_script");
});

test("run_script is reserved only while it is on, and a bad option is refused", () => {
  const tools = [defineTool({ name: "run_script", execute: () => 1 })];
  expect(open({ tools }).tools.list()).toHaveLength(1);
  expect(() => open({ tools, scripts: true })).toThrow("a built-in tool already has it");
  expect(() => open({ scripts: { atomc: true } as never })).toThrow("atomc");
});

test("what a call emits names its script", async () => {
  const { runtime } = shop({ onApproval: () => true });
  const emitted: CallEvent<"tool_event">[] = [];
  runtime.on("tool_event", (event) => void emitted.push(event));
  const { id } = await run(runtime, REFUND_ONE);
  const stored = await collect(runtime.events(emitted[0]?.id ?? ""));
  expect([...emitted, ...stored.filter(({ type }) => type === "tool_event")]).toMatchObject([
    { parentId: id },
    { parentId: id },
  ]);
});

test("a script has its calls' usage, and the media that it passes on, after a replay too", async () => {
  const draw = defineTool({
    name: "draw",
    input: z.object({ size: z.int() }),
    async execute({ size }, ctx) {
      await ctx.model({ messages: [{ role: "user", content: "A title, please." }] });
      return { image: media(new Uint8Array(size).fill(7), "image/png") };
    },
  });
  const runtime = scriptTools().start({
    tools: [draw],
    model: scriptedModel(() => ({ text: "Sales", usage: { inputTokens: 3, outputTokens: 1 } })),
  });
  const code = `const [, large] = await Promise.all([2, 3].map((size) => tools.draw({ size })));
    await tools.refund({});
    return [large.image];`;
  const script = await run(runtime, code);
  await runtime.approvals.approve(waitedFor(script));
  const result = await runtime.resume(script.id);
  expect(result.media.map(({ type, bytes }) => [type, ...bytes])).toEqual([["image/png", 7, 7, 7]]);
  expect(result.usage?.totalTokens).toBe(8);
});

test("a script passes on just the parts that it names, of several with one type and size", async () => {
  const [one, two, three] = [1, 2, 3].map((byte) => media(Uint8Array.of(byte), "image/png"));
  const tools = [
    defineTool({ name: "some", execute: () => ({ best: one, all: [one, two] }) }),
    defineTool({ name: "more", execute: () => ({ image: three }) }),
  ];
  const runtime = scriptTools().start({ tools, onToolResult: (_, outcome) => ({ ...outcome }) });
  const start = "const [{ all }, { image }] = [await tools.some(), await tools.more()];";
  for (const [end, bytes] of [
    ["return all[0]", [1]],
    ["return all[1]", [2]],
    ["console.log(all[1]); return [image, image]", [3, 2]],
  ] as const) {
    expect((await run(runtime, start + end)).media.flatMap((part) => [...part.bytes])).toEqual(bytes);
  }
  const script = await run(runtime, `${start} await tools.refund({}); return [image, all[0]]`);
  await runtime.approvals.approve(waitedFor(script));
  const { content, media: parts } = await runtime.resume(script.id);
  expect(content).toBe('["[image/png, 1 bytes, attached]","[image/png, 1 bytes, attached #2]"]');
  expect(parts.flatMap((part) => [...part.bytes])).toEqual([3, 1]);
});

test("equal scripts of one session that overlap are one script", async () => {
  const { start, started } = scriptTools();
  const runtime = start();
  const code = "await tools.pay({ n: 1 }); await tools.refund({ n: 2 })";
  const [first, second] = await Promise.all([1, 2].map(() => run(runtime, code, { sessionId: "s" })));
  expect([second?.id, (await runtime.approvals.list()).length, started]).toEqual([first?.id, 1, ["pay:1"]]);
});

test("a script that polls while its call is parked waits in the store", async () => {
  const runtime = scriptTools().start();
  const code = `let refunded;
    tools.refund({ n: 1 }).then((n) => (refunded = n));
    while (!refunded) await new Promise((go) => setTimeout(go, 1));
    return refunded;`;
  const script = await run(runtime, code);
  await runtime.approvals.approve(waitedFor(script));
  expect((await runtime.resume(script.id)).value).toBe(1);
});
