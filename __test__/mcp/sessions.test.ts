// Who may call an MCP server, whose results they get, and in which order their calls run.
import { setTimeout as sleep } from "node:timers/promises";
import { defineTool, type Runtime, type RuntimeOptions } from "toolbay";
import { type McpHttpOptions, serveMcpHttp } from "toolbay/mcp";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { toolLog } from "../support/api.js";
import { connect, ERAS, type Era, idIn, SHOP, serve, serveHttp } from "../support/mcp.js";
import { eventually, latch, open } from "../support/runtime.js";

const NOTHING_MORE = "nothing more ran";

function shop(options: RuntimeOptions = {}) {
  const [log, gate] = [[] as string[], latch()];
  const input = { type: "object", properties: { tag: { type: "string" } }, required: ["tag"] } as const;
  async function execute({ tag }: { tag: string }) {
    log.push(`start ${tag}`);
    await (tag.startsWith("held") ? gate : sleep(5));
    log.push(`end ${tag}`);
    return `did ${tag}`;
  }
  const tools = [
    defineTool({ name: "edit", input, execute }),
    defineTool({ name: "read", input, annotations: { readOnly: true }, execute }),
    defineTool({ name: "pay", input, needsApproval: true, execute }),
  ];
  const runtime = open({ tools, ...options }) as Runtime;
  const came: unknown[] = [];
  runtime.on("tool_call", ({ input }) => came.push(input));
  return { log, gate, runtime, came };
}

async function served(runtime: Runtime, options: McpHttpOptions = {}) {
  const server = await serveMcpHttp(runtime, options);
  onTestFinished(server.close);
  const join = async (era: Era, headers = {}) => {
    const { client, call } = await connect(era, server.url, { headers });
    onTestFinished(() => client.close());
    return (name: string, tag: string) => call(name, { tag });
  };
  return { ...server, join };
}

const ping = async (url: string, token?: string) => {
  const headers = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const response = await fetch(url, { method: "POST", headers, body: '{"jsonrpc":"2.0","id":1,"method":"ping"}' });
  await response.body?.cancel();
  return response.status;
};

describe("the token", () => {
  test("is printed by the CLI, and needed", async () => {
    const { url, token, stop, log } = await serveHttp([SHOP]);
    onTestFinished(async () => void (await stop()));
    expect([await ping(url), await ping(url, `${token}0`), await ping(url, token)]).toEqual([401, 401, 200]);
    expect(log()).not.toContain(token);
  });

  test("may be chosen, and then isn't printed", async () => {
    onTestFinished(() => void vi.unstubAllEnvs());
    const chosen = "c".repeat(32);
    vi.stubEnv("TOOLBAY_MCP_TOKEN", chosen);
    const { url, stop, out, log } = await serveHttp([SHOP]);
    onTestFinished(async () => void (await stop()));
    expect([await ping(url), await ping(url, chosen)]).toEqual([401, 200]);
    expect(out() + log()).not.toContain(chosen);
    vi.stubEnv("TOOLBAY_MCP_TOKEN", "short");
    expect(await serve([SHOP, "--http", "--port", "0"]).ended).toBe(2);
  });

  test("is needed from code too, where the URL holds it", async () => {
    const { url, token } = await served(shop().runtime);
    const [bare = ""] = url.split("?");
    expect([await ping(bare), await ping(`${bare}?token=`), await ping(bare, token), await ping(url)]).toEqual([
      401, 401, 200, 200,
    ]);
  });
});

describe.each(ERAS)("in the %s era", (era) => {
  test("calls that are open at once run in the order that they came, and reads side by side", async () => {
    const { runtime, log, gate, came } = shop();
    const { join } = await served(runtime, { identify: ({ headers }) => ({ userId: headers.get("x-user") ?? "ann" }) });
    const [call, other] = [await join(era), await join(era, { "x-user": "bob" })];
    const answers: Promise<unknown>[] = [];
    for (const [name, tag] of [
      ["pay", "parked"],
      ["read", "held 1"],
      ["read", "held 2"],
      ["edit", "a"],
      ["edit", "b"],
    ] as const) {
      answers.push(call(name, tag));
      await eventually(() => expect(came).toHaveLength(answers.length));
    }
    await other("edit", "bob's");
    expect(log).toEqual(["start held 1", "start held 2", "start bob's", "end bob's"]);
    gate.release();
    await Promise.all(answers);
    expect(log.slice(6)).toEqual(["start a", "end a", "start b", "end b"]);
  });

  test("a repeat is told that nothing more ran, and the call that runs is not", async () => {
    const { runtime, log, gate, came } = shop({ requireTenant: true });
    const call = await (await served(runtime, { tenantId: "acme" })).join(era);
    const [first, second] = [await call("pay", "held"), await call("pay", "held")];
    expect([idIn(second), first.text.includes(NOTHING_MORE), second.text.includes(NOTHING_MORE)]).toEqual([
      idIn(first),
      false,
      true,
    ]);
    await runtime.approvals.approve(idIn(first), { tenantId: "acme" });
    const running = call("pay", "held");
    await eventually(() => expect(log).toEqual(["start held"]));
    const joining = call("pay", "held");
    await eventually(() => expect(came).toHaveLength(4));
    gate.release();
    expect((await running).text).toBe("did held");
    expect((await joining).text).toMatch(/nothing more ran.*did held/s);
    expect(idIn(await call("pay", "held"))).not.toBe(idIn(first));
    expect(log).toEqual(["start held", "end held"]);
  });

  test("the result of a call that the app ran is still given after a restart, once", async () => {
    const { store } = toolLog();
    const [before, after, options] = [shop({ store }), shop({ store }), { sessionId: "s" }];
    const id = idIn(await (await (await served(before.runtime, options)).join(era))("pay", "a"));
    await before.runtime.approvals.approve(id, { resume: true });
    const call = await (await served(after.runtime, options)).join(era);
    expect((await call("pay", "a")).text).toMatch(/nothing more ran.*did a/s);
    expect((await call("pay", "a")).text).toContain("waiting for approval");
    expect(after.log).toEqual([]);
  });

  test.each([
    ["as users", ({ headers }: Request) => ({ userId: headers.get("authorization") ?? "" })],
    ["only by their credentials", () => ({ tenantId: "acme" })],
  ])("people who are known %s don't get each other's results", async (_, identify) => {
    const { runtime } = shop();
    const { join } = await served(runtime, { identify });
    const [ann, bob] = [
      await join(era, { authorization: "Bearer ann" }),
      await join(era, { authorization: "Bearer bob" }),
    ];
    await runtime.approvals.approve(idIn(await ann("pay", "a")), { resume: true });
    expect((await bob("pay", "a")).text).toContain("waiting for approval");
    expect((await ann("pay", "a")).text).toContain("did a");
    const sessions = new Set<unknown>();
    runtime.on("tool_call", ({ sessionId }) => sessions.add(sessionId));
    await Promise.all([ann("read", "b"), bob("read", "b")]);
    expect(sessions.size).toBe(2);
  });
});
