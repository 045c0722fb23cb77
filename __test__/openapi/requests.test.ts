import { expect, test } from "vitest";
import { api, documentOf } from "../support/openapi.js";

const taking = (path: string, ...parameters: object[]) => ({ [path]: { get: { operationId: "get", parameters } } });
const sending = (type: string, media: object) =>
  documentOf({ "/a": { post: { operationId: "post", requestBody: { content: { [type]: media } } } } });
const LIST = ["a b", "c,d"];
const OBJECT = { r: 1, g: "x&y" };

test.each([
  ["query", {}, LIST, "?p=a%20b&p=c%2Cd"],
  ["query", { explode: false }, LIST, "?p=a%20b,c%2Cd"],
  ["query", {}, OBJECT, "?r=1&g=x%26y"],
  ["query", { style: "spaceDelimited" }, [1, 2], "?p=1%202"],
  ["query", { style: "pipeDelimited" }, [1, 2], "?p=1%7C2"],
  ["query", { style: "deepObject" }, { a: { b: [1] } }, "?p%5Ba%5D%5Bb%5D%5B0%5D=1"],
  ["query", { content: { "application/json": {} } }, [1], "?p=%5B1%5D"],
  ["query", {}, false, "?p=false"],
  ["path", {}, "a?b#c", "/a%3Fb%23c"],
  ["path", {}, "heads/main", "/heads%2Fmain"],
  ["path", {}, 0, "/0"],
  ["path", { explode: true }, OBJECT, "/r=1,g=x%26y"],
  ["path", { style: "label", explode: true }, [1, 2], "/.1.2"],
  ["path", { style: "matrix" }, [1, 2], "/;p=1,2"],
  ["path", { style: "matrix", explode: true }, [1, 2], "/;p=1;p=2"],
])("writes a %s parameter with %j", async (place, style, p, end) => {
  const path = place === "path" ? "/a/{p}" : "/a";
  const { call, received } = await api(documentOf(taking(path, { name: "p", in: place, schema: {}, ...style })));
  await call("get", { p });
  expect(received).toMatchObject([{ path: `/v1/a${end}` }]);
});

test("an argument can't make the path another", async () => {
  const { call, received } = await api(documentOf({ ...taking("/users/{id}"), "/users/{id}/keys": { post: {} } }));
  for (const id of [
    "",
    " ",
    ".",
    "..",
    "../a",
    "a/../..",
    "..\\a",
    "%2e%2e",
    "..%2Fa",
    "%252e%252e",
    "..;",
    ";",
    "//a",
    "a/",
    "7/keys",
    "7%2FKeys",
  ]) {
    expect(await call("get", { id }), id).toMatchObject({ error: { code: "invalid_input" } });
  }
  expect(received).toEqual([]);
});

test("an argument can't name an operation whose path is more exact", async () => {
  const others = { "/u/export": { get: {} }, "/u/{id}:erase": { get: {} }, "/u/import": { post: {} } };
  const { call, received } = await api(documentOf({ ...taking("/u/{id}"), ...others }));
  for (const id of ["export", "Export", "export;a", "7:erase"]) {
    expect(await call("get", { id }), id).toMatchObject({ error: { code: "invalid_input" } });
  }
  for (const id of ["import", "exports"]) await call("get", { id });
  expect(received.map(({ path }) => path)).toEqual(["/v1/u/import", "/v1/u/exports"]);
});

test("a query that is written in the path is kept, and no argument can repeat it or another parameter", async () => {
  const parameters = ["Action", "owner"].map((name) => ({ name, in: "query" }));
  const filter = { name: "filter", in: "query", schema: { type: "object" } };
  const { call, received } = await api(documentOf(taking("/s?Action=List&q={q}", ...parameters, filter)));
  const keys = ["Action", "action", "Owner", "owner[]", "[owner]", "_METHOD"];
  for (const input of [{ Action: "Delete" }, ...keys.map((key) => ({ filter: { [key]: "x" } }))]) {
    expect(await call("get", { q: "a", ...input })).toMatchObject({ error: { code: "invalid_input" } });
  }
  await call("get", { q: "a", filter: { size: 1 } });
  expect(received).toMatchObject([{ path: "/v1/s?Action=List&q=a&size=1" }]);
});

test("parameters that share a name get a key each", async () => {
  const parameters = ["cookie", "header", "query", "path"].map((place) => ({ name: "id", in: place }));
  const { call, received } = await api(documentOf(taking("/a/{id}", ...parameters)));
  await call("get", { id: "1", query_id: "2", header_id: "3", cookie_id: "4; admin=1" });
  expect(received).toMatchObject([{ path: "/v1/a/1?id=2", headers: { id: "3", cookie: "id=4%3B%20admin%3D1" } }]);
});

test("an argument can't add a header, or stand for the app's or another parameter", async () => {
  const headers = ["Host", "Authorization", "X-Team", "X-Note"].map((name) => ({ name, in: "header" }));
  const query = [
    { name: "owner", in: "query" },
    { name: "filter", in: "query", schema: { type: "object" } },
  ];
  const document = documentOf(taking("/a", ...headers, ...query));
  const inputs = [
    { Host: "a" },
    { Authorization: "a" },
    { "X-Team": "b" },
    { "X-Note": "a\r\nX-Admin: 1" },
    { filter: { owner: "b" } },
  ];
  for (const given of [{ "x-team": "ours" }, () => ({ "x-team": "ours" })]) {
    const { call, received } = await api(document, { headers: given });
    for (const input of inputs) expect(await call("get", input)).toMatchObject({ error: { code: "invalid_input" } });
    await call("get", { "X-Note": "hello" });
    expect(received).toMatchObject([{ headers: { "x-team": "ours", "x-note": "hello" } }]);
  }
});

test("each caller has their own headers, which may be a required parameter", async () => {
  const document = documentOf(taking("/a", { name: "X-Tenant", in: "header", required: true }));
  const { runtime, received } = await api(document, { headers: async ({ tenantId }) => ({ "x-tenant": tenantId }) });
  for (const tenantId of ["a", "b"]) await runtime.call({ name: "get" }, { tenantId });
  expect(received.map(({ headers }) => headers["x-tenant"])).toEqual(["a", "b"]);
});

test("an undeclared key is refused, or sent and reported", async () => {
  const bare = await api(documentOf({ "/a": { delete: {} } }));
  expect(await bare.call("delete_a", { dryRun: true })).toMatchObject({ error: { code: "invalid_input" } });
  expect(bare.received).toEqual([]);

  const schema = { type: "object", properties: { name: { type: "string" }, meta: { type: "object", properties: {} } } };
  const { call, received } = await api(sending("application/json", { schema }));
  for (const input of [{ body: {}, dryRun: true }, { body: { _method: "DELETE" } }]) {
    expect(await call("post", input)).toMatchObject({ error: { code: "invalid_input" } });
  }
  const body = { name: "a", dryRun: true, meta: { colour: "red" } };
  expect((await call("post", { body })).content).toMatch(/dryRun/);
  expect(received.map((request) => JSON.parse(request.body))).toEqual([body]);
});

test("writes a form", async () => {
  const type = "application/x-www-form-urlencoded";
  const { call, received } = await api(sending(type, { encoding: { meta: { style: "deepObject" } } }));
  await call("post", { body: { a: "x&y=1", tags: [1, 2], meta: { k: "v" }, plain: { a: 1 } } });
  expect(received[0]?.headers["content-type"]).toBe(type);
  expect([...new URLSearchParams(received[0]?.body)]).toEqual([
    ["a", "x&y=1"],
    ["tags", "1"],
    ["tags", "2"],
    ["meta[k]", "v"],
    ["plain", '{"a":1}'],
  ]);
});

test("writes multipart, with files", async () => {
  const schema = { properties: { note: {}, files: { type: "array", items: { type: "string", format: "binary" } } } };
  const headers = { "content-type": "application/json" };
  const { call, received } = await api(sending("multipart/form-data", { schema }), { headers });
  await call("post", { body: { note: "hi", files: ["plain", "data:text/csv;name=a.csv;base64,MSwy"] } });
  const form = await new Response(received[0]?.body, { headers: received[0]?.headers ?? {} }).formData();
  const files = (form.getAll("files") as File[]).map(async (file) => [file.name, file.type, await file.text()]);
  expect(form.get("note")).toBe("hi");
  expect(await Promise.all(files)).toEqual([
    ["files", "application/octet-stream", "plain"],
    ["a.csv", "text/csv", "1,2"],
  ]);
});

test.each([
  ["text/plain", "# Hi", "# Hi"],
  ["application/octet-stream", "data:;base64,MSwy", "1,2"],
  ["application/merge-patch+json", { a: null }, '{"a":null}'],
])("writes a body of %s", async (type, body, sent) => {
  const { call, received } = await api(sending(type, {}));
  await call("post", { body });
  expect(received).toMatchObject([{ body: sent, headers: { "content-type": type } }]);
});
