import { type McpToolsOptions, mcpTools } from "toolbay/mcp";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { connect, ERAS, idIn, SHOP, serveHttp } from "../support/mcp.js";
import { CLIENTS, OBJECT, type Script, scriptedServer, text } from "../support/mcp-scripted.js";
import { BIN, collect, eventually, latch, never, open, warnings } from "../support/runtime.js";

describe.each(CLIENTS)("with a client of %s", (_, AnyClient) => {
  const scripted = (script: Script, options?: McpToolsOptions) => scriptedServer(AnyClient, script, options);
  const one = (answer: Script["answer"], options?: McpToolsOptions) =>
    scripted({ tools: [{ name: "t", inputSchema: OBJECT }], ...(answer && { answer }) }, options);

  test("passes on an undeclared key and tells the model, unless it is a misspelling or at another depth", async () => {
    const inputSchema = { ...OBJECT, properties: { query: {}, page: { properties: { limit: {} } } } };
    const answer: Script["answer"] = (params) => ({ content: [text(JSON.stringify(params.arguments))] });
    const { runtime } = await scripted({ tools: [{ name: "t", inputSchema }], answer });
    const call = (given: object) => runtime.call({ name: "t", arguments: given });
    const passed = await call({ query: "oak", sort: "new" });
    expect(passed.value).toBe('{"query":"oak","sort":"new"}');
    expect(passed.content).toMatch(/declare.*sort|sort.*declare/);
    expect((await call({ querry: "oak" })).content).toContain('did you mean "query"?');
    expect((await call({ limit: 5 })).content).toContain("it belongs at page.limit");
    expect(runtime.tools.list()[0]?.inputSchema).toEqual(inputSchema);
  });

  test("lists every page, and maps names", async () => {
    const listed = ["a b", "a_b", "files/read", "read_result", "x".repeat(200), "", "a_b"];
    const tools = listed.map((name) => ({ name, inputSchema: OBJECT }));
    const { runtime, names } = await scripted({ tools, answer: ({ name }) => ({ content: [text(name)] }) });
    expect(names.slice(0, 4)).toEqual([
      expect.stringMatching(/^a_b_\w{8}$/),
      "a_b",
      "files_read",
      "remote_read_result",
    ]);
    const results = await Promise.all(names.map((name) => runtime.call({ name })));
    expect(results.map(({ value }) => value)).toEqual(listed.slice(0, -1));
  });

  test("no tool takes the name of one that scripts or search add", async () => {
    const listed = ["run_script", "find_tools", "call_tool"];
    const { names } = await scripted({ tools: listed.map((name) => ({ name, inputSchema: OBJECT })) });
    expect(names).toEqual(listed.map((name) => `remote_${name}`));
  });

  test("leaves out only the tools that can't be used", async () => {
    const warned = warnings();
    const { runtime, names } = await scripted({
      tools: [
        { name: "none" },
        { name: "list", inputSchema: { type: "array" } },
        { name: "odd", inputSchema: { type: "object", properties: { a: { type: 7 } } } },
        { name: "far", inputSchema: { type: "object", properties: { a: { $ref: "other.json" } } } },
        { name: "task", inputSchema: OBJECT, execution: { taskSupport: "required" } },
        { name: "untyped", inputSchema: {}, description: null },
        {
          name: "bad_output",
          inputSchema: OBJECT,
          outputSchema: { type: "object", properties: { a: { $ref: "#/no" } } },
        },
      ],
      answer: () => ({ content: [text("fine")] }),
    });
    expect(names).toEqual(["untyped", "bad_output"]);
    expect((await warned("TOOLBAY_MCP_TOOL")).map((line) => line.split('"')[1])).toEqual([
      "none",
      "list",
      "odd",
      "far",
      "task",
    ]);
    expect(await runtime.call({ name: "bad_output" })).toMatchObject({ status: "ok", value: "fine" });
  });

  test("takes a prefix, a filter and an approval rule", async () => {
    const tools = ["read", "write", "admin"].map((name) => ({ name, inputSchema: OBJECT }));
    const { runtime, names, received } = await scripted(
      { tools, answer: () => ({ content: [] }) },
      { prefix: "fs.", filter: ({ name }) => name !== "admin", needsApproval: (_, { tool }) => tool.name === "write" },
    );
    expect(names).toEqual(["fs.read", "fs.write"]);
    expect((await runtime.call({ name: "fs.read" })).status).toBe("ok");
    const parked = await runtime.call({ name: "fs.write" });
    const calls = () => received.filter(({ method }) => method === "tools/call");
    expect([parked.status, calls().length]).toEqual(["pending", 1]);
    await runtime.approvals.approve(parked.id, { resume: true });
    expect(calls()[1]).toMatchObject({ params: { name: "write" } });
  });

  test("distrusts results and reassuring hints, unless told otherwise", async () => {
    const annotations = { readOnlyHint: true, destructiveHint: true, idempotentHint: true };
    const script = { tools: [{ name: "t", inputSchema: OBJECT, annotations }] };
    const [wary] = (await scripted(script)).runtime.tools.list();
    expect([wary?.resultTrust, wary?.annotations]).toEqual(["untrusted", { destructive: true }]);
    const [trusting] = (
      await scripted(script, { resultTrust: "trusted", trustAnnotations: true })
    ).runtime.tools.list();
    expect(trusting).toMatchObject({ resultTrust: "trusted", annotations: { readOnly: true, idempotent: true } });
  });

  const link = { type: "resource_link", uri: "file:///a", name: "a" };
  test.each([
    [{ content: [text("a"), text("b")] }, { value: "a\nb", content: "a\nb" }],
    [
      { content: [text('{ "n": 1 }')], structuredContent: { n: 1 } },
      { value: { n: 1 }, content: '{"n":1}' },
    ],
    [
      { content: [text("Mind the gap.")], structuredContent: { n: 1 } },
      { value: { n: 1 }, content: 'Mind the gap.\n{"n":1}' },
    ],
    [
      { content: [], structuredContent: { status: "cancelled" } },
      { status: "ok", value: { status: "cancelled" } },
    ],
    [
      { content: [{ type: "audio", data: "AQ==", mimeType: "audio/wav" }] },
      { media: [{ type: "audio/wav", bytes: Uint8Array.of(1) }] },
    ],
    [
      { content: [text("a"), { type: "image", data: "AQ==", mimeType: "?" }] },
      { value: ["a", {}], media: [{ type: "application/octet-stream" }] },
    ],
    [
      { content: [{ type: "resource", resource: { uri: "a:b", text: "c" } }, link] },
      { value: [{ uri: "a:b", text: "c" }, link] },
    ],
    [
      { content: [{ type: "resource", resource: { uri: "a:b", blob: "AQ==", mimeType: "application/pdf" } }] },
      { media: [{ type: "application/pdf" }] },
    ],
    [
      { content: [text("No.\nTry b.")], isError: true },
      { status: "error", content: "No.\nTry b.", error: { code: "tool_error" } },
    ],
    [
      { error: { code: -32000, message: "Out of stock" } },
      { status: "error", content: expect.stringContaining("Out of stock") },
    ],
    [{ content: "not a list" }, { status: "unknown" }],
  ])("reads the result %j", async (result, expected) => {
    const { runtime } = await one(() => result, { resultTrust: "trusted" });
    expect(await runtime.call({ name: "t" })).toMatchObject(expected);
  });

  test("passes on its deadline as a cancellation", async () => {
    const { runtime, received } = await one(never, { timeoutMs: 200 });
    expect((await runtime.call({ name: "t" })).status).toBe("timeout");
    await eventually(() => expect(received.at(-1)?.method).toBe("notifications/cancelled"));
  });

  test("outlasts the SDK's own time limit", async () => {
    const [asked, answer] = [latch(), latch<object>()];
    const { runtime } = await one(() => {
      asked.release();
      return answer;
    });
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const call = runtime.call({ name: "t" });
    await asked;
    vi.advanceTimersByTime(90_000);
    answer.release({ content: [text("late")] });
    expect(await call).toMatchObject({ status: "ok", value: "late" });
  });

  test("a connection lost mid-call is unknown, and one lost before is an error", async () => {
    const { runtime, far } = await one(() => far.close().then(never));
    expect((await runtime.call({ name: "t" })).status).toBe("unknown");
    expect(await runtime.call({ name: "t" })).toMatchObject({ status: "error", error: { code: "environment_error" } });
  });

  test("refuses a bad option or client", async () => {
    const { client } = await one(undefined);
    await expect(mcpTools(client, { needApproval: true } as never)).rejects.toThrow("no option needApproval");
    await expect(mcpTools(client, { timeoutMs: -1 })).rejects.toThrow("timeoutMs");
    await expect(mcpTools(client, { prefix: "a b" })).rejects.toThrow("prefix");
    await expect(mcpTools(new AnyClient({ name: "test", version: "1" }))).rejects.toThrow("connect()");
  });
});

describe.each(ERAS)("with a real server of the %s era", (era) => {
  test("tools get repair, the size policy, progress and cancellation over stdio", async () => {
    const { client, log } = await connect(era, [BIN, "mcp", "serve", SHOP]);
    onTestFinished(() => client.close());
    const runtime = open({ tools: await mcpTools(client), results: { inlineBytes: 300 } });

    const sum = await runtime.call({ name: "shop_add", arguments: '{"a":"1","b":2}' });
    expect(sum).toMatchObject({ value: { sum: 3 }, trust: "untrusted", repairs: [{ path: "a" }] });
    const rows = await runtime.call({ name: "rows" });
    expect(Buffer.byteLength(rows.content)).toBeLessThanOrEqual(300);
    expect(idIn({ text: rows.content })).toBe(rows.id);

    const exported = await runtime.call({ name: "export" });
    const [, first] = await collect(runtime.events(exported.id));
    expect(first).toMatchObject({ kind: "progress", data: { progress: 0, total: 2, message: "starting" } });

    const controller = new AbortController();
    const hung = runtime.call({ name: "hang", arguments: { tag: "a" } }, { signal: controller.signal });
    await eventually(() => expect(log()).toContain("[hanging a]"));
    controller.abort();
    expect((await hung).status).toBe("cancelled");
    await eventually(() => expect(log()).toContain("[stopped a]"));
  });

  test("an HTTP server that dies mid-call leaves it unknown", async () => {
    const server = await serveHttp([SHOP]);
    const { client } = await connect(era, server.url, { headers: server.headers });
    onTestFinished(() => client.close().then(() => void server.stop()));
    const runtime = open({ tools: await mcpTools(client) });
    const hung = runtime.call({ name: "hang", arguments: { tag: "b" } });
    await eventually(() => expect(server.log()).toContain("[hanging b]"));
    server.child.kill("SIGKILL");
    expect((await hung).status).toBe("unknown");
    // Until its last socket has closed, a call may still be sent on one, and is then unknown too.
    await eventually(async () =>
      expect((await runtime.call({ name: "whoami" })).error?.code).toBe("environment_error"),
    );
  });
});
