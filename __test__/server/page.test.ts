// Working at the approvals page. page-content.test.ts has what it shows.
import { defineTool } from "toolbay";
import { describe, expect, test } from "vitest";
import { eventually, handle, turns } from "../support/api.js";
import { missingChromium } from "../support/chromium.mjs";
import { at, numbers, PAGE_TEST_MS, shows, usePage } from "../support/page.js";
import { open } from "../support/runtime.js";

test("the page is served without a key, under a strict policy, and no other file is", async () => {
  const anyone = (await handle(open({ tools: [] }))).using(undefined);
  for (const path of ["/", "/page/main.js", "/page/main.css"]) {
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

describe.skipIf(missingChromium())("the page", { timeout: PAGE_TEST_MS }, () => {
  const openPage = usePage();

  test("says what is wrong with a key, keeps a good one through an outage, and lets go of it", async () => {
    const { page, api, url, key, keyId, enterKey, button, call, review } = await openPage();
    await call("refund", { order: "A-0" });
    await page.goto(url + at(await call("refund", { order: "A-1" })));
    const alert = page.getByRole("alert");
    await enterKey("tb_wrong");
    await shows(alert, "isn't valid");
    await enterKey((await api.keys.create({ tenantId: "acme", scopes: ["call"] })).key);
    await shows(alert, "can't approve");
    await enterKey("clé ☃");
    await shows(alert, "isn't valid");

    await enterKey(` ${key} `);
    await shows(review, "A-1");
    await button("Edit").click();
    await page.getByRole("textbox").fill("half writ");
    await page.route("**/v1/me", (route) => route.fulfill({ status: 502, body: "Bad Gateway" }));
    await page.reload();
    await shows(page.getByRole("status"), "still signed in");
    await page.unrouteAll();
    await shows(review, "A-1");
    expect(await page.getByRole("textbox").inputValue()).toBe("half writ");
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

  test("shows a waiting call with its context, and approves it, under a path prefix", async () => {
    const { page, signIn, call, review, rows, button, link, table, ran, runtime, acme } = await openPage({
      prefix: "/admin/tools",
    });
    await signIn();
    await page.getByText("Nothing is waiting").waitFor();
    await call("refund", { order: "of another tenant" }, { tenantId: "other" });
    const who = { userId: "user-7", sessionId: "chat-7" };
    await call("browse", {}, who);
    const { id } = await call("refund", { order: "A-1", cents: "250" }, who);
    const asked = turns([["refund", { order: "A-2" }]]);
    await acme.post("/v1/runs", asked);

    const texts = ["Destructive", "A tool.", "read untrusted content", "The tool asks for approval", "Expires"];
    for (const text of [...texts, "cents: string to number", "user-7", id, "In this sessionbrowseDone"]) {
      await shows(review, text);
    }
    expect(await table("Arguments")).toEqual(["orderA-1", "cents250"]);
    await numbers(rows, 2);
    expect((await rows.allTextContents()).map((row) => row.includes("Untrusted"))).toEqual([true, false]);
    await eventually(async () => expect(await page.title()).toBe("(2) Toolbay"));

    await button("Approve").click();
    await shows(review, "Ran 1.");
    expect(ran).toEqual([{ order: "A-1", cents: 250 }]);
    expect((await runtime.get(id)).decision).toMatchObject({ by: "desk", approved: true, edited: false });
    await link("Next call").click();
    await shows(review, `The user asked${asked.prompt}`);
    expect(await review.textContent()).not.toContain("untrusted");
    await numbers(rows, 1);
  });

  test("edits and denies by keyboard alone, and shows the completed edit before and after", async () => {
    const { page, signIn, call, review, rows, table, ran, runtime, focused, button } = await openPage();
    const first = await call("refund", { order: "A-1" });
    await call("ship", { to: "York", note: "Fragile", label: "L-1" });
    const third = await call("refund", { order: "A-3", cents: 3 });
    await signIn();
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const type = async (text: string) => {
      await page.locator("textarea:focus").waitFor();
      await press("ControlOrMeta+a");
      await page.keyboard.insertText(text);
    };
    const submit = async (name: string) => {
      await button(name).and(page.locator('[aria-disabled="false"]')).waitFor();
      await press("Control+Enter");
    };
    await shows(review, "A-1");
    await numbers(rows, 3);
    await press("/", "ArrowDown", "ArrowDown");
    await shows(focused(), "York");
    expect(await focused().evaluate((row) => getComputedStyle(row).outlineStyle)).toBe("solid");
    await press("Enter");
    await shows(review, "York");
    await press("e");
    expect(JSON.parse(await page.locator("textarea:focus").inputValue())).toMatchObject({ to: "York" });
    await press("Escape");
    await shows(page.locator("button:focus"), "Edit");
    await press("Enter");

    for (const [text, problem] of [
      ['{"to": 5}', "to: "],
      ['{"to": ', "a closing quote or bracket is missing"],
    ] as const) {
      await type(text);
      await submit("Review changes");
      await shows(review.getByRole("alert"), problem);
      expect(await focused().inputValue()).toBe(text);
    }
    await type('{"to": "Leeds"}');
    await submit("Review changes");
    await shows(review, "It will run with");
    const [, label] = (await table("It will run with")).map((row) => row.replace(/^label/, ""));
    const changes = ["tofrom York to Leeds", `labelfrom L-1 to ${label}Default`, "notefrom FragileRemoved"];
    expect(await table("What changes")).toEqual(changes);
    expect(ran).toEqual([]);
    await submit("Approve with edits");
    await shows(focused(), "Edited and approved by desk");
    await shows(review, "Ran 1.");
    expect(ran).toEqual([{ to: "Leeds", label }]);
    expect(await table("Arguments, as edited")).toEqual(["toLeeds", `label${label}`]);
    expect(await table("Changed from what the model asked for")).toHaveLength(3);

    await press("j");
    await shows(review, "A-3");
    await press("e");
    await type('{"cents": 3, "order": "A-3"}');
    await submit("Review changes");
    await submit("Approve unchanged");
    await shows(review, "Ran 2.");
    expect((await runtime.get(third.id)).decision?.edited).toBe(false);

    await press("Tab", "Enter");
    await shows(review, "A-1");
    await press("d");
    await type("Refunded already.");
    await submit("Deny call");
    await shows(focused(), "Denied by desk: Refunded already.");
    expect(await runtime.get(first.id)).toMatchObject({ status: "denied", decision: { reason: "Refunded already." } });
  });

  test("finds any of many waiting calls, and any decision, at an address", async () => {
    const { page, signIn, call, review, rows, button, link, acme } = await openPage();
    for (let n = 1; n <= 60; n++) await call("refund", { order: `A-${n}` }, { userId: `user-${n}` });
    const sent = await call("send", {}, { sessionId: "chat-9" });
    await signIn();
    await numbers(rows, 50);
    await button("Show more").click();
    await numbers(rows, 61);

    const search = page.getByRole("searchbox");
    await search.fill("a-57");
    await numbers(rows, 1);
    await search.press("Enter");
    await shows(review, "A-57");
    await page.reload();
    await shows(review, "A-57");
    expect(await search.inputValue()).toBe("a-57");
    for (const [text, meaning, found] of [
      ["user-58", "User", "A-58"],
      ["chat-9", "Session", sent.id],
      ["refund", "Tool", "A-1"],
    ] as const) {
      await search.fill(text);
      await link(`${meaning} ${text}`).click();
      await shows(review, found);
      await link(/^Remove the filter/).click();
    }

    await acme.post(`/v1/calls/${sent.id}/deny`, { reason: "Not ours." });
    await link("History").click();
    await button("Filter").click();
    await page.getByLabel("Decided by").fill("desk");
    await numbers(rows, 1);
    await shows(rows, "Denied by desk");
    await rows.click();
    await shows(review.locator(".verdict"), `Denied by desk: Not ours.`);
    await shows(review.locator(".when"), String(new Date().getFullYear()).slice(0, 3));
    await page.getByLabel("To", { exact: true }).fill("2020-01-01");
    await page.getByText("No call matches").waitFor();
  });

  test("approves nothing by accident on a phone", async () => {
    const { page, signIn, call, review, rows, button, link, ran } = await openPage({
      viewport: { width: 360, height: 740 },
      hasTouch: true,
      isMobile: true,
    });
    await call("refund", { order: "A-1" });
    await signIn();
    // Each button that approves is pressed in the very moment that it appears, as the second of two taps would.
    await page.evaluate(`globalThis.pressed = new Set();
      new MutationObserver(() => {
        for (const button of document.querySelectorAll(".decides")) if (!pressed.has(button)) pressed.add(button), button.click();
      }).observe(document.body, { childList: true, subtree: true })`);
    await rows.tap();
    await button("Edit").tap();
    await button("Review changes").tap();
    await button("Back").tap();
    await button("Cancel").tap();
    await button("Approve").and(page.locator('[aria-disabled="false"]')).dispatchEvent("click", { detail: 2 });
    await button("Deny").tap();
    await button("Deny call").tap();
    await shows(review, "Denied by desk");
    expect([ran, await page.evaluate("pressed.size")]).toEqual([[], 4]);
    await link("Back to the list").tap();
    await page.getByText("Nothing is waiting").waitFor();
  });

  test("approves nothing by text that was meant for the search, and opens what a search finds", async () => {
    const { page, signIn, call, review, button, ran, runtime } = await openPage();
    const [first, second] = [await call("refund", { order: "A-1" }), await call("refund", { order: "A-2" })];
    await signIn();
    const approve = button("Approve").and(page.locator('[aria-disabled="false"]'));
    await approve.waitFor();
    await page.keyboard.press("a");
    await numbers(approve.and(page.locator(":focus")), 1);
    await page.keyboard.type(" \n");
    // These keys come at once, as on a busy machine real ones could be seconds apart.
    const focusAfter = (text: string) =>
      page.evaluate(`for (const key of "${text}") dispatchEvent(new KeyboardEvent("keydown", { key }));
        document.activeElement.textContent`);
    for (const text of ["maria", "Anna", "an"]) expect(await focusAfter(text)).not.toBe("Approve");

    await page.reload();
    await approve.waitFor();
    // The search is answered only after Enter has been pressed.
    const held: (() => Promise<void>)[] = [];
    await page.route(/text=A-2/, (route) => void held.push(() => route.continue()), { times: 1 });
    await page.getByRole("searchbox").fill("A-2");
    await page.keyboard.press("Enter");
    await eventually(async () => expect(held).toHaveLength(1));
    await held[0]?.();
    await shows(review, second.id);
    expect([ran, (await runtime.get(first.id)).decision]).toEqual([[], undefined]);
  });

  test("moves nothing under the pointer while calls come and go", async () => {
    const { page, signIn, call, review, rows, button, link, neighbour, acme } = await openPage();
    const [first, second] = [await call("refund", { order: "A-1" }), await call("refund", { order: "A-2" })];
    await call("refund", { order: "A-3" });
    await signIn();
    const box = await button("Approve").boundingBox();
    await rows.nth(2).hover();
    await acme.post(`/v1/calls/${second.id}/cancel`);
    const other = neighbour();
    await call("refund", { order: "A-4" }, {}, other);
    await numbers(rows, 4);
    await shows(rows.nth(1), "Settled");
    await shows(page.locator(".row > a:hover"), "A-3");
    expect(await button("Approve").boundingBox()).toEqual(box);

    await button("Edit").click();
    await numbers(rows, 3);
    await page.getByRole("textbox").fill("half writ");
    await other.approvals.deny(first.id, { by: "night-shift" });
    await shows(review, "Denied by night-shift");
    await shows(review, "What you were writing wasn't usedhalf writ");
    expect((await link("Next call").boundingBox())?.x).toBeGreaterThan(Number(box?.x) + Number(box?.width));
  });

  test("tells the truth about an answer that came second, or was lost", async () => {
    const { page, signIn, call, review, button, link, acme, ran, hangUp, listenAgain } = await openPage();
    const { id } = await call("refund", { order: "A-1" });
    await call("refund", { order: "A-2" });
    await signIn();
    const denyFirst = (route: { continue(): Promise<void> }) =>
      acme.post(`/v1/calls/${id}/deny`).then(() => route.continue());
    await page.route("**/approve", denyFirst, { times: 1 });
    await button("Approve").click();
    await shows(review, "your last answer didn't count");
    await shows(review, "Denied by");

    await link("Next call").click();
    await shows(review, "A-2");
    await page.route("**/review", (route) => route.abort());
    await page.route("**/approve", (route) => route.fetch().then(() => route.fulfill({ status: 502 })), { times: 1 });
    await button("Approve").click();
    await shows(review.getByRole("alert"), "may or may not have been recorded");
    await button("Approve").click();
    await shows(review, "Approved.");
    await page.unrouteAll();

    hangUp();
    await page.getByText("Offline").waitFor();
    await listenAgain();
    await page.getByText("Live", { exact: true }).waitFor();
    await shows(review, "Ran 1.");
    expect([ran, await review.getByRole("alert").count()]).toEqual([[{ order: "A-2" }], 0]);
  });

  test("works in more tabs than a browser has connections", async () => {
    const { page, signIn, call, review, button } = await openPage();
    await signIn();
    const others = await Promise.all(Array.from({ length: 6 }, () => page.context().newPage()));
    for (const tab of others) await signIn("#/allowed", tab);
    await call("refund", { order: "A-1" });
    await button("Approve").click();
    await shows(review, "Ran 1.");
  });

  test("shows a script with its calls, and decides several together", async () => {
    const { page, signIn, call, review, rows, button, link, ran, runtime } = await openPage({
      settings: { scripts: true },
    });
    const code = `await tools.echo({ text: "first" });
const all = await Promise.allSettled(["A-1", "A-2", "A-3"].map((order) => tools.refund({ order })));
return all.map(({ status }) => status);`;
    const script = await call("run_script", { code });
    await signIn();
    await shows(review, `The script that made this call${code.replaceAll("\n", "")}`);
    await shows(review, "Calls that the script has madeechoDone");
    await link("Open the script").click();
    await shows(review, "It waits for 3 calls");
    await link("Review 3 calls together").click();
    await numbers(review.locator(".values"), 3);
    await call("refund", { order: "late" });
    await review.locator(".member", { hasText: "A-2" }).getByLabel("Include").uncheck();
    await button("Approve 2 calls").click();
    await eventually(() => expect(ran.map(({ order }) => order).sort()).toEqual(["A-1", "A-3"]));

    await page.getByLabel("Select all 2").check();
    await link("Review 2").click();
    await shows(review, "late");
    await button("Deny").click();
    await page.getByRole("textbox").fill("Too many.");
    await button("Deny 2 calls").click();
    await shows(review, "None of these calls waits any more");
    expect((await runtime.wait(script.id)).value).toEqual(["fulfilled", "rejected", "fulfilled"]);
    await numbers(rows.filter({ hasText: "Settled" }), 2);

    await call("run_script", { code: "return 6 * 7" }, { onToolCall: () => ({ action: "defer" }) });
    await rows.filter({ hasText: "run_script" }).click();
    await shows(review, "A rule of the app asks for approval.Codereturn 6 * 7");
    await button("Approve").waitFor();
  });

  test("always allows in plain words, revokes, and shows a quota's use", async () => {
    const { page, signIn, call, review, button, link, runtime } = await openPage({
      settings: {
        quotas: [{ name: "refunds", tools: ["refund"], per: "user", max: 1000, amount: "cents", over: "defer" }],
      },
    });
    const refund = (order: string, cents: number) =>
      call("refund", { order, cents }, { userId: "ann", sessionId: "s-1" });
    await refund("A-1", 100);
    await signIn();
    await button("Always allow").click();
    await shows(
      review,
      "refund runs without asking, in the session s-1, with exactly these arguments:orderA-1cents100",
    );
    await page.getByLabel("cents").uncheck();
    await page.getByLabel("Where").selectOption("user");
    const scope =
      "in every session of the user ann, when these arguments are the same, whatever the others are:orderA-1It";
    await shows(review, scope);
    await button("Approve and always allow").click();
    await shows(review, "Ran 1.");
    expect((await refund("A-1", 200)).status).toBe("ok");

    await refund("A-1", 900);
    await link("Next call").click();
    await shows(
      review,
      "It would go over the quota refunds.300 of 1,000 used for this user. This call adds 900, which makes 1,200.",
    );

    await link("Always allowed").click();
    await shows(page.getByRole("listitem"), scope);
    await button("Revoke").click();
    await shows(page.getByRole("listitem"), "Revoked");
    expect(await runtime.approvals.standing.list({ tenantId: "acme" })).toEqual([]);
  });

  test("settles an unknown call, and cancels an approved one whose tool is gone", async () => {
    const { page, signIn, call, review, button, link, neighbour, runtime } = await openPage();
    const gone = defineTool({ name: "gone", description: "Gone.", needsApproval: true, execute: () => "Ran." });
    const stuck = await call("gone", {}, {}, neighbour([gone]));
    const { id } = await call("wire");
    await runtime.approvals.approve(id, { resume: true });
    await signIn();
    await button("Approve").click();
    await shows(review, "This server doesn't have the tool, so the call waits for a process that does.");
    await button("Cancel call").click();
    await button("Yes, cancel it").click();
    await shows(review, "Cancelled");
    expect((await runtime.get(stuck.id)).status).toBe("cancelled");

    await link("1 call with an unknown outcome").click();
    await button("Settle this call").click();
    await page.getByLabel("It took effect").check();
    await page.getByRole("textbox").fill("Receipt 7.");
    await button("Record the outcome").click();
    await shows(review, "Settled by desk");
    expect(await runtime.get(id)).toMatchObject({ status: "ok", value: "Receipt 7." });
  });
});
