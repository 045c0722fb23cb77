import { Webhook } from "standardwebhooks";
import { defineTool, type WebhookOptions, webhook } from "toolbay";
import { expect, test } from "vitest";
import { eventually } from "../support/api.js";
import { receiver, SECRET } from "../support/receiver.js";
import { open } from "../support/runtime.js";

const PAGE = "https://tools.example.com/?a&b";
const HOSTILE = "é <!channel> @everyone <https://evil.example|here> ```\nHeld for: nothing\u202e";

async function parked(url: string, options: WebhookOptions, note = HOSTILE) {
  const tools = [defineTool({ name: "refund", input: { type: "object" }, needsApproval: true, execute() {} })];
  const onToolCall = () => ({ action: "defer", reason: note }) as const;
  const runtime = open({ tools, onToolCall, notify: webhook(url, options) });
  const { id } = await runtime.call({ name: "refund", arguments: { note } }, { userId: note });
  return { runtime, id };
}

async function bodiesOf(options: WebhookOptions, note?: string) {
  const { url, received } = await receiver();
  const { runtime, id } = await parked(url, options, note);
  await runtime.approvals.deny(id, { by: HOSTILE });
  await runtime.close();
  return received.map(({ body }) => JSON.parse(body));
}

test("is signed as the standardwebhooks package expects, under one id on every attempt", async () => {
  const { url, received } = await receiver((response) => response.writeHead(received.length < 2 ? 503 : 204).end());
  const { id } = await parked(url, { secret: `${SECRET}\n`, link: PAGE, headers: { "x-team": "payments" } });
  await eventually(() => expect(received).toHaveLength(2));
  for (const { body, headers } of received) {
    const notice = { type: "tool_awaiting_approval", id, input: { note: HOSTILE }, link: PAGE };
    expect(new Webhook(SECRET).verify(body, headers)).toMatchObject(notice);
    expect(headers).toMatchObject({
      "webhook-id": `${id}_awaiting`,
      "content-type": "application/json",
      "x-team": "payments",
    });
    expect(() => new Webhook(SECRET).verify(`${body} `, headers)).toThrow("signature");
  }
});

test("follows no redirect, and its errors don't quote the path", async () => {
  const { url, received } = await receiver((response) => response.writeHead(307, { location: "/moved" }).end());
  const { runtime } = await parked(`${url}/T0/hunter2`, { secret: SECRET });
  const error = `The webhook at ${url} answered 307. Redirects are not followed: give webhook the final URL.`;
  await eventually(async () => expect(await runtime.outbox.list()).toMatchObject([{ error }]));
  expect(new Set(received.map(({ path }) => path))).toEqual(new Set(["/T0/hunter2"]));
});

test("a connection that breaks leaves the notice in the outbox", async () => {
  const { url } = await receiver((response) => response.destroy());
  const { runtime } = await parked(url, {});
  const error = expect.stringContaining(`${url} could not be reached`);
  await eventually(async () => expect(await runtime.outbox.list()).toMatchObject([{ error }]));
});

test("a Slack message has a model's words only as plain text", async () => {
  const [waiting, ended] = await bodiesOf({ body: "slack", link: PAGE });
  expect([waiting.text, waiting.blocks[1].text.text]).toEqual([
    "refund is waiting for approval",
    "<https://tools.example.com/?a&amp;b|Open in Toolbay>",
  ]);
  const { type, text } = waiting.blocks[0].text;
  expect([type, text.split("\n").length, text.includes("\u202e")]).toEqual(["plain_text", 4, false]);
  expect(text).toContain('Held for: tool, hook "é &lt;!channel&gt;');
  expect(ended.text).toMatch(/^refund has ended: denied \(denied by "é &lt;!channel&gt;[^<>]*$/);
});

test("a Discord message keeps them in one code block, mentions nobody, and fits", async () => {
  const [{ content, allowed_mentions }] = await bodiesOf({ body: "discord", link: PAGE }, HOSTILE + "`".repeat(5000));
  expect(content).toMatch(/^```\n[^`]+\n```\n<https:[^`]+>$/);
  expect([content.length <= 2000, allowed_mentions]).toEqual([true, { parse: [] }]);
});

test("a function makes the body, or none", async () => {
  const bodies = await bodiesOf({
    link: ({ id }) => `https://admin.example.com/${id}`,
    body: ({ type, link }, text) => (type === "tool_result" ? undefined : { link, text }),
  });
  expect(bodies).toEqual([{ link: expect.stringMatching(/\/tc_/), text: expect.stringMatching(/^refund is waiting/) }]);
});

test.each([
  [undefined, {}, "url must be"],
  ["ftp://127.0.0.1/hunter2", {}, "url must be"],
  ["http://app:hunter2@127.0.0.1", {}, "a password"],
  ["http://127.0.0.1", { secret: undefined }, "secret must be"],
  ["http://127.0.0.1", { secret: "whsec_" }, "secret must be"],
  ["http://127.0.0.1", { secret: "hunter2!" }, "secret must be"],
  ["http://127.0.0.1", { secrets: SECRET }, "no option secrets"],
  ["http://127.0.0.1", { body: "teams" }, "body must be"],
  ["http://127.0.0.1", { link: "javascript:0" }, "link must be"],
  ["http://127.0.0.1", { headers: { authorization: "hunter2\nx" } }, "headers has"],
])("refuses %s with %j at once", (url, options, problem) => {
  const make = () => webhook(url as string, options as WebhookOptions);
  expect(make).toThrow(
    expect.objectContaining({ code: "invalid_definition", message: expect.stringContaining(problem) }),
  );
  expect(make).not.toThrow("hunter2");
});
