import { readFileSync } from "node:fs";
import type { RequestListener } from "node:http";
import { join } from "node:path";
import { inspect } from "node:util";
import {
  bindTool,
  component,
  type Environment,
  type HttpEnvOptions,
  httpEnv,
  nodeEnv,
  type ToolFactory,
  tool,
} from "toolbay";
import { kvTools } from "toolbay/builtins";
import { createToolHandler, type ToolHandlerOptions } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { probe, refund, shout } from "../fixtures/env-tools.mjs";
import { ANY, bound, fault, serve, waiting } from "../support/environments.js";
import { listen } from "../support/loopback.js";
import { eventually, latch, never, open, root, scratchFolder } from "../support/runtime.js";
import { CLERK, ECHO } from "../support/wasm.js";

const FRAMES = { "content-type": "application/vnd.toolbay.frames+jsonl" };
const STARTED = '{"type":"started","protocol":1}\n';
const op = (name: string, fields = {}) => ({ name: "probe", arguments: { op: name, ...fields } });
const ONE = op("finish", { value: 1 });

const serving = (options: Partial<ToolHandlerOptions> = {}, port = 0) =>
  serve(createToolHandler({ tools: [probe], authorize: () => true, ...options }), port);
const client = (options: HttpEnvOptions, factory: ToolFactory = probe) =>
  open({ tools: [factory({ env: httpEnv(options) })] });

describe("with one definition on both sides", () => {
  test("transforms run once, and a server's placed tool keeps its options", async () => {
    for (const [served, text] of [
      [shout, "a>hi!"],
      [shout({ prefix: "own" }), "own>hi!"],
    ]) {
      const { url } = await serving({ tools: [served] });
      const runtime = open({ tools: [shout({ prefix: "a", env: httpEnv({ url }) })] });
      const result = await runtime.call({
        name: "shout",
        arguments: '```json\n{"word":"hi","at":"2020-05-01T00:00:00Z"}\n```',
      });
      expect(result.value ?? result.error).toEqual({ text, year: 2020 });
    }
  });

  test("a predicate parks only the calls that it should, and a laxer one gets none through", async () => {
    const { url } = await serving({ tools: [refund] });
    const runtime = client({ url }, refund);
    expect((await runtime.call({ name: "refund", arguments: { cents: 5 } })).status).toBe("ok");
    const parked = await runtime.call({ name: "refund", arguments: { cents: 500 } });
    expect(parked.status).toBe("pending");
    expect((await runtime.approvals.approve(parked.id, { resume: true })).status).toBe("ok");

    const lax = tool({
      name: "refund",
      input: z.object({ cents: z.number() }),
      needsApproval: ({ cents }) => cents > 1000,
      execute() {},
    });
    const { error } = await client({ url }, lax).call({ name: "refund", arguments: { cents: 500 } });
    expect(error).toMatchObject(fault("approval_required"));
  });

  test("the server passes an approval on to its own environment", async () => {
    const pay = tool({ name: "pay", needsApproval: true, execute() {} });
    const env: Environment = { name: "queueEnv", open: () => ({ run: ({ approved }, ctx) => ctx.finish(approved) }) };
    const { url } = await serving({ tools: [pay({ env })] });
    const runtime = open({ tools: [pay({ env: httpEnv({ url }) })], onApproval: () => true });
    expect((await runtime.call({ name: "pay" })).value).toBe(true);
  });

  test("the server may run a tool in a sandbox or in a child", async () => {
    const echo = tool({ name: "echo", input: ANY, implementation: component(ECHO) });
    const { url } = await serving({ tools: [echo, bound("probe")({ env: nodeEnv({ workspace: root }) })] });
    const call = { name: "echo", arguments: { text: "hi" } };
    const { value, content } = await open({ tools: [echo] }).call(call);
    expect(await client({ url }, echo).call(call)).toMatchObject({ status: "ok", value, content });
    const progress = await client({ url }).call(op("progress"));
    expect(progress).toMatchObject({ value: { half: true }, content: "Half way." });
  });
});

describe("the handler", () => {
  test("refuses to start without authorize, or with a bad tool", () => {
    expect(() => createToolHandler({ tools: [probe] } as never)).toThrow(/authorize/);
    expect(() => createToolHandler({ tools: [probe], authorize: true } as never)).toThrow(/authorize/);
    expect(() => createToolHandler({ tools: [probe, probe()], authorize: () => true })).toThrow(/"probe": name/);
    expect(() => createToolHandler({ tools: [{}], authorize: () => true } as never)).toThrow(/tools must hold/);
  });

  test("refuses what needs a transaction: a built-in tool at once, and a component before it runs", async () => {
    expect(() => createToolHandler({ tools: kvTools(), authorize: () => true })).toThrow(
      expect.objectContaining({ ...fault("placement"), message: expect.stringContaining("built in") }),
    );
    const clerk = tool({ name: "clerk", input: ANY, implementation: component(CLERK) });
    const runtime = client({ url: (await serving({ tools: [clerk] })).url }, clerk);
    const refusal = { ...fault("placement"), message: expect.stringContaining("state, undo or effects") };
    expect((await runtime.call({ name: "clerk", arguments: { steps: [] } })).error).toMatchObject(refusal);
    await expect(runtime.ready()).rejects.toMatchObject(refusal);
  });

  test("says that a factory of its own can't run there, and doesn't blame the arguments", async () => {
    const python = bindTool({ name: "py" }, { package: "tools", version: "1.0", entry: "tools.text", export: "f" });
    const runtime = client({ url: (await serving({ tools: [python] })).url }, python);
    expect((await runtime.call({ name: "py" })).error).toMatchObject(fault("placement"));
  });

  test.each([
    () => false,
    () => undefined,
    () => "true",
    () => 1,
    async () => ({ tenantId: "default" }),
    () => Promise.reject(new Error("The accounts are down.")),
    () => JSON.parse("{"),
  ])("runs nothing when authorize is %s", async (authorize) => {
    let runs = 0;
    const counting = tool({ name: "count", execute: () => ++runs });
    const runtime = client(
      { url: (await serving({ tools: [counting], authorize: authorize as never })).url },
      counting,
    );
    expect((await runtime.call({ name: "count" })).error).toMatchObject(fault("unauthorized"));
    await expect(runtime.ready()).rejects.toMatchObject(fault("unauthorized"));
    expect(runs).toBe(0);
  });

  test("shows authorize the credential and the claim", async () => {
    const { url } = await serving({
      authorize: async ({ headers }, { name, tenantId }) =>
        name === "probe" && headers.get("authorization") === `Bearer key of ${tenantId}`,
    });
    const runtime = client({ url, credential: async () => "key of acme" });
    expect((await runtime.call(ONE, { tenantId: "acme" })).value).toBe(1);
    expect((await runtime.call(ONE, { tenantId: "other" })).error).toMatchObject(fault("unauthorized"));
  });

  test("validates arguments by its own schema, and says that it lacks a tool", async () => {
    const strict = tool({ name: "probe", input: { type: "object", required: ["code"] }, execute: () => "ran" });
    const { url } = await serving({ tools: [strict] });
    expect((await client({ url }).call(ONE)).error?.code).toBe("invalid_input");
    await expect(client({ url }, shout).ready()).rejects.toMatchObject(fault("placement"));
  });

  const CALL = {
    type: "call",
    protocol: 1,
    id: "c",
    idempotencyKey: "c",
    tool: "probe",
    input: ONE.arguments,
    options: {},
    identity: { tenantId: "acme" },
    trust: "trusted",
    approved: false,
  };
  const post = (url: string, body: BodyInit | object, tenantId = "acme", headers = {}) =>
    fetch(url, {
      method: "POST",
      headers: {
        ...FRAMES,
        ...headers,
        "toolbay-claim": encodeURIComponent(JSON.stringify({ name: "probe", tenantId })),
      },
      body: typeof body === "string" || body instanceof ReadableStream ? body : JSON.stringify(body),
      duplex: "half",
    } as RequestInit);

  test("speaks the documented protocol, and refuses whatever departs from it", async () => {
    const { url } = await serving();
    expect(await (await post(url, CALL)).text()).toBe(
      `${STARTED}{"type":"finish","outcome":{"status":"ok","value":1}}\n`,
    );
    expect(await (await post(url, { ...CALL, input: { op: "refused" } })).text()).toMatch(
      /^(?!.*stack).*fetch failed/s,
    );
    expect(await (await post(url, { ...CALL, protocol: 2 })).text()).toContain("version 2");
    expect((await fetch(url)).status).toBe(405);
    expect((await post(url, CALL, "other")).status).toBe(400);
    const broken = Object.keys(CALL).flatMap((key) =>
      [undefined, ...(key === "input" ? [] : [null, []])].map((value) => ({ ...CALL, [key]: value })),
    );
    for (const body of [
      "",
      "null",
      "{",
      "[".repeat(100_000),
      { type: "constructor" },
      { ...CALL, timeoutMs: -1 },
      ...broken,
    ]) {
      expect((await post(url, body)).status, JSON.stringify(body).slice(0, 200)).toBe(400);
    }
    const deep = JSON.stringify({ ...CALL, input: "HERE" }).replace(
      '"HERE"',
      "[".repeat(100_000) + "]".repeat(100_000),
    );
    expect(await (await post(url, deep)).text()).toContain('"limit_exceeded"');
  });

  test("refuses a body that isn't UTF-8, and takes one with a byte order mark", async () => {
    const { url } = await serving();
    const call = JSON.stringify({ ...CALL, input: { op: "finish", value: "é" } });
    const send = (bytes: Buffer<ArrayBuffer>) => post(url, new Blob([bytes]).stream());
    expect(await (await send(Buffer.from(`\ufeff${call}`))).text()).toContain('"value":"é"');
    const refused = await send(Buffer.from(call, "latin1"));
    expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining("not UTF-8")]);
  });

  test("refuses a body past its limit, whether or not its length is stated", async () => {
    const { url } = await serving({ maxBodyBytes: 1000 });
    const { error } = await client({ url }).call(op("finish", { value: "x".repeat(1000) }));
    expect(error).toMatchObject({ code: "limit_exceeded", message: expect.stringContaining("maxBodyBytes") });
    expect((await post(url, new Blob([" ".repeat(1001)]).stream())).status).toBe(413);
  });

  test("keeps the deadline itself, heeds only the call's own caller, and cancels when that one goes", async () => {
    const { url } = await serving();
    const file = join(scratchFolder(), "reason");
    const heeding = { ...CALL, input: { op: "heed", file } };
    expect(await (await post(url, { ...CALL, input: { op: "hang" }, timeoutMs: 50 })).text()).toContain(
      '"status":"timeout"',
    );

    const response = await post(url, heeding);
    const channel = { "toolbay-channel": response.headers.get("toolbay-channel") };
    expect((await post(url, { type: "cancel", reason: "timeout" }, "other", channel)).status).toBe(404);
    await response.body?.cancel();
    await eventually(() => expect(readFileSync(file, "utf8")).toBe("AbortError"));
  });
});

describe("httpEnv", () => {
  test("gives unknown for a lost call and never resends it, an error while the server is down, and reconnects", async () => {
    let requests = 0;
    const authorize = () => ++requests > 0;
    const { url, port, stop } = await serving({ authorize });
    const runtime = client({ url });
    const lost = runtime.call(op("hang"));
    await waiting(runtime);
    // This leaves an idle connection, which the server then closes.
    expect((await runtime.call(ONE)).value).toBe(1);
    await stop();
    expect((await runtime.call(ONE)).error).toMatchObject(fault("unreachable"));
    expect((await lost).status).toBe("unknown");
    await expect(runtime.ready()).rejects.toMatchObject(fault("unreachable"));
    await serving({ authorize }, port);
    expect((await runtime.call(ONE)).value).toBe(1);
    expect(requests).toBe(3);
  });

  const answering =
    (text: string | Buffer): RequestListener =>
    (_, response) =>
      response.writeHead(200, FRAMES).end(text);
  const finishing = (outcome: object) => answering(`${JSON.stringify({ type: "finish", outcome })}\n`);
  test.each<[string, RequestListener]>([
    ["hangs up before it answers", (request) => request.resume().on("end", () => request.socket.destroy())],
    ["is a failing gateway", (_, response) => response.writeHead(502).end()],
    ["ends without an outcome", answering(STARTED)],
    ["ends within a frame", answering('{"type":"finish"')],
    ["sends garbage", answering("<html>\n")],
    ["sends a frame that isn't UTF-8", answering(Buffer.from('{"type":"finish","content":"é"}\n', "latin1"))],
    ["speaks a newer version", answering('{"type":"started","protocol":2}\n')],
    ["sends a frame without end", answering("x".repeat(2 ** 26 + 1))],
    ["sends an unknown status", finishing({ status: "fine" })],
    [
      "puts bytes on a prototype",
      finishing({ status: "ok", value: {}, attachments: [{ path: ["__proto__", "toString"], base64: "" }] }),
    ],
    [
      "puts bytes on an array's length",
      finishing({ status: "ok", value: [], attachments: [{ path: ["length"], base64: btoa("5000") }] }),
    ],
    [
      "puts bytes inside other bytes",
      finishing({ status: "ok", value: "", attachments: [[], [0]].map((path) => ({ path, base64: "AA==" })) }),
    ],
  ])("gives unknown if the server %s", async (_, listener) => {
    let requests = 0;
    const { url } = await listen((request, response) => {
      requests++;
      listener(request, response);
    });
    expect((await client({ url }).call(ONE)).status).toBe("unknown");
    expect(requests).toBe(1);
  });

  test("ready() gives a server's refusal, whatever its properties are", async () => {
    const { url } = await listen(finishing({ status: "error", error: { message: "No.", properties: null } }));
    await expect(client({ url }).ready()).rejects.toMatchObject(fault("protocol"));
  });

  test("every kind of buffer crosses as bytes, though it is empty", async () => {
    const views = [new DataView(Uint8Array.of(1, 2).buffer, 1), new SharedArrayBuffer(1)];
    const bytes = tool({ name: "bytes", input: ANY, execute: ({ isEmpty }) => (isEmpty ? Buffer.of() : views) });
    const runtime = client({ url: (await serving({ tools: [bytes] })).url }, bytes);
    expect((await runtime.call({ name: "bytes", arguments: { isEmpty: true } })).value).toEqual(Buffer.of());
    expect((await runtime.call({ name: "bytes" })).value).toEqual([Buffer.of(2), Buffer.of(0)]);
  });

  test("drops the connection of a server that says nothing, once the call has ended", async () => {
    const [asked, dropped] = [latch(), latch()];
    const { url } = await listen((_, response) => {
      asked.release();
      response.on("close", dropped.release);
    });
    const controller = new AbortController();
    const call = client({ url }).call(ONE, { signal: controller.signal });
    await asked;
    controller.abort();
    expect((await call).status).toBe("cancelled");
    await dropped;
  });

  test("follows no redirect, and shows the credential nowhere", async () => {
    const credential = "opensesame";
    let followed = 0;
    const elsewhere = await listen((_, response) => response.end(String(++followed)));
    const { url } = await listen((request, response) =>
      response
        .writeHead(Number(request.url?.slice(1, 4)), { location: elsewhere.url })
        .end(request.headers.authorization),
    );
    const results = await Promise.all([
      ...[307, 401, 200, 500].map((status) =>
        client({ url: `${url}/${status}?key=${credential}`, credential }).call(ONE),
      ),
      client({ url, credential: () => Promise.reject(new Error(credential)) }).call(ONE),
      client({ url, credential: () => `${credential}\r\nX: y` }).call(ONE),
    ]);
    const [protocol, unauthorized] = [fault("protocol"), fault("unauthorized")];
    expect(results.map(({ error }) => error)).toMatchObject([
      protocol,
      unauthorized,
      protocol,
      { code: "unknown" },
      unauthorized,
      unauthorized,
    ]);
    expect(followed).toBe(0);
    expect(inspect([results, httpEnv({ url, credential })], { depth: 10, showHidden: true })).not.toContain(credential);
    for (const options of [{ url, credential: `${credential}\n` }, { url: url.replace("//", `//me:${credential}@`) }]) {
      expect(() => httpEnv(options)).toThrow(/^httpEnv: (?!.*opensesame)/);
    }
  });

  test("survives a server that refuses a large call while it is still being sent", async () => {
    const { url } = await listen((request, response) => {
      const hangUp = () => request.socket.destroy();
      response
        .writeHead(401, FRAMES)
        .end('{"type":"finish","outcome":{"status":"error","error":{"message":"No."}}}\n', hangUp);
    });
    const runtime = client({ url });
    for (let round = 0; round < 5; round++) {
      expect((await runtime.call(op("finish", { value: "x".repeat(12_000_000) }))).status).toBe("error");
    }
  });

  test("ends a call on time though its credential never comes", async () => {
    const runtime = client({ url: (await serving()).url, credential: never });
    expect((await runtime.call(ONE, { signal: AbortSignal.timeout(50) })).status).toBe("cancelled");
  });
});
