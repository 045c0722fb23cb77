import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { createRuntime, defineTool } from "toolbay";
import { serveMcp } from "toolbay/mcp";
import { z } from "zod";

const input = z.object({ account: z.string(), order: z.string(), cents: z.number().int() });
const [near, far] = InMemoryTransport.createLinkedPair();
serveMcp(createRuntime({ tools: [defineTool({ name: "create_refund", input, execute: (refund) => refund })] }), {
  transport: far,
});
export const payments = new Client({ name: "desk", version: "1.0.0" });
await payments.connect(near);

const channel = new EventEmitter();
const firstMessage = once(channel, "message");
const chat = createServer(async (request, response) => {
  channel.emit("message", JSON.parse(await text(request)).blocks[0].text.text);
  response.end("ok");
}).listen(0, "127.0.0.1");
await once(chat, "listening");
export const slackWebhookUrl = `http://127.0.0.1:${(chat.address() as AddressInfo).port}/`;

export async function whoApproved(_id: string): Promise<string> {
  console.log(...(await firstMessage));
  return "supervisor";
}
