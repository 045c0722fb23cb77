// What an agent does about ids that repeat, order, a crash, a deleted session, a damaged row, access and trust.
import { setTimeout as sleep } from "node:timers/promises";
import { defineTool, tool } from "toolbay";
import { Agent, type AskResult, Brick, Structure } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { internalsOf } from "../../js/runtime/internals.js";
import { newStore } from "../support/adapter-contract.js";
import { calling, expectWhole, fetchPage, occurrences, refunds, scripted, stalling, whoami } from "../support/agent.js";
import { latch, script, warnings } from "../support/runtime.js";
import { onSqlStores } from "../support/sql-stores.js";

const echo = ({ prompt }: { prompt: string }) => `Re: ${prompt}`;
const then = ({ messages }: AskResult, content: string) => [...messages, { role: "user" as const, content }];
const REFUND = { name: "refund", arguments: { cents: 5 } };

test.each(["call_0", "toolu_TheSameEveryTime"])("asks that share a session and the id %s each run", async (callId) => {
  const { refund } = refunds();
  const turn = [calling("refund", { cents: 5 }, callId), "Paid."];
  const { agent } = scripted([...turn, ...turn], { tools: [refund], onApproval: () => true });
  const ask = async () => (await agent.ask("Refund me.", { sessionId: "s" })).calls[0]?.content;
  expect([await ask(), await ask()]).toEqual(["Receipt 1 for 5", "Receipt 2 for 5"]);
});

describe.each(["continue", "pause"] as const)("with approval: %s", (approval) => {
  const goOn = (agent: Agent, first: AskResult) =>
    first.state ? agent.resume(first.state) : agent.ask(then(first, "Well?"));

  test("approved calls resume in the order written", async () => {
    const log: string[] = [];
    const edit = defineTool({
      name: "edit",
      input: z.object({ n: z.number() }),
      needsApproval: true,
      async execute({ n }) {
        log.push(`start ${n}`);
        await sleep(30 - 10 * n);
        log.push(`end ${n}`);
      },
    });
    const calls = [0, 1, 2].map((n) => ({ name: "edit", arguments: { n } }));
    const { agent } = scripted([{ calls }, echo, echo], { tools: [edit], approval, store: newStore() });
    const first = await agent.ask("Edit.");
    for (const { id } of first.calls.toReversed()) await agent.runtime.approvals.approve(id);
    await goOn(agent, first);
    expect(log).toEqual([0, 1, 2].flatMap((n) => [`start ${n}`, `end ${n}`]));
  });

  test("of two equal gated calls, only one reads as having run", async () => {
    const { refund, paid } = refunds();
    const { agent, model } = scripted([{ calls: [REFUND, REFUND] }, echo, echo], { tools: [refund], approval });
    const first = await agent.ask("Refund me.");
    await agent.runtime.approvals.approve(String(first.calls[0]?.id));
    await goOn(agent, first);
    const request = model.requests.at(-1);
    expect([paid, occurrences(request, "nothing more ran")]).toEqual([[5], 1]);
    if (approval === "continue")
      expect(request?.messages.at(-2)?.content).toMatchObject([{ text: expect.stringContaining("call_1") }]);
    else
      expect(request?.results).toMatchObject([
        { content: "Receipt 1 for 5" },
        { content: expect.stringMatching(/nothing more.*Receipt/s) },
      ]);
    expect(occurrences(request, "Receipt 1")).toBe(approval === "continue" ? 1 : 2);
  });
});

test.each([true, false])("a call that a crashed turn had parked runs (approved before a send: %s)", async (isEarly) => {
  const store = newStore();
  const { refund, paid } = refunds();
  const { agent, model } = scripted(echo, { store, tools: [refund] });
  const { id } = await agent.sessions.create({ userId: "ann" });
  const { code } = await script(`
    import { defineTool } from "toolbay";
    import { Agent } from "toolbay/agent";
    import { scriptedModel } from "toolbay/testing";
    const tools = [
      defineTool({ name: "refund", input: { properties: { cents: {} } }, needsApproval: true, execute() {} }),
      defineTool({ name: "die", execute: () => process.kill(process.pid, "SIGKILL") }),
    ];
    const model = scriptedModel([{ calls: [${JSON.stringify(REFUND)}, { name: "die" }] }]);
    const agent = new Agent({ model, tools, store: ${JSON.stringify(store)}, limits: { leaseMs: 300 } });
    await (await agent.sessions.get("${id}")).send("Go.");`);
  expect(code).toBe("SIGKILL");
  const approve = async () => agent.runtime.approvals.approve(String((await agent.runtime.approvals.list())[0]?.id));
  const send = async () => (await agent.sessions.get(id)).send("Well?").catch((error) => error.code);

  if (isEarly) await approve();
  await expect.poll(send, { timeout: 20_000 }).toMatchObject({ text: "Re: Well?" });
  expect(model.requests[0]?.results.map(({ content }) => content)).toEqual([
    expect.stringContaining(isEarly ? "Receipt 1" : "waiting for approval"),
    expect.stringContaining("may or may not"),
  ]);
  if (!isEarly) await approve();
  await send();
  expectWhole((await send()).messages);
  expect([paid, occurrences(model.requests.at(-1), "Receipt 1")]).toEqual([[5], 1]);
});

describe("deleting a session", () => {
  test("cancels its waiting calls and deletes its artifacts, and no other's", async () => {
    const { refund, paid } = refunds();
    const report = defineTool({ name: "report", execute: () => "x".repeat(3_000_000) });
    const turn = [{ calls: [REFUND, { name: "report" }] }, "Done."];
    const { agent } = scripted([...turn, ...turn], { tools: [refund, report], store: newStore() });
    const { approvals, artifacts, get } = agent.runtime;
    const [gone, kept] = [await agent.sessions.create({ userId: "ann" }), await agent.sessions.create()];
    const [mine, other] = [(await gone.send("Go.")).calls, (await kept.send("Go.")).calls];
    await agent.sessions.delete(gone.id);

    expect(await approvals.list()).toMatchObject([{ id: other[0]?.id }]);
    expect([(await get(String(mine[0]?.id))).status, paid]).toEqual(["cancelled", []]);
    await expect(artifacts.read(String(mine[1]?.artifact?.url)).then(() => "Read.")).rejects.toMatchObject({
      code: "not_found",
    });
    expect((await artifacts.read(String(other[1]?.artifact?.url))).length).toBeGreaterThan(2_999_999);
  });

  test("deletes what a background call stores afterwards", async () => {
    const gate = latch();
    const report = tool({ name: "report", run: (_, ctx) => void gate.then(() => ctx.finish("x".repeat(3_000_000))) });
    const { agent } = scripted([{ calls: [{ name: "report" }] }, "Started."], { tools: [report()], store: newStore() });
    const session = await agent.sessions.create();
    const id = String((await session.send("Go.")).calls[0]?.id);
    await agent.sessions.delete(session.id);
    gate.release();
    expect(await agent.runtime.wait(id)).toMatchObject({ status: "ok", artifact: expect.anything() });
    const read = () => agent.runtime.artifacts.read(id).then(() => "Read.");
    await vi.waitFor(() => expect(read()).rejects.toMatchObject({ code: "not_found" }), 10_000);
  });

  test("leaves nothing of a turn that was under way", async () => {
    const [asked, gate] = [latch(), latch()];
    const { agent } = scripted([{ calls: [REFUND] }], {
      tools: [refunds().refund],
      onToolCall: stalling(asked.release, gate),
    });
    const session = await agent.sessions.create();
    const sending = session.send("Go.");
    await asked;
    await agent.sessions.delete(session.id);
    gate.release();
    await expect(sending).rejects.toMatchObject({ code: "not_found" });
    expect(await agent.runtime.approvals.list()).toEqual([]);
  });
});

describe("a damaged row", () => {
  test.each([
    ["sessions", null],
    ["sessions", { format: 1, changes: "2" }],
    ["sessions", { format: 1, changes: 2, skills: 7 }],
    ["session-changes", []],
    ["session-changes", { format: 1, messages: [7] }],
    ["session-changes", { format: 1, messages: [[9, { role: "user", content: "Hi." }]] }],
    ["session-changes", { format: 1, messages: [[0, { role: "user" }]] }],
    ["session-changes", undefined],
  ])("in %s, as %j, costs only its session, and is named", async (collection, value) => {
    const warned = warnings();
    const { agent } = scripted(echo, { store: newStore() });
    const [hurt, sound] = [await agent.sessions.create(), await agent.sessions.create()];
    for (const session of [hurt, hurt, sound]) await session.send("Hi.");
    const { documents } = internalsOf(agent.runtime);
    const [row] = await documents.select({ collection, prefix: hurt.id });
    const address = { collection, tenantId: "default", id: String(row?.id) };
    await documents.save([{ ...address, value }]);

    await expect(agent.sessions.get(hurt.id)).rejects.toMatchObject({ code: "store_unavailable" });
    expect(await warned("TOOLBAY_STORE")).toEqual([expect.stringContaining(address.id)]);
    expect((await agent.sessions.get(sound.id)).transcript).toHaveLength(2);
    await documents.save([{ ...address, value: row?.value }]);
    expect((await agent.sessions.get(hurt.id)).transcript).toHaveLength(4);
  });

  onSqlStores((newSqlStore) => {
    test("that isn't JSON costs only its session", async () => {
      const { store, sql } = newSqlStore();
      const { agent } = scripted(echo, { store });
      const sessions = [await agent.sessions.create(), await agent.sessions.create(), await agent.sessions.create()];
      for (const session of [...sessions, ...sessions]) await session.send("Hi.");
      const [head, change, sound] = sessions.map(({ id }) => id) as [string, string, string];
      sql(`UPDATE documents SET json = '{' WHERE id IN ('${head}', '${change}/0000000000')`);
      for (const id of [head, change]) {
        await expect(agent.sessions.get(id)).rejects.toMatchObject({ code: "store_unavailable" });
      }
      expect((await agent.sessions.get(sound)).transcript).toHaveLength(4);
      await agent.sessions.delete(change);
      await expect(agent.sessions.get(change)).rejects.toMatchObject({ code: "not_found" });
    });
  });

  test("of a background result costs only that result", async () => {
    const [store, warned] = [newStore(), warnings()];
    const here = scripted([calling("render"), "Started."], {
      store,
      tools: [tool({ name: "render", run() {} })],
    }).agent;
    const session = await here.sessions.create();
    await session.send("Go.");
    const { agent } = scripted(echo, { store });
    const { documents } = internalsOf(agent.runtime);
    const rows = await documents.select({ collection: "session-results" });
    await documents.save(rows.map((row) => ({ ...row, value: { media: 7 } })));
    const result = await (await agent.sessions.get(session.id)).send("Well?");
    expect(result).toMatchObject({ stopReason: "done", calls: [{ status: "unknown" }] });
    expect(await warned("TOOLBAY_STORE")).toEqual([expect.stringContaining(String(result.calls[0]?.id))]);
  });
});

test("sessions and paused asks need a tenant under requireTenant, and narrow by what is given", async () => {
  const { agent } = scripted([{ calls: [REFUND] }], { tools: [refunds().refund], requireTenant: true });
  const owner = { tenantId: "acme", userId: "ann" };
  const { id } = await agent.sessions.create(owner);
  const { state = "" } = await agent.ask("Go.", { ...owner, approval: "pause" });
  const { get, delete: remove } = agent.sessions;
  for (const method of [(access: object) => agent.resume(state, access), get.bind(null, id), remove.bind(null, id)]) {
    await expect(method({})).rejects.toMatchObject({ code: "tenant_required" });
    for (const other of [{ userId: "bob" }, { userId: undefined }, { sessionId: "other" }]) {
      await expect(method({ ...owner, ...other })).rejects.toMatchObject({ code: "not_found" });
    }
    await method({ allTenants: true, userId: "ann" });
  }
  await expect(get(id, owner)).rejects.toMatchObject({ code: "not_found" });
});

test("an ask with neither a session nor a run goes by its user's trust", async () => {
  const { agent } = scripted(({ prompt, results }) => results[0]?.content ?? calling(prompt), {
    tools: [fetchPage, whoami],
  });
  const trustOf = async (options: object) => JSON.parse((await agent.ask("whoami", options)).text).trust;
  await agent.ask("fetch_page", { userId: "ann" });
  await agent.runtime.call({ name: "fetch_page" }, { userId: "bob" });
  const callers = [{ userId: "ann" }, { userId: "bob" }, { userId: "cat" }, { userId: "ann", sessionId: "s" }];
  expect(await Promise.all(callers.map(trustOf))).toEqual(["untrusted", "untrusted", "trusted", "trusted"]);
});

test("an unknown key is refused, and the nearest named", async () => {
  const model = scriptedModel([{ calls: [{ name: "add", input: {} } as never] }]);
  const actions = [{ method: () => 1, descripton: "" }];
  const refusals: [() => unknown, string][] = [
    [() => new Agent({ model, maxStep: 1 } as never), "maxSteps"],
    [() => new Agent({ model, settings: { temprature: 1 } as never }), "temperature"],
    [() => new Agent({ model }).ask("Hi.", { settings: { top_p: 1 } as never }), "topP"],
    [() => new Agent({ model }).sessions.delete("", { userID: "ann" } as never), "userId"],
    [() => new Agent({ model }).ask("Hi."), "arguments"],
    [() => new Brick({ runTime: {} } as never), "runtime"],
    [() => new Brick().program({ name: "p", steps: [{ actions }] } as never), "description"],
    [() => new Structure({ brick: [] } as never), "bricks"],
  ];
  for (const [act, nearest] of refusals) await expect(async () => act()).rejects.toThrow(`Did you mean ${nearest}?`);
});
