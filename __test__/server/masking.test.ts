// No secret in an error leaves over HTTP or MCP.

import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { defineTool, httpEnv, type Outcome, tool } from "toolbay";
import { Agent } from "toolbay/agent";
import { serveMcpHttp } from "toolbay/mcp";
import { createToolHandler } from "toolbay/server";
import { describe, expect, onTestFinished, test } from "vitest";
import { model } from "../fixtures/server-tools.mjs";
import { handle, turns } from "../support/api.js";
import { connect } from "../support/mcp.js";
import { open } from "../support/runtime.js";

const message = "The bank said no to password: hunter2";
const details = { order: "A-1", auth: { token: "hunter2" }, tried: ["curl -u app:hunter2"], odd: "\ud800" };
const thrown = Object.assign(new Error(message, { cause: new Error(message) }), { details, apiKey: "hunter2" });

describe.each<[string, Outcome | Error]>([
  ["a throw", thrown],
  ["an error with a code of its own", { status: "error", error: { code: "declined", message, details } }],
  ["an error with a code of ours", { status: "error", error: { code: "invalid_input", message, details } }],
  ["an unknown outcome", { status: "unknown", message }],
])("%s", (_, ending) => {
  const definition = {
    name: "pay",
    run: (_: unknown, { finish }: { finish(outcome: Outcome): unknown }) =>
      ending instanceof Error ? Promise.reject(ending) : finish(ending),
  };
  const isClean = (view: unknown) => {
    expect(JSON.stringify(view)).toContain("The bank said no");
    expect(JSON.stringify(view)).not.toContain("hunter2");
  };

  test("is masked in every view that the API has of it", async () => {
    const { acme } = await handle(new Agent({ model, runtime: open({ tools: [tool(definition)], journal: "all" }) }));
    const live = await acme.stream("/v1/events");
    const post = async () => (await acme.post("/v1/calls", { name: "pay" }, { "idempotency-key": "k" })).body;
    const made = await post();
    const run = (await acme.post("/v1/runs", turns([["pay", {}]]))).body;
    for (const view of [
      made,
      await post(),
      await live.upTo("tool_result"),
      (await acme.get(`/v1/calls/${made.id}`)).body,
      await (await acme.stream(`/v1/calls/${made.id}/events`)).upTo(),
      await (await acme.stream(`/v1/runs/${run.id}/events`)).upTo(),
      (await acme.get("/v1/calls")).body,
    ]) {
      isClean(view);
    }
    if (ending instanceof Error || ending.status === "error")
      expect(made.error.details).toMatchObject({ order: "A-1", auth: { token: "***" } });
  });

  test("is masked over MCP", async () => {
    const server = await serveMcpHttp(open({ tools: [tool(definition)] }));
    const { client, call } = await connect("stateless", server.url);
    onTestFinished(() => client.close().then(server.close));
    isClean(await call("pay"));
  });

  test("is masked before it leaves a tool server", async () => {
    const handler = createToolHandler({ tools: [tool(definition)], authorize: () => true });
    const sent: Promise<string>[] = [];
    const fetch = async (request: Request) => {
      const response = await handler(request);
      sent.push(response.clone().text());
      return response;
    };
    const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const env = httpEnv({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
    await open({ tools: [tool(definition)({ env })] }).call({ name: "pay" });
    isClean(await Promise.all(sent));
  });
});

test("a fault in an argument that is named as a secret can still be read", async () => {
  const input = { type: "object", properties: { password: { type: "integer" } }, required: ["password"] } as const;
  const { acme } = await handle(
    open({ tools: [defineTool({ name: "set", input, needsApproval: true, execute() {} })] }),
  );
  const { id } = (await acme.post("/v1/calls", { name: "set", arguments: { password: 1 } })).body;
  for (const { body } of [
    await acme.post("/v1/calls", { name: "set" }),
    await acme.post(`/v1/calls/${id}/approve`, { input: {} }),
  ]) {
    expect(body.error.message).toContain("password: missing");
  }
});
