import { misuse, ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { checkOptions, passedOn, type Rules, STRING } from "../define/option-rules.js";
import { unlessAborted } from "../shared/abort.js";
import {
  type CallOptions,
  type Generated,
  type ModelV3,
  readRequest,
  type Script,
  type ScriptedReply,
  type ScriptedRequest,
} from "./script.js";

/** An AI SDK language model that follows a script. */
export type ScriptedModel = ModelV3 & {
  /** What it has been sent, in order. */
  readonly requests: readonly ScriptedRequest[];
};

type StreamPart = Awaited<ReturnType<ModelV3["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;

const REPLY: Rules = {
  text: STRING,
  reasoning: STRING,
  calls: [(calls) => Array.isArray(calls) && calls.every(isObject), "an array, as in [{ name, arguments }]"],
  usage: [isObject, "an object, as in { inputTokens, outputTokens }"],
  finishReason: STRING,
};

/** Makes a model that answers each request with the script's next step. A request past the last step is an error. */
export function scriptedModel(script: Script): ScriptedModel {
  if (typeof script !== "function" && !Array.isArray(script))
    throw misuse("scriptedModel: pass an array of steps, or a function.");
  const requests: ScriptedRequest[] = [];
  let calls = 0;

  async function answer(options: CallOptions): Promise<Generated> {
    const request = readRequest(options);
    request.signal?.throwIfAborted();
    const number = requests.push(request);
    if (typeof script !== "function" && number > script.length) {
      const problem = `The scripted model was sent request ${number}, but its script ends after ${script.length}.`;
      throw new ToolbayError("script_ended", `${problem} Add a step, or see model.requests for what it was sent.`);
    }
    const step = typeof script === "function" ? script : script[number - 1];
    const said = typeof step === "function" ? await unlessAborted(step(request), request.signal) : step;
    if (said instanceof Error) throw said;
    return generated(replyOf(said, number), () => `call_${++calls}`);
  }

  return {
    specificationVersion: "v3",
    provider: "toolbay.testing",
    modelId: "scripted",
    // The AI SDK downloads a link that the model can't take.
    supportedUrls: { "*/*": [/./] },
    requests,
    doGenerate: answer,
    doStream: async (options) => ({ stream: streamOf(await answer(options)) }),
  };
}

function replyOf(said: unknown, number: number): ScriptedReply {
  if (typeof said === "string") return { text: said };
  const step = `scriptedModel: step ${number}`;
  if (!isObject(said)) throw misuse(`${step} must be text, an Error, or an object such as { calls }.`);
  checkOptions(step, said, REPLY);
  const reply: ScriptedReply = said;
  for (const call of reply.calls ?? []) checkOptions(`${step}: a call`, call, passedOn("name", "arguments", "callId"));
  if (reply.usage) checkOptions(`${step}: usage`, reply.usage, passedOn("inputTokens", "outputTokens"));
  return reply;
}

function generated(reply: ScriptedReply, nextId: () => string): Generated {
  const { text, reasoning, calls = [], usage: { inputTokens = 0, outputTokens = 0 } = {} } = reply;
  const content: Generated["content"] = [];
  if (reasoning) content.push({ type: "reasoning", text: reasoning });
  if (text) content.push({ type: "text", text });
  for (const { name, arguments: given = {}, callId = nextId() } of calls) {
    const input = typeof given === "string" ? given : JSON.stringify(given);
    content.push({ type: "tool-call", toolCallId: callId, toolName: name, input });
  }
  return {
    content,
    finishReason: { unified: reply.finishReason ?? (calls.length > 0 ? "tool-calls" : "stop"), raw: undefined },
    usage: {
      inputTokens: { total: inputTokens, noCache: inputTokens, cacheRead: undefined, cacheWrite: undefined },
      outputTokens: { total: outputTokens, text: outputTokens, reasoning: undefined },
    },
    warnings: [],
  };
}

/** Text comes a word at a time. */
function streamOf({ content, finishReason, usage }: Generated): ReadableStream<StreamPart> {
  return new ReadableStream({
    start(stream) {
      stream.enqueue({ type: "stream-start", warnings: [] });
      for (const part of content) {
        if (part.type === "tool-call") stream.enqueue(part);
        if (part.type !== "text" && part.type !== "reasoning") continue;
        const id = part.type;
        stream.enqueue({ type: `${id}-start`, id });
        for (const delta of part.text.split(/(?<=\s)(?=\S)/)) stream.enqueue({ type: `${id}-delta`, id, delta });
        stream.enqueue({ type: `${id}-end`, id });
      }
      stream.enqueue({ type: "finish", finishReason, usage });
      stream.close();
    },
  });
}
