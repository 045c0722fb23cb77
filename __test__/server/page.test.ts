import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { eventually, handle } from "../support/api.js";
import { missingChromium } from "../support/chromium.mjs";
import { numbers, shows, usePage } from "../support/page.js";
import { open } from "../support/runtime.js";

test("the page is served without a key, under a strict policy, and no other file is", async () => {
  const anyone = (await handle(open({ tools: [] }))).using(undefined);
  for (const path of ["/", "/page/main.js", "/page/base.css"]) {
    const { status, headers } = await anyone.raw(path);
    expect(status).toBe(200);
    expect(headers.get("x-content-type-options")).toBe("nosniff");
    expect(headers.get("content-security-policy")).toMatch(/^default-src 'none';.* frame-ancestors 'none';/);
    expect(headers.get("content-security-policy")).not.toMatch(/unsafe|\*|:/);
  }
  for (const path of ["/page/absent.js", "/page/..%2Findex.js", "/page/constructor"]) {
    expect((await anyone.get(path)).body.error.code).toBe("not_found");
  }
});

describe.skipIf(missingChromium())("the page", () => {
  const openPage = usePage();

  test("says what is wrong with a key, keeps a good one for the tab, and lets go of it", async () => {
    const { page, api, url, key, keyId, enterKey, button, call, review } = await openPage();
    await page.goto(url);
    const alert = page.getByRole("alert");
    await enterKey("tb_wrong");
    await shows(alert, "isn't valid");
    await enterKey((await api.keys.create({ tenantId: "acme", scopes: ["call"] })).key);
    await shows(alert, "can't approve");
    await enterKey("clé ☃");
    await shows(alert, "isn't valid");

    await call("refund", { order: "A-1" });
    await enterKey(` ${key} `);
    await shows(review, "A-1");
    await page.reload();
    await shows(review, "A-1");
    expect(await page.evaluate("[localStorage.length, document.cookie]")).toEqual([0, ""]);
    await button("Sign out").click();
    expect(await page.evaluate("sessionStorage.length")).toBe(0);
    expect(await page.content()).not.toContain("A-1");

    await enterKey(key);
    await shows(review, "A-1");
    await api.keys.revoke(keyId);
    await shows(page.locator("body"), "Your key has been revoked");
    expect(await page.evaluate("sessionStorage.length")).toBe(0);
  });

  test("shows a waiting call in full, and approves it, under a path prefix", async () => {
    const { page, signIn, call, review, rows, button, ran, runtime } = await openPage({ prefix: "/admin/tools" });
    await signIn();
    await page.getByText("Nothing is waiting").waitFor();
    await call("refund", { order: "of another tenant" }, { tenantId: "other" });
    const who = { userId: "user-7", sessionId: "chat-7" };
    await call("browse", {}, who);
    const { id } = await call("refund", { order: "A-1", cents: "250" }, who);
    await call("refund", { order: "A-2" });

    for (const text of ["Destructive", "A tool.", "read untrusted content", "cents: string to number", "user-7", id]) {
      await shows(review, text);
    }
    expect(await review.locator(".values dl > div").allTextContents()).toEqual(["orderA-1", "cents250"]);
    await numbers(rows, 2);
    expect((await rows.allTextContents()).map((row) => row.includes("Untrusted"))).toEqual([true, false]);
    expect(await page.title()).toBe("(2) Toolbay");

    await button("Approve").click();
    await shows(review, "Ran 1.");
    expect(ran).toEqual([{ order: "A-1", cents: 250 }]);
    expect((await runtime.get(id)).decision).toMatchObject({ by: "desk", approved: true, edited: false });
    await button("Next call").click();
    await shows(review, "A-2");
    expect(await review.textContent()).not.toContain("untrusted");
    await numbers(rows, 1);
  });

  test("edits and denies by keyboard alone, with the server's objections in place", async () => {
    const { page, signIn, call, review, ran, runtime, focused, button } = await openPage();
    const [first] = [await call("refund", { order: "A-1" }), await call("refund", { order: "A-2", cents: 900 })];
    await signIn();
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const submit = async (text: string) => {
      await press("ControlOrMeta+a");
      await page.keyboard.insertText(text);
      await press("Control+Enter");
    };
    await press("Tab", "Tab", "ArrowDown");
    await shows(focused(), "A-2");
    expect(await focused().evaluate((row) => getComputedStyle(row).outlineStyle)).toBe("solid");
    await press("Enter", "Tab", "Tab", "Enter");
    expect(JSON.parse(await focused().inputValue())).toEqual({ order: "A-2", cents: 900 });
    await press("Escape");
    await shows(focused(), "Edit");
    await press("Enter");

    const alert = review.getByRole("alert");
    await submit('{"cents": "lots"}');
    await shows(alert, "cents: expected an integer");
    await submit('{"cents": 9007199254740993}');
    await shows(alert, "9007199254740993");
    await submit("");
    await shows(alert, "empty");
    await submit('{"cents": ');
    await shows(alert, "Invalid arguments");
    expect(await focused().inputValue()).toBe('{"cents": ');
    await submit('{"order": "A-2", "cents": 9007199254740991}');
    await shows(focused(), "Edited and approved by desk");
    await eventually(() => expect(ran).toEqual([{ order: "A-2", cents: 9007199254740991 }]));

    await press("Tab", "Enter", "Tab", "Tab", "Tab", "Enter");
    await submit("Refunded already.");
    await shows(focused(), "Denied by desk: Refunded already.");
    expect(await runtime.get(first.id)).toMatchObject({ status: "denied", decision: { reason: "Refunded already." } });
    expect(await button("Next call").count()).toBe(0);
  });

  test.each([1280, 900, 360])("puts no other call under the pointer, %i pixels wide", async (width) => {
    const { page, signIn, call, review, rows, button, ran, acme } = await openPage({
      viewport: { width, height: 800 },
    });
    const [first] = [await call("refund", { order: "A-1" }), await call("refund", { order: "A-2" })];
    await signIn();
    await button("Approve").hover();
    const box = await button("Approve").boundingBox();
    for (let n = 3; n <= 14; n++) await call("refund", { order: `A-${n}` });
    await numbers(rows, 14);
    expect(await button("Approve").boundingBox()).toEqual(box);

    await acme.post(`/v1/calls/${first.id}/deny`, { reason: "Not ours." });
    await shows(review, "Denied by desk: Not ours.");
    await page.mouse.down();
    await page.mouse.up();
    await shows(review, "A-1");

    expect((await button("Next call").boundingBox())?.x).toBeGreaterThan(Number(box?.x) + Number(box?.width));
    await button("Next call").click();
    await button("Approve").click({ clickCount: 3, delay: 50 });
    await shows(review, "Ran 1.");
    expect((await acme.get("/v1/approvals")).body.total).toBe(12);
    expect(ran).toEqual([{ order: "A-2" }]);
  });

  test("ignores a click on a call that has only just opened", async () => {
    const { page, signIn, call, review, ran, button } = await openPage();
    await call("refund", { order: "A-1" });
    await call("refund", { order: "A-2" });
    await signIn();
    await page.evaluate(`for (const target of [".queue li + li button", ".review .approve"]) {
      document.querySelector(target).click();
    }`);
    await button("Deny").click();
    await button("Deny call").click();
    await shows(review, "Denied by desk");
    expect(ran).toEqual([]);
  });

  test("keeps an edit, and the rows under the pointer, while calls come and go", async () => {
    const { page, signIn, call, review, rows, button, acme, focused } = await openPage();
    const [first, second] = [await call("refund", { order: "A-1" }), await call("refund", { order: "A-2" })];
    await call("refund", { order: "A-3" });
    await signIn();
    await button("Edit").click();
    await page.getByRole("textbox").fill("half writ");
    await rows.nth(2).click();
    await rows.first().click();
    await page.getByRole("textbox").focus();

    await rows.nth(2).hover();
    await acme.post(`/v1/calls/${second.id}/cancel`);
    await call("refund", { order: "A-4" });
    await shows(rows.nth(1), "Cancelled");
    await sleep(4200);
    await shows(page.locator(".queue button:hover"), "A-3");
    await page.mouse.move(600, 700);
    await numbers(rows, 3);

    await acme.post(`/v1/calls/${first.id}/approve`);
    await shows(review, "Ran 1.");
    expect(await focused().inputValue()).toBe("half writ");
    expect(await button("Approve with edits").count()).toBe(0);
  });

  test("says so when its answer came second", async () => {
    const { page, signIn, call, review, button, acme, ran } = await openPage();
    const { id } = await call("refund");
    await signIn();
    await page.route("**/approve", async (route) => {
      await acme.post(`/v1/calls/${id}/deny`);
      await route.continue();
    });
    await button("Approve").click();
    await shows(review, "before this answer counted");
    await shows(review, "Denied by");
    expect(ran).toEqual([]);
  });

  test("follows what another process parks and decides", async () => {
    const { signIn, call, review, entries, neighbour } = await openPage();
    await signIn();
    const other = neighbour();
    const { id } = await call("refund", { order: "A-1" }, {}, other);
    await shows(review, "A-1");
    await other.approvals.deny(id, { by: "night-shift" });
    await shows(review, "Denied by night-shift");
    await shows(entries, "Denied");
  });

  test("has a live, bounded timeline of repairs, events and results", async () => {
    const { signIn, call, entries } = await openPage();
    await call("echo", { text: "early", times: 60 });
    await signIn();
    await call("echo", { text: "late", times: "2" });
    await shows(entries.first(), "1 repair2 events");
    await entries.first().click();
    for (const text of ["times: string to number", 'progress {"step":2', "Resultlate"]) {
      await shows(entries.first(), text);
    }
    await entries.last().click();
    await shows(entries.last(), 'Latest 50 eventsprogress {"step":11,');

    for (let n = 1; n <= 450; n++) await call("echo", { text: `number ${n}` });
    await shows(entries.first(), "number 450");
    // The two that are open are being read, and stay.
    await numbers(entries, 202);
  });

  test("says when it is offline, and catches up", async () => {
    const { page, signIn, call, review, rows, entries, button, acme, hangUp, listenAgain } = await openPage();
    await call("refund", { order: "A-1" });
    const second = await call("refund", { order: "A-2" });
    await signIn();
    hangUp();
    await page.getByText("Offline").waitFor();
    await button("Approve").click();
    await shows(review.getByRole("alert"), "may not have been recorded");

    await acme.post(`/v1/calls/${second.id}/deny`);
    await call("refund", { order: "A-3" });
    await call("echo", { text: "missed" });
    await listenAgain();
    await shows(rows.last(), "A-3");
    await shows(entries.first(), "missed");
    await shows(entries.filter({ hasText: "A-2" }), "Denied");
    await page.getByText("2 calls waiting").waitFor();
    await page.getByText("Live", { exact: true }).waitFor();
    await button("Approve").click();
    await shows(review, "Ran 1.");
  });

  test("says how many calls wait beyond those that it lists", async () => {
    const { page, signIn, call, rows, button } = await openPage();
    await Promise.all(Array.from({ length: 102 }, (_, cents) => call("refund", { cents })));
    await signIn();
    await shows(page.locator(".queue header"), "102oldest 100 shown");
    await button("Approve").click();
    await numbers(rows, 101);
    await shows(page.locator(".queue header"), "101oldest 100 shown");
  });
});
