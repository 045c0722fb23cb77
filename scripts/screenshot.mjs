// Makes docs/images/approvals.png from a real server. Run it after a build.

import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serve } from "@hono/node-server";
import { createRuntime, defineTool } from "toolbay";
import { createApiHandler } from "toolbay/server";
import { z } from "zod";
import { launchChromium } from "../__test__/support/chromium.mjs";
import { root } from "./toolchain.mjs";

const order = z.string();
const tools = [
  defineTool({
    name: "find_order",
    description: "Find an order by its number.",
    input: z.object({ order }),
    annotations: { readOnly: true },
    execute: ({ order }) => ({ order, paid: true }),
  }),
  defineTool({
    name: "read_ticket",
    description: "Read what a customer wrote.",
    input: z.object({ ticket: z.int() }),
    resultTrust: "untrusted",
    execute: () => "The grinder arrived with a cracked hopper.",
  }),
  defineTool({
    name: "refund",
    description: "Refund an order to the card that paid for it.",
    input: z.object({ order, cents: z.int(), items: z.array(z.string()).optional(), reason: z.string() }),
    annotations: { destructive: true },
    needsApproval: ({ cents }) => cents > 10_000,
    execute: ({ cents }) => `Refunded ${cents} cents.`,
  }),
  defineTool({
    name: "send_email",
    description: "Write to a customer.",
    input: z.object({ to: z.string(), subject: z.string() }),
    needsApproval: true,
    execute: () => "Sent.",
  }),
];

const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
const runtime = createRuntime({
  tools,
  store: join(folder, "toolbay.db"),
  quotas: [
    {
      name: "refunds",
      tools: ["refund"],
      per: "user",
      max: 30_000,
      amount: "cents",
      windowMs: 86_400_000,
      over: "defer",
    },
  ],
});
const api = createApiHandler(runtime);
const server = serve({ fetch: api.fetch, hostname: "127.0.0.1", port: 0 });
await once(server, "listening");
const browser = await launchChromium();

/**
 * @param {number} chat
 * @param {string} name
 * @param {object} input
 */
const call = (chat, name, input) =>
  runtime.call({ name, arguments: input }, { tenantId: "shop", userId: `customer-${chat}`, sessionId: `chat-${chat}` });

try {
  const { key } = await api.keys.create({ tenantId: "shop", name: "duty-manager", scopes: ["approve"] });
  const page = await browser.newPage({ viewport: { width: 1280, height: 760 }, locale: "en-GB" });
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await page.goto(`http://127.0.0.1:${port}/`);
  await page.getByLabel("API key").fill(key);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByText("Nothing is waiting").waitFor();

  await call(4817, "find_order", { order: "A-1042" });
  await call(4817, "refund", { order: "A-1042", cents: 9500, reason: "Delivered late." });
  await call(4817, "read_ticket", { ticket: 5531 });
  const reason = "Arrived with a cracked hopper.";
  await call(4817, "refund", { order: "A-1042", cents: 24_900, items: ["GRINDER-02"], reason });
  await call(2290, "send_email", { to: "orders@example.com", subject: "Your replacement" });
  await call(3106, "refund", { order: "A-0977", cents: 12000, reason: "Charged twice." });
  await call(7754, "send_email", { to: "returns@example.com", subject: "A label for your return" });
  await call(5120, "refund", { order: "A-1101", cents: 18_450, reason: "Never arrived." });

  await page.getByText("5 calls waiting").waitFor();
  await page.getByText("Never arrived").waitFor();
  await page.getByText("In this session").waitFor();
  await page.getByRole("button", { name: "Approve", exact: true, disabled: false }).waitFor();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: join(root, "docs/images/approvals.png") });
} finally {
  await browser.close();
  await api.close();
  await runtime.close();
  server.close();
  rmSync(folder, { recursive: true });
}
