// What processes that share a store see of each other: calls, decisions, events, trust and tenants.

import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { approved, onEachStore, type ProcessOptions, refund } from "../support/processes.js";

onEachStore((newShared) => {
  async function twoProcesses(first: ProcessOptions = {}, second: ProcessOptions = {}) {
    const shared = newShared();
    const [one, other] = await Promise.all([shared.spawn(first), shared.spawn(second)]);
    return { shared, one, other };
  }

  describe("another process", () => {
    test("decides without the tools, and can't spend the approval", async () => {
      const { shared, one, other } = await twoProcesses({}, { toolless: true });
      const { id } = await one.call(refund({ cents: "500" }), { tenantId: "acme", userId: "u" });
      expect((await one.call(refund({ cents: "lots" }))).error?.code).toBe("invalid_input");
      expect(await other.list()).toMatchObject([
        {
          id,
          name: "refund",
          input: { cents: 500 },
          annotations: {},
          trust: "trusted",
          tenantId: "acme",
          userId: "u",
          heldFor: [{ gate: "tool" }],
        },
      ]);

      const before = Date.now();
      await other.approve(id, { by: "operator" });
      await expect(other.resume(id)).rejects.toMatchObject({ code: "unknown_tool" });
      const result = await (await shared.spawn()).resume(id);
      expect(result).toMatchObject({
        value: { cents: 500, tenantId: "acme", userId: "u" },
        repairs: [{ path: "cents" }],
        decision: { by: "operator", edited: false },
      });
      expect(result.decision?.at).toBeGreaterThanOrEqual(before);
    });

    test("denies for good, and the reason reaches the model", async () => {
      const { shared, one, other } = await twoProcesses();
      const { id } = await one.call(refund());
      const waited = one.wait(id);
      await other.deny(id, { by: "operator", reason: "Paid already." });
      expect(await waited).toMatchObject({ status: "denied", content: expect.stringContaining("Paid already.") });
      await expect(one.approve(id)).rejects.toMatchObject({ code: "already_decided" });
      expect((await one.resume(id)).status).toBe("denied");
      expect(shared.starts()).toEqual([]);
    });

    test("is seen by wait and events", async () => {
      const { one, other } = await twoProcesses();
      const { id } = await one.call(refund());
      const watching = Promise.all([one.wait(id), one.events(id)]);
      const result = await other.approve(id, { resume: true });
      const [waited, events] = await watching;
      expect(waited).toEqual(result);
      expect(events).toMatchObject([
        { seq: 0, type: "tool_call" },
        { seq: 1, type: "tool_awaiting_approval" },
        { seq: 2, type: "tool_event", kind: "paying", data: { cents: 500 } },
        { seq: 3, type: "tool_result", status: "ok" },
      ]);
      expect(await other.events(id)).toEqual(events);
    });

    test("cancels a call that waits, and one that runs", async () => {
      const { shared, one, other } = await twoProcesses();
      const waiting = await approved(one);
      await other.cancel(waiting);
      expect((await one.resume(waiting)).status).toBe("cancelled");

      const running = await approved(one, { until: shared.releaseFile });
      const outcome = one.resume(running);
      await shared.started(running);
      await other.cancel(running);
      expect((await outcome).status).toBe("cancelled");
      expect((await other.wait(running)).status).toBe("cancelled");
      expect(shared.starts()).toEqual([running]);
    });

    test("gets a background tool's partial result, then its last", async () => {
      const { shared, one, other } = await twoProcesses();
      const { id } = await one.call({ name: "export", arguments: { until: shared.releaseFile } });
      const partial = await one.approve(id, { resume: true });
      expect(partial).toMatchObject({ status: "running", value: { rows: 1 } });
      expect(await other.resume(id)).toEqual(partial);
      shared.release();
      expect(await other.wait(id)).toMatchObject({ status: "ok", value: { rows: 2 } });
    });

    test("holds a call to the expiry that it was parked with", async () => {
      const { one, other } = await twoProcesses({ limits: { approvalMs: 50 } });
      const { id } = await one.call(refund());
      expect((await other.wait(id)).status).toBe("denied");
      expect(await other.list()).toEqual([]);
      await expect(other.approve(id)).rejects.toMatchObject({ code: "already_decided" });
    });
  });

  describe("what runs is what was shown", () => {
    test("an edit runs in place of the model's arguments, and a bad one decides nothing", async () => {
      const { one, other } = await twoProcesses();
      const { id } = await one.call(refund());
      await expect(other.approve(id, { input: { cents: "5" } })).rejects.toMatchObject({ code: "invalid_input" });
      await other.approve(id, { input: { cents: 5 } });
      expect(await one.resume(id)).toMatchObject({ value: { cents: 5 }, decision: { edited: true } });
    });

    test("an edit made without the tool is validated before it runs, and a bad one is taken back", async () => {
      const { shared, one, other } = await twoProcesses({}, { toolless: true });
      const { id } = await one.call(refund());
      await expect(other.approve(id, { input: '{"cents": 5' })).rejects.toMatchObject({ code: "invalid_input" });
      await expect(other.approve(id, { input: "null" })).rejects.toMatchObject({ code: "invalid_input" });
      await other.approve(id, { input: { cents: 2_000_000 } });
      expect((await one.resume(id)).status).toBe("pending");
      expect(shared.starts()).toEqual([]);
      expect((await other.list()).map((call) => [call.id, call.editedInput, call.editRefusal])).toEqual([
        [id, undefined, expect.stringContaining("cents")],
      ]);
      await other.approve(id);
      expect(await one.resume(id)).toMatchObject({ value: { cents: 500 }, decision: { edited: false } });
    });

    test("arguments that a changed schema refuses don't run", async () => {
      const { shared, one, other } = await twoProcesses({}, { maxCents: 100 });
      const id = await approved(one);
      const refused = await other.resume(id);
      expect(refused.error?.code).toBe("invalid_input");
      expect(await one.resume(id)).toEqual(refused);
      expect(shared.starts()).toEqual([]);
    });
  });

  test("a repeated call joins the original across restarts", async () => {
    const shared = newShared();
    const session = { tenantId: "acme", sessionId: "s" };
    const afterRestart = async (callId: string, options = session) => {
      const child = await shared.spawn();
      return child.call(refund({}, callId), options).finally(child.kill);
    };
    const { id } = await afterRestart("call_1");
    expect(await afterRestart("call_2")).toMatchObject({ id, callId: "call_2", status: "pending" });
    await (await shared.spawn()).approve(id);
    expect((await afterRestart("call_1", { ...session, tenantId: "globex" })).id).not.toBe(id);

    const result = await afterRestart("call_1");
    expect(result).toMatchObject({ id, status: "ok" });
    expect(await afterRestart("call_2")).toEqual({ ...result, callId: "call_2" });
    expect((await afterRestart("call_3")).status).toBe("pending");
    expect(shared.starts()).toEqual([id]);
  });

  describe("session trust", () => {
    test.each(["whole", "partial", "error"])("is on disk before a result is handed over: %s", async (how) => {
      const { one, other } = await twoProcesses();
      const session = { tenantId: "acme", sessionId: "s" };
      const trustOf = async (options: object) => (await other.call({ name: "trust" }, options)).value;
      expect(await trustOf(session)).toBe("trusted");
      await expect(one.lastCall({ name: "browse", arguments: { how } }, session)).rejects.toThrow("SIGKILL");

      expect(await trustOf(session)).toBe("untrusted");
      expect(await trustOf({ ...session, sessionId: "t" })).toBe("trusted");
      expect(await trustOf({ ...session, tenantId: "globex" })).toBe("trusted");
      await other.call(refund(), session);
      expect(await other.list()).toMatchObject([{ trust: "untrusted" }]);
    });

    test("flows through read_result into the run that reads", async () => {
      const { shared, one, other } = await twoProcesses();
      const { id } = await one.call({ name: "browse", arguments: { how: "large" } });
      await one.kill();
      const page = await other.call({ name: "read_result", arguments: { id } }, { runId: "r" });
      expect(page).toMatchObject({ status: "ok", trust: "untrusted" });
      await other.kill();
      expect((await (await shared.spawn()).call({ name: "trust" }, { runId: "r" })).value).toBe("untrusted");
    });

    test("reaches a call that was parked before the session read anything", async () => {
      const { one, other } = await twoProcesses();
      const id = await approved(one, {}, { sessionId: "s" });
      await other.call({ name: "browse" }, { sessionId: "s" });
      expect((await one.resume(id)).value).toMatchObject({ trust: "untrusted" });
    });
  });

  test("a tenant can't tell that another's calls and artifacts exist", async () => {
    const { shared, one, other } = await twoProcesses();
    const [acme, globex] = [{ tenantId: "acme" }, { tenantId: "globex" }];
    const { id } = await one.call(refund(), acme);
    const large = await one.call({ name: "browse", arguments: { how: "large" } }, acme);
    const url = large.artifact?.url ?? "";

    expect(await other.list(globex)).toEqual([]);
    for (const attempt of [
      () => other.get(id, globex),
      () => other.wait(id, globex),
      () => other.events(id, globex),
      () => other.cancel(id, globex),
      () => other.approve(id, globex),
      () => other.approve(id, { ...globex, input: { cents: 1 } }),
      () => other.deny(id, globex),
      () => other.resume(id, globex),
      () => other.resolve(id, { status: "cancelled" }, globex),
      () => other.readArtifact(url, globex),
    ]) {
      await expect(attempt()).rejects.toMatchObject({ code: "not_found" });
    }
    expect((await other.call({ name: "read_result", arguments: { id: large.id } }, globex)).status).toBe("error");

    expect(await other.readArtifact(url, acme)).toBe(large.artifact?.bytes);
    expect((await other.approve(id, { ...acme, resume: true })).value).toMatchObject(acme);
    expect(shared.starts()).toEqual([id]);
  });

  test('journal: "all" records ungated and refused calls too', async () => {
    const { one, other } = await twoProcesses({ journal: "all" });
    for (const request of [{ name: "ping" }, { name: "nothing" }, refund({ cents: "lots" })]) {
      const result = await one.call(request);
      expect(await other.get(result.id)).toEqual(result);
    }
    await expect(one.get((await other.call({ name: "ping" })).id)).rejects.toMatchObject({ code: "not_found" });
  });

  test("old records and artifacts are pruned, but not open calls, unknown ones or trust", async () => {
    const { shared, one, other } = await twoProcesses(
      { results: { keepMs: 1 } },
      { dieAt: "effect", limits: { leaseMs: 1500 } },
    );
    const done = (await one.resume(await approved(one))).id;
    const [pending, ready, lost] = [(await one.call(refund())).id, await approved(one), await approved(one)];
    await expect(other.resume(lost)).rejects.toThrow("SIGKILL");
    const large = await one.call({ name: "browse", arguments: { how: "large" } }, { sessionId: "s" });
    await one.kill();
    await sleep(10);

    const later = await shared.spawn({ limits: { keepRecordsMs: 1 } });
    await later.wait(lost);
    await later.ready();
    const codeOf = (id: string) => later.get(id).catch(({ code }) => code);
    await expect.poll(() => codeOf(done), { timeout: 30_000 }).toBe("not_found");
    await expect.poll(() => readdirSync(shared.artifacts), { timeout: 30_000 }).toEqual([]);
    expect(large.artifact).toBeDefined();
    expect(await Promise.all([pending, ready, lost].map(codeOf))).toMatchObject([
      { status: "pending" },
      { status: "pending" },
      { status: "unknown" },
    ]);
    expect((await later.call({ name: "trust" }, { sessionId: "s" })).value).toBe("untrusted");
  });
});
