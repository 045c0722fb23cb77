import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { defineSkill, defineTool, type RuntimeOptions } from "toolbay";
import { createMcpHandler, type McpHttpOptions, serveMcp, serveMcpHttp } from "toolbay/mcp";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect, ERAS, type Era, idIn, statelessRequest } from "../support/mcp.js";
import { open } from "../support/runtime.js";

const YES = { action: "accept", content: { approve: true } };

function refundApp(options: RuntimeOptions = {}) {
  const runs: number[] = [];
  const refund = defineTool({
    name: "refund",
    input: {
      type: "object",
      properties: { cents: { type: "integer" }, note: { type: "string" } },
      required: ["cents"],
    },
    needsApproval: true,
    execute({ cents }, { userId }) {
      runs.push(cents);
      return `refunded ${cents} for ${userId ?? "nobody"}`;
    },
  });
  return { runs, runtime: open({ tools: [refund], ...options }) };
}

async function connected(
  era: Era,
  options: McpHttpOptions = {},
  client?: Parameters<typeof connect>[2],
  made = refundApp(),
) {
  const server = await serveMcpHttp(made.runtime, options);
  const peer = await connect(era, server.url, client);
  onTestFinished(() => peer.client.close().then(server.close));
  return { ...made, ...peer, url: server.url, refund: (cents: unknown = 5) => peer.call("refund", { cents }) };
}

describe.each(ERAS)("a client of the %s era", (era) => {
  test("is not asked unless the server opts in", async () => {
    const { refund, runs } = await connected(era, {}, { onElicit: () => YES });
    expect((await refund()).text).toContain("waiting for approval");
    expect(runs).toEqual([]);
  });

  test("gets the waiting answer if it can't be asked", async () => {
    const { refund } = await connected(era, { elicit: true });
    expect((await refund()).text).toContain("waiting for approval");
  });

  test("gets the result of a call that the app has run, once", async () => {
    const { refund, runtime, runs } = await connected(era);
    await runtime.approvals.approve(idIn(await refund()), { input: { cents: 3 }, resume: true });
    expect((await refund()).text).toMatch(/nothing more ran.*cents from 5 to 3.*\nrefunded 3 for nobody$/s);
    expect((await refund()).text).toContain("waiting for approval");
    expect(runs).toEqual([3]);
  });

  test("learns of a denial", async () => {
    const { refund, runtime } = await connected(era);
    await runtime.approvals.deny(idIn(await refund()), { reason: "Too late." });
    expect(await refund()).toMatchObject({ isError: true, text: expect.stringContaining("Too late.") });
  });

  test("runs an approved call once, however often and however it is repeated", async () => {
    const { refund, runtime, runs } = await connected(era);
    await runtime.approvals.approve(idIn(await refund()));
    expect((await refund(6)).text).toContain("waiting for approval");
    const answers = await Promise.all([refund(), refund("5"), refund(), refund()]);
    expect(answers.map(({ text }) => text)).toContain("refunded 5 for nobody");
    expect(runs).toEqual([5]);
  });

  test.each([
    [YES, "refunded 5 for u1", [5]],
    [{ action: "accept", content: { approve: false } }, "declined", []],
    [{ action: "decline" }, "declined", []],
    [{ action: "cancel" }, "waiting for approval", []],
    [{ action: "accept", content: {} }, "waiting for approval", []],
  ])("answers %j", async (answer, wording, ran) => {
    const asked: string[] = [];
    const onElicit = ({ message }: { message: string }) => {
      asked.push(message);
      return answer;
    };
    const { call, runs } = await connected(era, { elicit: true, userId: "u1" }, { onElicit });
    expect((await call("refund", { cents: "5", note: "\u202e" })).text).toContain(wording);
    expect(asked).toEqual(['Run refund with these arguments?\n{\n  "cents": 5,\n  "note": "\\u202e"\n}']);
    expect(runs).toEqual(ran);
  });

  test("is asked only about the calls that the app picks, and that can be shown", async () => {
    const elicit: McpHttpOptions["elicit"] = ({ input }) => (input as { cents: number }).cents < 100;
    const { refund, call, runs } = await connected(era, { elicit }, { onElicit: () => YES });
    await Promise.all([refund(99), refund(100), call("refund", { cents: 1, note: "x".repeat(20_000) })]);
    expect(runs).toEqual([99]);
  });

  test("calls as whoever the app says it is", async () => {
    const identify = ({ headers }: Request) =>
      headers.get("authorization") === "Bearer a" ? { tenantId: "acme", userId: "u2" } : undefined;
    const made = refundApp({ requireTenant: true, onApproval: () => true });
    const { refund, url } = await connected(era, { identify }, { headers: { authorization: "Bearer a" } }, made);
    expect((await refund()).text).toBe("refunded 5 for u2");
    const { status, headers } = await fetch(url, { method: "POST" });
    expect([status, headers.get("www-authenticate")]).toEqual([401, "Bearer"]);
  });

  test("is not flooded with progress", async () => {
    const { runtime, client, call } = await connected(era);
    runtime.tools.register(
      defineTool({
        name: "count",
        execute(_, { emit }) {
          for (let n = 0; n < 5000; n++) void emit("progress", n);
        },
      }),
    );
    await client.listTools();
    let reports = 0;
    await call("count", {}, { onprogress: () => void reports++ });
    expect(reports).toBeGreaterThan(0);
    expect(reports).toBeLessThan(2500);
  });

  test("is held to the active skills", async () => {
    const made = refundApp();
    made.runtime.tools.register(defineTool({ name: "greet", execute: () => "hello" }));
    made.runtime.skills.register(
      defineSkill({ name: "front", description: "Greets.", systemPrompt: "Be kind.", toolNames: ["greet"] }),
    );
    const { client, refund } = await connected(
      era,
      { skills: ["front"], sampling: true },
      { onSample: () => ({}) },
      made,
    );
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["greet", "read_result"]);
    expect(client.getInstructions()).toBe("Be kind.");
    await expect(refund()).rejects.toMatchObject({ code: -32602 });
  });

  test("sees a tool that was registered later", async () => {
    const { runtime, client, call } = await connected(era);
    runtime.tools.register(defineTool({ name: "late", execute: () => "here" }));
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("late");
    expect((await call("late")).text).toBe("here");
  });
});

test("a client that fails to ask its user gets the waiting answer", async () => {
  const onElicit = () => Promise.reject(new Error("No dialogue can be shown."));
  const { refund } = await connected("initialize", { elicit: true }, { onElicit });
  expect((await refund()).text).toContain("waiting for approval");
});

test("a client's model answers ctx.model only if the server opts in", async () => {
  const asked: object[] = [];
  const onSample = (params: object) => {
    asked.push(params);
    return { role: "assistant", model: "m", content: { type: "text", text: "Short." } };
  };
  const made = refundApp();
  made.runtime.tools.register(
    defineTool({
      name: "sum_up",
      execute: async (_, { model }) =>
        (await model({ system: "Sum up.", messages: [{ role: "user", content: "Long." }] })).text,
    }),
  );
  expect(await (await connected("initialize", {}, { onSample }, made)).call("sum_up")).toMatchObject({ isError: true });
  expect((await (await connected("initialize", { sampling: true }, { onSample }, made)).call("sum_up")).text).toBe(
    "Short.",
  );
  expect(asked).toMatchObject([{ systemPrompt: "Sum up.", messages: [{ role: "user", content: { text: "Long." } }] }]);
});

test("the app is told why it failed, and the client doesn't", async () => {
  const errors: Error[] = [];
  const { refund } = await connected("stateless", {
    identify: () => ({ tenantId: "" }),
    onError: (error) => errors.push(error),
  });
  await expect(refund()).rejects.toMatchObject({ code: -32603, message: expect.not.stringContaining("tenantId") });
  expect(errors).toMatchObject([{ message: expect.stringContaining("tenantId") }]);
});

describe("requestState", () => {
  function endpoint({ runtime } = refundApp(), options: McpHttpOptions = {}) {
    const identify = ({ headers }: Request) => ({ userId: headers.get("x-user") ?? "" });
    const handler = createMcpHandler(runtime, { elicit: true, identify, ...options });
    onTestFinished(handler.close);
    return async (cents: number, requestState?: string, user = "u1") => {
      const params = { name: "refund", arguments: { cents }, requestState, inputResponses: { approval: YES } };
      const headers = {
        "content-type": "application/json",
        accept: "application/json, text/event-stream",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "refund",
        "x-user": user,
      };
      const body = JSON.stringify(statelessRequest(1, "tools/call", params, { elicitation: {} }));
      const response = await handler.fetch(new Request("http://127.0.0.1/mcp", { method: "POST", headers, body }));
      return ((await response.json()) as { result: { resultType: string; requestState: string; content: unknown } })
        .result;
    };
  }

  test("that is replayed gives the first result again", async () => {
    const made = refundApp();
    const refund = endpoint(made);
    const { requestState } = await refund(5);
    const answers = [
      ...(await Promise.all([refund(5, requestState), refund(5, requestState)])),
      await refund(5, requestState),
    ];
    for (const { content } of answers) expect(content).toEqual([{ type: "text", text: "refunded 5 for u1" }]);
    expect(made.runs).toEqual([5]);
  });

  test("that is absent, forged or borrowed approves nothing", async () => {
    const made = refundApp();
    const refund = endpoint(made);
    const { requestState } = await refund(5);
    const [parked] = await made.runtime.approvals.list();
    const unsigned = requestState.replace(/[^.]+$/, "AAAA");
    for (const answer of [
      refund(5),
      refund(5, parked?.id),
      refund(5, unsigned),
      refund(500, requestState),
      refund(5, requestState, "u2"),
    ]) {
      expect((await answer).resultType).toBe("input_required");
    }
    expect(made.runs).toEqual([]);
  });

  test("can't overrule an operator", async () => {
    const made = refundApp();
    const refund = endpoint(made);
    const { requestState } = await refund(5);
    for (const { id } of await made.runtime.approvals.list()) await made.runtime.approvals.deny(id);
    expect(await refund(5, requestState)).toMatchObject({ isError: true });
    expect(made.runs).toEqual([]);
  });

  test("is good at another handler that has the secret and the session", async () => {
    const made = refundApp();
    const shared = { secret: "s".repeat(32), sessionId: "one" };
    const { requestState } = await endpoint(made, shared)(5);
    await endpoint(made, shared)(5, requestState);
    expect(made.runs).toEqual([5]);
  });
});

test("a session can't be used by another caller", async () => {
  const identify = ({ headers }: Request) => ({ userId: headers.get("x-user") ?? "" });
  const headers = { "x-user": "u1" };
  const { client, url } = await connected("initialize", { identify }, { headers });
  const session = { "mcp-session-id": (client.transport as { sessionId: string }).sessionId };
  expect((await fetch(url, { method: "DELETE", headers: { ...session, "x-user": "u2" } })).status).toBe(404);
  expect((await fetch(url, { method: "DELETE", headers: { ...session, ...headers } })).status).toBe(200);
});

test("serveMcp takes the app's own transport, and leaves the runtime open", async () => {
  const { runtime } = refundApp({ onApproval: () => true });
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  const connection = serveMcp(runtime, { transport: ours, name: "desk", version: "2.0.0" });
  const client = new Client({ name: "test", version: "1.0.0" });
  await client.connect(theirs);
  expect(client.getServerVersion()).toEqual({ name: "desk", version: "2.0.0" });
  expect(await client.callTool({ name: "refund", arguments: { cents: 1 } })).toMatchObject({
    content: [{ text: "refunded 1 for nobody" }],
  });
  await client.close();
  await connection.closed;
  expect((await runtime.call({ name: "refund", arguments: { cents: 2 } })).status).toBe("ok");
});

test("a mistake in the options is refused", () => {
  const { runtime } = refundApp();
  expect(() => createMcpHandler([] as never)).toThrow("createRuntime");
  expect(() => createMcpHandler(runtime, { tenant: "acme" } as never)).toThrow("no option tenant");
  expect(() => createMcpHandler(runtime, { secret: "short" })).toThrow("32 bytes");
});
