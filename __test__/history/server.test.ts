// Looking calls up over HTTP and from the CLI.
import { expect, test } from "vitest";
import { tools } from "../fixtures/server-tools.mjs";
import { type Client, eventually, type Json, sampleApi, toolLog } from "../support/api.js";
import { open, toolbay } from "../support/runtime.js";

const make = async (who: Client, name: string, tag: string) =>
  (await who.post("/v1/calls", { name, arguments: { tag } })).body;
const tagsOf = (calls: Json[]) => calls.map(({ input }) => input.tag);

/** The tags of each page. */
async function pages(who: Client, path: string, cursor = ""): Promise<string[][]> {
  const { body } = await who.get(path + cursor);
  const later = body.cursor ? await pages(who, path, `&cursor=${body.cursor}`) : [];
  return [tagsOf(body.calls ?? body.approvals), ...later];
}

test.each([{}, { journal: "all" }] as const)("stored calls and others page as one list, with %j", async (options) => {
  const { as, acme } = await sampleApi({ store: toolLog().store, ...options });
  const [own, stranger] = [await as({ scopes: ["call"] }), await as({ tenantId: "other" })];
  for (const tag of ["Ä1", "Ä2", "b3"]) {
    for (const name of ["look", "refund"]) await make(own, name, `${name} ${tag}`);
    await make(stranger, "look", `stranger's ${tag}`);
  }
  await make(acme, "refund", "admin's");
  await make(acme, "look", "admin's");
  const all = (await pages(own, "/v1/calls?limit=200")).flat();
  expect(all).toHaveLength(6);
  expect(await pages(own, "/v1/calls?limit=2")).toEqual([all.slice(0, 2), all.slice(2, 4), all.slice(4)]);
  expect((await pages(own, "/v1/calls?limit=1&order=oldest")).flat()).toEqual(all.toReversed());
  expect((await pages(acme, "/v1/calls?limit=3")).flat().sort()).toEqual([...all, "admin's", "admin's"].sort());
  for (const who of [own, acme]) {
    expect(await pages(who, "/v1/calls?limit=1&text=ä&name=look")).toEqual([["look Ä2"], ["look Ä1"]]);
    expect(await pages(who, "/v1/calls?status=pending&text=B3&since=2020-01-01")).toEqual([["refund b3"]]);
    expect(await pages(who, "/v1/calls?until=2020-01-01T00:00Z")).toEqual([[]]);
  }
});

test.each([{}, { journal: "all" }] as const)("a call that was refused is listed once, with %j", async (options) => {
  const { as, acme } = await sampleApi({ store: toolLog().store, ...options });
  const own = await as({ scopes: ["call"] });
  const { id } = await make(own, "no_such_tool", "x");
  for (const who of [own, acme]) expect((await who.get("/v1/calls")).body.calls).toMatchObject([{ id }]);
});

test("the calls that wait are paged and counted under the same filters", async () => {
  const { acme, as } = await sampleApi({ store: toolLog().store });
  const { id } = await make(acme, "refund", "x0");
  for (const tag of ["x1", "y2", "x3"]) await make(acme, "refund", tag);
  await make(await as({ tenantId: "other" }), "refund", "x4");
  await acme.post(`/v1/calls/${id}/deny`, { reason: "No." });
  expect(await pages(acme, "/v1/approvals?limit=2")).toEqual([["x1", "y2"], ["x3"]]);
  expect((await acme.get("/v1/approvals?limit=1")).body.total).toBe(3);
  expect((await acme.get("/v1/approvals?limit=1&text=X&order=newest")).body).toMatchObject({
    approvals: [{ input: { tag: "x3" } }],
    total: 2,
  });
  expect((await acme.get("/v1/calls?decided=true")).body.calls).toMatchObject([{ id, decision: { reason: "No." } }]);
});

test("a key that only calls finds the calls of its own script, and of no other", async () => {
  const { as } = await sampleApi({ store: toolLog().store, scripts: true });
  const [own, other] = [await as({ scopes: ["call"] }), await as({ scopes: ["call"] })];
  const code = 'await tools.look({ tag: "a" }); await tools.refund({ tag: "b" });';
  const { id } = (await own.post("/v1/calls", { name: "run_script", arguments: { code } })).body;
  expect(await pages(own, `/v1/calls?parentId=${id}`)).toEqual([["b", "a"]]);
  expect(await pages(other, `/v1/calls?parentId=${id}`)).toEqual([[]]);
});

test("such a key also lists the calls that its script parks later", async () => {
  const { as, acme } = await sampleApi({ store: toolLog().store, scripts: true });
  const own = await as({ scopes: ["call"] });
  const code = 'await tools.refund({ tag: "a" }); await tools.refund({ tag: "b" });';
  const { waitingFor } = (await own.post("/v1/calls", { name: "run_script", arguments: { code } })).body;
  await acme.post(`/v1/calls/${waitingFor[0]}/approve`);
  await eventually(async () => expect(await pages(own, "/v1/calls?name=refund")).toEqual([["b", "a"]]));
});

test.each([
  ["/v1/calls?status=done", "status must be one of"],
  ["/v1/calls?since=2026-02-30", "since must be"],
  ["/v1/calls?until=2026-01-01T10:00", "until must be"],
  ["/v1/approvals?cursor=x", "earlier page"],
  ["/v1/approvals?text=", "text must be"],
  ["/v1/calls?keyId=k", "no parameter"],
  ["/v1/events?name=look", "no parameter"],
])("%s is refused", async (path, why) => {
  const { status, body } = await (await sampleApi()).acme.get(path);
  expect([status, body.error.message]).toEqual([400, expect.stringContaining(why)]);
});

test("the CLI searches the history, and exports it as JSON lines", async () => {
  const { store } = toolLog();
  const app = open({ tools, store });
  const park = async (tag: string) => (await app.call({ name: "refund", arguments: { tag } })).id;
  await app.approvals.approve(await park("one\n\u202e"), { by: "ann", input: { tag: "edited" } });
  await app.approvals.deny(await park("two"), { by: "bob", reason: "Too much." });
  await Promise.all(Array.from({ length: 1000 }, (_, number) => park(`bulk ${number}`)));
  const run = (...args: string[]) => toolbay([...args, "--store", store]);
  const [exported, decided, waiting, bad] = await Promise.all([
    run("calls", "--jsonl", "--order", "oldest"),
    run("calls", "--decided", "--since", "2020-01-01"),
    run("approvals", "list", "--text", "BULK 999", "--json"),
    run("calls", "--since", "yesterday"),
  ]);
  const lines = exported.stdout.trimEnd().split("\n");
  expect(lines.map((line) => JSON.parse(line))).toEqual((await app.calls.list({ order: "oldest", limit: 2000 })).calls);
  expect(lines).toHaveLength(1002);
  expect(decided.stdout).toMatch(/ann .*"edited"\} \(was \{"tag":"one.*\n.*bob .*Too much/);
  expect([tagsOf(JSON.parse(waiting.stdout)), bad.code]).toEqual([["bulk 999"], 2]);
});
