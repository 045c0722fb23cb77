// Picks the examples' model: a real one if a key is set, and otherwise a replay.

import { readFileSync } from "node:fs";
import { scriptedModel } from "toolbay/testing";

/**
 * @param {URL} recording The model's turns, for when there is no key.
 * @returns {Promise<import("toolbay").LanguageModel>}
 */
export async function chooseModel(recording) {
  const { ANTHROPIC_API_KEY, OPENAI_API_KEY, GOOGLE_GENERATIVE_AI_API_KEY, MODEL } = process.env;
  if (ANTHROPIC_API_KEY) return (await import("@ai-sdk/anthropic")).anthropic(MODEL ?? "claude-sonnet-4-5");
  if (OPENAI_API_KEY) return (await import("@ai-sdk/openai")).openai(MODEL ?? "gpt-5-mini");
  if (GOOGLE_GENERATIVE_AI_API_KEY) return (await import("@ai-sdk/google")).google(MODEL ?? "gemini-2.5-flash");
  console.log(
    "No API key is set, so this replays a recording. It is a script, not a live model's output; the tools really run.\n" +
      "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_GENERATIVE_AI_API_KEY to use a real model.\n",
  );
  return scriptedModel(JSON.parse(readFileSync(recording, "utf8")));
}
