import { join } from "node:path";
import { tool } from "toolbay";
import { Agent } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, test } from "vitest";
import { eventually, handle, type Json } from "../support/api.js";
import { REFUND_ALL, REFUND_ONE, runScript, shop } from "../support/orders.js";
import { root, scratchFolder, toolbay } from "../support/runtime.js";
import { writeProject } from "../support/sandboxed.js";

const stored = (options = {}) => shop({ store: join(scratchFolder(), "calls.db"), ...options });
/** Calls made side by side may be recorded in either order. */
const byOrder = (calls: Json[]): Json[] => [...calls].sort((a, b) => a.input.order.localeCompare(b.input.order));

describe("a server", () => {
  test.each([{}, { "idempotency-key": "k" }])("continues a script as its calls are decided: %j", async (headers) => {
    const { runtime, ran } = stored();
    const { acme, errors } = await handle(runtime);
    const { body: script } = await acme.post("/v1/calls", runScript(REFUND_ALL), headers);
    const [a, b] = script.waitingFor;
    const listed = async () => (await acme.get("/v1/approvals")).body.approvals;
    expect(byOrder(await listed())).toMatchObject([a, b].map((id) => ({ id, parentId: script.id })));
    expect((await acme.post(`/v1/calls/${script.id}/approve`)).status).toBeGreaterThanOrEqual(400);

    await acme.post(`/v1/calls/${a}/approve`);
    await acme.post(`/v1/calls/${b}/deny`);
    await eventually(async () => expect(await listed()).toMatchObject([{ input: { order: "c" } }]));
    await acme.post(`/v1/calls/${(await listed())[0].id}/deny`);
    expect((await acme.until(`/v1/calls/${script.id}`, "ok")).value).toBe("refunded a,denied,denied");
    if ("idempotency-key" in headers) {
      expect((await acme.post("/v1/calls", runScript(REFUND_ALL), headers)).body.id).toBe(script.id);
    }
    expect([ran, errors]).toEqual([["list", "a"], []]);
  });

  test("continues a script whose calls expire", async () => {
    const { runtime } = stored({ limits: { approvalMs: 100 } });
    const { acme } = await handle(runtime);
    const { body } = await acme.post(
      "/v1/calls",
      runScript('return tools.refund({ order: "a" }).catch(() => "Late.")'),
    );
    expect((await acme.until(`/v1/calls/${body.id}`, "ok")).value).toBe("Late.");
  });

  test("continues a script once its unknown call is resolved", async () => {
    const pay = tool({
      name: "pay",
      run: (_input, { finish }) => finish({ status: "unknown", message: "No answer." }),
    });
    const { runtime } = stored({ tools: [pay] });
    const { acme } = await handle(runtime);
    const { body } = await acme.post("/v1/calls", runScript("return 1 + await tools.pay()"));
    expect(body.status).toBe("unknown");
    await runtime.resolve(body.waitingFor[0], { status: "ok", value: 7 });
    expect((await acme.until(`/v1/calls/${body.id}`, "ok")).value).toBe(8);
  });

  test("leaves a script that began under the app's own hook to the app", async () => {
    const { runtime, ran } = stored();
    const { acme } = await handle(runtime);
    const caller = { tenantId: "acme", onToolCall: () => undefined };
    const { id, waitingFor = [] } = await runtime.call(runScript(REFUND_ONE), caller);
    await acme.post(`/v1/calls/${waitingFor[0]}/approve`);
    await acme.until(`/v1/calls/${waitingFor[0]}`, "ok");
    expect((await runtime.resume(id)).status).toBe("pending");
    expect([(await runtime.resume(id, caller)).value, ran]).toEqual(["Sent: refunded a", ["list", "a"]]);
  });
});

describe("a queued run", () => {
  async function started() {
    const made = stored();
    const model = scriptedModel(({ results }) => results[0]?.content ?? { calls: [runScript(REFUND_ALL)] });
    const served = await handle(new Agent({ runtime: made.runtime, model }));
    const path = `/v1/runs/${(await served.acme.post("/v1/runs", { prompt: "Go." })).body.id}`;
    return { ...made, ...served, path, run: await served.acme.until(path, "waiting") };
  }

  test("waits for a script's calls, and lists them", async () => {
    const { acme, path, run, ran, errors, approveAll } = await started();
    const [script] = run.calls.filter(({ name }: Json) => name === "run_script");
    const waiting = byOrder(run.waiting);
    expect(waiting).toMatchObject(["a", "b"].map((order) => ({ input: { order }, parentId: script.id })));
    expect((await acme.post(`${path}/approve`, { callId: script.id })).status).toBeGreaterThanOrEqual(400);

    await acme.post(`${path}/approve`, { callId: waiting[0].id });
    await acme.post(`${path}/deny`, { callId: waiting[1].id });
    const third = { status: "waiting", waiting: [{ input: { order: "c" } }] };
    await eventually(async () => expect((await acme.get(path)).body).toMatchObject(third));
    await approveAll();
    const done = await acme.until(path, "done");
    expect(done.text).toBe("refunded a,denied,refunded c");
    expect(done.calls.map(({ status }: Json) => status).sort()).toEqual(["denied", "ok", "ok", "ok"]);
    const events = await (await acme.stream(`${path}/events`)).upTo("done");
    expect(events.filter(({ status }) => status === "waiting").length).toBeLessThanOrEqual(3);
    expect([ran, errors]).toEqual([["list", "a", "c"], []]);
  });

  test("cancels its script and the calls that wait", async () => {
    const { acme, path, ran, waiting } = await started();
    await acme.post(`${path}/cancel`);
    const { calls } = await acme.until(path, "cancelled");
    expect(calls.map(({ status }: Json) => status)).toEqual(["cancelled", "cancelled", "cancelled"]);
    expect([await waiting(), ran]).toEqual([[], ["list"]]);
  });
});

test("toolbay call --approve approves each call of a script", async () => {
  const source = `import { createRuntime, defineTool } from ${JSON.stringify(join(root, "dist/index.js"))};
    const next = defineTool({ name: "next", needsApproval: true, execute: () => 1 });
    export default createRuntime({ tools: [next], scripts: true });`;
  const module = join(writeProject(scratchFolder(), { "tools.mjs": source }), "tools.mjs");
  const args = [
    "call",
    module,
    "run_script",
    JSON.stringify({ code: "return await tools.next() + await tools.next()" }),
  ];
  expect(await toolbay(args)).toMatchObject({ code: 1, stderr: expect.stringContaining("Add --approve") });
  expect(await toolbay([...args, "--approve"])).toMatchObject({ code: 0, stdout: "2\n" });
}, 60_000);
