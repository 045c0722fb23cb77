// Reads the model's reply: a message for the transcript, and the calls for the runtime.

import type { ModelMessage } from "ai";
import type { LanguageModel } from "../runtime/types.js";
import { newId } from "../shared/ids.js";
import { parseObject } from "../values/json.js";
import type { Reply } from "./collect-stream.js";
import { modelFailure } from "./errors.js";
import { apiOf, providerOf } from "./model-provider.js";
import type { ModelCall, Progress } from "./progress.js";
import { type Part, partsOf } from "./transcript.js";
import { isCutOffInSdk, namespaceOf, unfinished } from "./unsound-calls.js";

/** The kinds of part that a provider accepts in a later request. The last two are from version 7 of the AI SDK. */
const KEPT = ["text", "reasoning", "file", "reasoning-file", "custom"];
/** The most that `limits.depth` can be. Far deeper, and no request could be written. */
const MAX_DEPTH = 500;

/** `messages` are the new ones: none if the model said nothing. */
type Turn = Pick<Progress, "messages" | "text" | "next">;

export function readModelReply(
  { content, finishReason }: Reply,
  earlier: readonly ModelMessage[],
  model: LanguageModel,
  repairName: (sent: string) => string,
): Turn {
  const ids = new Set(earlier.flatMap(partsOf).map((part) => (part.type === "tool-call" ? part.toolCallId : "")));
  const said = content.filter(({ type }) => type === "tool-call" || KEPT.includes(type));
  const turn = newId("turn");
  const parts: Part[] = [];
  const calls: ModelCall[] = [];
  for (const item of said) {
    const { providerMetadata, ...fields } = item;
    const signed = providerMetadata ? { providerOptions: providerMetadata } : {};
    if (item.type === "tool-call") {
      // The loop offers no tool that a provider runs, so there would be nothing to answer one with.
      if (item.providerExecuted) continue;
      const { toolCallId: given, toolName, input } = item;
      const callId = given?.trim() && !ids.has(given) && given.isWellFormed() ? given : newId("call").slice(0, 32);
      const namespace = namespaceOf(...Object.values(providerMetadata ?? {}));
      // No tool's name has a slash, so another's tool can't pass for ours.
      const name = `${namespace ? `${namespace}/` : ""}${toolName ?? ""}`.toWellFormed();
      const text = typeof input === "string" ? input : (JSON.stringify(input) ?? "");
      const isCut = item === said.at(-1) && isCutOffInSdk(finishReason, text, apiOf(model));
      ids.add(callId);
      calls.push({ name, callId, turn, provider: providerOf(model), arguments: isCut ? unfinished(text) : text });
      parts.push({
        type: "tool-call",
        toolCallId: callId,
        toolName: sendable(repairName(name)),
        input: asInput(text),
        ...signed,
      });
    } else if (item.type !== "text" || item.text !== "") {
      parts.push({ ...fields, ...signed } as Part);
    }
  }
  if (calls.length === 0 && finishReason.unified === "error") throw modelFailure("its turn ended in an error.");
  if (finishReason.unified === "tool-calls" && !said.some(({ type }) => type === "tool-call")) {
    throw modelFailure("it stopped to call a tool, but its AI SDK provider read no call in the reply.");
  }
  const reason = ({ length: "length", "content-filter": "content_filter" } as const)[finishReason.unified as "length"];
  return {
    messages: parts.length > 0 ? [{ role: "assistant", content: parts } as ModelMessage] : [],
    text: parts.map((part) => (part.type === "text" ? part.text : "")).join(""),
    next: calls.length > 0 ? { is: "call", calls } : { is: "stop", reason: reason ?? "done" },
  };
}

/** A provider refuses a conversation with a name that it wouldn't take for a tool, even one that its model made up. */
export function sendable(name: string): string {
  return name.slice(0, 64).replace(/[^\w-]/g, "_") || "unknown";
}

/** A provider takes only an object as a call's arguments. */
export function asInput(text: string): object {
  const input = parseObject(text);
  return input && isShallow(input) ? input : {};
}

function isShallow(input: object): boolean {
  let level = [input];
  for (let depth = 0; depth < MAX_DEPTH && level.length > 0; depth++) {
    level = level.flatMap(Object.values).filter((field) => typeof field === "object" && field !== null);
  }
  return level.length === 0;
}
