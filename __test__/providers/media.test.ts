// Media that would get a request refused, and with it every later one.
import { defineTool, media } from "toolbay";
import { describe, expect, test } from "vitest";
import { GIF, PNG, png } from "../support/images.js";
import { open } from "../support/runtime.js";

const MIB = 1024 * 1024;
const TURNS = {
  "openai-chat": (ids: string[]) => ({ tool_calls: ids.map((id) => ({ id, function: { name: "show" } })) }),
  "openai-responses": (ids: string[]) => ids.map((call_id) => ({ type: "function_call", call_id, name: "show" })),
  anthropic: (ids: string[]) => ({ content: ids.map((id) => ({ type: "tool_use", id, name: "show" })) }),
  gemini: (ids: string[]) => ({ parts: ids.map((id) => ({ functionCall: { id, name: "show" } })) }),
};
type Name = keyof typeof TURNS;

/** Answers a turn with one call for each file. */
async function show(name: Name, files: Buffer[], type = "image/png") {
  const left = [...files];
  const runtime = open({ tools: [defineTool({ name: "show", execute: () => media(left.shift() as Buffer, type) })] });
  const provider = runtime.provider(name);
  const { messages, results } = await provider.respond(TURNS[name](files.map((_, at) => `c${at}`)) as never);
  return { provider, messages, results, text: JSON.stringify(messages) };
}

const images = (messages: unknown): number => JSON.stringify(messages).split("iVBORw0KGgo").length - 1;
const many = (count: number, image = PNG): Buffer[] => Array(count).fill(image);

describe.each(Object.keys(TURNS) as Name[])("%s", (name) => {
  test("an image goes under the type of its bytes", async () => {
    const { text } = await show(name, [PNG], "image/jpeg");
    expect(text).toMatch(/(data:|"media_type":"|"mimeType":")image\/png/);
  });

  test.each([
    ["a web page", Buffer.from("<html>Not found</html>"), "image/png"],
    ["a signature alone", PNG.subarray(0, 16), "image/png"],
    ["half a download", PNG.subarray(0, -14), "image/png"],
    ["an image with no pixels", png(0, 0), "image/png"],
    ["a bitmap", Buffer.from("BM".padEnd(60, "\x01")), "image/jpeg"],
    ["a web page", Buffer.from("<html>Sign in</html>"), "application/pdf"],
  ])("%s is not a file of its type", async (_, bytes, type) => {
    const { text } = await show(name, [bytes], type);
    expect(text).toContain(`${type}, ${bytes.length} bytes (not a valid file of that type)`);
    expect(text).not.toContain(bytes.toString("base64"));
  });

  test("a turn's media, late results' too, stays within one request", async () => {
    const { provider, messages, results, text } = await show(name, many(12, png(1, 1, 3 * MIB - 100)));
    const fitting = { "openai-chat": 10, "openai-responses": 10, anthropic: 6, gemini: 4 }[name];
    expect([images(messages), images(provider.followUp(results))]).toEqual([fitting, fitting]);
    expect(text.split("no room for more media")).toHaveLength(12 - fitting + 1);
  });

  test("fitMedia leaves out a history's oldest media, and changes nothing else", async () => {
    const { provider, messages: old } = await show(name, many(3, png(1, 1, 3 * MIB - 100)));
    const { messages: newest } = await show(name, [png(2, 2)]);
    expect(provider.fitMedia(old)).toEqual(old);
    const history = [...old, ...old, ...old, ...old, ...newest];
    const sent = provider.fitMedia(history);
    const fitting = { "openai-chat": 11, "openai-responses": 11, anthropic: 7, gemini: 5 }[name];
    expect([images(history), images(sent), sent.length]).toEqual([13, fitting, history.length]);
    expect(sent.slice(-newest.length)).toEqual(newest);
    expect(JSON.stringify(sent.slice(0, old.length))).toContain("no room for more media");
  });
});

test("each provider has its own limit in pixels", async () => {
  const sizes = [png(8000, 20), png(20, 8001), png(6000, 6000)];
  const anthropic = await show("anthropic", sizes);
  expect(anthropic.text.match(/\d+ by \d+ pixels/g)).toEqual(["20 by 8001 pixels"]);
  expect((await show("openai-chat", sizes)).text.match(/\d+ by \d+ pixels/g)).toEqual(["6000 by 6000 pixels"]);
  expect([images(anthropic.messages), images((await show("gemini", sizes)).messages)]).toEqual([2, 3]);
});

test("Anthropic takes 100 images, or 20 if one is over 2,000 pixels", async () => {
  const wide = png(2001, 1);
  const sent = async (files: Buffer[]) => images((await show("anthropic", files)).messages);
  expect(await sent(many(101))).toBe(100);
  expect(await sent([wide, ...many(20)])).toBe(20);
  expect(await sent([...many(20), wide, PNG])).toBe(21);
});

test("Gemini gets media after its function responses, and never among them", async () => {
  const { messages } = await show("gemini", [PNG, GIF]);
  const response = (id: string) => ({
    functionResponse: { id, name: "show", response: { output: expect.any(String) } },
  });
  const inlineData = { mimeType: "image/png", data: PNG.toString("base64") };
  expect(messages).toEqual([
    { role: "user", parts: [response("c0"), response("c1")] },
    { role: "user", parts: [{ text: expect.stringContaining('"c0"') }, { inlineData }] },
  ]);
});
