// The official clients, against a server on loopback that plays the model.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import { type Content, GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { type CallResult, createRuntime, defineTool, media, type Runtime } from "toolbay";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { PNG } from "../support/images.js";

const BASE64 = PNG.toString("base64");

let reply: object = {};
let request: Record<string, unknown> = {};
let url = "";
const server = createServer(async (incoming, outgoing) => {
  request = (await json(incoming)) as Record<string, unknown>;
  outgoing.setHeader("content-type", "application/json").end(JSON.stringify(reply));
});
beforeAll(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
});
afterAll(() => {
  server.close().closeAllConnections();
});

type Call = [id: string, name: string, input: object];

interface Conversation {
  readonly tools: unknown[];
  /** Makes a request, to which the model replies with these calls, and answers them. */
  turn(...calls: Call[]): Promise<CallResult[]>;
  deliver(results: CallResult[]): void;
}

function chat(runtime: Runtime, strict: boolean): Conversation {
  const client = new OpenAI({ baseURL: url, apiKey: "unused", maxRetries: 0 });
  const { tools, respond, followUp } = runtime.provider("openai-chat", { strict });
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: "Go." }];
  return {
    tools,
    async turn(...calls) {
      const tool_calls = calls.map(([id, name, input]) => ({
        id,
        type: "function",
        function: { name, arguments: JSON.stringify(input) },
      }));
      reply = { choices: [{ message: { role: "assistant", content: null, tool_calls } }] };
      const [choice] = (await client.chat.completions.create({ model: "m", messages, tools })).choices;
      if (!choice) throw new Error("The reply has no choice.");
      const answered = await respond(choice.message);
      messages.push(choice.message, ...answered.messages);
      return answered.results;
    },
    deliver: (results) => void messages.push(...followUp(results)),
  };
}

function responses(runtime: Runtime, strict: boolean): Conversation {
  const client = new OpenAI({ baseURL: url, apiKey: "unused", maxRetries: 0 });
  const { tools, respond, followUp } = runtime.provider("openai-responses", { strict });
  const input: OpenAI.Responses.ResponseInput = [{ role: "user", content: "Go." }];
  return {
    tools,
    async turn(...calls) {
      const items = calls.map(([call_id, name, given]) => ({
        type: "function_call",
        call_id,
        name,
        arguments: JSON.stringify(given),
      }));
      reply = { object: "response", output: [{ type: "reasoning", id: "r", summary: [] }, ...items] };
      const { output } = await client.responses.create({ model: "m", input, tools });
      const answered = await respond(output);
      input.push(...output.filter((item) => item.type === "function_call"), ...answered.messages);
      return answered.results;
    },
    deliver: (results) => void input.push(...followUp(results)),
  };
}

function anthropic(runtime: Runtime, strict: boolean): Conversation {
  const client = new Anthropic({
    baseURL: url,
    apiKey: "unused",
    authToken: null,
    maxRetries: 0,
    openTelemetry: false,
  });
  const { tools, respond, followUp } = runtime.provider("anthropic", { strict });
  const messages: Anthropic.MessageParam[] = [{ role: "user", content: "Go." }];
  return {
    tools,
    async turn(...calls) {
      const blocks = calls.map(([id, name, input]) => ({ type: "tool_use", id, name, input }));
      reply = { role: "assistant", content: [{ type: "text", text: "On it." }, ...blocks], stop_reason: "tool_use" };
      const message = await client.messages.create({ model: "m", max_tokens: 100, messages, tools });
      const answered = await respond(message);
      messages.push({ role: "assistant", content: message.content }, ...answered.messages);
      return answered.results;
    },
    deliver: (results) => void messages.push(...followUp(results)),
  };
}

function gemini(runtime: Runtime, strict: boolean): Conversation {
  const client = new GoogleGenAI({ vertexai: false, apiKey: "unused", httpOptions: { baseUrl: url } });
  const { tools, respond, followUp } = runtime.provider("gemini", { strict });
  const contents: Content[] = [{ role: "user", parts: [{ text: "Go." }] }];
  return {
    tools,
    async turn(...calls) {
      const parts = calls.map(([id, name, args]) => ({ functionCall: { id, name, args } }));
      reply = { candidates: [{ content: { role: "model", parts: [{ text: "On it." }, ...parts] } }] };
      const response = await client.models.generateContent({ model: "m", contents, config: { tools } });
      const content = response.candidates?.[0]?.content ?? {};
      const answered = await respond(content);
      contents.push(content, ...answered.messages);
      return answered.results;
    },
    deliver: (results) => void contents.push(...followUp(results)),
  };
}

function shop(): Runtime {
  const runtime = createRuntime({
    tools: [
      defineTool({
        name: "order",
        description: "Order copies.",
        input: z.object({ copies: z.number().int().min(1), due: z.date(), memo: z.string().optional() }),
        execute: (input) => input,
      }),
      defineTool({
        name: "refund",
        description: "Refund an order.",
        input: { type: "object", properties: { cents: { type: "integer" } }, required: ["cents"] },
        needsApproval: true,
        execute: () => "Refunded in full.",
      }),
      defineTool({ name: "photo", description: "Take a photo.", execute: () => media(PNG, "image/png") }),
    ],
  });
  onTestFinished(() => runtime.close());
  return runtime;
}

const imageUrl = `data:image/png;base64,${BASE64}`;
const inlineData = { mimeType: "image/png", data: BASE64 };

/** For each API: where its history is, and what must be in it for an answer, a failure and an image. */
const apis = [
  {
    start: chat,
    history: "messages",
    answer: (id: string, content: unknown) => ({ role: "tool", tool_call_id: id, content }),
    failure: (id: string, content: unknown) => ({ role: "tool", tool_call_id: id, content }),
    image: { type: "image_url", image_url: { url: imageUrl } },
  },
  {
    start: responses,
    history: "input",
    answer: (id: string, output: unknown) => ({ type: "function_call_output", call_id: id, output }),
    failure: (id: string, output: unknown) => ({ type: "function_call_output", call_id: id, output }),
    image: { type: "input_image", image_url: imageUrl, detail: "auto" },
  },
  {
    start: anthropic,
    history: "messages",
    answer: (id: string, content: unknown) => ({ type: "tool_result", tool_use_id: id, content }),
    failure: (id: string, content: unknown) => ({ type: "tool_result", tool_use_id: id, content, is_error: true }),
    image: { type: "image", source: { type: "base64", media_type: "image/png", data: BASE64 } },
  },
  {
    start: gemini,
    history: "contents",
    answer: (id: string, output: unknown) => ({ id, name: expect.any(String), response: { output } }),
    failure: (id: string, error: unknown) => ({ id, name: expect.any(String), response: { error } }),
    image: { inlineData },
  },
];

function objectsIn(value: unknown): unknown[] {
  return typeof value === "object" && value !== null ? [value, ...Object.values(value).flatMap(objectsIn)] : [];
}

for (const { start, history, answer, failure, image } of apis) {
  describe.each([false, true])(`${start.name}, strict: %s`, (strict) => {
    test("the tools go out unchanged, and every call is answered", async () => {
      const conversation = start(shop(), strict);
      const due = "2030-01-02T00:00:00.000Z";
      const results = await conversation.turn(
        ["c1", "order", { copies: 2, due, memo: null }],
        ["c2", "order", { copies: 0, due }],
        ["c3", "ordre", {}],
      );
      expect(request.tools).toEqual(conversation.tools);
      expect(results.map(({ callId, error }) => [callId, error?.code])).toEqual([
        ["c1", undefined],
        ["c2", "invalid_input"],
        ["c3", "unknown_tool"],
      ]);
      expect(results[0]?.value).toStrictEqual({ copies: 2, due: new Date(due) });

      expect(await conversation.turn()).toEqual([]);
      const sent = objectsIn(request[history]);
      expect(sent).toContainEqual(answer("c1", JSON.stringify({ copies: 2, due })));
      expect(sent).toContainEqual(failure("c2", expect.stringContaining("copies")));
      expect(sent).toContainEqual(failure("c3", expect.stringContaining("order")));
    });

    test("an image goes as a part, and nowhere as text", async () => {
      const conversation = start(shop(), strict);
      await conversation.turn(["c1", "photo", {}]);
      await conversation.turn();
      expect(objectsIn(request[history])).toContainEqual(image);
      expect(JSON.stringify(request).split(BASE64)).toHaveLength(2);
    });

    test("an approved call's result follows its pending answer", async () => {
      const runtime = shop();
      const conversation = start(runtime, strict);
      const [parked] = await conversation.turn(["c1", "refund", { cents: 500 }]);
      expect(parked?.status).toBe("pending");
      conversation.deliver([await runtime.approvals.approve(parked?.id ?? "", { by: "reviewer", resume: true })]);
      await conversation.turn();

      expect(objectsIn(request[history])).toContainEqual(answer("c1", parked?.content));
      const last = (request[history] as object[]).at(-1);
      expect(last).toMatchObject({ role: "user" });
      expect(JSON.stringify(last)).toMatch(/c1.*refund.*Refunded in full\./);
    });
  });
}
