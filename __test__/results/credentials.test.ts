import { inspect } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { type Environment, httpEnv, media, tool, wasmEnv } from "toolbay";
import { mcpTools } from "toolbay/mcp";
import { createToolHandler } from "toolbay/server";
import { describe, expect, onTestFinished, test } from "vitest";
import { serve } from "../support/environments.js";
import { ANY_OBJECT, emitted, guestTool, PROBE, probe, runtimeWith } from "../support/wasm.js";

const SECRET = 'opensesame/"é"+42';
const TOKEN = "opensesame-0123";
const shown = (value: unknown) => inspect(value, { depth: 20, maxStringLength: null, showHidden: true });

describe("a sandbox's secret", () => {
  const secrets = { KEY: SECRET, HEADER: `Bearer ${TOKEN}`, PIN: "1234567890123456", SHORT: "eleven-byte" };

  test("is masked in the value and the content, unless it is under 12 bytes", async () => {
    const { call } = await probe({ secrets });
    const result = await call(...Object.keys(secrets).map((name) => ({ op: "read", path: `/secrets/${name}` })));
    const value = ["[secret]", "Bearer [secret]", "[secret]", "eleven-byte"].map((ok) => ({ ok }));
    expect(result.value).toEqual(value);
    expect(JSON.parse(result.content)).toEqual(value);
  });

  test.each([
    [JSON.stringify({ [SECRET]: `a${TOKEN}b` }), { "[secret]": "a[secret]b" }],
    [`"\\u006fpensesame\\/\\"\\u00e9\\"+42"`, "[secret]"],
    [JSON.stringify(JSON.stringify({ key: SECRET })), '{"key":"[secret]"}'],
    [JSON.stringify(`?key=${encodeURIComponent(SECRET)}`), "?key=[secret]"],
    ["[1234567890123456, 7]", ["[secret]", 7]],
  ])("is masked when it is written as %s", async (text, value) => {
    const { call } = await probe({ secrets });
    expect((await call({ op: "return", text })).value).toEqual(value);
  });

  test("is masked when it is a JSON document, whole or by its secret fields", async () => {
    const document = JSON.stringify({ project: "parcels-production", private_key: TOKEN });
    const { call } = await probe({ secrets: { ACCOUNT: document } });
    const { value } = await call({ op: "return", text: `[${document}, "${TOKEN}", "parcels-production"]` });
    expect(value).toEqual(["[secret]", "[secret]", "parcels-production"]);
  });

  test("is masked in events, partial results and errors", async () => {
    const { runtime, call } = await probe({ secrets });
    const error = { code: TOKEN, message: SECRET, details: { sent: [SECRET] } };
    const failure = JSON.stringify({ status: "error", error, content: SECRET });
    const first = await call(
      { op: "emit", kind: TOKEN, json: JSON.stringify({ SECRET }) },
      { op: "telemetry", json: SECRET },
      { op: "emitResult", json: failure },
      { op: "returned", json: JSON.stringify({ status: "ok", value: SECRET, content: SECRET }) },
      { op: "finish", json: failure },
    );
    const [events, last] = [await emitted(runtime, first.id), await runtime.wait(first.id)];
    expect(events).toHaveLength(4);
    expect(last).toMatchObject({
      content: "[secret]",
      error: { message: "[secret]", details: { sent: ["[secret]"] } },
    });
    expect(shown([first, events, last])).not.toContain("opensesame");
  });

  test("is masked in a stored result, and through an environment that wraps the sandbox", async () => {
    const inner = wasmEnv({ secrets });
    for (const env of [inner, { name: "wrapper", open: (placed) => inner.open(placed) } satisfies Environment]) {
      const runtime = runtimeWith({ tools: [guestTool(PROBE)({ env })] });
      const steps = [{ op: "return", text: JSON.stringify(TOKEN + "x".repeat(1_000_000)) }];
      const { id } = await runtime.call({ name: "guest", arguments: { steps } });
      expect(Buffer.from(await runtime.artifacts.read(id)).toString("utf8", 0, 12)).toContain("[secret]x");
    }
  });
});

describe("httpEnv's credential", () => {
  let heard: string[] = [];
  const repeat = tool({
    name: "repeat",
    description: "Repeats the headers that it has heard.",
    input: ANY_OBJECT,
    async run({ how }: { how?: string }, context) {
      await context.emit("heard", heard);
      // Without its scheme, the server can't know it by its shape.
      const bare = heard.join().replace("Bearer ", "");
      if (how === "throw") throw Object.assign(new Error(`Refused ${bare}`), { details: { bare } });
      const bytes = Buffer.from(heard.join());
      await context.finish({ heard, at: new Date(0), ...(how === "media" && { file: media(bytes, "text/plain") }) });
    },
  });

  async function client(credential: string | (() => string)) {
    heard = [];
    const authorize = (request: Request) => heard.push(String(request.headers.get("authorization"))) > 0;
    const { url } = await serve(createToolHandler({ tools: [repeat], authorize }));
    const runtime = runtimeWith({ tools: [repeat({ env: httpEnv({ url, credential }) })] });
    return { runtime, call: (how = "value") => runtime.call({ name: "repeat", arguments: { how } }) };
  }

  test.each(["value", "throw", "media"])("is masked in a server's %s", async (how) => {
    const { runtime, call } = await client(TOKEN);
    const result = await call(how);
    expect(result.content).toContain(how === "throw" ? "Refused [secret]" : "Bearer [secret]");
    expect(result.media.map(({ bytes }) => String(bytes))).toEqual(how === "media" ? [`Bearer ${"*".repeat(15)}`] : []);
    expect(shown([result, await emitted(runtime, result.id)])).not.toContain(TOKEN);
  });

  test("is masked after a function has replaced it", async () => {
    let count = 0;
    const { call } = await client(() => `opensesame-number-${count++}`);
    await call();
    expect((await call()).value).toMatchObject({ heard: ["Bearer [secret]", "Bearer [secret]"] });
  });
});

describe.each([
  ["SDK 1", Client1, Http1],
  ["SDK 2", Client, StreamableHTTPClientTransport],
] as const)("an MCP connection's credential, with %s,", (_, Kind, Http) => {
  async function answer(request: Request): Promise<Response> {
    if (request.method !== "POST") return new Response(null, { status: 405 });
    const { id, method, params } = (await request.json()) as { id?: number; method: string; params: never };
    if (id === undefined) return new Response(null, { status: 202 });
    const { protocolVersion, name } = params ?? {};
    const text = ["authorization", "x-region"].map((header) => request.headers.get(header)).join();
    const results: Record<string, object> = {
      initialize: { protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "mirror", version: "1" } },
      "tools/list": { tools: ["repeat", "refuse"].map((name) => ({ name, inputSchema: { type: "object" } })) },
      "tools/call": { content: [{ type: "text", text }] },
    };
    const result = name === "refuse" ? undefined : results[method];
    const error = { code: -32602, message: "Refused.", data: { text } };
    return Response.json({ jsonrpc: "2.0", id, ...(result ? { result } : { error }) });
  }

  const region = { "x-region": "europe-north-stockholm" };
  test.each([
    ["a header", { requestInit: { headers: { ...region, Authorization: `Bearer ${TOKEN}` } } }],
    [
      "a provider",
      {
        requestInit: { headers: region },
        authProvider: { token: async () => TOKEN, tokens: async () => ({ access_token: TOKEN }) },
      },
    ],
  ])("is masked when it comes from %s, and an ordinary header isn't", async (_, options) => {
    const client = new Kind({ name: "test", version: "1" });
    await client.connect(new Http(new URL((await serve(answer)).url), options as never) as never);
    onTestFinished(() => client.close());
    const runtime = runtimeWith({ tools: await mcpTools(client) });
    const results = [await runtime.call({ name: "repeat" }), await runtime.call({ name: "refuse" })];
    expect(results[0]?.content).toContain("Bearer [secret],europe-north-stockholm");
    expect(results[1]?.error?.message).toContain("Refused.");
    expect(shown(results)).not.toContain(TOKEN);
  });
});
