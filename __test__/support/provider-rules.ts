// What the agent and each adapter owe to a model's provider, whichever of them asks it.
import { defineTool, media, type Runtime } from "toolbay";
import { expect, test } from "vitest";
import { png } from "./images.js";
import { modelServer, type Turn } from "./model-server.js";
import { open } from "./runtime.js";

export type Api = "chat" | "responses" | "anthropic" | "gemini";

/** Asks the model at `baseURL` until it has no more calls. */
export type Converse = (runtime: Runtime, api: Api, baseURL: string) => Promise<unknown>;

/** `find` takes a key that Anthropic would refuse. `show` gives `count` images, each one pixel taller than the last. */
export function gallery(fields: object = {}) {
  const ran: unknown[] = [];
  let height = 0;
  const find = defineTool({
    name: "art.find",
    input: { type: "object", properties: { "where[year]": { type: "integer", minimum: 1 } } },
    ...fields,
    execute: (given) => `Found ${ran.push(given)}.`,
  });
  const show = defineTool({
    name: "show",
    input: { type: "object", properties: { count: { type: "integer" }, width: { type: "integer" } } },
    execute: ({ count, width }) =>
      Array.from({ length: Number(count) }, () => media(png(Number(width), ++height), "image/png")),
  });
  return { ran, runtime: open({ tools: [find, show] }) };
}

export function followsProviders(converse: Converse, apis: readonly Api[]): void {
  async function talk(api: Api, ...turns: Turn[]) {
    const { ran, runtime } = gallery();
    const { baseURL, requests } = await modelServer([...turns, { text: "Done." }]);
    await converse(runtime, api, baseURL);
    return { ran, requests, last: JSON.stringify(requests.at(-1)) };
  }
  const among = (...some: Api[]): Api[] => some.filter((api) => apis.includes(api));
  const showing = (id: string, count: number, width: number): Turn => ({
    calls: [[id, "show", JSON.stringify({ count, width })]],
  });

  test.each(apis)("%s gets its own schemas under the usual names, and its calls are decoded by them", async (api) => {
    const key = api === "anthropic" ? "where_year_" : "where[year]";
    const { ran, requests } = await talk(api, { calls: [["c1", "art_find", JSON.stringify({ [key]: 1890 })]] });
    const offered = JSON.stringify(requests[0]?.tools);
    expect([offered.includes('"art_find"'), offered.includes(`"${key}"`)]).toEqual([true, true]);
    expect(ran).toEqual([{ "where[year]": 1890 }]);
  });

  test.each(among("chat", "responses", "anthropic"))("%s's unfinished call doesn't run as {}", async (api) => {
    const calls = [["c1", "art_find", ""]] as const;
    const reason = { anthropic: "a_later_reason", responses: "a_later_reason" }[api as string];
    expect((await talk(api, { calls, cut: reason ?? true })).ran).toEqual([]);
    expect((await talk(api, { calls })).ran).toEqual([{}]);
  });

  test.each(among("responses"))("%s's call in a namespace doesn't run our tool of that name", async (api) => {
    const { ran, requests } = await talk(api, { calls: [["c1", "art_find", "{}"]], fields: { namespace: "crm" } });
    expect([ran, requests.length]).toEqual([[], 2]);
  });

  test.each(apis)("%s gets an image as a part, and none that it would refuse", async (api) => {
    const { last, requests } = await talk(api, showing("c1", 1, 2), showing("c2", 1, 0));
    expect(last.split("iVBORw0KGgo")).toHaveLength(2);
    expect(last).toMatch(/"(data:image\/png;base64,|data":")iVBORw0KGgo/);
    expect(last).toContain("not a valid file of that type");
    const answers = (requests.at(-1)?.messages as { role: string }[] | undefined)?.filter(
      ({ role }) => role === "tool",
    );
    expect(JSON.stringify(answers ?? [])).not.toContain("iVBORw0KGgo");
  });

  test.each(among("anthropic"))("%s's oldest images give way once a request has too many", async (api) => {
    const { last } = await talk(api, showing("c1", 12, 2001), showing("c2", 12, 2001));
    const heights = Array.from({ length: 24 }, (_, at) => at + 1);
    expect(heights.filter((height) => last.includes(png(2001, height).toString("base64")))).toEqual(heights.slice(4));
    expect(last.split("no room for more media")).toHaveLength(5);
  });
}
