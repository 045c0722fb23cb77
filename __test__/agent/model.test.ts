import { defineSkill, defineTool, type ModelRequest } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, test } from "vitest";
import { calling, scripted, stalling } from "../support/agent.js";
import { latch, open } from "../support/runtime.js";

const REQUEST: ModelRequest = { system: "Summarise.", messages: [{ role: "user", content: "A secret report." }] };
const summarise = defineTool({ name: "summarise", execute: async (_, ctx) => (await ctx.model(REQUEST)).text });
const costing = (text: string, inputTokens: number) => ({ text, usage: { inputTokens, outputTokens: 1 } });

describe("ctx.model", () => {
  test("asks the runtime's model, with no tools, and counts the cost", async () => {
    const model = scriptedModel([costing("Short.", 7)]);
    const result = await open({ tools: [summarise], model }).call({ name: "summarise" });
    expect(result).toMatchObject({ value: "Short.", usage: { inputTokens: 7, outputTokens: 1, totalTokens: 8 } });
    expect(model.requests).toMatchObject([{ system: "Summarise.", prompt: "A secret report.", tools: [] }]);
  });

  test("stays out of an ask's transcript, and counts in its usage", async () => {
    const { agent, model } = scripted([calling("summarise"), costing("Short.", 100), costing("Done.", 10)], {
      tools: [summarise],
    });
    const result = await agent.ask("Go.");
    expect(result.usage).toEqual({ inputTokens: 110, outputTokens: 2, totalTokens: 112 });
    expect(JSON.stringify([result.messages, model.requests[2]])).not.toContain("secret");
  });

  test("is the ask's model, unless the runtime has its own", async () => {
    const fast = scriptedModel([calling("summarise"), "From the tier.", "Done."]);
    const skills = [defineSkill({ name: "s", toolNames: ["summarise"], preferredTier: "fast" })];
    const tiered = scripted([], { runtime: open({ tools: [summarise], skills }), tiers: { fast } }).agent;
    expect((await tiered.ask("Go.", { skills })).calls[0]?.value).toBe("From the tier.");

    const runtime = open({ tools: [summarise], model: scriptedModel([costing("Its own.", 3)]) });
    const result = await scripted([calling("summarise"), "Done."], { runtime }).agent.ask("Go.");
    expect(result).toMatchObject({ calls: [{ value: "Its own." }], usage: { totalTokens: 4 } });
  });

  test("is capped for each call", async () => {
    const chatter = defineTool({
      name: "chatter",
      execute: (_, ctx) =>
        Promise.all(
          [1, 2, 3].map(() =>
            ctx.model(REQUEST).then(
              ({ text }) => text,
              (error) => error.code,
            ),
          ),
        ),
    });
    const runtime = open({ tools: [chatter], model: scriptedModel(() => "Yes."), limits: { modelCalls: 2 } });
    for (const _ of [1, 2]) {
      expect((await runtime.call({ name: "chatter" })).value.sort()).toEqual(["Yes.", "Yes.", "limit_exceeded"]);
    }
  });

  test("ends with the call", async () => {
    const asked = latch();
    const model = scriptedModel([stalling(asked.release)]);
    let [pending, later]: [Promise<unknown>?, (() => Promise<unknown>)?] = [];
    const hasty = defineTool({
      name: "hasty",
      async execute(_, ctx) {
        [pending, later] = [ctx.model(REQUEST).catch((error) => error.code), () => ctx.model(REQUEST)];
        await asked;
      },
    });
    await open({ tools: [hasty], model }).call({ name: "hasty" });
    expect(await pending).toBe("closed");
    await expect(later?.()).rejects.toMatchObject({ code: "closed" });
    expect(model.requests.map(({ signal }) => signal?.aborted)).toEqual([true]);
  });

  test("takes bytes, and refuses a link, no messages, or a runtime with no model", async () => {
    const image = (source: unknown) => ({ messages: [{ role: "user", content: [{ type: "image", image: source }] }] });
    const requests = [
      image(new Uint8Array([1])),
      image("http://127.0.0.1:1/a.png"),
      { messages: [] },
    ] as ModelRequest[];
    const probe = defineTool({
      name: "probe",
      execute: (_, ctx) =>
        Promise.all(
          requests.map((request) =>
            ctx.model(request).then(
              ({ text }) => text,
              (error) => error.code,
            ),
          ),
        ),
    });
    const { value } = await open({ tools: [probe], model: scriptedModel(["Seen."]) }).call({ name: "probe" });
    expect(value).toEqual(["Seen.", "invalid_argument", "invalid_argument"]);
    expect((await open({ tools: [probe] }).call({ name: "probe" })).value?.[0]).toBe("unsupported");
  });
});
