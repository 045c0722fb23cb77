import type { ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { Client, InMemoryTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { mcpTools } from "toolbay/mcp";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { listen } from "../support/loopback.js";
import { OBJECT, text } from "../support/mcp-scripted.js";
import { latch, never, open } from "../support/runtime.js";

const INFO = { name: "test", version: "1.0.0" };
const MODERN = "2026-07-28";
const outputSchema = { ...OBJECT, properties: { id: { type: "integer" } }, required: ["id"] };

/** Gives a result, or answers for itself and gives nothing. */
type Handler = (response: ServerResponse, method: string) => unknown;

const status = (code: number, headers?: Record<string, string>) => (response: ServerResponse) =>
  void response.writeHead(code, headers).end("No.");

/** A server on loopback with one tool. `onCall` also gets the pings that are sent during a call. */
async function serve(onCall: Handler) {
  let calls = 0;
  const server = await listen(async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const { id, method } = (await json(request)) as { id?: number; method: string };
    if (id === undefined) return void response.writeHead(202).end();
    if (method === "tools/call") calls++;
    const cached = { ttlMs: 60_000, cacheScope: "private" };
    const start = { capabilities: { tools: {} }, serverInfo: INFO };
    const results: Record<string, object> = {
      initialize: { ...start, protocolVersion: "2025-11-25" },
      "server/discover": { ...start, ...cached, supportedVersions: [MODERN] },
      "tools/list": { ...cached, tools: [{ name: "t", inputSchema: OBJECT, outputSchema }] },
    };
    const result = calls > 0 ? await onCall(response, method) : results[method];
    if (!result) return;
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: { resultType: "complete", ...result } }));
  });
  return { url: new URL(`${server.url}/mcp`), calls: () => calls };
}

describe.each([
  ["SDK 1", () => new Client1(INFO), Http1],
  ["SDK 2", () => new Client(INFO), StreamableHTTPClientTransport],
  [
    "SDK 2, stateless",
    () => new Client(INFO, { versionNegotiation: { mode: { pin: MODERN } } }),
    StreamableHTTPClientTransport,
  ],
] as const)("over HTTP, with a client of %s", (_, makeClient, Http) => {
  async function connected(onCall: Handler, options?: object) {
    const { url, calls } = await serve(onCall);
    const client = makeClient();
    await client.connect(new Http(url, options) as never);
    onTestFinished(() => client.close());
    const runtime = open({ tools: await mcpTools(client) });
    return { client, calls, call: () => runtime.call({ name: "t" }) };
  }

  test.each([
    [{ content: [text("Paid.")] }, "Paid."],
    [{ content: [], structuredContent: { id: "a" } }, { id: "a" }],
    [{ content: [{ ...text("Paid."), annotations: null }], structuredContent: null, isError: null }, "Paid."],
    [{ content: null, structuredContent: { id: 1 } }, { id: 1 }],
  ])("a result is kept that the SDK would reject: %j", async (answer, value) => {
    const { client, call, calls } = await connected(() => answer);
    // This is what has an SDK check results against their schemas.
    await client.listTools();
    expect([await call(), calls()]).toMatchObject([{ status: "ok", value }, 1]);
  });

  /** It has no token, and would send its user to sign in. */
  const authProvider = {
    redirectUrl: "http://127.0.0.1/signed-in",
    clientMetadata: { redirect_uris: [] },
    clientInformation: () => ({ client_id: "test" }),
    tokens: () => undefined,
    saveCodeVerifier() {},
    redirectToAuthorization() {},
  };
  const metadataIsAbsent: typeof fetch = async (url, init) =>
    String(url).includes(".well-known") ? new Response(null, { status: 404 }) : fetch(url, init);
  test.each([
    ["401", status(401), {}],
    ["403", status(403), {}],
    ["403 for a scope", status(403, { "www-authenticate": 'Bearer error="insufficient_scope", scope="pay"' }), {}],
    ["401 that needs a sign-in", status(401), { authProvider, fetch: metadataIsAbsent }],
  ])("a %s says that the tool did not run", async (_, onCall, options) => {
    const result = await (await connected(onCall, options)).call();
    expect(result).toMatchObject({ status: "error", error: { code: "environment_error" } });
    expect(result.content).toContain("did not run");
  });

  test.each([
    ["a timeout", new DOMException("The operation was aborted due to timeout", "TimeoutError")],
    ["an abort", undefined],
  ])("a fetch that ends in %s leaves the call unknown", async (_, reason) => {
    const controller = new AbortController();
    const limited: typeof fetch = (url, init) => fetch(url, { ...init, signal: controller.signal });
    const { call } = await connected(() => controller.abort(reason), { fetch: limited });
    expect((await call()).status).toBe("unknown");
  });

  test("the client's own timeout leaves the call unknown", async () => {
    const { client, call } = await connected(never);
    const request = client.request.bind(client) as (...args: unknown[]) => Promise<never>;
    client.request = (...args: unknown[]) => request(...args.slice(0, -1), { ...(args.at(-1) as object), timeout: 50 });
    expect((await call()).status).toBe("unknown");
  });

  test("a 503 to the call leaves it unknown", async () => {
    expect((await (await connected(status(503))).call()).status).toBe("unknown");
  });

  test("a 503 to a ping doesn't end the call", async () => {
    const pinged = latch();
    const { call } = await connected((response, method) => {
      if (method === "tools/call") return pinged.then(() => ({ content: [text("Paid.")] }));
      // Longer than a second ping takes to follow the first.
      setTimeout(pinged.release, 600);
      return status(503)(response);
    });
    expect(await call()).toMatchObject({ status: "ok", value: "Paid." });
  });
});

test("a result that the server's own SDK rejects says that the tool ran", async () => {
  const server = new McpServer(INFO);
  server.registerTool("pay", { outputSchema: { id: z.number() } }, () => ({ content: [], structuredContent: {} }));
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = new Client(INFO);
  await Promise.all([server.connect(far as never), client.connect(near)]);
  onTestFinished(() => client.close());
  const result = await open({ tools: await mcpTools(client) }).call({ name: "pay" });
  expect(result.error?.code).toBe("invalid_output");
  expect(result.content).toContain("The tool ran, so don't repeat the call");
});

test("a server in this process keeps a tool whose schema Zod wrote", async () => {
  const server = new McpServer(INFO);
  server.registerTool("pay", { inputSchema: { cents: z.number() } }, () => ({ content: [] }));
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = new Client(INFO);
  await Promise.all([server.connect(far as never), client.connect(near)]);
  onTestFinished(() => client.close());
  const result = await open({ tools: await mcpTools(client) }).call({ name: "pay", arguments: { cents: 1 } });
  expect(result.status).toBe("ok");
});
