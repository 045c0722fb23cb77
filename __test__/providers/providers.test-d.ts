import type Anthropic from "@anthropic-ai/sdk";
import type { Content, GoogleGenAI } from "@google/genai";
import type OpenAI from "openai";
import type { CallResult, Runtime } from "toolbay";
import { expectTypeOf, test } from "vitest";

declare const runtime: Runtime;
declare const openai: OpenAI;
declare const anthropic: Anthropic;
declare const google: GoogleGenAI;
declare const late: CallResult[];

test("Chat Completions needs no cast", async () => {
  const { tools, respond, followUp } = runtime.provider("openai-chat", { strict: true });
  const messages: OpenAI.ChatCompletionMessageParam[] = [];
  const reply = await openai.chat.completions.create({ model: "m", messages, tools });
  for (const { message } of reply.choices) messages.push(...(await respond(message)).messages, ...followUp(late));
  await respond({ role: "assistant", content: null, refusal: null, tool_calls: [] });
  // @ts-expect-error The whole completion is not a turn.
  await respond(reply);
});

test("Responses needs no cast", async () => {
  const { tools, respond, followUp } = runtime.provider("openai-responses");
  const input: OpenAI.Responses.ResponseInput = [];
  const reply = await openai.responses.create({ model: "m", input, tools });
  input.push(...(await respond(reply.output)).messages, ...followUp(late));
  await respond([{ type: "function_call", call_id: "c", name: "t", arguments: "{}" }]);
  // @ts-expect-error The whole response is not a turn.
  await respond(reply);
});

test("Anthropic needs no cast, in beta too", async () => {
  const { tools, respond, followUp } = runtime.provider("anthropic");
  const messages: Anthropic.MessageParam[] = [];
  const reply = await anthropic.messages.create({ model: "m", max_tokens: 1, messages, tools });
  const answers = [...(await respond(reply)).messages, ...followUp(late)];
  messages.push(...answers);
  await respond(await anthropic.beta.messages.create({ model: "m", max_tokens: 1, messages: answers, tools }));
  // @ts-expect-error Its content alone is not a turn.
  await respond(reply.content);
});

test("Gemini needs no cast", async () => {
  const { tools, respond, followUp } = runtime.provider("gemini");
  const contents: Content[] = [];
  const reply = await google.models.generateContent({ model: "m", contents, config: { tools } });
  contents.push(...(await respond(reply.candidates?.[0]?.content ?? {})).messages, ...followUp(late));
  // @ts-expect-error The whole response is not a turn.
  await respond(reply);
});

test("each provider has types of its own", async () => {
  const { messages, results } = await runtime.provider("mcp").respond({ name: "t", arguments: {}, _meta: {} });
  expectTypeOf(results).toEqualTypeOf<CallResult[]>();
  expectTypeOf(messages[0]?.isError).toEqualTypeOf<boolean | undefined>();
  expectTypeOf(runtime.provider("anthropic").tools).not.toExtend<OpenAI.ChatCompletionTool[]>();
  // @ts-expect-error There is no such provider.
  runtime.provider("openai");
});
