import { Validator } from "@seriousme/openapi-schema-validator";
import { defineTool, jsonSchema } from "toolbay";
import { createApiHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { tools } from "../fixtures/server-tools.mjs";
import { eventually, handle, type Json, sampleApi, toolLog, turns } from "../support/api.js";
import { latch, open } from "../support/runtime.js";

const refund = (args: object = { cents: 500 }) => ({ name: "refund", arguments: args });
const failed = (status: number, code: string) => ({ status, body: { error: { code, message: expect.any(String) } } });
const types = (events: Json[]) => events.map(({ type }) => type);

describe("calls", () => {
  test("a call gives the library's result, from an object or from raw text", async () => {
    const { acme } = await sampleApi();
    const made = await acme.post("/v1/calls", { name: "look", arguments: { cents: 5 }, callId: "c1" });
    expect(made).toMatchObject({ status: 200, body: { callId: "c1", status: "ok", value: { tenantId: "acme" } } });
    expect((await acme.get(`/v1/calls/${made.body.id}`)).body).toEqual(made.body);
    expect(
      (await acme.post("/v1/calls", { name: "look", arguments: '```json\n{"cents":"5"}\n```' })).body,
    ).toMatchObject({
      value: { cents: 5 },
      repairs: expect.arrayContaining([{ path: "cents", kind: "string_to_number" }]),
    });
    expect(await acme.post("/v1/calls", { name: "lok" })).toMatchObject({
      status: 200,
      body: { status: "error", error: { code: "unknown_tool" } },
    });
    expect((await acme.post("/v1/calls", { name: "photo" })).body).toMatchObject({
      value: { size: "3" },
      media: [{ type: "image/png", base64: "AQID" }],
    });
  });

  test("arguments reach the core as they were written", async () => {
    const { acme } = await sampleApi();
    const send = async (body: string) => (await acme.post("/v1/calls", body)).body;
    const tricky = '"callId" : "\\"arguments\\":{,}\\\\", "argument\\u0073"';
    expect((await send(`{${tricky} : {"tag":12345678901234567890123} ,"name":"look"}`)).value.tag).toBe(
      "12345678901234567890123",
    );
    expect((await send('{"name":"look","arguments":{"cents":9007199254740993}}')).error.code).toBe("invalid_input");
    expect((await send(`{"name":"look","arguments":${"[".repeat(200_000)}${"]".repeat(200_000)}}`)).status).toBe(
      "error",
    );
  });

  test("an internal error's wording stays on the server, in every view of the call", async () => {
    const { acme } = await sampleApi({ journal: "all" });
    const live = await acme.stream("/v1/events");
    const made = await acme.post("/v1/calls", { name: "broken" });
    expect(made.body.error).toEqual({ code: "internal", message: made.body.content });
    const run = (await acme.post("/v1/runs", turns([["broken", {}]]))).body;
    const seen = [
      made.body,
      await live.upTo("tool_result"),
      (await acme.get(`/v1/calls/${made.body.id}`)).body,
      await (await acme.stream(`/v1/calls/${made.body.id}/events`)).upTo(),
      await (await acme.stream(`/v1/runs/${run.id}/events`)).upTo(),
      (await acme.get("/v1/calls")).body,
    ].map((view) => JSON.stringify(view));
    for (const view of seen) expect(view).toContain('"internal"');
    expect(seen.join()).not.toContain("hunter2");
  });

  test("what was cleaned out of a tool's hint is in no view of the call", async () => {
    const fail = defineTool({
      name: "fail",
      input: { type: "object", properties: { leaks: { type: "boolean" } } },
      execute({ leaks }) {
        throw new Error(leaks ? "postgres://app:hunter2@db/shop said no" : "It has shipped.");
      },
    });
    const { acme, errors } = await handle(open({ tools: [fail], journal: "all" }));
    const live = await acme.stream("/v1/events");
    const { body } = await acme.post("/v1/calls", { name: "fail", arguments: { leaks: true } });
    const events = await acme.stream(`/v1/calls/${body.id}/events`);
    for (const view of [body, await live.upTo("tool_result"), await events.upTo(), await acme.get("/v1/calls")]) {
      expect(JSON.stringify(view)).toContain("said no");
      expect(JSON.stringify(view)).not.toContain("hunter2");
    }
    const plain = await acme.post("/v1/calls", { name: "fail" });
    expect([plain.body.error, errors.length]).toEqual([{ code: "tool_error", message: "It has shipped." }, 1]);
  });

  test("a client that leaves aborts the tool's signal", async () => {
    const [{ go, logged }, { acme }, leave] = [toolLog(), await sampleApi(), new AbortController()];
    const asked = acme.post(
      "/v1/calls",
      { name: "look", arguments: { tag: "a", until: go } },
      {},
      { signal: leave.signal },
    );
    await logged("start a");
    leave.abort();
    await logged("abort a");
    expect((await asked).body.status).toBe("cancelled");
  });

  test("a large result is an artifact", async () => {
    const { acme } = await sampleApi();
    const { id, artifact } = (await acme.post("/v1/calls", { name: "report" })).body;
    expect(artifact.url).toBe(`toolbay://results/${id}`);
    expect((await acme.get(`/v1/artifacts/${id}`)).body).toBe("x".repeat(200_000));
  });

  test.each([true, false])("the list has every kind of call, newest first, with appCalls %s", async (appCalls) => {
    const { acme } = await sampleApi({}, { appCalls });
    for (const call of [
      { name: "browse" },
      { name: "look", arguments: "{" },
      refund({ cents: "7" }),
      refund({ cents: 7 }),
    ]) {
      await acme.post("/v1/calls", { ...call, sessionId: "s" });
      await new Promise((resolve) => setTimeout(resolve, 3));
    }
    expect((await acme.get("/v1/calls")).body.calls).toMatchObject([
      {
        name: "refund",
        status: "pending",
        input: { cents: 7 },
        repairs: [{ path: "cents" }],
        annotations: { destructive: true },
        trust: "untrusted",
      },
      { name: "look", status: "error", input: null },
      { name: "browse", status: "ok", content: expect.stringContaining("a web page"), createdAt: expect.any(Number) },
    ]);
    expect((await acme.get("/v1/calls?limit=1")).body.calls).toHaveLength(1);
    expect(await acme.get("/v1/calls?limit=201")).toMatchObject(failed(400, "invalid_argument"));
  });
});

describe("approvals", () => {
  test("the server runs an approved call, with the edit, as the key's decision", async () => {
    const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
    const { id } = (await acme.post("/v1/calls", refund({ tag: "a", cents: 500 }))).body;
    expect((await acme.get("/v1/approvals")).body).toMatchObject({ total: 1, approvals: [{ id, name: "refund" }] });
    const approve = (body: object) => acme.post(`/v1/calls/${id}/approve`, body);
    const refused = await approve({ input: { cents: "lots" } });
    expect(refused).toMatchObject(failed(422, "invalid_input"));
    expect(refused.body.error.details.issues).toMatchObject([{ path: ["cents"] }]);
    expect(await approve({ by: "someone else" })).toMatchObject(failed(400, "invalid_argument"));
    expect(starts()).toEqual([]);

    expect((await approve({ input: { tag: "b", cents: 5 } })).body.decision).toMatchObject({
      by: "desk",
      edited: true,
    });
    expect((await acme.until(`/v1/calls/${id}`, "ok")).value).toMatchObject({ cents: 5, tenantId: "acme" });
    expect(await approve({})).toMatchObject(failed(409, "already_decided"));
    expect(starts()).toEqual(["b"]);
  });

  test("denying and cancelling end a call that never starts", async () => {
    const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
    const park = async () => `/v1/calls/${(await acme.post("/v1/calls", refund())).body.id}`;
    expect((await acme.post(`${await park()}/deny`, { reason: "Too much." })).body).toMatchObject({
      status: "denied",
      content: expect.stringContaining("Too much."),
    });
    const cancelled = await acme.raw(`${await park()}/cancel`, { method: "POST" });
    expect(await cancelled.json()).toMatchObject({ status: "cancelled" });
    expect([(await acme.get("/v1/approvals")).body.total, starts()]).toEqual([0, []]);
  });

  test("a call that was approved while no server was up is run at the start", async () => {
    const { store, starts } = toolLog();
    const app = open({ tools, store });
    const { id } = await app.call(refund({ tag: "a" }), { tenantId: "acme" });
    await app.approvals.approve(id);
    const [{ acme }] = await Promise.all([sampleApi({ store }), sampleApi({ store })]);
    await acme.until(`/v1/calls/${id}`, "ok");
    expect(starts()).toEqual(["a"]);
  });

  test("an effect that was committed and not delivered is delivered at the start", async () => {
    const { store } = toolLog();
    const mail = defineTool({ name: "mail", execute: (_, ctx) => ctx.stageEffect("mail", "hello", "k") });
    const app = open({ tools: [mail], store, effects: { mail: () => Promise.reject(new Error("The line is down.")) } });
    await app.call({ name: "mail" });
    await app.close();
    const delivered = latch<unknown>();
    await handle(open({ store, effects: { mail: (payload) => delivered.release(payload) } }));
    expect(await delivered).toBe("hello");
  });
});

describe("streams", () => {
  test("a call's events can be resumed", async () => {
    const [{ go, letGo }, { acme }] = [toolLog(), await sampleApi()];
    const { id } = (await acme.post("/v1/calls", refund({ until: go }))).body;
    const first = await (await acme.stream(`/v1/calls/${id}/events`)).upTo("tool_awaiting_approval");
    await acme.post(`/v1/calls/${id}/approve`);
    letGo();
    const rest = await (await acme.stream(`/v1/calls/${id}/events`, { "last-event-id": first.at(-1).eventId })).upTo();
    expect(types([...first, ...rest])).toEqual(["tool_call", "tool_awaiting_approval", "tool_event", "tool_result"]);
  });

  test("the live stream has this server's calls, and what another does to stored ones", async () => {
    const { store } = toolLog();
    const [here, there] = [await sampleApi({ store }), await sampleApi({ store })];
    const old = (await there.acme.post("/v1/calls", { ...refund({ cents: 1 }), sessionId: "s" })).body;
    const live = await here.acme.stream("/v1/events");
    await here.acme.post("/v1/calls", { name: "look" });
    expect(types(await live.upTo("tool_result"))).toEqual(["tool_call", "tool_result"]);

    await here.acme.post("/v1/calls", { ...refund({ cents: 1 }), sessionId: "s" });
    expect(types(await live.upTo("tool_joined"))).toEqual(["tool_call", "tool_joined"]);
    const { id } = (await there.acme.post("/v1/calls", refund())).body;
    expect(await live.upTo("tool_awaiting_approval")).toMatchObject([
      { type: "tool_call", id },
      { input: { cents: 500 } },
    ]);
    await there.acme.post(`/v1/calls/${old.id}/deny`);
    expect(await live.upTo("tool_result")).toMatchObject([{ id: old.id, status: "denied" }]);
  });

  test("each stage in the live stream is the whole list item", async () => {
    const { acme } = await sampleApi();
    const live = await acme.stream("/v1/events");
    const next = async (type: string) => (await live.upTo(type)).at(-1);
    await acme.post("/v1/runs", turns([["refund", { cents: "5" }]], [["refund", {}]]));
    const parked = await next("tool_awaiting_approval");
    const [listed] = (await acme.get("/v1/approvals")).body.approvals;
    expect(listed).toMatchObject({ repairs: [{ path: "cents" }], runId: expect.any(String) });
    expect(parked).toMatchObject(listed);
    await acme.post(`/v1/calls/${parked.id}/approve`, { input: { cents: 4 } });
    expect(await next("tool_decided")).toMatchObject({ editedInput: { cents: 4 } });
    await acme.post(`/v1/calls/${(await next("tool_awaiting_approval")).id}/deny`, { reason: "Too much." });
    expect((await next("tool_result")).content).toContain("Too much.");
  });

  test("a reader that falls behind is cut off", async () => {
    const { acme } = await sampleApi();
    const live = await acme.stream("/v1/events");
    for (let count = 0; count < 12; count++) {
      await acme.post("/v1/calls", { name: "look", arguments: { tag: "x".repeat(400_000) } });
    }
    const events = await live.upTo();
    expect(events.length).toBeLessThan(4);
    expect(events.at(-1)).toMatchObject({ type: "error", error: { code: "limit_exceeded" } });
  });

  test("a key has so many at once", async () => {
    const { acme } = await sampleApi({}, { limits: { streams: 1 } });
    const first = await acme.stream("/v1/events");
    expect(await acme.get("/v1/events")).toMatchObject(failed(429, "rate_limited"));
    await first.cancel();
    expect((await acme.raw("/v1/events")).status).toBe(200);
  });
});

describe("Idempotency-Key", () => {
  const KEY = { "idempotency-key": "one" };

  test("requests that race on two servers start one call, and get one answer", async () => {
    const { store, starts, go, letGo, logged } = toolLog();
    const servers = [await sampleApi({ store }), await sampleApi({ store })];
    const { key } = await (servers[0] as Awaited<ReturnType<typeof sampleApi>>).api.keys.create();
    const call = { name: "look", arguments: { tag: "a", until: go } };
    const asked = [...servers, ...servers].map(({ using }) => using(key).post("/v1/calls", call, KEY));
    await logged("start a");
    letGo();
    const answers = await Promise.all(asked);
    expect(new Set(answers.map(({ text }) => text)).size).toBe(1);
    expect(answers.filter(({ headers }) => headers.has("idempotent-replayed"))).toHaveLength(3);
    expect(starts()).toEqual(["a"]);
  });

  test("it belongs to one caller and one request", async () => {
    const [{ starts }, { acme, as }] = [toolLog(), await sampleApi()];
    const call = { name: "look", arguments: { tag: "a" } };
    const { id } = (await acme.post("/v1/calls", call, KEY)).body;
    expect(await acme.post("/v1/calls", { name: "look" }, KEY)).toMatchObject(failed(422, "idempotency_mismatch"));
    expect(await acme.post("/v1/runs", turns(), KEY)).toMatchObject(failed(422, "idempotency_mismatch"));
    for (const other of [await as(), await as({ tenantId: "other" })]) {
      expect((await other.post("/v1/calls", call, KEY)).body.id).not.toBe(id);
    }
    expect(starts()).toHaveLength(3);
  });

  test("a repeated decision is answered as the first was, and decides nothing more", async () => {
    const [{ starts }, { acme }] = [toolLog(), await sampleApi()];
    const body = turns([["refund", { tag: "a" }]], [["refund", { tag: "b" }]]);
    const { id } = (await acme.post("/v1/runs", body, KEY)).body;
    expect(await acme.post("/v1/runs", body, KEY)).toMatchObject({ status: 202, body: { id } });
    await acme.until(`/v1/runs/${id}`, "waiting");
    const approve = () => acme.post(`/v1/runs/${id}/approve`, {}, { "idempotency-key": "two" });
    const first = await approve();
    await eventually(async () =>
      expect((await acme.get(`/v1/runs/${id}`)).body.waiting).toMatchObject([{ callId: "c1-0" }]),
    );
    expect((await approve()).text).toBe(first.text);
    expect([(await acme.get("/v1/approvals")).body.total, starts()]).toEqual([1, ["a"]]);
  });

  test("a request that was refused doesn't use it up", async () => {
    const { acme } = await sampleApi();
    expect((await acme.post("/v1/runs", { prompt: "" }, KEY)).status).toBe(400);
    expect((await acme.post("/v1/runs", turns(), KEY)).status).toBe(202);
  });
});

describe("failures are JSON with a code", () => {
  test("bad requests", async () => {
    const { acme } = await sampleApi({}, { limits: { bodyBytes: 1000 } });
    const bodies = ["{", "[]", "null", {}, { name: 1 }, { name: "look", args: {} }, { name: "look", sessionId: "a\0" }];
    for (const body of [...bodies, { name: "look", tenantId: "other" }, '{"name":"look","__proto__":{}}']) {
      expect(await acme.post("/v1/calls", body), JSON.stringify(body)).toMatchObject(failed(400, "invalid_argument"));
    }
    const sent = (body: RequestInit["body"], headers = {}) =>
      acme.post("/v1/calls", {}, headers, { body, duplex: "half" } as RequestInit);
    expect(await sent(Buffer.from('{"name":"\xff"}', "latin1"))).toMatchObject(failed(400, "invalid_argument"));
    expect(await sent("{}", { "content-type": "text/plain" })).toMatchObject(failed(415, "unsupported_media_type"));
    expect(await sent("{}", { "content-length": "1001" })).toMatchObject(failed(413, "limit_exceeded"));
    const endless = new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(100)) });
    expect(await sent(endless)).toMatchObject(failed(413, "limit_exceeded"));

    for (const path of ["/nowhere", "/v1/nowhere", "/v1/calls/1", "/v1/runs/%00", "/v1/artifacts/..%2f"]) {
      expect(await acme.get(path), path).toMatchObject(failed(404, "not_found"));
    }
    const wrong = await acme.get("/v1/calls/1/approve");
    expect([wrong, wrong.headers.get("allow")]).toMatchObject([failed(405, "method_not_allowed"), "POST"]);
    expect((await acme.raw("/v1/events", { method: "HEAD" })).status).toBe(405);
  });

  test("a key's rate", async () => {
    const { acme, as } = await sampleApi({}, { limits: { requestsPerSecond: 1 } });
    const answers = await Promise.all(Array.from({ length: 20 }, () => acme.get("/v1/me")));
    const last = answers.at(-1);
    expect([answers[0]?.status, last, last?.headers.get("retry-after")]).toMatchObject([
      200,
      failed(429, "rate_limited"),
      "1",
    ]);
    expect((await (await as()).get("/v1/me")).status).toBe(200);
  });

  test("a flood of unknown keys locks out neither a key in use nor a new one", async () => {
    const { acme, api, using } = await sampleApi();
    await acme.get("/v1/me");
    const [fresh, revoked] = [await api.keys.create(), await api.keys.create()];
    await api.keys.revoke(revoked.id);
    const unknown = Array.from({ length: 150 }, (_, n) => `tb_${fresh.id}_${String(n).padStart(64, "0")}`);
    const asked = [...unknown, revoked.key, fresh.key].map((key) => using(key).get("/v1/me"));
    const statuses = (await Promise.all([...asked, acme.get("/v1/me")])).map(({ status }) => status);
    expect(statuses).toEqual([...unknown.map(() => 401), 401, 200, 200]);
  });

  test("a tenant's waiting calls, however they race, and on a server that didn't park them", async () => {
    const [{ store }, options] = [toolLog(), { limits: { waitingBytes: 25_000 } }];
    const { acme, as } = await sampleApi({ store }, options);
    const large = refund({ tag: "x".repeat(10_000) });
    const answers = await Promise.all(Array.from({ length: 8 }, () => acme.post("/v1/calls", large)));
    const parked = answers.filter(({ status }) => status === 200);
    expect(parked).toHaveLength(3);
    expect(answers.find(({ status }) => status !== 200)).toMatchObject(failed(429, "rate_limited"));
    expect((await acme.post("/v1/runs", turns())).status).toBe(429);
    expect((await acme.post("/v1/calls", { name: "look" })).body.status).toBe("ok");
    expect((await acme.post("/v1/calls", { name: "lok" })).body.error.code).toBe("unknown_tool");
    expect((await (await as({ tenantId: "other" })).post("/v1/calls", large)).body.status).toBe("pending");

    const there = (await sampleApi({ store }, options)).acme;
    await eventually(async () => expect((await there.post("/v1/runs", turns())).status).toBe(429));
    await there.post(`/v1/calls/${parked[0]?.body.id}/deny`);
    await eventually(async () => expect((await acme.post("/v1/calls", large)).body.status).toBe("pending"));
  });

  test("a tenant's waiting calls by their size in bytes, on either server", async () => {
    const [{ store }, options] = [toolLog(), { limits: { waitingBytes: 25_000 } }];
    const { acme } = await sampleApi({ store }, options);
    expect((await acme.post("/v1/calls", refund({ tag: "€".repeat(10_000) }))).body.status).toBe("pending");
    expect((await acme.post("/v1/runs", turns())).status).toBe(429);
    const there = (await sampleApi({ store }, options)).acme;
    await eventually(async () => expect((await there.post("/v1/runs", turns())).status).toBe(429));
  });

  test("any call of a tenant that is full, where a hook could defer it", async () => {
    const onToolCall = () => ({ action: "defer" }) as const;
    const { acme } = await handle(open({ tools, onToolCall }), { limits: { waitingBytes: 1000 } });
    expect((await acme.post("/v1/calls", { name: "look" })).body.status).toBe("pending");
    expect(await acme.post("/v1/calls", { name: "look" })).toMatchObject(failed(429, "rate_limited"));
  });

  test("the server's own failure, of which only onError gets the cause", async () => {
    const { acme, runtime, errors } = await sampleApi();
    runtime.tools.list = () => {
      throw new Error("hunter2");
    };
    const answer = await acme.get("/v1/tools");
    expect([answer, errors]).toMatchObject([failed(500, "internal"), [{ message: "hunter2" }]]);
    expect(answer.text).not.toContain("hunter2");
  });

  test("runs without a model", async () => {
    const { acme } = await handle(open({ tools }));
    for (const answer of [await acme.post("/v1/runs", turns()), await acme.get("/v1/runs/run_1")]) {
      expect(answer).toMatchObject(failed(501, "no_model"));
      expect(answer.body.error.message).toMatch(/Export an Agent.*`model`/);
    }
  });

  test("a handler that is closing finishes its calls, ends its streams and refuses the rest", async () => {
    const [{ go, letGo, logged }, { acme, api, using }] = [toolLog(), await sampleApi()];
    expect((await using(undefined).get("/health")).body).toEqual({ status: "ok" });
    const live = await acme.stream("/v1/events");
    const asked = acme.post("/v1/calls", { name: "look", arguments: { tag: "a", until: go } });
    await logged("start a");
    const closed = api.close({ graceMs: Infinity });
    expect((await live.upTo()).at(-1).error.code).toBe("closed");
    expect(await acme.get("/health")).toMatchObject(failed(503, "closed"));
    expect(await Promise.race([closed, new Promise((resolve) => setTimeout(resolve, 100, "draining"))])).toBe(
      "draining",
    );
    letGo();
    expect((await Promise.all([asked, closed]))[0].body.status).toBe("ok");
  });

  test("bad options throw", () => {
    expect(() => createApiHandler({} as never)).toThrow("a runtime or an Agent");
    for (const options of [
      { limit: {} },
      { limits: 5 },
      { limits: { body: 1 } },
      { limits: { runs: 0 } },
      { workers: true },
    ]) {
      expect(() => createApiHandler(open({}), options as never)).toThrow("createApiHandler");
    }
  });
});

describe("the OpenAPI document", () => {
  test("is valid, and has the methods that each of its paths really has", async () => {
    const { acme, using } = await sampleApi();
    const { body: document } = await using(undefined).get("/openapi.json");
    expect(await new Validator().validate(document)).toEqual({ valid: true });
    for (const [path, operations] of Object.entries<object>(document.paths)) {
      const { headers } = await acme.raw(path.replace("{id}", "x"), { method: "DELETE" });
      expect(headers.get("allow")?.toLowerCase().split(", "), path).toEqual(Object.keys(operations));
    }
  });

  test("describes what the routes answer", async () => {
    const { acme } = await sampleApi();
    const { body: document } = await acme.get("/openapi.json");
    const run = (await acme.post("/v1/runs", turns([["refund", {}]]))).body;
    await acme.until(`/v1/runs/${run.id}`, "waiting");
    const { id } = (await acme.post("/v1/calls", refund())).body;
    const answers: [string, string, { status: number; body: Json }][] = [
      ["post", "/v1/calls", await acme.post("/v1/calls", { name: "photo" })],
      ["post", "/v1/calls", await acme.post("/v1/calls", { name: "report" })],
      ["post", "/v1/calls", await acme.post("/v1/calls", {})],
      ["post", "/v1/calls/{id}/deny", await acme.post(`/v1/calls/${id}/deny`)],
      ["post", "/v1/runs", await acme.post("/v1/runs", turns())],
      ["get", "/v1/runs/{id}", await acme.get(`/v1/runs/${run.id}`)],
    ];
    for (const path of ["/health", "/v1/me", "/v1/tools", "/v1/calls", "/v1/approvals"]) {
      answers.push(["get", path, await acme.get(path)]);
    }
    answers.push(["post", "/v1/runs/{id}/cancel", await acme.post(`/v1/runs/${run.id}/cancel`)]);
    // Closed, so that a field which the document lacks is found too.
    const $defs = JSON.parse(JSON.stringify(document.components.schemas), (key, value) => {
      if (key === "$ref") return value.replace("components/schemas", "$defs");
      return value?.type === "object" && value.required ? { ...value, additionalProperties: false } : value;
    });
    for (const [method, path, { status, body }] of answers) {
      const { responses } = document.paths[path][method];
      const { $ref } = (responses[status] ?? responses.default).content["application/json"].schema;
      const schema = jsonSchema({ $defs, $ref: $ref.replace("components/schemas", "$defs") });
      expect((await schema["~standard"].validate(body)).issues, path).toBeUndefined();
    }
  });
});
