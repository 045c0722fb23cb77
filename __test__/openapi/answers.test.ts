import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { listen } from "../support/loopback.js";
import { api, documentOf, json } from "../support/openapi.js";
import { receiver } from "../support/receiver.js";

const securitySchemes = { key: { type: "apiKey", in: "header", name: "X-Depot" } };
const DOCUMENT = documentOf({ "/a": { get: {}, post: {} } }, { components: { securitySchemes } });
const SECRET = "correct-horse-battery";

test("an answer is JSON, text, media or its status", async () => {
  const answers = [
    ["application/json", '{"status":"error","error":"data","id":12345678901234567890}'],
    ["application/json", '{"status":"cancelled"}'],
    ["text/plain", "hello"],
    ["image/png", Buffer.from([137, 80, 78, 71])],
  ] as const;
  let n = 0;
  const { call } = await api(DOCUMENT, {}, (response) => {
    const [type, body] = answers[n++] ?? [];
    response.writeHead(type ? 200 : 204, type ? { "content-type": type } : {}).end(body);
  });
  expect(await call("get_a")).toMatchObject({ status: "ok", value: { id: "12345678901234567890" } });
  expect(await call("get_a")).toMatchObject({ status: "ok", value: { status: "cancelled" } });
  expect(await call("get_a")).toMatchObject({ value: "hello" });
  expect(await call("get_a")).toMatchObject({ media: [{ type: "image/png" }] });
  expect(await call("get_a")).toMatchObject({ value: { status: 204 } });
});

test.each([
  [422, "post_a", false],
  [500, "post_a", false],
  [429, "post_a", true],
  [503, "post_a", true],
  [504, "get_a", true],
])("%i reaches the model with its body", async (status, name, retryable) => {
  const body = { padding: "x".repeat(500), message: "the depot is shut" };
  const { call } = await api(DOCUMENT, {}, (response) => json(response, body, status));
  const result = await call(name);
  expect(result).toMatchObject({ trust: "untrusted", error: { code: "tool_error", retryable, details: { status } } });
  expect(result.content).toMatch(new RegExp(`HTTP ${status}.*the depot is shut`));
});

test("a write whose answer is lost is unknown, and is sent once", async () => {
  const losses: Parameters<typeof receiver>[0][] = [
    (response) => response.destroy(),
    (response) => response.writeHead(200, { "content-length": 100 }).write("{", () => response.destroy()),
    (response) => response.writeHead(504).end(),
  ];
  for (const lose of losses) {
    const { call, received } = await api(DOCUMENT, {}, lose);
    expect((await call("post_a")).status).toBe("unknown");
    expect(received).toHaveLength(1);
    expect(await call("get_a")).toMatchObject({ status: "error", error: { retryable: true } });
  }
});

test("a write that was never sent is an error", async () => {
  const server = await listen(() => {});
  const { call } = await api(DOCUMENT, { baseUrl: server.url });
  await server.stop();
  expect(await call("post_a")).toMatchObject({ error: { code: "environment_error", retryable: true } });
});

test.each([301, 302, 303, 307, 308])("%i to another origin isn't followed", async (status) => {
  const other = await receiver();
  const { call } = await api(DOCUMENT, { headers: { "x-depot": SECRET } }, (response) =>
    response.writeHead(status, { location: other.url }).end(),
  );
  for (const name of ["get_a", "post_a"]) expect((await call(name)).content).toContain(other.url);
  expect(other.received).toEqual([]);
});

test("a redirect within the origin is followed, but not for ever", async () => {
  const { call, received } = await api(DOCUMENT, { headers: { "x-depot": SECRET } }, (response, { path }) =>
    path === "/b" ? json(response, "moved") : response.writeHead(307, { location: "/b" }).end(),
  );
  expect(await call("post_a")).toMatchObject({ value: "moved" });
  expect(received[1]?.headers["x-depot"]).toBe(SECRET);
  const loop = await api(DOCUMENT, {}, (response) => response.writeHead(302, { location: "/b" }).end());
  expect((await loop.call("get_a")).status).toBe("error");
});

test.each([200, 401, 502])("credentials are masked in a %i, and other headers aren't", async (status) => {
  const headers = {
    authorization: `Bearer 1${SECRET}`,
    "x-depot": `2${SECRET}`,
    cookie: `a=b; s=3${SECRET}`,
    "x-version": "2030-01-31-preview",
  };
  const { url } = await receiver((response, request) => json(response, request, status));
  const { call } = await api(DOCUMENT, { headers, baseUrl: `${url}?api_key=4${SECRET}` });
  const result = await call("post_a");
  expect(JSON.stringify(result)).not.toContain(SECRET);
  expect(JSON.stringify(result)).toContain("2030-01-31-preview");
});

test("a bad header isn't quoted", async () => {
  const refused = api(DOCUMENT, { headers: { authorization: `${SECRET}\n${SECRET}` } });
  await expect(refused).rejects.toThrow(
    /^openApiTools: the header "authorization" must have a valid name, and one line of text\.$/,
  );
});

test("an answer is read under a limit, once decompressed", async () => {
  const { call } = await api(DOCUMENT, { maxResponseBytes: 10_000 }, (response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("a".repeat(1_000_000))),
  );
  const result = await call("post_a");
  expect(result).toMatchObject({ error: { code: "limit_exceeded" } });
  expect(result.content).toMatch(/was carried out/);
});

test.each([2, 5000])(
  "the model gets the Link header of a page of %i rows, and the app only the rows",
  async (length) => {
    const rows = Array.from({ length }, (_, id) => ({ id }));
    let link = `<http://127.0.0.1/a?page=2&api_key=${SECRET}>; rel="next"`;
    const { url } = await receiver((response) => json(response.setHeader("link", link), rows));
    const { call } = await api(DOCUMENT, { baseUrl: `${url}?api_key=${SECRET}` });
    const { value, content } = await call("get_a");
    expect(value).toEqual(rows);
    expect(content).toContain('Link: <http://127.0.0.1/a?page=2&api_key=[secret]>; rel="next"');
    expect(content).toContain('{"id":0}');
    link = "</a.css>; rel=preload";
    expect((await call("get_a")).content).not.toContain("Link");
  },
);
