// Wherever a call's arguments are sent, their numbers have every digit.
import { defineTool, type Notify, webhook } from "toolbay";
import { Agent } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { eventually, handle } from "../support/api.js";
import { receiver } from "../support/receiver.js";
import { open } from "../support/runtime.js";

const INPUT = '{"amount":0.12345678901234567890123,"parts":[1152921504606846976,1.5]}';
const PAY = { name: "pay", arguments: INPUT };
const tools = [defineTool({ name: "pay", input: { type: "object" }, needsApproval: true, execute() {} })];

async function textUpTo(response: Response, end: string) {
  let text = "";
  for await (const chunk of response.body as ReadableStream<Uint8Array>) {
    text += Buffer.from(chunk);
    if (text.includes(end)) break;
  }
  return text;
}

test("in a webhook and a chat message, unless the app has changed them", async () => {
  const { url, received } = await receiver();
  const changing: Notify = (notice, info) => {
    (notice.input as { amount: number }).amount = 0;
    return webhook(url)(notice, info);
  };
  for (const notify of [webhook(url), webhook(url, { body: "discord" }), changing]) {
    const runtime = open({ tools, notify });
    await runtime.call(PAY);
    await runtime.close();
  }
  await eventually(() => expect(received).toHaveLength(3));
  const [plain, chat = "", changed] = received.map(({ body }) => body);
  for (const text of [plain, JSON.parse(chat).content]) expect(text).toContain(INPUT);
  expect(changed).toContain('{"amount":0,"parts":[1152921504606846976,1.5]}');
});

test("in event streams and standing approvals, while the app gets plain numbers", async () => {
  const runtime = open({ tools });
  const { acme } = await handle(runtime);
  const all = await acme.raw("/v1/events");
  const { id } = await runtime.call(PAY, { tenantId: "acme", sessionId: "s" });
  expect((await runtime.approvals.list())[0]?.input).toStrictEqual(JSON.parse(INPUT));
  await runtime.approvals.approve(id, { remember: { per: "session" }, resume: true });
  for (const response of [all, await acme.raw(`/v1/calls/${id}/events`)]) {
    const events = (await textUpTo(response, '"type":"tool_result"')).match(/^data:.*"input".*$/gm) ?? [];
    expect(events.length).toBeGreaterThan(1);
    for (const event of events) expect(event).toContain(INPUT);
  }
  expect(await (await acme.raw("/v1/standing-approvals")).text()).toContain(INPUT);
});

test("in a queued run and its stored events", async () => {
  const { acme } = await handle(new Agent({ model: scriptedModel([{ calls: [PAY] }]), runtime: open({ tools }) }));
  const path = `/v1/runs/${(await acme.post("/v1/runs", { prompt: "Pay." })).body.id}`;
  await acme.until(path, "waiting");
  expect(await (await acme.raw(path)).text()).toContain(INPUT);
  expect(await textUpTo(await acme.raw(`${path}/events`), '"status":"waiting"')).toContain(INPUT);
});
