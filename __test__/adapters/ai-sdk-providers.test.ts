// The AI SDK's adapter with its own provider packages, against a server on loopback.
import type { ModelMessage } from "ai";
import { toAiSdk } from "toolbay/ai-sdk";
import { describe, expect, test } from "vitest";
import { ai, isSeven } from "../support/ai-sdk.js";
import { modelServer, type Turn } from "../support/model-server.js";
import { followsProviders, gallery } from "../support/provider-rules.js";
import { APIS, SDK_MODELS } from "../support/sdk-models.js";

const basics = { stopWhen: ai.stepCountIs(5), maxRetries: 0 };
const ASK: ModelMessage[] = [{ role: "user", content: "Go." }];
const FIND: Turn[] = [{ calls: [["c1", "art_find", '{"where_year_":1890}']] }, { text: "Done." }];

describe.each(["generateText", "streamText"] as const)("%s", (method) => {
  followsProviders(async (runtime, api, baseURL) => {
    const request = { ...basics, ...toAiSdk(runtime), model: SDK_MODELS[api](baseURL), messages: ASK };
    return method === "streamText" ? ai.streamText(request).text : ai.generateText(request);
  }, APIS);
});

async function anthropic(turns: Turn[]) {
  const { baseURL, requests } = await modelServer(turns);
  return { requests, settings: { ...basics, model: SDK_MODELS.anthropic(baseURL), messages: ASK } };
}

test("strict mode is the provider's own", async () => {
  const { requests, settings } = await anthropic(FIND);
  await ai.generateText({ ...settings, ...toAiSdk(gallery().runtime, { strict: true }) });
  const properties = { where_year_: { type: "integer", description: "At least 1." } };
  expect(requests[0]?.tools).toMatchObject([{ strict: true, input_schema: { properties } }, {}, {}]);
});

test("a call is decoded by the schema that was sent, whatever messages the app's own prepareStep gives", async () => {
  const { runtime, ran } = gallery();
  const toolbay = toAiSdk(runtime, { strict: true });
  await ai.generateText({
    ...(await anthropic(FIND)).settings,
    ...toolbay,
    prepareStep: async (step) => ({ ...(await toolbay.prepareStep(step)), messages: [...step.messages] }),
  });
  // Without prepareStep the usual schema is sent, in which null stands for a key that is left out.
  const bare = await anthropic([{ calls: [["c1", "art_find", '{"where[year]":null}']] }, { text: "Done." }]);
  await ai.generateText({ ...bare.settings, tools: toolbay.tools });
  expect(ran).toEqual([{ "where[year]": 1890 }, {}]);
});

test.each(["toolbay", "app"])(
  "a call that the %s's approval paused is decoded alike by another adapter",
  async (owner) => {
    const { runtime, ran } = gallery({ needsApproval: owner === "toolbay" });
    const { settings } = await anthropic(FIND);
    function tools() {
      const toolbay = toAiSdk(runtime, { trustApprovals: true });
      if (owner === "toolbay") return toolbay;
      if (isSeven) return { ...toolbay, toolApproval: { art_find: "user-approval" } };
      return { ...toolbay, tools: { art_find: { ...toolbay.tools.art_find, needsApproval: async () => true } } };
    }
    const { content, response } = await ai.generateText({ ...settings, ...tools() });
    const approvalId = String(content.find((part) => part.type === "tool-approval-request")?.approvalId);
    const yes = { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved: true }] };
    const messages = JSON.parse(JSON.stringify([...ASK, ...response.messages, yes]));
    await ai.generateText({ ...settings, ...tools(), messages });
    expect(ran).toEqual([{ "where[year]": 1890 }]);
  },
);

test("a tool that activeTools leaves out doesn't run", async () => {
  const { runtime, ran } = gallery();
  const { settings } = await anthropic([{ calls: [["c1", "art_find", "{}"]] }, { text: "Done." }]);
  const { text } = await ai.generateText({ ...settings, ...toAiSdk(runtime), activeTools: ["show"] });
  expect([text, ran]).toEqual(["Done.", []]);
});
