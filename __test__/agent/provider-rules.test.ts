// What the agent sends each provider, and the replies that it must not take at face value.
import type { Runtime } from "toolbay";
import { Agent } from "toolbay/agent";
import { describe, expect, test } from "vitest";
import { scripted } from "../support/agent.js";
import { modelServer, type Turn } from "../support/model-server.js";
import { type Api, followsProviders, gallery } from "../support/provider-rules.js";
import { APIS, SDK_MODELS } from "../support/sdk-models.js";

describe.each(["ask", "stream"])("%s", (form) => {
  function converse(runtime: Runtime, api: Api, baseURL: string) {
    const agent = new Agent({ model: SDK_MODELS[api](baseURL), runtime });
    return form === "ask" ? agent.ask("Go.") : agent.stream("Go.").result;
  }
  async function talk(api: Api, turn: Turn) {
    const { runtime, ran } = gallery();
    const { baseURL, requests } = await modelServer([turn, { text: "Done." }]);
    return { ran, requests, ...(await converse(runtime, api, baseURL)) };
  }

  followsProviders(converse, APIS);

  test.each(["chat", "responses", "anthropic"] as const)("%s's repeated and empty ids are replaced", async (api) => {
    const calls = ["x", "x", " "].map((id, at) => [id, "art_find", `{"where[year]":${at + 1}}`] as const);
    const { ran, messages } = await talk(api, { calls });
    expect(ran).toEqual([1, 2, 3].map((year) => ({ "where[year]": year })));
    const [made, answered] = messages
      .slice(1, 3)
      .map(({ content }) =>
        (content as { toolCallId?: string }[]).flatMap(({ toolCallId }) => toolCallId?.trim() || []),
      );
    expect([new Set(made).size, answered]).toEqual([3, made]);
  });

  test("Anthropic gets a call's caller back", async () => {
    const caller = { type: "direct" };
    const { requests } = await talk("anthropic", { calls: [["c1", "art_find", "{}"]], fields: { caller } });
    expect(JSON.stringify(requests[1])).toContain(`"caller":${JSON.stringify(caller)}`);
  });

  test("a model that stops for a call which can't be read hasn't finished", async () => {
    const failure = { code: "model_error", message: expect.stringContaining("read no call") };
    await expect(talk("chat", { text: "Looking.", cut: "function_call" })).rejects.toMatchObject(failure);
  });
});

test("a model of no known provider gets no image that any would refuse", async () => {
  const calls = [8000, 8001].map((width) => ({ name: "show", arguments: { count: 1, width } }));
  const { agent } = scripted([{ calls }, "Done."], { runtime: gallery().runtime });
  const sent = JSON.stringify((await agent.ask("Go.")).messages);
  expect([sent.split("iVBORw0KGgo").length - 1, sent.includes("8001 by 2 pixels")]).toEqual([1, true]);
});
