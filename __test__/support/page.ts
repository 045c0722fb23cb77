/** The approvals page in Chromium, against a real server on loopback. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { serve } from "@hono/node-server";
import axe from "axe-core";
import { Hono } from "hono";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { defineTool, type RuntimeOptions, ToolError, tool } from "toolbay";
import { Agent } from "toolbay/agent";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { z } from "zod";
import { model } from "../fixtures/server-tools.mjs";
import { eventually, handle, type Json } from "./api.js";
import { launchChromium } from "./chromium.mjs";
import { open, scratchFolder } from "./runtime.js";

/** A browser is slow on a busy machine. */
export const PAGE_TEST_MS = 180_000;

const anything = { type: "object", additionalProperties: true } as const;

function toolsFor(ran: Json[], description: string) {
  const gated = { description, needsApproval: true, execute: (input: Json) => `Ran ${ran.push(input)}.` };
  const properties = { order: { type: "string" }, cents: { type: "integer" } } as const;
  return [
    defineTool({ ...gated, name: "refund", input: { type: "object", properties }, annotations: { destructive: true } }),
    defineTool({ ...gated, name: "send", input: anything }),
    defineTool({
      ...gated,
      name: "ship",
      input: z.object({ to: z.string(), note: z.string().optional(), label: z.string().default(() => randomUUID()) }),
    }),
    tool({
      name: "wire",
      description,
      needsApproval: true,
      run: (_, ctx) => ctx.finish({ status: "unknown", message: "No reply." }),
    }),
    defineTool({ name: "browse", description, resultTrust: "untrusted", execute: () => "A stranger's page." }),
    defineTool({
      name: "echo",
      description,
      input: { ...anything, properties: { times: { type: "integer" } } },
      async execute({ text = "", times = 0, fail }: Json, ctx) {
        for (let step = 1; step <= times; step++) await ctx.emit("progress", { step, text });
        if (fail) throw ToolError.failed(text);
        return text;
      },
    }),
  ];
}

/** Gives the tests of a `describe` a browser, and each a server and a tab of its own. */
export function usePage() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  return async ({ prefix = "", description = "A tool.", keyName = "desk", settings, ...context }: PageOptions = {}) => {
    const ran: Json[] = [];
    const options = { tools: toolsFor(ran, description), store: join(scratchFolder(), "page.db"), ...settings };
    const runtime = open(options);
    const { api, acme } = await handle(new Agent({ model, runtime }));
    const { key, id: keyId } = await api.keys.create({ tenantId: "acme", name: keyName, scopes: ["approve"] });
    const { fetch } = prefix ? new Hono().mount(prefix, api.fetch) : api;
    const server = serve({ fetch, hostname: "127.0.0.1", port: 0 }) as Server;
    await once(server, "listening");
    const { port } = server.address() as AddressInfo;
    const url = `http://127.0.0.1:${port}${prefix}/`;
    const hangUp = () => server.close().closeAllConnections();

    const tabs = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...context });
    const page = await tabs.newPage();
    tabs.setDefaultTimeout(45_000);
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(String(error)));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
    page.on("console", (message) => {
      // A violation of the CSP is logged as an error. So is a refused request, which many tests provoke.
      if (message.type() === "error" && !message.text().startsWith("Failed to load")) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (
        !request
          .url()
          .replace(/^blob:/, "")
          .startsWith(url) ||
        request.url().includes(key)
      )
        faults.push(`request: ${request.url()}`);
    });
    onTestFinished(async () => {
      await tabs.close();
      hangUp();
      expect(faults).toEqual([]);
    });

    const review = page.getByRole("article");
    const enterKey = async (text: string, tab = page) => {
      await tab.getByLabel("API key").fill(text);
      await tab.keyboard.press("Enter");
    };
    return {
      ...{ api, acme, runtime, ran, key, keyId, url, page, faults, review, enterKey, hangUp },
      rows: page.locator(".row > a"),
      link: (name: string | RegExp) => page.getByRole("link", { name, exact: true }),
      /** The rows of a table of values, under its heading. */
      table: (title: string) => page.locator(`.part:has(> h3:text-is("${title}")) dl > div`).allTextContents(),
      button: (name: string) => page.getByRole("button", { name, exact: true }),
      /** Another process's view of the same store. */
      neighbour: (tools = options.tools) => open({ ...options, tools }),
      listenAgain: () => once(server.listen(port, "127.0.0.1"), "listening"),
      call: (name: string, input: object | string = {}, who = {}, on = runtime) =>
        on.call({ name, arguments: input }, { tenantId: "acme", ...who }),
      async signIn(address = "", tab: Page = page) {
        await tab.goto(url + address);
        await enterKey(key, tab);
        await tab.getByText("Live", { exact: true }).waitFor();
      },
      focused: () => page.locator(":focus"),
      async accessibilityFaults() {
        await page.evaluate(axe.source);
        const { violations } = (await page.evaluate("axe.run({ preload: false })")) as axe.AxeResults;
        return violations.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join(" ")}`);
      },
    };
  };
}

interface PageOptions extends BrowserContextOptions {
  prefix?: string;
  description?: string;
  keyName?: string;
  settings?: Pick<RuntimeOptions, "scripts" | "quotas">;
}

export const shows = (where: Locator, text: string) =>
  eventually(async () => expect(await where.textContent()).toContain(text));

export const numbers = (where: Locator, amount: number) =>
  eventually(async () => expect(await where.count()).toBe(amount));

/** The address of one call, or of several together. */
export const at = (...calls: { id: string }[]) => `#/waiting?${calls.map(({ id }) => `call=${id}`).join("&")}`;
