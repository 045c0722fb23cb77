// An agent whose prompt names the tool to call, for the benchmarks of servers and workers.

import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, defineTool } from "toolbay";
import { Agent } from "toolbay/agent";
import { createApiHandler } from "toolbay/server";
import { scriptedModel } from "toolbay/testing";

export const SLOW_MS = 500;
const input = { type: "object", properties: { order: { type: "integer" } } };

export const tools = [
  defineTool({ name: "refund", input, needsApproval: true, execute: () => "Paid." }),
  defineTool({ name: "look", input, execute: () => "Found." }),
  defineTool({ name: "slow", input, execute: () => sleep(SLOW_MS) }),
];

export const model = scriptedModel(({ messages }) =>
  messages.length > 1 ? "Done." : { calls: [{ name: messages[0].content[0].text, arguments: {} }] },
);

/** A server with no limit on what waits. `client` gives a function that sends it a tenant's requests. */
export function serve(options, { limits, workers } = {}) {
  const runtime = createRuntime({ tools, ...options });
  const unlimited = { requestsPerSecond: Infinity, waitingBytes: Infinity, queuedRuns: Infinity, streams: Infinity };
  const api = createApiHandler(new Agent({ model, runtime }), { workers, limits: { ...unlimited, ...limits } });
  async function client(tenantId) {
    const { key } = await api.keys.create({ tenantId, scopes: ["call", "approve"] });
    const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
    return (path, body) =>
      api.fetch(
        new Request(`http://127.0.0.1${path}`, {
          headers,
          ...(body && { method: "POST", body: JSON.stringify(body) }),
        }),
      );
  }
  return { runtime, client, close: () => api.close({ graceMs: 0 }).then(() => runtime.close()) };
}
