import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { openApiTools } from "toolbay/openapi";
import { expect, test } from "vitest";
import { api, documentOf } from "../support/openapi.js";
import { receiver } from "../support/receiver.js";
import { open, scratchFolder, warnings } from "../support/runtime.js";

const baseUrl = "http://127.0.0.1";
const names = async (source: string | object, options = {}) =>
  (await openApiTools(source, { baseUrl, ...options })).map(({ name }) => name);
const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const posting = (schema: object, operationId = "save") => ({
  post: { operationId, requestBody: { required: true, content: { "application/json": { schema } } } },
});
const YAML = "# Ours.\nopenapi: 3.0\nx-all: &all { operationId: list }\npaths:\n  /a:\n    get: { <<: *all }\n";

test.each([
  ["a.yaml", YAML],
  ["a.YML", `\ufeff${YAML.replaceAll("\n", "\r\n")}`],
  ["a.yaml", Buffer.from(`\ufeff${YAML}`, "utf16le")],
  ["a.json", `\ufeff${JSON.stringify(documentOf({ "/a": { get: { operationId: "list" } } }))}`],
  ["a.JSON", '{ "openapi": "3.1.1", // Ours.\n "paths": { "/a": { "get": { "operationId": "list" }, } } }'],
])("reads %s as people save it", async (name, text) => {
  const path = join(scratchFolder(), name);
  writeFileSync(path, text);
  expect(await names(path)).toEqual(["list"]);
});

test.each([
  [{ swagger: "2.0", paths: {} }, /Swagger 2\.0/],
  [{ openapi: "4.0.0", paths: {} }, /OpenAPI 4\.0\.0/],
  [{ paths: {} }, /no "openapi"/],
  ["no-such.yaml", /no-such\.yaml.*ENOENT/],
  [`${baseUrl}/openapi.json`, /fetches no URL/],
  ["openapi: 3.1.0\npaths: {}", /not its text/],
])("refuses %j", (source, message) => expect(names(source)).rejects.toThrow(message));

test("names are distinct, and depend on neither order nor filter", async () => {
  const ids = ["a/b", "a_b", "same", "same", undefined, "x".repeat(200), "read_result", "run_script", "call_tool"];
  const entries = ids.map((operationId, n) => [`/p${n}/{id}`, { get: { operationId } }] as const);
  const document = documentOf(Object.fromEntries(entries));
  const all = await names(document);
  expect(new Set(all).size).toBe(ids.length);
  expect([all[1], all[4]]).toEqual(["a_b", "get_p4_id"]);
  expect(await names(documentOf(Object.fromEntries(entries.toReversed())))).toEqual(all.toReversed());
  expect(await names(document, { filter: ({ path }: { path: string }) => path === "/p2/{id}" })).toEqual([all[2]]);
  open({ tools: await openApiTools(document, { baseUrl }), scripts: true, search: true });
});

test("an operation that can't be used costs only itself, and no $ref is fetched", async () => {
  const [seen, elsewhere] = [warnings(), await receiver()];
  let vast: object = { type: "string" };
  for (let n = 0; n < 40; n++) vast = { properties: { a: vast, b: vast } };
  const bad = [
    { $ref: `${elsewhere.url}/a.json` },
    { $ref: "package.json" },
    ref("None"),
    ref("Loop"),
    { type: 7 },
    vast,
  ];
  const paths = Object.fromEntries(bad.map((schema, n) => [`/bad${n}`, posting(schema, `bad${n}`)]));
  const document = documentOf(
    { ...paths, "/../up": { get: {} }, "@other/": { get: {} }, "/good": posting({}) },
    { components: { schemas: { Loop: ref("Loop") } } },
  );
  expect(await names(document)).toEqual(["save"]);
  const messages = await seen("TOOLBAY_OPENAPI");
  expect(messages).toHaveLength(bad.length + 2);
  expect(messages[0]).toMatch(/POST \/bad0 is left out.*Bundle/);
  expect(elsewhere.received).toEqual([]);
});

test("an operation whose encoding nests without end costs only itself", async () => {
  const seen = warnings();
  let deep: object = {};
  for (let n = 0; n < 20_000; n++) deep = { deep };
  const form = { schema: { type: "object", properties: { a: { type: "string" } } }, encoding: { a: deep } };
  const post = { operationId: "deep", requestBody: { content: { "multipart/form-data": form } } };
  expect(await names(documentOf({ "/deep": { post }, "/good": posting({}) }))).toEqual(["save"]);
  expect(await seen("TOOLBAY_OPENAPI")).toEqual([expect.stringContaining("POST /deep is left out")]);
});

test("a schema has only what a request needs", async () => {
  const schemas = {
    Stored: { properties: { id: { type: "integer", readOnly: true } } },
    Named: { required: ["id", "name"], properties: { name: { type: "string", nullable: true } } },
    Node: { allOf: [ref("Stored"), ref("Named"), { properties: { children: { type: "array", items: ref("Node") } } }] },
    Unused: { description: "never sent" },
  };
  const { runtime, call, received } = await api(
    documentOf({ "/n": posting(ref("Node")) }, { components: { schemas } }),
  );
  expect(JSON.stringify(runtime.tools.list()[0])).not.toMatch(/never sent|"id"|nullable|x-toolbay/);
  const body = { name: null, children: [{ name: "leaf" }] };
  expect(await call("save", { body })).toMatchObject({ status: "ok" });
  expect(JSON.parse(received[0]?.body ?? "")).toEqual(body);
  expect((await call("save", { body: { name: "a", children: [{}] } })).content).toMatch(/children\[0\]\.name/);
});

test("a $ref and the keywords beside it both hold", async () => {
  const schemas = { Base: { required: ["id"] }, Named: { ...ref("Base"), required: ["name"] } };
  const { call } = await api(documentOf({ "/n": posting(ref("Named")) }, { components: { schemas } }));
  const statuses = [{ id: 1 }, { name: "a" }, { id: 1, name: "a" }].map(
    async (body) => (await call("save", { body })).status,
  );
  expect(await Promise.all(statuses)).toEqual(["error", "error", "ok"]);
});

test("a union still takes a value once the keys that told its branches apart are gone", async () => {
  const branch = (key: string) => ({ required: [key], properties: { [key]: { readOnly: true }, name: {} } });
  const { call } = await api(documentOf({ "/n": posting({ oneOf: [branch("catId"), branch("dogId")] }) }));
  expect((await call("save", { body: { name: "Rex" } })).status).toBe("ok");
});

test("a dereferenced document may hold itself", async () => {
  const node = { type: "object", properties: { n: { type: "integer" } } };
  Object.assign(node.properties, { next: node });
  const { call } = await api(documentOf({ "/n": posting(node) }));
  expect((await call("save", { body: { next: { next: { n: "x" } } } })).content).toMatch(/next\.next\.n/);
});

test("writes wait for approval, and results are untrusted", async () => {
  const document = documentOf({ "/a": { get: {}, head: {}, post: {}, put: {}, patch: {}, delete: {} } });
  const { call, received, runtime } = await api(document, { needsApproval: undefined });
  for (const method of ["post", "put", "patch", "delete"]) expect((await call(`${method}_a`)).status).toBe("pending");
  expect(received).toEqual([]);
  for (const name of ["get_a", "head_a"]) expect(await call(name)).toMatchObject({ status: "ok", trust: "untrusted" });
  expect(runtime.tools.list()[0]?.annotations).toEqual({ readOnly: true });

  const own = await api(document, { needsApproval: (_input, { operation }) => operation.method === "GET" });
  expect([(await own.call("get_a")).status, (await own.call("post_a")).status]).toEqual(["pending", "ok"]);
});

test("a document's servers never get the app's credentials", async () => {
  const theirs = await receiver();
  const servers = [{ url: `${theirs.url}/{version}`, variables: { version: { default: "v2" } } }];
  const document = documentOf({ "/a": { get: { servers } } }, { servers });
  const headers = { authorization: "Bearer a-long-enough-token" };
  await expect(openApiTools(document, { headers })).rejects.toThrow(/pass baseUrl with headers/);
  const { call, received } = await api(document, { headers });
  await call("get_a");
  expect([received.length, theirs.received.length]).toEqual([1, 0]);

  await open({ tools: await openApiTools(document) }).call({ name: "get_a" });
  expect(theirs.received).toMatchObject([{ path: "/v2/a" }]);
  await expect(openApiTools(documentOf({ "/a": { get: {} } }))).rejects.toThrow(/Pass baseUrl/);
});
