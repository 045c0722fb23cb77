// The leases of sessions, queued runs and idempotency keys, when a write fails or is held up.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "toolbay";
import { Agent } from "toolbay/agent";
import { createApiHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { model, tools } from "../fixtures/server-tools.mjs";
import { calling, occurrences, scripted } from "../support/agent.js";
import { eventually, handle, sampleApi, toolLog, turns } from "../support/api.js";
import { withPostgres } from "../support/processes.js";
import { faultyProxy } from "../support/proxy.js";
import { latch, open, scratchFolder } from "../support/runtime.js";
import { missing } from "../support/servers.js";
import { elsewhere } from "../support/sqlite.js";

const KEY = { "idempotency-key": "one" };

/** Starts a background call in a session, and gives the means to end it and to see another process deliver it. */
async function backgroundCall(store: string, options: object = {}) {
  const done = latch();
  const render = tool({ name: "render", run: (_, { finish }) => void done.then(() => finish("Rendered.")) });
  const { agent } = scripted([calling("render"), "Started."], { tools: [render], store, ...options });
  const session = await agent.sessions.create();
  const id = String((await session.send("Go.")).calls[0]?.id);
  return {
    async finish() {
      done.release();
      await agent.runtime.wait(id);
    },
    async expectDelivered() {
      const other = scripted(() => "Seen.", { store });
      const again = await other.agent.sessions.get(session.id);
      const status = async () => (await again.send("Now?")).calls[0]?.status;
      await expect.poll(status, { timeout: 45_000 }).not.toBe("running");
      expect(occurrences(other.model.requests.at(-1), "Rendered.")).toBe(1);
    },
  };
}

test("a step that is parked as a recovery takes its transaction doesn't wait for anyone", async () => {
  const store = join(scratchFolder(), "calls.db");
  const pay = tool({ name: "pay", needsApproval: true, execute: () => "Paid." });
  const runtime = open({ store, tools: [pay], limits: { leaseMs: 100 } });
  await runtime.approvals.list();
  await (await runtime.begin()).rollback();
  // The write of the call outlasts the lease, and finds the transaction rolled back.
  await elsewhere(
    store,
    `CREATE TRIGGER overtaken AFTER INSERT ON calls BEGIN DELETE FROM transactions;
    SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000000) SELECT i FROM n); END`,
  );
  const step = await (await runtime.begin()).call({ name: "pay" });
  expect([step.status === "pending", await runtime.approvals.list()]).toEqual([false, []]);
});

describe("when a last write fails", () => {
  /** Fails each write of a document whose JSON matches, until the returned function is called. */
  async function failWrites(store: string, collection: string, pattern: string) {
    await elsewhere(
      store,
      `CREATE TRIGGER failing BEFORE INSERT ON documents
      WHEN new.collection = '${collection}' AND new.json LIKE '${pattern}' BEGIN SELECT raise(ABORT, 'full'); END`,
    );
    return () => elsewhere(store, "DROP TRIGGER failing");
  }

  test("a session still gets its background result", async () => {
    const store = join(scratchFolder(), "agent.db");
    const call = await backgroundCall(store, { limits: { leaseMs: 8000 } });
    const mend = await failWrites(store, "session-results", "%Rendered.%");
    await call.finish();
    await sleep(500);
    await mend();
    await call.expectDelivered();
  });

  test("a repeated request still gets the first answer", async () => {
    const { store } = toolLog();
    const { acme, errors } = await sampleApi({ store });
    const mend = await failWrites(store, "idempotency-keys", '%"answer"%');
    const post = () => acme.post("/v1/calls", { name: "look" }, KEY);
    const first = await post();
    expect([first.body.status, errors]).toMatchObject(["ok", [{ code: "store_unavailable" }]]);
    await mend();
    const again = await post();
    expect([again.text, again.headers.get("idempotent-replayed")]).toEqual([first.text, "true"]);
  });
});

describe.skipIf(missing("postgresql"))("when a renewal is applied but its answer is lost", () => {
  const { newStore } = withPostgres();
  const limits = { leaseMs: 8000 };

  async function loseAnswer({ faults }: Awaited<ReturnType<typeof faultyProxy>>, collection: string) {
    faults.losesAnswerTo = collection;
    await eventually(() => expect(faults.lostAnswers).toBeGreaterThan(0));
    faults.losesAnswerTo = "";
  }

  test("a session still gets its background result", async () => {
    const proxy = await faultyProxy(newStore());
    const call = await backgroundCall(proxy.url, { limits });
    await loseAnswer(proxy, "session-results");
    await call.finish();
    await call.expectDelivered();
  });

  test("a repeated request still gets the first answer", async () => {
    const [{ go, letGo, logged }, proxy] = [toolLog(), await faultyProxy(newStore())];
    const { acme } = await sampleApi({ store: proxy.url }, { limits });
    const post = () => acme.post("/v1/calls", { name: "look", arguments: { tag: "a", until: go } }, KEY);
    const first = post();
    await logged("start a");
    await loseAnswer(proxy, "idempotency-leases");
    letGo();
    const [{ text }, again] = [await first, await post()];
    expect([again.text, again.headers.get("idempotent-replayed")]).toEqual([text, "true"]);
  });
});

test("a run that is being claimed when its server closes is left for the next server", async () => {
  const { store, starts } = toolLog();
  const first = await sampleApi({ store });
  const path = `/v1/runs/${(await first.acme.post("/v1/runs", turns([["refund", { tag: "a" }]]))).body.id}`;
  const { waiting } = await first.acme.until(path, "waiting");
  await first.api.close();
  await first.runtime.approvals.approve(waiting[0].id);
  const runtime = open({ store, tools });
  await runtime.ready();

  // The server can find the run, but the write that claims it waits for this lock.
  const unlock = await elsewhere(store, "BEGIN IMMEDIATE");
  const closing = createApiHandler(new Agent({ model, runtime }));
  await sleep(1000);
  const closed = closing.close({ graceMs: 0 });
  await sleep(100);
  unlock();
  await closed;
  expect(starts()).toEqual([]);

  await (await sampleApi({ store })).acme.until(path, "done");
  expect(starts()).toEqual(["a"]);
});

test("a worker whose run was taken over leaves the run's calls alone when its model fails", async () => {
  const [{ store }, asked, failing, errors] = [toolLog(), latch(), latch(), [] as Error[]];
  const render = tool({ name: "render", run: () => {} });
  const fail = async () => {
    asked.release();
    await failing;
    return new Error("The model is down.");
  };
  const { agent } = scripted([calling("render"), fail], { tools: [render], store });
  const calls: string[] = [];
  agent.runtime.on("tool_call", ({ id }) => calls.push(id));
  const { acme } = await handle(agent, { onError: (error) => errors.push(error as Error) });
  await acme.post("/v1/runs", { prompt: "Go." });
  await asked;
  await elsewhere(store, `UPDATE documents SET version = 'tc_${"0".repeat(32)}' WHERE collection = 'runs'`);
  failing.release();
  await eventually(() => expect(errors.map(({ message }) => message).join()).toContain("taken it over"));
  expect((await agent.runtime.get(String(calls[0]))).status).toBe("running");
});
