// Arguments for OpenAPI operations that have a parameter in each place and style. No request is sent.

import assert from "node:assert/strict";
import { createRuntime } from "toolbay";
import { openApiTools } from "toolbay/openapi";
import { assertUnpolluted } from "./invariants.mjs";

const STYLES = { simple: "form", label: "deepObject", matrix: "pipeDelimited" };

const operations = Object.entries(STYLES).flatMap(([style, queryStyle]) =>
  [false, true].map((explode) => {
    const parameters = [
      { name: "id", in: "path", required: true, style },
      { name: "filter", in: "query", style: queryStyle },
      { name: "x-note", in: "header" },
      { name: "theme", in: "cookie" },
    ].map((parameter) => ({ ...parameter, explode, schema: {} }));
    const type = explode ? "multipart/form-data" : "application/x-www-form-urlencoded";
    const requestBody = { content: { [type]: { schema: { type: "object", additionalProperties: true } } } };
    return [`/${style}-${explode}/{id}/notes`, { post: { parameters, requestBody } }];
  }),
);
const document = { openapi: "3.1.0", paths: Object.fromEntries(operations) };
const tools = await openApiTools(document, { baseUrl: "http://127.0.0.1:1/v1", needsApproval: false });
const runtime = createRuntime({ tools, limits: { keepCalls: 10 } });

let sent;
globalThis.fetch = async (url, init) => {
  sent = new Request(url, init);
  return new Response("Done.");
};

export async function fuzz(bytes) {
  for (const line of `${bytes}`.trim().split("\n")) {
    for (const { name } of tools) {
      const { status, error } = await runtime.call({ name, arguments: line });
      if (status !== "ok") assert.ok(["invalid_input", "limit_exceeded"].includes(error.code), error.message);
      else assertConfined(sent);
    }
  }
  assertUnpolluted();
}

function assertConfined({ url, headers }) {
  assert.match(url, /^http:\/\/127\.0\.0\.1:1\/v1\/\w+-\w+\/[^/?#]+\/notes(\?[^#]*)?$/);
  for (const [name] of headers) assert.match(name, /^(x-note|cookie|content-type|accept|user-agent|idempotency-key)$/);
}

export const close = () => runtime.close();
