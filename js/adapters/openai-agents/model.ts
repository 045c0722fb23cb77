// Wraps an OpenAI Agents model, to change its requests and the calls in its responses.
//
// The SDK takes a call's id to be unique: it remembers approvals by it, skips a call whose id it has seen, and drops
// one from the history. So an id that may repeat gets a random suffix, which the model is never shown.

import { randomBytes } from "node:crypto";
import type { AgentInputItem, FunctionCallItem, Model, ModelRequest, Usage } from "@openai/agents";
import { isCutOff, unfinished } from "../../agent/unsound-calls.js";
import { misuse } from "../../define/errors.js";
import { hasMethods } from "../../define/option-rules.js";
import { parseObject } from "../../values/json.js";
import type { Adapter } from "../adapter.js";
import { toEnvelope } from "../arguments.js";
import { mayRepeat } from "../call-ids.js";
import { overrideMethods } from "../override-methods.js";
import { withLateResults } from "./late-results.js";
import { moveMedia, providerOf, withinMediaLimits } from "./media.js";
import { NO_USAGE, standInsFor, withoutStandIns } from "./stand-ins.js";

const SUFFIX = /_toolbay[\da-f]{16}$/;

/** A call's id as the model wrote it. */
export function asWritten(callId: string): string {
  return callId.replace(SUFFIX, "");
}

export function wrapModel<Context, Wrapped extends Model>(model: Wrapped, adapter: Adapter<[Context]>): Wrapped {
  if (!hasMethods(model, "getResponse")) throw misuse("wrapModel takes a Model of the SDK, and not a model's name.");

  const { offers, repairName } = adapter;
  const provider = providerOf(model);

  async function prepare(given: ModelRequest): Promise<ModelRequest> {
    const written = withWrittenIds(withoutStandIns(given));
    const request = await withLateResults(adapter, written);
    if (typeof request.input === "string") return request;
    const fromApp = new Set<unknown>(written.input);
    const isOurItem = (item: AgentInputItem): boolean =>
      item.type === "function_call_result" ? offers(item.name) : !fromApp.has(item);
    const input = withinMediaLimits(request.input, provider, isOurItem);
    return { ...request, input: provider === "openai-responses" ? input : moveMedia(input, isOurItem) };
  }

  function fixCalls<Response extends { output: { type?: string | undefined }[] }>(
    response: Response,
    sent: ModelRequest,
    finishReason: unknown,
  ): Response {
    const used = new Set(typeof sent.input === "string" ? [] : sent.input.map(callIdOf));
    const wasSent = (name: string): boolean =>
      sent.tools.some((tool) => tool.name === name) || sent.handoffs.some(({ toolName }) => toolName === name);
    const output = response.output.map((item) => {
      if (item.type !== "function_call") return item;
      const { name: given, callId, arguments: written, status } = item as FunctionCallItem;
      const name = offers(given) ? given : repairName(given, wasSent);
      if (!offers(name)) return item;
      const isCut =
        status === "incomplete" ||
        (status === "in_progress" && written.trim() === "") ||
        (item === response.output.at(-1) && isCutOff(finishReason, written, provider));
      const text = isCut ? unfinished(written) : written;
      const suffix = used.has(callId) || mayRepeat(callId, name) ? `_toolbay${randomBytes(8).toString("hex")}` : "";
      used.add(callId);
      return {
        ...item,
        name,
        callId: callId + suffix,
        arguments: parseObject(text) ? text : JSON.stringify(toEnvelope(text)),
      };
    });
    return { ...response, output };
  }

  const methods: Pick<Model, "getResponse" | "getStreamedResponse"> = {
    async getResponse(request) {
      const sent = await prepare(request);
      const output = await standInsFor(adapter, request);
      if (output.length > 0) return { output, usage: NO_USAGE as unknown as Usage };
      const response = await model.getResponse(sent);
      return fixCalls(response, sent, finishReasonIn(response.providerData));
    },
    async *getStreamedResponse(request) {
      const sent = await prepare(request);
      const output = await standInsFor(adapter, request);
      if (output.length > 0) {
        yield { type: "response_done", response: { id: "", output, usage: NO_USAGE } };
        return;
      }
      let reason: unknown;
      for await (const event of model.getStreamedResponse(sent)) {
        if (event.type === "model") reason = finishReasonIn(event.event) ?? reason;
        yield event.type === "response_done" ? { ...event, response: fixCalls(event.response, sent, reason) } : event;
      }
    },
  };
  return overrideMethods(model, methods);
}

/** The SDK marks every call of a chat completion as completed. Only the raw reply says otherwise. */
function finishReasonIn(raw: unknown): unknown {
  return (raw as { choices?: { finish_reason?: unknown }[] } | undefined)?.choices?.[0]?.finish_reason;
}

function callIdOf(item: object): string | undefined {
  return "callId" in item && typeof item.callId === "string" ? item.callId : undefined;
}

function withWrittenIds(request: ModelRequest): ModelRequest {
  const { input } = request;
  if (typeof input === "string" || !input.some((item) => SUFFIX.test(callIdOf(item) ?? ""))) return request;
  const restored = input.map((item) => {
    const callId = callIdOf(item);
    return callId === undefined ? item : { ...item, callId: asWritten(callId) };
  });
  return { ...request, input: restored };
}
