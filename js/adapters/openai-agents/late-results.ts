// Late results, in the input of an OpenAI Agents request.

import type { AgentInputItem, ModelRequest } from "@openai/agents";
import { isMarked } from "../../agent/trust.js";
import type { Adapter } from "../adapter.js";
import { hasUntrustedResult } from "../history-trust.js";
import { type HistoryText, insertionIndex } from "../late-results.js";
import { dataUrl, fileName, isImage } from "../reply.js";
import { currentRun, memoryOf } from "./run.js";

/** Takes a request whose call ids are as the model wrote them. Outside a run nobody owns a result, so none is added. */
export async function withLateResults<Context>(
  adapter: Adapter<[Context]>,
  request: ModelRequest,
): Promise<ModelRequest> {
  const { input, signal } = request;
  const run = currentRun();
  if (!run || typeof input === "string") return request;
  const texts = input.flatMap(textsIn);
  const late = await adapter.late(texts, () => adapter.options.callerFrom(run.context as Context), { signal });
  memoryOf(run).heldOutsideData =
    texts.some(({ text }) => isMarked(text)) ||
    late.some(({ trust }) => trust === "untrusted") ||
    hasUntrustedResult(texts, adapter.runtime);
  if (late.length === 0) return request;

  const content = late.flatMap(({ id, content, media = [] }) => [
    { type: "input_text" as const, text: content },
    ...media.map((part, at) =>
      isImage(part)
        ? { type: "input_image" as const, image: dataUrl(part) }
        : { type: "input_file" as const, file: dataUrl(part), filename: fileName(id, at) },
    ),
  ]);
  const at = insertionIndex(input, isFromUser, textsIn);
  return { ...request, input: input.toSpliced(at, 0, { role: "user", content }) };
}

export function isFromUser(item: AgentInputItem): boolean {
  return "role" in item && item.role === "user";
}

export function textsIn(item: AgentInputItem): HistoryText[] {
  if (item.type === "function_call_result") {
    const call = { name: item.name, callId: String(item.callId).toWellFormed() };
    return textsOf(item.output).map((text) => ({ text, call }));
  }
  return isFromUser(item) && "content" in item ? textsOf(item.content).map((text) => ({ text })) : [];
}

function textsOf(content: unknown): string[] {
  const texts = [content].flat().map((part) => (part as { text?: unknown } | null)?.text ?? part);
  return texts.filter((text) => typeof text === "string");
}
