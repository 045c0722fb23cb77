import { join } from "node:path";
import { override } from "toolbay";
import { openApiTools } from "toolbay/openapi";
import { expect, test } from "vitest";
import { api, documentOf } from "../support/openapi.js";
import { receiver } from "../support/receiver.js";
import { open, scratchFolder } from "../support/runtime.js";

const operation = (place = "query") => ({
  operationId: "tidy",
  summary: "Tidies up.",
  parameters: [
    { name: "id", in: "path" },
    { name: "note", in: place },
  ],
});

test("arguments that can't be sent are refused before anyone is asked", async () => {
  const document = documentOf({ "/u/{id}": { post: operation("header") }, "/u/all": { post: {} } });
  const { call, runtime, url } = await api(document, { needsApproval: undefined });
  for (const input of [{ id: ".." }, { id: "all" }, { id: "7", note: "a\nb" }]) {
    expect(await call("tidy", input)).toMatchObject({ status: "error", error: { code: "invalid_input" } });
  }
  expect((await call("tidy", { id: "../keys" })).content).toMatch(/id: it goes in the path/);
  expect(await runtime.approvals.list()).toEqual([]);

  const { id } = await call("tidy", { id: 7 });
  await expect(runtime.approvals.approve(id, { input: { id: ".." } })).rejects.toThrow(/it goes in the path/);

  const tools = (await openApiTools(document, { baseUrl: url })).slice(0, 1);
  const fixed = open({ tools: tools.map((tool) => override(tool, { fixed: { id: "7" } })) });
  expect((await fixed.call({ name: "tidy" })).status).toBe("pending");
});

test.each([
  ["nothing", "ok", (url: string) => [url, { "/u/{id}": { post: operation() } }]],
  ["its path", "error", (url: string) => [url, { "/admins/{id}": { post: operation() } }]],
  ["its method", "error", (url: string) => [url, { "/u/{id}": { patch: operation() } }]],
  ["a parameter's place", "error", (url: string) => [url, { "/u/{id}": { post: operation("header") } }]],
  ["its server", "error", (url: string) => [`${url}/v2`, { "/u/{id}": { post: operation() } }]],
] as const)("a waiting call whose document has changed %s ends %s", async (_, status, changed) => {
  const [{ url, received }, store] = [await receiver(), join(scratchFolder(), "calls.db")];
  const runtimeOf = async (server: unknown, paths: unknown) =>
    open({ store, tools: await openApiTools(documentOf(paths as object, { servers: [{ url: server }] })) });
  const first = await runtimeOf(url, { "/u/{id}": { post: operation() } });
  const { id } = await first.call({ name: "tidy", arguments: { id: "7" } });
  await first.approvals.approve(id);
  await first.close();
  const [server, paths] = changed(url);
  const result = await (await runtimeOf(server, paths)).resume(id);
  const expected = status === "ok" ? [undefined, 1] : ["conflict", 0];
  expect([result.status, result.error?.code, received.length]).toEqual([status, ...expected]);
});
