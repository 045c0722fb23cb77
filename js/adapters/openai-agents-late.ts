// Late results, in the input of an OpenAI Agents request. A filter is the one place that has both that and the context.

import type { AgentInputItem, CallModelInputFilter } from "@openai/agents";
import { isMarked } from "../agent/trust.js";
import type { Adapter } from "./adapter.js";
import { isOwed, placeFor, type Told } from "./late.js";
import { asWritten } from "./openai-agents-model.js";
import { noteRequest } from "./openai-agents-run.js";
import { dataUrl, fileName, isImage } from "./reply.js";

/** The contexts whose latest request held outside data. A tool is shown the context, and never the history. */
const marked = new WeakSet<object>();

export function heldOutsideData(context: unknown): boolean {
  return marked.has(context as object);
}

export function lateResultsFilter<Context>(adapter: Adapter<[Context]>): CallModelInputFilter {
  const filter: CallModelInputFilter = async ({ modelData, context }) => {
    const { input } = modelData;
    const told = input.flatMap(toldIn);
    const ours = told.filter(({ call }) => !call || adapter.offers(call.name));
    const late = await adapter.late(ours, () => adapter.options.callerFrom(context as Context));
    if (typeof context === "object" && context !== null) {
      noteRequest(context);
      const isOutside = told.some(({ text }) => isMarked(text)) || late.some(({ trust }) => trust === "untrusted");
      if (isOutside) marked.add(context);
      else marked.delete(context);
    }
    if (late.length === 0) return modelData;

    const content = late.flatMap(({ id, content, media = [] }) => [
      { type: "input_text" as const, text: content },
      ...media.map((part, at) =>
        isImage(part)
          ? { type: "input_image" as const, image: dataUrl(part) }
          : { type: "input_file" as const, file: dataUrl(part), filename: fileName(id, at) },
      ),
    ]);
    const at = placeFor(input, isFromUser, (item) => toldIn(item).some(({ text }) => isOwed(text)));
    return { ...modelData, input: input.toSpliced(at, 0, { role: "user", content }) };
  };
  // It changes no item, so the SDK needn't copy them.
  return Object.assign(filter, { preserveInputIdentity: true });
}

function isFromUser(item: AgentInputItem): boolean {
  return "role" in item && item.role === "user";
}

function toldIn(item: AgentInputItem): Told[] {
  if (item.type === "function_call_result") {
    const call = { name: item.name, callId: asWritten(String(item.callId)).toWellFormed() };
    return textsOf(item.output).map((text) => ({ text, call }));
  }
  return isFromUser(item) && "content" in item ? textsOf(item.content).map((text) => ({ text })) : [];
}

function textsOf(content: unknown): string[] {
  const texts = [content].flat().map((part) => (part as { text?: unknown } | null)?.text ?? part);
  return texts.filter((text) => typeof text === "string");
}
