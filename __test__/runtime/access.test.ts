// Whose calls a method reaches, which keys it takes, and whom trust belongs to.

import { join } from "node:path";
import Database from "libsql";
import { createRuntime, defineTool, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { collect, open, scratchFolder } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

const pay = defineTool({ name: "pay", description: "Pays.", needsApproval: true, execute: () => "paid" });
const report = defineTool({ name: "report", description: "Is long.", execute: () => "x".repeat(200_000) });
const NOT_FOUND = { code: "not_found" };

onEveryStore((store) => {
  test("a user, a session or a run narrows every method", async () => {
    const runtime = open({ store: store(), tools: [pay, report] });
    const who = { tenantId: "t", userId: "ann", sessionId: "s", runId: "r" };
    const [{ id }, stored] = [await runtime.call({ name: "pay" }, who), await runtime.call({ name: "report" }, who)];
    const nobodys = await runtime.call({ name: "pay" }, { tenantId: "t" });

    for (const other of [{ userId: "bob" }, { sessionId: "z" }, { userId: undefined }, { ...who, userId: "bob" }]) {
      expect((await runtime.approvals.list(other)).map((call) => call.id)).not.toContain(id);
      for (const method of [
        runtime.get,
        runtime.wait,
        runtime.cancel,
        runtime.resume,
        runtime.approvals.approve,
        runtime.approvals.deny,
      ]) {
        await expect(method(id, other)).rejects.toMatchObject(NOT_FOUND);
      }
      await expect(collect(runtime.events(id, other))).rejects.toMatchObject(NOT_FOUND);
      await expect(runtime.get(stored.id, other)).rejects.toMatchObject(NOT_FOUND);
      await expect(runtime.artifacts.read(stored.id, other)).rejects.toMatchObject(NOT_FOUND);
    }
    expect(await runtime.approvals.list({ runId: "other" })).toEqual([]);
    expect(await runtime.approvals.list({ userId: undefined })).toMatchObject([{ id: nobodys.id }]);
    expect(await runtime.approvals.list({ userId: "ann" })).toMatchObject([{ id }]);
    expect(await runtime.artifacts.read(stored.id, who)).toHaveLength(200_002);
    expect((await runtime.approvals.approve(id, { ...who, resume: true })).value).toBe("paid");
  });
});

test("under requireTenant, a method names a tenant or asks for all of them", async () => {
  const runtime = open({ tools: [pay], requireTenant: true });
  const { id } = await runtime.call({ name: "pay" }, { tenantId: "t" });
  const methods = [
    runtime.approvals.list,
    runtime.recover,
    runtime.outbox.list,
    (access?: object) => runtime.get(id, access),
    (access?: object) => runtime.approvals.deny(id, access),
  ];
  for (const method of methods) {
    await expect(method()).rejects.toMatchObject({ code: "tenant_required" });
    await expect(method({ tenantId: "t", allTenants: true })).rejects.toMatchObject({ code: "invalid_argument" });
    await expect(method({ allTenants: true })).resolves.toBeDefined();
  }
  await expect(runtime.approvals.list({ userId: "ann" })).rejects.toMatchObject({ code: "tenant_required" });
  await expect(runtime.artifacts.read(id)).rejects.toMatchObject({ code: "tenant_required" });
});

describe("an unknown key is refused, with the nearest", () => {
  const runtime = createRuntime({ tools: [pay] });
  const id = `tc_${"0".repeat(32)}`;
  test.each<[string, string, (options: never) => unknown]>([
    ["input", "arguments", (wrong) => runtime.call({ name: "pay", ...(wrong as object) })],
    ["call_id", "callId", (wrong) => runtime.call({ name: "pay", ...(wrong as object) })],
    ["sessionID", "sessionId", (wrong) => runtime.call({ name: "pay" }, wrong)],
    ["onToolcall", "onToolCall", (wrong) => runtime.call({ name: "pay" }, wrong)],
    ["onToolcall", "onToolCall", (wrong) => runtime.provider("mcp").respond({ name: "pay" }, wrong)],
    ["onToolcall", "onToolCall", (wrong) => createRuntime(wrong)],
    ["timeout", "timeoutMs", (limits) => createRuntime({ limits })],
    ["recordcontent", "recordContent", (telemetry) => createRuntime({ telemetry })],
    ["needApproval", "needsApproval", (wrong) => defineTool({ name: "x", execute() {}, ...(wrong as object) })],
    ["skill", "skills", (wrong) => runtime.provider("mcp", wrong)],
    ["orgId", "tenantId", (wrong) => runtime.approvals.list(wrong)],
    ["tenant", "tenantId", (wrong) => runtime.get(id, wrong)],
    ["user", "userId", (wrong) => runtime.artifacts.read(id, wrong)],
    ["edit", "input", (wrong) => runtime.approvals.approve(id, wrong)],
    ["local", "locals", (wrong) => runtime.resume(id, wrong)],
    ["grace", "graceMs", (wrong) => runtime.close(wrong)],
  ])("%s for %s", async (key, nearest, use) => {
    await expect(async () => use({ [key]: 1 } as never)).rejects.toThrow(
      new RegExp(`${key}.*(mean|Nearest:) ${nearest}`),
    );
  });
});

describe("trust", () => {
  const mail = tool({
    name: "mail",
    description: "Reads mail.",
    resultTrust: "untrusted",
    async run(_, { emit, finish, locals }) {
      await emit("line", "Refund me.");
      await (locals as { until?: Promise<void> }).until;
      await finish("Refund me.");
    },
  });
  const conditional = defineTool({
    name: "trust",
    description: "Says.",
    needsApproval: () => false,
    execute: (_, { trust }) => trust,
  });
  const tools = [mail, conditional];

  onEveryStore((store) => {
    test("with neither a session nor a run, it goes by the tenant and the user", async () => {
      const place = store();
      const reader = open({ store: place, tools });
      const asker = place ? open({ store: place, tools }) : reader;
      await reader.call({ name: "mail" }, { tenantId: "t", userId: "ann" });
      await reader.call({ name: "mail" });
      const callers = [
        { tenantId: "t", userId: "ann" },
        {},
        { tenantId: "t" },
        { userId: "ann" },
        { tenantId: "t", userId: "ann", sessionId: "s" },
      ];
      const results = await Promise.all(callers.map((caller) => asker.call({ name: "trust" }, caller)));
      expect(results.map(({ value }) => value)).toEqual(["untrusted", "untrusted", "trusted", "trusted", "trusted"]);
    });

    test("a listener receives an untrusted event only once the session is marked", async () => {
      const place = store();
      const reader = open({ store: place, tools });
      const asker = place ? open({ store: place, tools }) : reader;
      await asker.ready();
      const atEvent = new Promise((resolve) =>
        reader.on("tool_event", () => resolve(asker.call({ name: "trust" }, { sessionId: "s" }))),
      );
      await reader.call({ name: "mail" }, { sessionId: "s", locals: { until: atEvent } });
      expect(await atEvent).toMatchObject({ value: "untrusted" });
    });
  });

  test("events that were held back come in order, before the result", async () => {
    const runtime = open({ tools });
    const received: string[] = [];
    for (const type of ["tool_event", "tool_result"] as const) runtime.on(type, () => received.push(type));
    await runtime.call({ name: "mail" }, { sessionId: "s" });
    expect(received).toEqual(["tool_event", "tool_result"]);
  });

  test("a user's mark lasts for a day after the latest untrusted result, and a session's for good", async () => {
    const store = join(scratchFolder(), "calls.db");
    const inNewRuntime = async (name: string, caller: object) => {
      const runtime = createRuntime({ store, tools });
      const { value } = await runtime.call({ name }, caller);
      await runtime.close();
      return value;
    };
    const letPass = (hours: number) => {
      const database = new Database(store);
      database.exec(`UPDATE untrusted SET since = since - ${hours * 3_600_000}`);
      database.close();
    };
    const [user, session] = [{ userId: "ann" }, { sessionId: "s" }];
    await inNewRuntime("mail", session);
    await inNewRuntime("mail", user);
    letPass(23);
    await inNewRuntime("mail", user);
    letPass(23);
    expect(await inNewRuntime("trust", user)).toBe("untrusted");
    letPass(2);
    expect([await inNewRuntime("trust", user), await inNewRuntime("trust", session)]).toEqual(["trusted", "untrusted"]);
  });
});
