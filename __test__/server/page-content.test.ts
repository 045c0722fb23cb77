import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { eventually } from "../support/api.js";
import { missingChromium } from "../support/chromium.mjs";
import { at, numbers, PAGE_TEST_MS, shows, usePage } from "../support/page.js";

const MARKUP = `"'><img src=x onerror=alert(1)><script>alert(2)</script><a href=javascript:alert(3)>&amp;`;
const HOSTILE = `${MARKUP}\u202egnp\u200b\u00a0\u{e0041}\u3164\ufe0f`;
const SHOWN = `${MARKUP}U+202EgnpU+200BU+00A0U+E0041U+3164U+FE0F`;

describe.skipIf(missingChromium())("what the page shows", { timeout: PAGE_TEST_MS }, () => {
  const openPage = usePage();

  test("is text in every field, with every character visible, and could not be markup even by mistake", async () => {
    const { page, signIn, call, review, rows, button, link, acme, ran, faults } = await openPage({
      description: HOSTILE,
      keyName: HOSTILE,
    });
    const isText = async () => {
      expect(await page.locator("body").textContent()).not.toMatch(/[\u202e\u200b\u00a0\u{e0041}\u3164\r]|\ufe0f/u);
      expect(await page.locator('main :is(img, script, a:not([href^="#/"])), [onerror]').count()).toBe(0);
    };
    const who = { userId: HOSTILE, sessionId: HOSTILE, runId: HOSTILE };
    const text = JSON.stringify({ [HOSTILE]: HOSTILE, controls: "a\0\x1b[2J\r\nb", own: {} });
    const input = text.replace('"own"', '"__proto__"');
    await call("send", input, { ...who, onToolCall: () => ({ action: "defer", reason: HOSTILE }) });
    const denied = await call("send", {}, who);
    await acme.post(`/v1/calls/${denied.id}/deny`, { reason: HOSTILE });
    await call("echo", { text: HOSTILE, times: 1 }, who);
    await call("echo", { text: HOSTILE, fail: true }, who);
    await call(HOSTILE, {}, who);
    await call("refund", { cents: HOSTILE }, who);
    await signIn();

    await shows(review.locator(".gates"), SHOWN);
    await shows(review.locator(".values dd").first(), SHOWN);
    await shows(review.locator(".values"), "aU+0000U+001B[2JU+000D\nb__proto__{}");
    await shows(review, "In this session");
    await shows(rows.first(), SHOWN);
    await shows(page.getByRole("banner"), SHOWN);
    await button("Edit").click();
    expect(await page.getByRole("textbox").inputValue()).toMatch(/^[ -~\n]+$/);
    await button("Cancel").click();
    await button("Always allow").click();
    await isText();
    await button("Approve and always allow").click();
    await eventually(() => expect(JSON.stringify(ran)).toBe(`[${input}]`));
    await link("Always allowed").click();
    await shows(page.getByRole("listitem"), SHOWN);
    await isText();

    await link("History").click();
    await numbers(rows, 6);
    const seen: unknown[] = [];
    for (const row of await rows.all()) {
      await row.click();
      await shows(review.locator(".facts"), String(/tc_\w+/.exec(String(await row.getAttribute("href")))));
      await isText();
      seen.push(await review.textContent());
    }
    for (const text of [`Denied by desk: ${SHOWN}`, `Result${SHOWN}`]) expect(seen.join()).toContain(text);

    expect(faults).toEqual([]);
    await expect(page.evaluate("document.body.innerHTML = '<b>'")).rejects.toThrow("TrustedHTML");
    await page.evaluate("document.body.setAttribute('style', 'color: red')");
    await eventually(() => expect(faults.join()).toContain("style-src"));
    faults.length = 0;
  });

  test("tells numbers from strings and keys from paths, with every digit", async () => {
    const { page, signIn, call, review, rows, button, link } = await openPage();
    const long = "0.12345678901234567890123";
    await call(
      "send",
      `{"a": {"b": 9007199254740991}, "a.b": "12", "big": 1152921504606846976, "c": [[], 1.50, null, ${long}]}`,
    );
    await signIn();
    await review.waitFor();
    const texts = (selector: string) => review.locator(`.values ${selector}`).allTextContents();
    expect(await texts("dt")).toEqual(["a.b", '["a.b"]', "big", "c[0]", "c[1]", "c[2]", "c[3]"]);
    expect(await texts(".literal")).toEqual([
      ...["9007199254740991", "1152921504606846976", "[]", "1.50", "null"],
      `${long} (a JavaScript tool reads 0.12345678901234568)`,
    ]);
    expect(await texts(".string")).toEqual(["12"]);
    await button("Edit").click();
    expect(await page.getByRole("textbox").inputValue()).toContain(long);

    await call("send", `{"n": ${long}}`);
    await shows(rows.last(), `n: ${long}`);
    await link("History").click();
    await shows(rows.first(), `n: ${long}`);
  });

  test("has a call's repairs and latest events, and a large result to page through or download", async () => {
    const { page, signIn, call, review, rows, button } = await openPage();
    await signIn(at(await call("echo", { text: "early", times: "60" })).replace("waiting", "history"));
    for (const text of ["times: string to number", 'Latest 50 eventsprogress {"step":11,', "Resultearly"]) {
      await shows(review, text);
    }

    const text = Array.from({ length: 4000 }, (_, n) => `Line ${n}.`).join("\n");
    await call("echo", { text });
    await rows.filter({ hasText: "Line 0" }).click();
    await button("Read it all").click();
    const shown = page.getByRole("region", { name: "The whole result" });
    await button("Next").click();
    await shows(shown, text.slice(5000, 10_000));
    await page.getByRole("spinbutton").fill("99");
    await page.keyboard.press("Enter");
    await shows(shown, "Line 3999.");
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
    expect(JSON.parse(readFileSync(await download.path(), "utf8"))).toBe(text);

    // This one is past `spillBytes`, and so is an artifact.
    await call("echo", { text: "Far too long. ".repeat(10_000) });
    await rows.filter({ hasText: "Far too long" }).click();
    await button("Read it all").click();
    await shows(review.locator(".pager"), "of 28");

    await page.setViewportSize({ width: 375, height: 700 });
    const tops = `[...document.querySelectorAll(".pager button")].map((it) => it.getBoundingClientRect().top)`;
    const [previous, next] = await page.evaluate<number[]>(tops);
    expect(next).toBe(previous);
    expect(await page.evaluate(`(it => it.scrollWidth - it.clientWidth)(document.querySelector(".pager"))`)).toBe(0);
  });

  test("is folded when it is large, with a sign beside the buttons, and all of it unfolds", async () => {
    const { page, signIn, call, review, rows, button, ran } = await openPage();
    const deep = JSON.parse(`${'{"in":'.repeat(95)}"bottom"${"}".repeat(95)}`);
    await call("send", { deep, list: Array.from({ length: 70 }, (_, n) => n), text: `${"😀x".repeat(2000)}the end` });
    await signIn();
    const sign = review.getByText("Part of the arguments is folded");
    await shows(review, "bottom");
    expect(await sign.isVisible()).toBe(true);
    await button("Show more (12 values folded)").click();
    await shows(review, "5,006");
    expect(await sign.isVisible()).toBe(true);
    await button("Show more (5,006 characters folded)").click();
    await shows(review, `${"😀x".repeat(2000)}the end`);
    expect(await sign.isVisible()).toBe(false);

    await call("send", { text: "\u200bx".repeat(500_000), list: Array(200_000).fill(1) });
    await rows.nth(1).click();
    await shows(review, "999,000 characters folded");
    await shows(review, "199,941 values folded");
    expect(await page.locator("*").count()).toBeLessThan(2000);
    await button("Approve").click();
    await eventually(() => expect(ran[0]?.list).toHaveLength(200_000));
  });

  test.each([
    ["light", 1280],
    ["dark", 320],
  ] as const)("passes axe and fits the screen, %s and %i pixels wide", async (colorScheme, width) => {
    const { page, url, key, enterKey, call, review, rows, button, link, runtime, accessibilityFaults, hangUp } =
      await openPage({
        colorScheme,
        viewport: { width, height: 800 },
        settings: {
          quotas: [{ name: "refunds", tools: ["refund"], per: "user", max: 5, amount: "cents", over: "defer" }],
        },
      });
    const check = async () => {
      expect(await accessibilityFaults()).toEqual([]);
      const overflows = `[...document.querySelectorAll("html, .pane, .rows, main")].some((it) => it.scrollWidth > it.clientWidth)`;
      expect(await page.evaluate(overflows)).toBe(false);
    };
    await page.goto(url);
    await enterKey("wrong");
    await shows(page.getByRole("alert"), "isn't valid");
    await check();
    const ink = await page.locator("body").evaluate((body) => getComputedStyle(body).color);
    expect(Number(/\d+/.exec(ink)) > 128).toBe(colorScheme === "dark");

    const who = { sessionId: "s".repeat(100) };
    await call("browse", {}, who);
    const refund = await call("refund", { order: `${HOSTILE}\n${"w".repeat(1200)}`, cents: "12" }, who);
    const send = await call("send", { ["k".repeat(200)]: true }, who);
    await runtime.approvals.approve((await call("wire")).id, { resume: true });
    await enterKey(key);
    await numbers(rows, 2);
    await link(/unknown outcome/).waitFor();
    await button("Filter").click();
    await check();

    await page.goto(url + at(refund, send));
    await shows(review, "2 calls together");
    await check();
    await link("refund").click();
    await button("Edit").click();
    await review.getByRole("textbox").fill('{"cents": 4}');
    await button("Review changes").click();
    await shows(review, "What changes");
    await check();

    await page.goto(url + at(send));
    await button("Always allow").click();
    await check();
    await button("Approve and always allow").click();
    await shows(review, "Ran 1.");
    await link("Always allowed").click();
    await button("Revoke").waitFor();
    await check();

    await link("History").click();
    await rows.filter({ hasText: "wire" }).click();
    await button("Settle this call").click();
    hangUp();
    await page.getByText("Offline").waitFor();
    await check();
  });
});
