// What an approver sees over HTTP and in the CLI, and what the call then runs with.
import { defineTool, type RuntimeOptions } from "toolbay";
import { Agent } from "toolbay/agent";
import { expect, test } from "vitest";
import { model } from "../fixtures/server-tools.mjs";
import { handle, toolLog, turns } from "../support/api.js";
import { open, toolbay } from "../support/runtime.js";

const pay = defineTool({
  name: "pay",
  input: { type: "object", properties: { cents: { type: "integer" } } },
  needsApproval: true,
  execute: (_, { locals }) => ({ ...locals }),
});
const onToolCall: RuntimeOptions["onToolCall"] = ({ input }) =>
  (input as { cents: number }).cents > 100
    ? { action: "deny", reason: "Too much." }
    : { action: "defer", reason: "A new payee." };

test("a waiting call shows its gates and its run", async () => {
  const { store } = toolLog();
  const { acme } = await handle(new Agent({ model, runtime: open({ tools: [pay], onToolCall, store }) }));
  const live = await acme.stream("/v1/events");
  const { id: runId } = (await acme.post("/v1/runs", turns([["pay", { cents: 5 }]]))).body;
  const { waiting } = await acme.until(`/v1/runs/${runId}`, "waiting");
  const [made, parked] = await live.upTo("tool_awaiting_approval");
  const heldFor = expect.arrayContaining([{ gate: "tool" }, { gate: "hook", reason: "A new payee." }]);
  const cli = async (...args: string[]) => (await toolbay(["approvals", ...args, "--store", store])).stdout;
  const lists = [
    waiting,
    [parked],
    (await acme.get("/v1/approvals")).body.approvals,
    JSON.parse(await cli("list", "--json")),
  ];
  for (const list of lists) expect(list).toMatchObject([{ runId, heldFor }]);
  expect(made.runId).toBe(runId);
  expect(await cli("show", parked.id)).toMatch(/Held for .*hook: "A new payee."/);
});

test("an edit that onToolCall denies is refused, and the call still waits", async () => {
  const { acme, errors } = await handle(open({ tools: [pay], onToolCall }));
  const { id } = (await acme.post("/v1/calls", { name: "pay", arguments: { cents: 5 } })).body;
  expect(await acme.post(`/v1/calls/${id}/approve`, { input: { cents: 500 } })).toMatchObject({
    status: 422,
    body: { error: { code: "denied", message: expect.stringContaining("Too much.") } },
  });
  expect([(await acme.get("/v1/approvals")).body.total, errors]).toEqual([1, []]);
});

test("a call that the server or a run resumes has the runtime's locals", async () => {
  const runtime = open({ tools: [pay], locals: ({ tenantId, userId }) => ({ whose: `${tenantId}/${userId}` }) });
  const ann = await (await handle(new Agent({ model, runtime }))).as({ userId: "ann" });
  const call = `/v1/calls/${(await ann.post("/v1/calls", { name: "pay" })).body.id}`;
  const run = `/v1/runs/${(await ann.post("/v1/runs", turns([["pay", {}]]))).body.id}`;
  await ann.until(run, "waiting");
  for (const path of [call, run]) await ann.post(`${path}/approve`);
  expect((await ann.until(call, "ok")).value).toEqual({ whose: "acme/ann" });
  expect((await ann.until(run, "done")).text).toContain("acme/ann");
});

test("a yes that names no call doesn't go to the next one, whoever decided the first", async () => {
  const { as } = await handle(new Agent({ model, runtime: open({ tools: [pay] }) }));
  const [ann, bob] = [await as({ name: "ann" }), await as({ name: "bob" })];
  const body = turns([["pay", { cents: 1 }]], [["pay", { cents: 900 }]]);
  const path = `/v1/runs/${(await ann.post("/v1/runs", body)).body.id}`;
  await bob.until(path, "waiting");
  await ann.post(`${path}/approve`);
  const { waiting } = await ann.until(path, "waiting");
  expect(waiting).toMatchObject([{ input: { cents: 900 } }]);
  for (const approver of [ann, bob]) {
    expect((await approver.post(`${path}/approve`)).body.error.message).toContain("Name it as callId");
  }
  expect((await ann.post(`${path}/approve`, { callId: waiting[0].id })).status).toBe(200);
});
