// Results as AI SDK messages. The core gives their text, and the media that the model's provider takes.

import type { FilePart, ModelMessage, TextPart, ToolResultPart } from "ai";
import { internalsOf } from "../runtime/internals.js";
import type { ModelProvider } from "../runtime/provider-types.js";
import type { Form, Results } from "../runtime/results.js";
import { isFailure } from "../runtime/status.js";
import type { CallResult, LanguageModel, Runtime } from "../runtime/types.js";
import { providerOf } from "./model-provider.js";
import { noted, noteFor } from "./transcript.js";

type Attachment = TextPart | FilePart;

/** A call as the transcript names it. */
export type Named = Pick<ToolResultPart, "toolCallId" | "toolName">;

export class ResultMessages {
  readonly #results: Results;
  readonly #provider: ModelProvider | undefined;

  constructor(runtime: Runtime, model: LanguageModel) {
    this.#results = internalsOf(runtime).results;
    this.#provider = providerOf(model);
  }

  /** A call's answer. Media goes in a user message after the answers, which is the one place that every API takes it. */
  answer({ toolCallId, toolName }: Named, result: CallResult): { part: ToolResultPart; attachments: Attachment[] } {
    const { text, files, filesLabel } = this.#present({ toolCallId, toolName }, result, "answer");
    const output = { type: isFailure(result.status) ? "error-text" : "text", value: text } as const;
    const label = noted({ type: "text", text: filesLabel } as const, { from: "tool" });
    return {
      part: { type: "tool-result", toolCallId, toolName, output },
      attachments: files.length > 0 ? [label, ...files] : [],
    };
  }

  /** The parts that deliver a result after the model has been given another answer to its call. */
  late(call: Named, result: CallResult): Attachment[] {
    const { text, files } = this.#present(call, result, "late");
    return [noted({ type: "text", text } as const, { from: "tool", ...noteFor(result) }), ...files];
  }

  #present({ toolCallId, toolName }: Named, result: CallResult, form: Form) {
    const named = { ...result, name: toolName, callId: toolCallId };
    const presented = this.#results.present(named, form, { provider: this.#provider });
    const files = presented.files.map((file) => noted({ type: "file", ...file } as const, { from: "tool" }));
    return { ...presented, files };
  }
}

export function userMessage(content: Attachment[]): ModelMessage[] {
  return content.length > 0 ? [{ role: "user", content }] : [];
}
