// Whose calls each list and stream holds.
import { describe, expect, test } from "vitest";
import { tools } from "../fixtures/server-tools.mjs";
import {
  type Client,
  client,
  eventually,
  type Json,
  SAMPLE_TOOLS,
  sampleApi,
  start,
  toolLog,
  turns,
} from "../support/api.js";
import { open, toolbay } from "../support/runtime.js";

const make = async (who: Client, name: string, tag: string, others = {}) =>
  (await who.post("/v1/calls", { name, arguments: { tag }, ...others })).body;
const tagsOf = (calls: Json[]) => [...new Set(calls.map(({ input }) => input?.tag).filter(Boolean))].sort();
const listed = async (who: Client, path = "/v1/calls") => {
  const { calls, approvals } = (await who.get(path)).body;
  return tagsOf(calls ?? approvals);
};

test("the first start prints a key that only calls and a key that only approves", async () => {
  const { store } = toolLog();
  const { key, approverKey, url } = await start(["serve", SAMPLE_TOOLS, "--store", store]);
  const [agent, person] = [client(key, url), client(approverKey, url)];
  const { id } = await make(agent, "refund", "a");
  expect((await agent.post(`/v1/calls/${id}/approve`)).status).toBe(403);
  expect((await person.post("/v1/calls", { name: "look" })).status).toBe(403);
  expect((await person.post(`/v1/calls/${id}/approve`)).status).toBe(200);
  await agent.until(`/v1/calls/${id}`, "ok");
});

describe("a key that only calls", () => {
  test.each([[["call"]], [["call", "users"]]] as const)("lists only its own calls, with %j", async (scopes) => {
    const { store } = toolLog();
    const { api, using, as, acme, runtime } = await sampleApi({ store });
    const { key } = await api.keys.create({ tenantId: "acme", scopes });
    const [own, other] = [using(key), await as({ scopes })];
    const live = await own.stream("/v1/events");
    await runtime.call({ name: "refund", arguments: { tag: "app's" } }, { tenantId: "acme" });
    for (const [who, whose] of [
      [other, "other's"],
      [own, "own"],
    ] as const) {
      await make(who, "look", `${whose} plain`);
      await make(who, "refund", `${whose} parked`);
      const run = await who.post("/v1/runs", turns([["refund", { tag: `${whose} run` }]]));
      expect(await who.until(`/v1/runs/${run.body.id}`, "waiting")).not.toHaveProperty("keyId");
    }
    const all = ["own parked", "own plain", "own run"];
    expect(await listed(own)).toEqual(all);
    expect(await listed(acme)).toHaveLength(7);
    const heard = [await live.upTo("tool_awaiting_approval"), await live.upTo("tool_awaiting_approval")];
    expect(tagsOf(heard.flat())).toEqual(all);

    const elsewhere = await sampleApi({ store });
    expect(await listed(elsewhere.using(key))).toEqual(["own parked", "own run"]);
    const there = await elsewhere.using(key).stream("/v1/events");
    for (const { id } of (await acme.get("/v1/approvals")).body.approvals) await acme.post(`/v1/calls/${id}/deny`);
    const ended = [await there.upTo("tool_result"), await there.upTo("tool_result")];
    expect(tagsOf(ended.flat())).toEqual(["own parked", "own run"]);
  });

  test("receives what its own tool emits, and not another's", async () => {
    const [{ go, letGo, logged }, { as }] = [toolLog(), await sampleApi()];
    const [own, other] = [await as({ scopes: ["call"] }), await as({ scopes: ["call"] })];
    const live = await own.stream("/v1/events");
    const slow = (who: Client, tag: string) => who.post("/v1/calls", { name: "look", arguments: { tag, until: go } });
    const others = slow(other, "other's");
    await logged("start other's");
    const mine = slow(own, "own");
    expect(await live.upTo("tool_event")).toMatchObject([{ input: { tag: "own" } }, { data: { tag: "own" } }]);
    letGo();
    expect(await live.upTo("tool_result")).toMatchObject([{ id: (await mine).body.id }]);
    await others;
  });
});

describe("a query", () => {
  test("narrows each list and the stream, under requireTenant too", async () => {
    const { as } = await sampleApi({ requireTenant: true });
    const front = await as({ scopes: ["call", "approve", "users"] });
    const live = await front.stream("/v1/events?userId=bob&sessionId=t");
    for (const [userId, sessionId] of ["ann s", "ann t", "bob s", "bob t"].map((pair) => pair.split(" "))) {
      await make(front, "refund", `${userId} ${sessionId}`, { userId, sessionId });
    }
    for (const path of ["/v1/calls", "/v1/approvals"]) {
      expect(await listed(front, `${path}?userId=ann`)).toEqual(["ann s", "ann t"]);
      expect(await listed(front, `${path}?sessionId=t`)).toEqual(["ann t", "bob t"]);
      expect(await listed(front, `${path}?sessionId=s&userId=ann&limit=1`)).toEqual(["ann s"]);
      expect((await (await as({ userId: "ann" })).get(`${path}?userId=bob`)).status).toBe(403);
    }
    expect(tagsOf(await live.upTo("tool_awaiting_approval"))).toEqual(["bob t"]);
  });

  test("finds a user's call behind many others", async () => {
    const { acme, runtime } = await sampleApi({ journal: "all" }, { appCalls: false });
    const bury = (length: number) =>
      Promise.all(Array.from({ length }, () => runtime.call({ name: "look" }, { tenantId: "acme" })));
    await runtime.call({ name: "refund" }, { tenantId: "acme", userId: "ann" });
    await bury(300);
    await Promise.all(Array.from({ length: 2000 }, () => runtime.call({ name: "refund" }, { tenantId: "acme" })));
    expect((await acme.get("/v1/calls?userId=ann")).body).toEqual({
      calls: [expect.objectContaining({ userId: "ann" })],
    });
  });

  test.each([
    ["/v1/calls?userID=ann", "Did you mean userId?"],
    ["/v1/approvals?session=s", "Did you mean sessionId?"],
    ["/v1/calls?tenantId=other", "comes from the API key"],
    ["/v1/calls?userId=ann&userId=bob", "twice"],
    ["/v1/calls?userId=", "userId must be"],
    ["/v1/events?limit=1", "no parameter"],
    ["/v1/calls/tc_1?userId=ann", "no parameter"],
  ])("%s is refused", async (path, why) => {
    const { body } = await (await sampleApi()).acme.get(path);
    expect(body.error).toEqual({ code: "invalid_argument", message: expect.stringContaining(why) });
  });

  test("doesn't let a decision go through that it was meant to narrow", async () => {
    const { acme } = await sampleApi();
    const { id } = await make(acme, "refund", "a");
    expect((await acme.post(`/v1/calls/${id}/approve?userId=bob`)).status).toBe(400);
    expect(await listed(acme, "/v1/approvals")).toEqual(["a"]);
  });
});

test("a server under requireTenant resumes calls, works on runs and reports nothing", async () => {
  const { acme, runtime, errors } = await sampleApi({ store: toolLog().store, requireTenant: true });
  const live = await acme.stream("/v1/events");
  const { id } = await make(acme, "refund", "a");
  await runtime.approvals.approve(id, { tenantId: "acme" });
  expect((await live.upTo("tool_result")).at(-1)).toMatchObject({ id, status: "ok" });
  const path = `/v1/runs/${(await acme.post("/v1/runs", turns([["refund", {}]]))).body.id}`;
  await acme.until(path, "waiting");
  await acme.post(`${path}/approve`);
  await acme.until(path, "done");
  await eventually(async () => expect((await acme.get("/v1/calls")).body.calls).toHaveLength(2));
  expect(errors).toEqual([]);
});

test("the keys' own methods narrow by what they are given, and refuse the rest", async () => {
  const { api } = await sampleApi();
  const { id } = await api.keys.create({ tenantId: "other", userId: "ann" });
  expect(await api.keys.list({ tenantId: "other" })).toMatchObject([{ id }]);
  expect(await api.keys.list({ userId: "bob" })).toEqual([]);
  await expect(api.keys.revoke(id, { tenantId: "acme" })).rejects.toMatchObject({ code: "not_found" });
  await expect(api.keys.list({ tenant: "acme" } as never)).rejects.toThrow("tenantId");
  await expect(api.keys.list({ tenantId: undefined } as never)).rejects.toThrow("undefined");
  await expect(api.close({ grace: 0 } as never)).rejects.toThrow("graceMs");
});

test("the CLI narrows by user and session", async () => {
  const { store } = toolLog();
  const app = open({ tools, store });
  const park = (userId: string, sessionId: string) =>
    app.call({ name: "refund", arguments: { tag: `${userId} ${sessionId}` } }, { userId, sessionId });
  const [{ id }] = await Promise.all([park("ann", "s"), park("ann", "t"), park("bob", "t")]);
  const run = (...args: string[]) => toolbay([...args, "--store", store, "--json"]);
  expect(tagsOf(JSON.parse((await run("approvals", "list", "--user", "ann")).stdout))).toEqual(["ann s", "ann t"]);
  expect(tagsOf(JSON.parse((await run("calls", "--session", "t")).stdout))).toEqual(["ann t", "bob t"]);
  expect(JSON.parse((await run("approvals", "approve", id, "--user", "bob")).stdout).error.code).toBe("not_found");
  expect((await run("calls", "--user", "ann", "--user", "bob")).code).toBe(2);
  expect(await app.approvals.list()).toHaveLength(3);
});
