// Serves app.mjs, and takes a run through an approval over HTTP.

import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serve } from "@hono/node-server";
import { Agent } from "toolbay/agent";
import { createApiHandler } from "toolbay/server";
import { model, refund } from "./app.mjs";

// `toolbay serve app.mjs` does this much.
const folder = mkdtempSync(join(tmpdir(), "server-"));
const agent = new Agent({ model, tools: [refund], store: join(folder, "toolbay.db") });
const api = createApiHandler(agent);
const server = serve({ fetch: api.fetch, hostname: "127.0.0.1", port: 0 });
await once(server, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

const bot = await api.keys.create({ tenantId: "acme", name: "support-bot" });
const manager = await api.keys.create({ tenantId: "acme", name: "duty-manager", scopes: ["approve"] });

/** @param {{ key: string }} caller @param {string} path @param {object} [body] */
const send = ({ key }, path, body) =>
  fetch(`http://127.0.0.1:${port}/v1${path}`, {
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });

const queued = await send(bot, "/runs", { prompt: "My order A-1042 arrived broken." });
const { id } = /** @type {{ id: string }} */ (await queued.json());

let unread = "";
const { body } = await send(bot, `/runs/${id}/events`);
for await (const chunk of body?.pipeThrough(new TextDecoderStream()) ?? []) {
  const lines = (unread + chunk).split("\n");
  unread = lines.pop() ?? "";
  for (const line of lines.filter((line) => line.startsWith("data: "))) {
    const event = JSON.parse(line.slice("data: ".length));
    console.log(event.type.padEnd(24), event.status ?? event.name ?? event.text ?? event.run.status);
    if (event.status !== "waiting") continue;
    console.log(`  The bot's own key gets ${(await send(bot, `/runs/${id}/approve`, {})).status}.`);
    console.log(`  The manager approves, and gets ${(await send(manager, `/runs/${id}/approve`, {})).status}.`);
  }
}

server.close();
await api.close();
await agent.close();
rmSync(folder, { recursive: true });
