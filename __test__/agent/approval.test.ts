import { join } from "node:path";
import { type Context, defineTool, type ToolCall, tool } from "toolbay";
import { type AgentState, type AskResult, Brick } from "toolbay/agent";
import { describe, expect, test } from "vitest";
import { agentInternalsOf } from "../../js/agent/internals.js";
import { add, calling, expectWhole, occurrences, refunds, scripted, whoami } from "../support/agent.js";
import { collect, latch, open, scratchFolder, script } from "../support/runtime.js";

const REFUND = calling("refund", { cents: 500 });
const then = ({ messages }: AskResult, content: string) => [...messages, { role: "user", content } as const];
const idOf = ({ calls }: AskResult) => calls[0]?.id as string;

describe("by default", () => {
  test("a gated call is announced and parked, and the loop goes on", async () => {
    const { refund, paid } = refunds();
    const { agent, model } = scripted([REFUND, "It is waiting."], { tools: [refund] });
    const heard: ToolCall[] = [];
    agent.on("tool_awaiting_approval", (call) => heard.push(call));
    const stream = agent.stream("Refund me.");
    expect((await collect(stream)).map(({ type }) => type).slice(0, 2)).toEqual([
      "tool_call",
      "tool_awaiting_approval",
    ]);
    const result = await stream.result;
    expect(result).toMatchObject({ text: "It is waiting.", stopReason: "done", calls: [{ status: "pending" }] });
    expect(model.requests[1]?.results).toMatchObject([
      { content: expect.stringMatching(/waiting for approval/), isError: false },
    ]);
    expect(JSON.stringify(model.requests[1]?.messages)).not.toContain("toolbay");
    expect(heard).toMatchObject([{ id: idOf(result), input: { cents: 500 } }]);
    expect(paid).toEqual([]);
  });

  test("an approved call is run, and its result delivered once, ahead of what the user says", async () => {
    const { refund, paid } = refunds();
    const { agent, model } = scripted([REFUND, "Waiting.", "Still.", "Paid.", "Bye."], { tools: [refund] });
    const first = await agent.ask("Refund me.");
    const second = await agent.ask(then(first, "Well?"));
    await agent.runtime.approvals.approve(idOf(first));
    const third = await agent.ask(JSON.parse(JSON.stringify(then(second, "And now?"))));
    const fourth = await agent.ask(then(third, "Thanks."));
    expect(model.requests.map((request) => occurrences(request, "Receipt 1"))).toEqual([0, 0, 0, 1, 1]);
    expect(model.requests[3]?.prompt).toBe("And now?");
    expect(JSON.stringify(model.requests[3]?.messages.at(-2))).toMatch(
      /Update on your earlier call.*not from the user/,
    );
    expect(third.calls).toMatchObject([{ id: idOf(first), status: "ok" }]);
    expect([fourth.calls, paid]).toEqual([[], [500]]);
    expectWhole(fourth.messages);
  });

  test("a denial's reason reaches the model", async () => {
    const { agent, model } = scripted([REFUND, "Waiting.", "Sorry."], { tools: [refunds().refund] });
    const first = await agent.ask("Refund me.");
    await agent.runtime.approvals.deny(idOf(first), { reason: "Too old." });
    await agent.ask(then(first, "Well?"));
    expect(occurrences(model.requests[2], "Too old.")).toBe(1);
  });

  test("a repeat that runs the approved call is its only delivery", async () => {
    const { refund, paid } = refunds();
    const { agent, model } = scripted(
      [
        REFUND,
        async () => {
          const [call] = await agent.runtime.approvals.list();
          await agent.runtime.approvals.approve(call?.id as string);
          return REFUND;
        },
        "Paid.",
      ],
      { tools: [refund] },
    );
    await agent.ask("Refund me.");
    expect([occurrences(model.requests[2], "Receipt 1"), paid]).toEqual([1, [500]]);
  });

  test.each([
    { tenantId: "other", userId: "ann" },
    { tenantId: "acme", userId: "bob" },
  ])("messages don't let %o run or read another's call", async (stranger) => {
    const { refund, paid } = refunds();
    const { agent, model } = scripted([REFUND, "Waiting.", "Unknown."], { tools: [refund] });
    const first = await agent.ask("Refund me.", { tenantId: "acme", userId: "ann" });
    await agent.runtime.approvals.approve(idOf(first));
    expect((await agent.ask(then(first, "Well?"), stranger)).calls).toMatchObject([{ status: "unknown" }]);
    expect([occurrences(model.requests[2], "no record"), paid]).toEqual([1, []]);
  });

  test("a background result comes on the next turn, and an untrusted one marks the ask that gets it", async () => {
    const crawled = latch();
    const crawl = tool({
      name: "crawl",
      resultTrust: "untrusted",
      run: (_, ctx) => void crawled.then(() => ctx.finish("A page.")),
    });
    const { agent, model } = scripted([calling("crawl"), "Started.", calling("whoami"), "Done."], {
      tools: [crawl, whoami],
    });
    const first = await agent.ask("Crawl.");
    expect(first.calls[0]?.status).toBe("running");
    crawled.release();
    await agent.runtime.wait(idOf(first));
    const second = await agent.ask(then(first, "Well?"));
    expect(second.calls).toMatchObject([{ value: "A page." }, { value: { trust: "untrusted" } }]);
    expect(model.requests.slice(2).map((request) => occurrences(request, "A page."))).toEqual([1, 1]);
    expect(occurrences(model.requests[2], "<untrusted-data")).toBeGreaterThan(0);
  });
});

describe('approval: "pause"', () => {
  const both = { calls: [...(REFUND.calls ?? []), { name: "add", arguments: { a: 1, b: 2 } }] };

  test("stops with every call answered, and waits until there is a decision", async () => {
    const { refund, paid } = refunds();
    const { agent, model } = scripted([both, "Paid.", "Paid."], { tools: [refund, add] });
    const paused = await agent.ask("Refund me.", { approval: "pause", tenantId: "acme" });
    expect(paused).toMatchObject({ stopReason: "approval", calls: [{ status: "pending" }, { value: 3 }] });
    expectWhole(paused.messages);
    const state = paused.state as AgentState;
    expect(JSON.parse(JSON.stringify(state))).toStrictEqual(state);
    expect(await agent.resume(state)).toMatchObject({ stopReason: "approval", calls: [{ status: "pending" }], state });
    expect(model.requests).toHaveLength(1);

    await agent.runtime.approvals.approve(idOf(paused), { input: { cents: 300 } });
    await expect(agent.resume(state, { tenantId: "other" })).rejects.toMatchObject({ code: "not_found" });
    for (const result of await Promise.all([agent.resume(state), agent.resume(state, { tenantId: "acme" })])) {
      expect(result).toMatchObject({ text: "Paid.", runId: paused.runId, calls: [{ status: "ok" }] });
    }
    expect(model.requests[2]?.results).toMatchObject([
      { content: expect.stringMatching(/from 500 to 300.*\nReceipt 1 for 300$/) },
      { content: "3" },
    ]);
    expect(paid).toEqual([300]);
  });

  test("continues in other processes, of which one runs the tool", async () => {
    const store = join(scratchFolder(), "agent.db");
    const { agent } = scripted([REFUND], { tools: [refunds().refund], store, approval: "pause" });
    const paused = await agent.ask("Refund me.");
    await agent.runtime.approvals.approve(idOf(paused));
    const worker = `
      import { defineTool } from "toolbay";
      import { Agent } from "toolbay/agent";
      import { scriptedModel } from "toolbay/testing";
      const execute = ({ cents }) => (console.log("ran"), "Paid " + cents);
      const refund = defineTool({ name: "refund", input: { type: "object" }, needsApproval: true, execute });
      const model = scriptedModel(({ results }) => results[0].content);
      const agent = new Agent({ model, tools: [refund], store: ${JSON.stringify(store)} });
      console.log((await agent.resume(${JSON.stringify(paused.state)})).text);`;
    const outputs = (await Promise.all([script(worker), script(worker)])).map(({ stdout }) => stdout);
    expect(outputs.sort()).toEqual(["Paid 500\n", "ran\nPaid 500\n"]);
  });

  test("an edited state approves nothing and runs nothing", async () => {
    const { refund, paid } = refunds();
    const { agent } = scripted([REFUND, "Hm."], { tools: [refund], approval: "pause" });
    const { state } = await agent.ask("Refund me.");
    await agent.resume(JSON.parse(JSON.stringify(state).replace('"pending"', '"ok"')));
    const next = { is: "call", calls: [{ name: "refund", arguments: '{"cents":1}', callId: "x" }] };
    for (const bad of [{ ...state, next }, { ...state, messages: 1 }, JSON.stringify(state).slice(0, -1), null]) {
      await expect(agent.resume(bad as never)).rejects.toMatchObject({ code: "invalid_argument" });
    }
    await expect(agent.resume({ ...state, format: 2 })).rejects.toThrow(/Upgrade/);
    expect(paid).toEqual([]);
  });

  test("doesn't go on without the ask's hook, or its tool", async () => {
    const store = join(scratchFolder(), "agent.db");
    const { refund, paid } = refunds();
    const extras = { tools: [refund], onToolCall: () => {} };
    const paused = await scripted([REFUND], { store }).agent.ask("Refund me.", { ...extras, approval: "pause" });
    const state = paused.state as AgentState;
    const { agent } = scripted(["Paid."], { store });
    await agent.runtime.approvals.approve(idOf(paused));
    await expect(agent.resume(state)).rejects.toThrow(/onToolCall/);
    await expect(agent.resume(state, { onToolCall: () => {} })).rejects.toMatchObject({ code: "unknown_tool" });
    expect([(await agent.resume(state, extras)).text, paid]).toEqual(["Paid.", [500]]);
  });
});

describe("checkpoints", () => {
  test("a run goes on from each with the same ids, and a gated call runs once", async () => {
    const { refund, paid } = refunds();
    const runIds: unknown[] = [];
    const note = defineTool({ name: "note", execute: (_, ctx) => runIds.push(ctx.runId) });
    const turn = { calls: [...(REFUND.calls ?? []), { name: "note" }] };
    const { agent } = scripted(({ results }) => (results.length > 0 ? "Done." : turn), {
      tools: [refund, note],
      onApproval: () => true,
    });
    const { begin, run } = agentInternalsOf(agent) as NonNullable<ReturnType<typeof agentInternalsOf>>;
    const saved: { state: AgentState; effects: number }[] = [];
    const checkpoint = async (state: AgentState) => void saved.push({ state, effects: paid.length });
    const whole = await run(begin("Go."), { checkpoint });
    expect(saved.map(({ effects }) => effects)).toEqual([0, 1, 1]);
    for (const { state } of saved) {
      const again = await run(JSON.parse(JSON.stringify(state)));
      expect([again.text, again.runId, again.messages[1]]).toEqual(["Done.", whole.runId, whole.messages[1]]);
    }
    expect([paid, runIds]).toEqual([[500], [whole.runId, whole.runId]]);

    const failing = run(begin("Go."), { checkpoint: () => Promise.reject(new Error("The lease is lost.")) });
    await expect(failing).rejects.toThrow("The lease is lost.");
    expect(paid).toEqual([500]);
  });
});

describe("on a runtime that has no model", () => {
  const think = (ctx: Context) =>
    ctx.model({ messages: [{ role: "user", content: "Think." }] }).then(({ text }) => text);
  const ponder = defineTool({ name: "ponder", needsApproval: true, execute: (_, ctx) => think(ctx) });

  test("a parked call keeps the model of the agent that made it, and no other call gets one", async () => {
    const runtime = open({ tools: [ponder] });
    const ids = [];
    for (const thought of ["Ann's.", "Bob's."]) {
      ids.push(idOf(await scripted([calling("ponder"), "Waiting.", thought], { runtime }).agent.ask("Go.")));
    }
    ids.push((await runtime.call({ name: "ponder" })).id);
    const results = await Promise.all(ids.map((id) => runtime.approvals.approve(id, { resume: true })));
    expect(results.map(({ value, error }) => value ?? error?.message)).toEqual([
      "Ann's.",
      "Bob's.",
      expect.stringContaining("no model"),
    ]);
  });

  test("it has it while the rest of its turn still runs", async () => {
    const resumed = latch<unknown>();
    const runtime = open({ tools: [ponder, defineTool({ name: "slow", execute: () => resumed })] });
    runtime.on("tool_awaiting_approval", ({ id }) => resumed.release(runtime.approvals.approve(id, { resume: true })));
    const turn = { calls: [{ name: "ponder" }, { name: "slow" }] };
    await scripted([turn, "A thought.", "Done."], { runtime }).agent.ask("Go.");
    expect(await resumed).toMatchObject({ value: "A thought." });
  });

  test("so does a brick's program", async () => {
    const runtime = open();
    const brick = new Brick({ intelligence: scripted(["A thought."], { runtime }).agent });
    brick.program({ name: "p", needsApproval: true, steps: [{ actions: [{ method: (_, ctx) => think(ctx) }] }] });
    const { details } = await brick.run<never>("p").catch((refusal) => refusal);
    expect(await runtime.approvals.approve(details.id, { resume: true })).toMatchObject({ value: "A thought." });
  });
});
