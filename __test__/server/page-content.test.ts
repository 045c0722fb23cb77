import { describe, expect, test } from "vitest";
import { eventually } from "../support/api.js";
import { missingChromium } from "../support/chromium.mjs";
import { numbers, shows, usePage } from "../support/page.js";

const MARKUP = `"'><img src=x onerror=alert(1)><script>alert(2)</script><a href=javascript:alert(3)>&amp;`;
const HOSTILE = `${MARKUP}\u202egnp\u200b\u00a0\u{e0041}\u3164\ufe0f`;
const SHOWN = `${MARKUP}U+202EgnpU+200BU+00A0U+E0041U+3164U+FE0F`;

describe.skipIf(missingChromium())("what the page shows", () => {
  const openPage = usePage();

  test("has the reason for which a hook deferred the call, as text", async () => {
    const { signIn, call, review } = await openPage();
    await signIn();
    await call("echo", {}, { onToolCall: () => ({ action: "defer", reason: HOSTILE }) });
    await shows(review, `Held because${SHOWN}`);
  });

  test("is text in every field, with every character visible", async () => {
    const { page, signIn, call, review, rows, entries, button, acme, ran } = await openPage({
      description: HOSTILE,
      keyName: HOSTILE,
    });
    await signIn();
    const who = { userId: HOSTILE, sessionId: HOSTILE, runId: HOSTILE };
    const text = JSON.stringify({ [HOSTILE]: HOSTILE, controls: "a\0\x1b[2J\r\nb", own: {} });
    const input = text.replace('"own"', '"__proto__"');
    await call("send", input, who);
    const denied = await call("send", {}, who);
    await acme.post(`/v1/calls/${denied.id}/deny`, { reason: HOSTILE });
    await call("echo", { text: HOSTILE, times: 1 }, who);
    await call("echo", { text: HOSTILE, fail: true }, who);
    await call(HOSTILE, {}, who);
    await call("refund", { cents: HOSTILE }, who);

    await numbers(entries, 6);
    for (const summary of await entries.locator("summary").all()) await summary.click();
    await shows(review.locator(".values dd").first(), SHOWN);
    await shows(review.locator(".values"), "aU+0000U+001B[2JU+000D\nb__proto__{}");
    await shows(rows.first(), SHOWN);
    await shows(page.getByRole("banner"), SHOWN);
    await shows(entries.filter({ hasText: "Denied" }), `Denied by desk: ${SHOWN}`);
    await shows(entries.filter({ hasText: "Done" }), `Result${SHOWN}`);
    expect(await page.locator("body").textContent()).not.toMatch(/[\u202e\u200b\u00a0\u{e0041}\u3164\r]|\ufe0f/u);
    expect(await page.locator("main :is(img, script, a), [onerror]").count()).toBe(0);

    await button("Edit").click();
    expect(await page.getByRole("textbox").inputValue()).toMatch(/^[ -~\n]+$/);
    await button("Approve with edits").click();
    await eventually(() => expect(JSON.stringify(ran)).toBe(`[${input}]`));
  });

  test("could not be markup, even by mistake", async () => {
    const { page, signIn, faults } = await openPage();
    await signIn();
    await expect(page.evaluate("document.body.innerHTML = '<b>'")).rejects.toThrow("TrustedHTML");
    await page.evaluate("document.body.setAttribute('style', 'color: red')");
    await eventually(() => expect(faults.join()).toContain("style-src"));
    faults.length = 0;
  });

  test("tells numbers from strings and keys from paths, with every digit", async () => {
    const { signIn, call, review } = await openPage();
    await call(
      "send",
      '{"a": {"b": 9007199254740991}, "a.b": "12", "big": 1152921504606846976, "c": [[], -0.5, null]}',
    );
    await signIn();
    await review.waitFor();
    const texts = (selector: string) => review.locator(`.values ${selector}`).allTextContents();
    expect(await texts("dt")).toEqual(["a.b", '["a.b"]', "big", "c[0]", "c[1]", "c[2]"]);
    expect(await texts(".literal")).toEqual([
      "9007199254740991",
      "1152921504606847000 (exactly 1152921504606846976)",
      "[]",
      "-0.5",
      "null",
    ]);
    expect(await texts(".string")).toEqual(["12"]);
  });

  test("is folded when it is large, with a sign beside the buttons, and all of it unfolds", async () => {
    const { page, signIn, call, review, rows, button, ran } = await openPage();
    const deep = JSON.parse(`${'{"in":'.repeat(95)}"bottom"${"}".repeat(95)}`);
    await call("send", { deep, list: Array.from({ length: 70 }, (_, n) => n), text: `${"😀x".repeat(2000)}the end` });
    await call("send", { text: "\u200bx".repeat(500_000), list: Array(200_000).fill(1) });
    await signIn();
    const sign = review.getByText("Part of the arguments is folded");
    await shows(review, "bottom");
    expect(await sign.isVisible()).toBe(true);
    await button("Show more (12 values folded)").click();
    expect(await sign.isVisible()).toBe(true);
    await button("Show more (5,006 characters folded)").click();
    await shows(review, `${"😀x".repeat(2000)}the end`);
    expect(await sign.isVisible()).toBe(false);

    await rows.last().click();
    await shows(review, "999,000 characters folded");
    await shows(review, "199,941 values folded");
    expect(await page.locator("*").count()).toBeLessThan(2000);
    await button("Approve").click();
    await eventually(() => expect(ran[0]?.list).toHaveLength(200_000));
  });

  test.each([
    ["light", 1280],
    ["dark", 1280],
    ["light", 320],
  ] as const)("passes axe and fits the screen, %s and %i pixels wide", async (colorScheme, width) => {
    const { page, url, key, enterKey, call, review, entries, button, accessibilityFaults, hangUp } = await openPage({
      colorScheme,
      viewport: { width, height: 800 },
    });
    const check = async () => {
      expect(await accessibilityFaults()).toEqual([]);
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(width);
    };
    await page.goto(url);
    await enterKey("wrong");
    await shows(page.getByRole("alert"), "isn't valid");
    await check();
    const ink = await page.locator("body").evaluate((body) => getComputedStyle(body).color);
    expect(Number(/\d+/.exec(ink)) > 128).toBe(colorScheme === "dark");
    await enterKey(key);
    await page.getByText("Nothing is waiting").waitFor();
    await check();

    const who = { sessionId: "s".repeat(100) };
    await call("browse", {}, who);
    await call("refund", { order: `${HOSTILE}\n${"w".repeat(1200)}`, cents: "12" }, who);
    await call("send", { ["k".repeat(200)]: true });
    await call("echo", { text: "It broke.", times: 2, fail: true });
    await shows(entries.first(), "Failed");
    await entries.first().click();
    await button("Edit").click();
    await page.getByRole("textbox").fill("[]");
    await button("Approve with edits").click();
    await shows(review.getByRole("alert"), "Invalid arguments");
    await check();
    await button("Cancel").click();
    await button("Approve").click();
    await shows(review, "Ran 1.");
    hangUp();
    await page.getByText("Offline").waitFor();
    await check();
  });
});
