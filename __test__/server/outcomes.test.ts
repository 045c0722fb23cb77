// What a repeat with the same Idempotency-Key is told, after its client has given up or the call has moved on.
import { defineTool } from "toolbay";
import { expect, test } from "vitest";
import { client, eventually, handle, SAMPLE_TOOLS, sampleApi, start, toolLog, turns } from "../support/api.js";
import { latch, open } from "../support/runtime.js";

const KEY = { "idempotency-key": "one" };

test("a client that hangs up gets the tool's own outcome when it asks again", async () => {
  const { store, go, letGo, logged, lines } = toolLog();
  const server = await start(["serve", SAMPLE_TOOLS, "--store", store]);
  const [api, leave] = [client(server.key, server.url), new AbortController()];
  const call = { name: "look", arguments: { tag: "a", until: go } };
  const left = api.post("/v1/calls", call, KEY, { signal: leave.signal }).catch(() => "left");
  // This one has no key, so its abort shows that the server has seen them both go.
  const other = { name: "look", arguments: { tag: "b", until: go } };
  const witness = api.post("/v1/calls", other, {}, { signal: leave.signal }).catch(() => "left");
  await Promise.all([logged("start a"), logged("start b")]);
  leave.abort();
  expect(await Promise.all([left, witness])).toEqual(["left", "left"]);
  await logged("abort b");
  letGo();
  const again = await api.post("/v1/calls", call, KEY);
  expect([again.body.status, again.headers.get("idempotent-replayed")]).toEqual(["ok", "true"]);
  expect(lines().filter((line) => line.endsWith(" a"))).toEqual(["start a"]);
});

test("a client that leaves while onApproval thinks doesn't cancel the call", async () => {
  const [asked, answer, leave] = [latch(), latch<boolean>(), new AbortController()];
  const pay = defineTool({ name: "pay", needsApproval: true, execute: () => "paid" });
  const onApproval = () => {
    asked.release();
    return answer;
  };
  const { acme } = await handle(open({ tools: [pay], onApproval }));
  const first = acme.post("/v1/calls", { name: "pay" }, KEY, { signal: leave.signal });
  await asked;
  await new Promise(setImmediate);
  leave.abort();
  answer.release(true);
  await first;
  expect((await acme.post("/v1/calls", { name: "pay" }, KEY)).body).toMatchObject({ status: "ok", value: "paid" });
});

test("an answer of pending or running gives way to the call's outcome", async () => {
  const [{ go, letGo, starts }, { acme }] = [toolLog(), await sampleApi()];
  const requests = [
    () => acme.post("/v1/calls", { name: "later", arguments: { tag: "a", until: go } }, KEY),
    () =>
      acme.post("/v1/calls", { name: "refund", arguments: { tag: "b" }, callId: "c" }, { "idempotency-key": "two" }),
  ];
  const ask = async () => (await Promise.all(requests.map((request) => request()))).map(({ body }) => body);
  const first = await ask();
  expect(first).toMatchObject([{ status: "running" }, { status: "pending" }]);
  expect(await ask()).toEqual(first);
  await acme.post(`/v1/calls/${first[1].id}/approve`);
  letGo();
  const ended = first.map(({ id }) => ({ id, status: "ok" }));
  await eventually(async () => expect(await ask()).toMatchObject(ended));
  expect([(await ask())[1].callId, starts()]).toEqual(["c", ["a", "b"]]);
});

test("a run and a decision go on though their client has left", async () => {
  const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
  const gone = { signal: AbortSignal.abort() };
  const body = turns([["refund", { tag: "a", ms: 20 }]]);
  await acme.post("/v1/runs", body, KEY, gone);
  const path = `/v1/runs/${(await acme.post("/v1/runs", body, KEY)).body.id}`;
  await acme.until(path, "waiting");
  await acme.post(`${path}/approve`, {}, { "idempotency-key": "two" }, gone);
  expect([(await acme.until(path, "done")).calls, starts()]).toMatchObject([[{ status: "ok" }], ["a"]]);
});
