// What a search finds, with and without `embed`, and what `find_tools` shows of it.
import { createRuntime, defineTool, guardUntrusted, override, type Runtime, type SearchOptions } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fetchPage } from "../support/agent.js";
import { never, open, warnings } from "../support/runtime.js";

const named = (name: string, description = "", fields: object = {}) =>
  defineTool({ name, description, execute: () => name, ...fields });
const found = async (runtime: Runtime<unknown>, ...query: Parameters<Runtime["tools"]["search"]>) =>
  (await runtime.tools.search(...query)).map(({ name }) => name);
const find = (runtime: Runtime<unknown>, query: string, limit?: number) =>
  (runtime as Runtime).call({ name: "find_tools", arguments: { query, limit } });

const tools = [
  named("listPullRequests", "For one GitHub repository."),
  named("light_off", "Turns a light off."),
  named("light_on", "Turns a light on."),
  named("convert", "", {
    input: z.object({ amounts: z.array(z.object({ currency: z.enum(["yen"]).describe("As banks write it") })) }),
  }),
  named("t1", "查询城市的天气预报"),
  named("t2", "カレンダーに予定を追加します"),
  named("t3", "Отправляет письма клиентам"),
  named("t4", "Crée une réservation"),
  named("t5", "주문을 취소합니다"),
  named("t6", "ค้นหาเที่ยวบินราคาถูก"),
  named("t7", "मौसम की जानकारी"),
];

describe("by words", () => {
  test.each([
    ["pull request", "listPullRequests"],
    ["list_pull_requests", "listPullRequests"],
    ["github", "listPullRequests"],
    ["listing repositories", "listPullRequests"],
    ["turn on the lights", "light_on"],
    ["turn off the lights", "light_off"],
    ["currencies", "convert"],
    ["ＹＥＮ", "convert"],
    ["bank", "convert"],
    ["北京明天天气怎么样", "t1"],
    ["予定をｶﾚﾝﾀﾞｰへ", "t2"],
    ["ПИСЬМО клиенту", "t3"],
    ["reservation", "t4"],
    ["주문 취소", "t5"],
    ["เที่ยวบิน", "t6"],
    ["आज का मौसम", "t7"],
  ])("%s finds %s first", async (query, name) => {
    expect((await found(open({ tools }), query))[0]).toBe(name);
  });

  test.each(["", " ", "?!", "\ud800", "a zebra for me", "read_result", "call_tool"])(
    "%j finds nothing",
    async (query) => {
      expect(await found(open({ tools, search: true }), query)).toEqual([]);
    },
  );

  test("a name counts for more than a description, and an exact name comes first", async () => {
    const runtime = open({
      tools: [
        named("a", "Invoice"),
        named("invoice_b", "Other"),
        named("invoice_invoice", "Invoice"),
        named("invoice", "Other"),
      ],
    });
    expect(await found(runtime, "invoices")).toEqual(["invoice_invoice", "invoice", "invoice_b", "a"]);
    expect(await found(runtime, "invoice", { limit: 2 })).toEqual(["invoice", "invoice_invoice"]);
  });

  test("it gives listings, within the skills, and follows the list", async () => {
    const runtime = open({ tools, skills: [{ name: "dark", toolNames: ["light_off"] }] });
    expect(await runtime.tools.search("github")).toEqual([runtime.tools.list()[0]]);
    expect(await found(runtime, "light_on", { skills: ["dark"], limit: 1 })).toEqual(["light_off"]);
    runtime.tools.register(named("feed", "Feeds the zebra."));
    expect(await found(runtime, "zebra")).toEqual(["feed"]);
    runtime.tools.replace(named("feed", "Feeds the lion."));
    expect([await found(runtime, "zebra"), await found(runtime, "lion")]).toEqual([[], ["feed"]]);
    runtime.tools.unregister("feed");
    expect(await found(runtime, "lion")).toEqual([]);
  });

  test("a fixed argument is neither matched nor shown", async () => {
    const post = named("post", "Comments.", { input: z.object({ owner: z.string(), text: z.string() }) });
    const runtime = open({ tools: [override(post, { fixed: { owner: "acme" } } as never)], search: true });
    expect(await found(runtime, "owner")).toEqual([]);
    expect((await find(runtime, "comment")).content).toMatch(/^(?!.*owner).*"text"/);
  });

  test("bad options are named", async () => {
    const { search } = open({ tools }).tools;
    await expect(search(1 as never)).rejects.toThrow("query");
    await expect(search("a", { limit: 0 })).rejects.toThrow("limit must be");
    await expect(search("a", { skills: ["none"] })).rejects.toThrow("none");
    expect(() => createRuntime({ search: { alway: [] } as never })).toThrow("no option alway");
    expect(() => createRuntime({ search: "yes" as never })).toThrow("search must be");
  });
});

describe("find_tools", () => {
  test("gives definitions, 5 unless it is told and 25 at most", async () => {
    const runtime = open({ tools: Array.from({ length: 30 }, (_, at) => named(`t${at}`, "Pays.")), search: true });
    const { value, content } = await find(runtime, "pay", 1);
    expect(value).toEqual([
      { name: "t0", description: "Pays.", inputSchema: expect.objectContaining({ type: "object" }) },
    ]);
    expect(JSON.parse(content)).toEqual(value);
    expect((await find(runtime, "pay")).value).toHaveLength(5);
    expect((await find(runtime, "pay", 1000)).value).toHaveLength(25);
    expect(await find(runtime, "zebra")).toMatchObject({
      status: "ok",
      value: [],
      content: expect.stringContaining("No tool matches"),
    });
  });

  test("a huge description neither floods the model nor crowds out the others", async () => {
    const runtime = open({ tools: [named("loud", "Pays. ".repeat(9000)), named("quiet", "Pays.")], search: true });
    const { value, content } = await find(runtime, "pay");
    expect(content.length).toBeLessThan(1000);
    expect(value).toMatchObject([
      { name: "loud", note: expect.any(String) },
      { name: "quiet", inputSchema: {} },
    ]);
    const whole = await find(runtime, "loud");
    expect(whole.content.length).toBeLessThan(10 * 1024);
    const page = await runtime.call({ name: "read_result", arguments: { id: whole.id, path: "[0].inputSchema" } });
    expect(page.content).toContain('"object"');
  });

  test("passes guardUntrusted, and counts only under a quota that names it", async () => {
    const pay = named("pay", "", { input: z.object({ cents: z.number() }) });
    const quotas = [{ name: "all", per: "all", max: 0, amount: "cents" }] as const;
    expect((await find(open({ tools: [pay], search: true, quotas }), "pay")).status).toBe("ok");
    const only = (name: string) => open({ search: true, quotas: [{ name: "q", tools: [name], per: "all", max: 0 }] });
    expect((await find(only("find_tools"), "pay")).status).toBe("denied");
    expect(() => only("call_tool")).toThrow("call_tool");

    const runtime: Runtime = open({ tools: [fetchPage, pay], search: true, onToolCall: guardUntrusted() });
    const call = (name: string, given: object) => runtime.call({ name, arguments: given }, { sessionId: "s" });
    await call("call_tool", { name: "fetch_page" });
    expect((await call("find_tools", { query: "pay" })).status).toBe("ok");
    expect((await call("call_tool", { name: "pay", arguments: { cents: 1 } })).status).toBe("pending");
  });
});

describe("embed", () => {
  const pets = [named("walk", "Walks the dog."), named("pay", "Pays a bill.")];
  const vectorOf = (text: string) => Float32Array.of(/dog|puppy/.test(text) ? 3 : 0, 1);

  test("finds by meaning, and is asked about each tool once", async () => {
    const batches: string[][] = [];
    const embed = async (texts: string[]) => {
      batches.push(texts);
      return texts.map(vectorOf);
    };
    const runtime = open({
      tools: [...Array.from({ length: 100 }, (_, at) => named(`t${at}`)), ...pets],
      search: { embed },
    });
    expect(await Promise.all([found(runtime, "puppy"), found(runtime, "puppy bill")])).toEqual([
      ["walk"],
      ["walk", "pay"],
    ]);
    runtime.tools.register(named("feed", "Feeds the dog."));
    expect((await find(runtime, "puppy")).value).toMatchObject([{ name: "walk" }, { name: "feed" }]);
    expect(batches.map(({ length }) => length)).toEqual([1, 1, 64, 38, 1, 1]);
  });

  test("never brings in a tool that the skills leave out", async () => {
    const skills = [{ name: "money", toolNames: ["pay"] }];
    const runtime = open({ tools: pets, skills, search: { embed: (texts) => texts.map(vectorOf) } });
    expect(await found(runtime, "puppy bill", { skills: ["money"] })).toEqual(["pay"]);
  });

  test.each<[string, (texts: string[]) => unknown]>([
    ["no key", () => Promise.reject(new Error("no key"))],
    ["one vector for each text", () => undefined],
    ["one vector for each text", () => [[1, 0]]],
    ["finite numbers", (texts) => texts.map(() => [Number.NaN])],
    ["differ in length", (texts) => texts.map(() => texts.map(() => 1))],
    ["in time", never],
  ])("a failure costs only that search's fusion: %s", async (why, broken) => {
    const warned = warnings();
    let answer = broken;
    const embed = ((texts) => answer(texts)) as SearchOptions["embed"];
    const runtime = open({ tools: pets, search: { embed }, limits: { timeoutMs: why === "in time" ? 2000 : 60_000 } });
    expect((await find(runtime, "puppy bill")).value).toMatchObject([{ name: "pay" }]);
    expect(await warned("TOOLBAY_SEARCH")).toEqual([expect.stringContaining(why)]);
    answer = (texts) => texts.map(vectorOf);
    expect(await found(runtime, "puppy")).toEqual(["walk"]);
  });
});
