// The AI SDK's own provider packages, against a server on loopback.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { defineTool, media } from "toolbay";
import { Agent, type AskResult, type Prompt } from "toolbay/agent";
import { scriptedModel } from "toolbay/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { add, calling, expectWhole, refunds } from "../support/agent.js";
import { PNG } from "../support/images.js";
import { modelServer, SIGNATURE, type Turn } from "../support/model-server.js";
import { collect, open } from "../support/runtime.js";

const PDF = Buffer.from("%PDF-1.7 a page");
const WAV = Buffer.from("RIFF....WAVE a sound");
const apiKey = "unused";

const PROVIDERS = {
  "OpenAI Chat": (baseURL: string) => createOpenAI({ baseURL, apiKey }).chat("gpt-4o"),
  "OpenAI Responses": (baseURL: string) => createOpenAI({ baseURL, apiKey }).responses("gpt-5"),
  Anthropic: (baseURL: string) => createAnthropic({ baseURL, apiKey })("claude-sonnet-4-5"),
  Gemini: (baseURL: string) => createGoogleGenerativeAI({ baseURL, apiKey })("gemini-3-pro-preview"),
};

const scan = defineTool({
  name: "files.scan",
  execute: () => [media(PNG, "image/png"), media(PDF, "application/pdf"), media(WAV, "audio/wav")],
});
const fail = defineTool({ name: "fail", execute: () => Promise.reject(new Error("The depot is shut.")) });

describe.each(Object.entries(PROVIDERS))("%s", (provider, connect) => {
  describe.each(["ask", "stream"])("%s", (form) => {
    async function talk(...turns: Turn[]) {
      const { baseURL, requests } = await modelServer(turns);
      const { refund, paid } = refunds();
      const runtime = open({ tools: [add, scan, fail, refund] });
      const settings = { providerOptions: { openai: { store: false } } };
      const agent = new Agent({ model: connect(baseURL), runtime, system: "Be brief.", settings });
      async function ask(prompt: Prompt): Promise<AskResult> {
        if (form === "ask") return agent.ask(prompt);
        const stream = agent.stream(prompt);
        const deltas = (await collect(stream)).flatMap((event) => (event.type === "text" ? [event.text] : []));
        expect(deltas.slice(-2).join("")).toBe((await stream.result).text);
        return stream.result;
      }
      return { ask, runtime, paid, sent: (at: number) => JSON.stringify(requests[at]), requests };
    }

    test("answers every call, and sends back signatures, errors and media", async () => {
      const calls = [
        ["c1", "add", '{"a":"20","b":22}'],
        ["c2", "files_scan", "{}"],
        ["c3", "fail", "{}"],
        ["c4", "subtract", "{}"],
      ] as const;
      const { ask, sent } = await talk({ text: "Working.", calls }, { text: "It is 42." });
      const result = await ask("Go.");
      expect(result).toMatchObject({
        text: "It is 42.",
        usage: { inputTokens: 20, outputTokens: 10, totalTokens: 30 },
      });
      expect(result.calls.map((call) => call.error?.code ?? call.status)).toEqual([
        "ok",
        "ok",
        "tool_error",
        "unknown_tool",
      ]);
      expectWhole(result.messages);
      for (const text of ["Be brief.", "Adds two numbers.", "files_scan", "read_result"])
        expect(sent(0)).toContain(text);
      expect(sent(0).includes('"strict":false')).toBe(provider.startsWith("OpenAI"));
      for (const text of ["Working.", '"42"', "The depot is shut", PNG.toString("base64"), PDF.toString("base64")]) {
        expect(sent(1)).toContain(text);
      }
      expect(sent(1).includes(SIGNATURE)).toBe(provider !== "OpenAI Chat");
      expect(sent(1).includes(WAV.toString("base64"))).toBe(provider === "OpenAI Chat" || provider === "Gemini");
      expect(sent(1).split('"is_error":true').length - 1).toBe(provider === "Anthropic" ? 2 : 0);
    });

    test("doesn't run a call that the token limit cut off", async () => {
      const { ask, sent } = await talk({ calls: [["c1", "files_scan", '{"only":"']], cut: true }, { text: "Sorry." });
      expect((await ask("Go.")).calls).toMatchObject([{ error: { code: "invalid_input" } }]);
      expect(sent(1)).toContain("truncated");
    });

    test("delivers an approved call's result later, from messages that were stored as JSON", async () => {
      const turns = [{ calls: [["c1", "refund", '{"cents":5}']] as const }, { text: "Waiting." }, { text: "Paid." }];
      const { ask, runtime, paid, sent } = await talk(...turns);
      const first = await ask("Refund me.");
      expect([sent(1).includes("waiting for approval"), paid]).toEqual([true, []]);
      await runtime.approvals.approve(first.calls[0]?.id as string);
      await ask([...JSON.parse(JSON.stringify(first.messages)), { role: "user", content: "Well?" }]);
      expect([sent(2).includes("Receipt 1 for 5"), paid]).toEqual([true, [5]]);
    });

    test("leaves retries to the AI SDK, and rejects with a refusal", async () => {
      const { ask, requests } = await talk({ status: 429 }, { text: "Hello." }, { status: 401 });
      expect((await ask("Hi.")).text).toBe("Hello.");
      await expect(ask("Hi.")).rejects.toMatchObject({ code: "model_error", cause: { statusCode: 401 } });
      expect(requests).toHaveLength(3);
    });
  });
});

test("a stream that stops short runs none of its calls", async () => {
  const scripted = scriptedModel([calling("add", { a: 1, b: 2 })]);
  const model: typeof scripted = {
    ...scripted,
    async doStream(options) {
      const lossy = new TransformStream({ transform: (part, to) => void (part.type === "finish" || to.enqueue(part)) });
      return { stream: (await scripted.doStream(options)).stream.pipeThrough(lossy) };
    },
  };
  const { result } = new Agent({ model, runtime: open({ tools: [add] }) }).stream("Go.");
  await expect(result).rejects.toMatchObject({ code: "model_error", result: { calls: [] } });
});

test("a model's id is looked up in the AI SDK's global provider", async () => {
  const { baseURL, requests } = await modelServer([{ calls: [["c", "add", '{"a":1,"b":2}']] }, { text: "Three." }]);
  vi.stubGlobal("AI_SDK_DEFAULT_PROVIDER", createOpenAI({ baseURL, apiKey }));
  onTestFinished(() => void vi.unstubAllGlobals());
  const agent = new Agent({ model: "gpt-4o", runtime: open({ tools: [add] }), settings: { temperature: 0.5 } });
  expect(await agent.ask("Go.")).toMatchObject({ text: "Three.", calls: [{ value: 3 }] });
  expect(requests[0]).toMatchObject({ model: "gpt-4o", temperature: 0.5 });
});
