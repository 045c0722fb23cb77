// LangChain and OpenAI Agents with their own provider packages, against a server on loopback.
import { ChatAnthropic } from "@langchain/anthropic";
import { ChatOpenAI } from "@langchain/openai";
import { Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, run } from "@openai/agents";
import { createAgent } from "langchain";
import OpenAI from "openai";
import type { Runtime } from "toolbay";
import { toLangChain } from "toolbay/langchain";
import { toOpenAIAgents } from "toolbay/openai-agents";
import { describe, expect, test } from "vitest";
// These turn tracing off, and refuse any host but loopback.
import "../support/chat-model.js";
import "../support/chats.js";
import { modelServer } from "../support/model-server.js";
import { type Api, followsProviders, gallery } from "../support/provider-rules.js";

const apiKey = "unused";

describe("LangChain", () => {
  function converse(runtime: Runtime, api: Api, baseURL: string) {
    const model =
      api === "anthropic"
        ? new ChatAnthropic({ model: "claude-sonnet-4-5", apiKey, anthropicApiUrl: baseURL, maxRetries: 0 })
        : new ChatOpenAI({ model: "m", apiKey, configuration: { baseURL }, useResponsesApi: api === "responses" });
    const { tools, middleware } = toLangChain(runtime);
    return createAgent({ model, tools, middleware: [middleware] }).invoke({ messages: ["Go."] });
  }

  followsProviders(converse, ["chat", "responses", "anthropic"]);

  test("a call in one of Anthropic's toolsets doesn't run our tool of that name", async () => {
    const { runtime, ran } = gallery();
    const turn = { calls: [["c1", "art_find", "{}"]] as const, fields: { toolset_name: "browser" } };
    const { baseURL, requests } = await modelServer([turn, { text: "Done." }]);
    await converse(runtime, "anthropic", baseURL);
    expect([ran, requests.length]).toEqual([[], 2]);
  });
});

describe.each([false, true])("OpenAI Agents, streaming: %s", (stream) => {
  followsProviders(
    async (runtime, api, baseURL) => {
      const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 }) as never;
      const model = new (api === "chat" ? OpenAIChatCompletionsModel : OpenAIResponsesModel)(client, "m");
      const { tools, wrapModel, runOptions } = toOpenAIAgents(runtime);
      const agent = new Agent({ name: "desk", model: wrapModel(model), tools });
      const running = stream
        ? run(agent, "Go.", { ...runOptions, stream }).then(({ completed }) => completed)
        : run(agent, "Go.", runOptions);
      // The SDK itself ends the run for a response that is incomplete.
      await running.catch((error) => expect(error.message).toContain("response.incomplete"));
    },
    ["chat", "responses"],
  );
});
