import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";

const apiKey = "unused";

/** The AI SDK's model for each API, at a server on loopback. */
export const SDK_MODELS = {
  chat: (baseURL: string) => createOpenAI({ baseURL, apiKey }).chat("gpt-4o"),
  responses: (baseURL: string) => createOpenAI({ baseURL, apiKey }).responses("gpt-5"),
  anthropic: (baseURL: string) => createAnthropic({ baseURL, apiKey })("claude-sonnet-4-5"),
  gemini: (baseURL: string) => createGoogleGenerativeAI({ baseURL, apiKey })("gemini-2.5-flash"),
};

export const APIS = Object.keys(SDK_MODELS) as (keyof typeof SDK_MODELS)[];
