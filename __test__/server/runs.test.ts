import Database from "libsql";
import { Agent } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { tools } from "../fixtures/server-tools.mjs";
import { type Client, eventually, handle, type Json, sampleApi, toolLog, turns } from "../support/api.js";
import { latch, open, toolbay } from "../support/runtime.js";
import { elsewhere } from "../support/sqlite.js";

const names = (events: Json[]) => events.map(({ type, status }) => (type === "status" ? status : type));

async function queue(who: Client, body: object, status: string) {
  const made = await who.post("/v1/runs", body);
  expect(made).toMatchObject({ status: 202, body: { status: "queued" } });
  const path = `/v1/runs/${made.body.id}`;
  return { path, run: await who.until(path, status) };
}

test("a run pauses before a gated tool, and goes on after the yes", async () => {
  const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
  const { path, run } = await queue(acme, turns([["look", { tag: "a" }]], [["refund", { tag: "b" }]]), "waiting");
  expect(run.waiting).toMatchObject([{ name: "refund", input: { tag: "b" }, callId: "c1-0", runId: run.id }]);
  expect(starts()).toEqual(["a"]);

  await acme.post(`${path}/approve`, { input: { tag: "edited" } });
  const done = await acme.until(path, "done");
  expect(done).toMatchObject({ stopReason: "done", waiting: [], calls: [{ status: "ok" }, { status: "ok" }] });
  expect(JSON.parse(done.text)).toEqual([
    expect.stringMatching(/^{"tag":"a"/),
    expect.stringMatching(/A person changed.*\n{"tag":"edited"/),
  ]);
  expect(starts()).toEqual(["a", "edited"]);
  expect((await acme.post(`${path}/approve`)).status).toBe(409);

  const events = await (await acme.stream(`${path}/events`)).upTo();
  expect(names(events).join(" ")).toBe(
    "queued running tool_call tool_result tool_call tool_awaiting_approval waiting running tool_result text done",
  );
  expect(events.map(({ eventId }) => Number(eventId))).toEqual(events.map((_, at) => at));
  expect(events.at(-1).run).toMatchObject({ status: "done", text: done.text });
});

test("its events are resumed on another server", async () => {
  const { store } = toolLog();
  const [here, there] = [await sampleApi({ store }), await sampleApi({ store })];
  const path = `/v1/runs/${(await here.acme.post("/v1/runs", turns([["refund", {}]]))).body.id}`;
  const first = await (await here.acme.stream(`${path}/events`)).upTo("tool_awaiting_approval");
  const later = await there.acme.stream(`${path}/events`, { "last-event-id": first.at(-1).eventId });
  expect((await there.acme.post(`${path}/approve`)).status).toBe(200);
  const all = [...first, ...(await later.upTo())];
  expect(all).toEqual(await (await here.acme.stream(`${path}/events`)).upTo());
  const after = (id: string) => there.acme.raw(`${path}/events`, { headers: { "last-event-id": id } });
  expect([(await after(all.at(-1).eventId)).status, (await after("last")).status]).toEqual([204, 400]);
});

test("where two calls wait, a decision names one", async () => {
  const [{ starts, logged }, { acme }] = [toolLog(), await sampleApi()];
  const { path, run } = await queue(
    acme,
    turns([
      ["refund", { tag: "a" }],
      ["refund", { tag: "b" }],
    ]),
    "waiting",
  );
  expect((await acme.post(`${path}/approve`)).body.error.message).toContain("callId");
  expect((await acme.post(`${path}/approve`, { callId: "c9" })).status).toBe(404);
  await acme.post(`${path}/approve`, { callId: "c0-1" });
  await logged("start b");
  expect((await acme.post(`${path}/deny`, { callId: "c0-1" })).body.error.code).toBe("already_decided");
  await acme.post(`${path}/deny`, {
    callId: run.waiting.find(({ input }: Json) => input.tag === "a").id,
    reason: "No.",
  });
  expect(JSON.parse((await acme.until(path, "done")).text)).toEqual([
    expect.stringContaining("No."),
    expect.stringContaining('"tag":"b"'),
  ]);
  expect(starts()).toEqual(["b"]);
  const results = (await (await acme.stream(`${path}/events`)).upTo()).filter(({ type }) => type === "tool_result");
  expect(results).toHaveLength(2);
});

test("a model can't take a decision that is meant for another call by using its id as a callId", async () => {
  const { starts } = toolLog();
  let seen: string | undefined;
  const model = scriptedModel(() => ({
    calls: [{ name: "refund", arguments: { tag: seen ? "b" : "a" }, callId: seen }],
  }));
  const { acme } = await handle(new Agent({ model, runtime: open({ tools }) }));
  const { path, run } = await queue(acme, { prompt: "Go." }, "waiting");
  seen = run.waiting[0].id;
  await acme.post(`${path}/approve`, { callId: seen });
  await eventually(async () => expect((await acme.get(path)).body.waiting).toMatchObject([{ callId: seen }]));
  expect([(await acme.post(`${path}/approve`, { callId: seen })).status, starts()]).toEqual([409, ["a"]]);
});

describe("a run goes on after", () => {
  test.each([
    ["approve", "ok"],
    ["deny", "denied"],
    ["cancel", "cancelled"],
  ])("its call's own route: %s", async (action, status) => {
    const { acme } = await sampleApi();
    const { path, run } = await queue(acme, turns([["refund", {}]]), "waiting");
    await acme.post(`/v1/calls/${run.waiting[0].id}/${action}`);
    expect((await acme.until(path, "done")).calls).toMatchObject([{ status }]);
  });

  test("a decision in the CLI", async () => {
    const { store, starts } = toolLog();
    const { acme } = await sampleApi({ store });
    const { path, run } = await queue(acme, turns([["refund", { tag: "a" }]]), "waiting");
    expect((await toolbay(["approvals", "approve", run.waiting[0].id, "--store", store])).code).toBe(0);
    expect([(await acme.until(path, "done")).calls, starts()]).toMatchObject([[{ status: "ok" }], ["a"]]);
  });

  test("its call's expiry", async () => {
    const { acme } = await sampleApi({ limits: { approvalMs: 500 } });
    expect((await queue(acme, turns([["refund", {}]]), "done")).run.calls).toMatchObject([{ status: "denied" }]);
  });

  test("the call of its session that it joined is approved", async () => {
    const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
    const { id } = (await acme.post("/v1/calls", { name: "refund", arguments: { tag: "a" }, sessionId: "s" })).body;
    const { path, run } = await queue(acme, { ...turns([["refund", { tag: "a" }]]), sessionId: "s" }, "waiting");
    expect(run.waiting).toMatchObject([{ id }]);
    await acme.post(`/v1/calls/${id}/approve`);
    expect([(await acme.until(path, "done")).calls, starts()]).toMatchObject([[{ id, status: "ok" }], ["a"]]);
  });
});

describe("cancelling", () => {
  test("a waiting run takes its call out of the inbox", async () => {
    const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
    const { path, run } = await queue(acme, turns([["refund", {}]]), "waiting");
    expect((await acme.post(`${path}/cancel`)).body).toMatchObject({
      status: "cancelled",
      calls: [{ status: "cancelled" }],
    });
    expect((await acme.post(`/v1/calls/${run.waiting[0].id}/approve`)).status).toBe(409);
    expect([(await acme.post(`${path}/cancel`)).body.status, starts()]).toEqual(["cancelled", []]);
  });

  test("a run whose model is answering makes none of its calls", async () => {
    const [{ starts }, asked, answer] = [toolLog(), latch<void>(), latch<void>()];
    const model = scriptedModel(async ({ results }) => {
      asked.release();
      await answer;
      return results.length > 0 ? "Done." : { calls: [{ name: "look", arguments: { tag: "a" } }] };
    });
    const { acme } = await handle(new Agent({ model, runtime: open({ tools }) }));
    const path = `/v1/runs/${(await acme.post("/v1/runs", { prompt: "Go." })).body.id}`;
    await asked;
    await acme.post(`${path}/cancel`);
    answer.release();
    await eventually(async () => expect((await acme.get(path)).body.stopReason).toBeDefined());
    expect([(await acme.get(path)).body.status, starts()]).toEqual(["cancelled", []]);
  });

  test("a run at work aborts its tool, and one in the queue never starts", async () => {
    const [{ go, logged, starts }, { acme }] = [toolLog(), await sampleApi({}, { limits: { runs: 1 } })];
    const body = (tag: string) =>
      turns(
        [
          ["look", { tag, until: go }],
          ["refund", {}],
        ],
        [["look", { tag: "late" }]],
      );
    const working = await queue(acme, body("a"), "running");
    await logged("start a");
    const queued = await queue(acme, body("b"), "queued");
    expect((await acme.post(`${queued.path}/cancel`)).body.status).toBe("cancelled");
    await acme.post(`${working.path}/cancel`);
    await acme.until(working.path, "cancelled");
    await logged("abort a");
    await queue(acme, turns(), "done");
    expect([(await acme.get("/v1/approvals")).body.total, starts()]).toEqual([0, ["a"]]);
  });
});

test("a tenant can queue only so many runs, however they race, and one that waits for a person takes no room", async () => {
  const [{ store, go, letGo }, options] = [toolLog(), { limits: { queuedRuns: 3, runs: 1 } }];
  const { acme, as } = await sampleApi({ store }, options);
  const body = turns([["look", { until: go }]], [["refund", {}]]);
  const answers = await Promise.all(Array.from({ length: 8 }, () => acme.post("/v1/runs", body)));
  expect(answers.filter(({ status }) => status === 202)).toHaveLength(3);
  expect(answers.find(({ status }) => status !== 202)).toMatchObject({
    status: 429,
    body: { error: { code: "rate_limited", message: expect.stringContaining("limit of 3") } },
  });
  expect((await (await as({ tenantId: "other" })).post("/v1/runs", turns())).status).toBe(202);
  expect((await acme.post("/v1/calls", { name: "refund" })).body.status).toBe("pending");

  // An unknown skill is found only after the limit has been checked, so these queue nothing.
  const there = (await sampleApi({ store }, options)).acme;
  await eventually(async () => expect((await there.post("/v1/runs", { ...body, skills: ["none"] })).status).toBe(429));
  letGo();
  await eventually(async () => expect((await acme.post("/v1/runs", turns())).status).toBe(202));
});

test("the calls of a turn share their writes of the run, each of which holds them all", async () => {
  const { store } = toolLog();
  const { acme } = await sampleApi({ store });
  await elsewhere(
    store,
    `CREATE TABLE writes (id);
    CREATE TRIGGER counted AFTER INSERT ON documents WHEN new.collection = 'runs'
    BEGIN INSERT INTO writes VALUES (new.id); END`,
  );
  const calls = Array.from({ length: 300 }, (): [string, unknown] => ["look", {}]);
  expect((await queue(acme, turns(calls), "done")).run.calls).toHaveLength(300);
  const db = new Database(store);
  onTestFinished(() => void db.close());
  const { length } = db.prepare("SELECT id FROM writes").all();
  expect(length).toBeGreaterThan(2);
  expect(length).toBeLessThan(100);
});

test("skills choose the tools, and an unknown one is refused at once", async () => {
  const { acme } = await sampleApi();
  expect((await queue(acme, { prompt: "tools", skills: ["reading"] }, "done")).run.text).toBe("look,read_result");
  expect(await acme.post("/v1/runs", { prompt: "tools", skills: ["writing"] })).toMatchObject({
    status: 400,
    text: expect.stringContaining("writing"),
  });
});

test("a model's failure ends the run, and its wording stays on the server", async () => {
  const { acme, errors } = await sampleApi();
  const { run } = await queue(acme, { prompt: "fail" }, "failed");
  expect(run.error.code).toBe("model_error");
  expect([JSON.stringify(run).includes("hunter2"), String(errors)]).toEqual([
    false,
    expect.stringContaining("hunter2"),
  ]);
});

test("a server that closes hands a run on at its next checkpoint", async () => {
  const { store, go, letGo, logged, starts } = toolLog();
  const first = await sampleApi({ store });
  const { path } = await queue(
    first.acme,
    turns([["look", { tag: "a", until: go }]], [["look", { tag: "b" }]]),
    "running",
  );
  await logged("start a");
  const closed = first.api.close();
  letGo();
  await closed;
  expect(starts()).toEqual(["a"]);
  const { acme } = await sampleApi({ store });
  expect((await acme.until(path, "done")).calls).toMatchObject([{ status: "ok" }, { status: "ok" }]);
  await eventually(() => expect(starts()).toEqual(["a", "b"]));
});
