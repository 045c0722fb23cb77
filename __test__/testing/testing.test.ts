import { generateText, jsonSchema, stepCountIs, streamText } from "ai";
import { scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { stalling } from "../support/agent.js";
import { collect } from "../support/runtime.js";

test("plays a script to the AI SDK's own loop, and records each request", async () => {
  const model = scriptedModel([
    {
      calls: [
        { name: "double", arguments: { n: 2 } },
        { name: "double", arguments: "{broken", callId: "mine" },
      ],
    },
    async ({ results }) => ({ text: results.map(({ content }) => content)[0], usage: { outputTokens: 3 } }),
  ]);
  const double = {
    inputSchema: jsonSchema<{ n: number }>({ type: "object" }),
    execute: ({ n }: { n: number }) => n * 2,
  };
  const result = await generateText({
    model,
    system: "Hi.",
    prompt: "Go.",
    tools: { double },
    stopWhen: stepCountIs(2),
  });
  expect([result.text, result.usage.outputTokens]).toEqual(["4", 3]);
  expect(model.requests).toMatchObject([
    { system: "Hi.", prompt: "Go.", tools: [{ name: "double", inputSchema: { type: "object" } }], results: [] },
    {
      results: [
        { callId: "call_1", isError: false },
        { callId: "mine", isError: true },
      ],
    },
  ]);
});

test("streams a word at a time", async () => {
  const { textStream } = streamText({ model: scriptedModel(["One  two\nthree"]), prompt: "Go." });
  expect(await collect(textStream)).toEqual(["One  ", "two\n", "three"]);
});

test("throws a step that is an error, and says when the script is over or wrong", async () => {
  const down = new Error("Down.");
  const model = scriptedModel([down, { toolCalls: [] } as never]);
  const ask = () => generateText({ model, prompt: "Go." });
  await expect(ask()).rejects.toBe(down);
  await expect(ask()).rejects.toThrow("step 2 has no option toolCalls");
  await expect(ask()).rejects.toThrow("request 3, but its script ends after 2");
  expect(() => scriptedModel("Hello." as never)).toThrow(/array of steps/);
});

test("a step that hangs ends with the request's signal", async () => {
  const controller = new AbortController();
  const model = scriptedModel(stalling(() => controller.abort()));
  await expect(generateText({ model, prompt: "Go.", abortSignal: controller.signal })).rejects.toThrow(/abort/);
});
