// Collects a provider's stream into the reply that it would have given without streaming.

import type { LanguageModelMiddleware } from "ai";
import { messageOf } from "../define/errors.js";
import { isObject } from "../define/fields.js";

export type Reply = Awaited<ReturnType<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>>;
type Stream = Awaited<ReturnType<NonNullable<LanguageModelMiddleware["wrapStream"]>>>["stream"];
type StreamPart = Stream extends ReadableStream<infer Part> ? Part : never;
type Content = Reply["content"][number];
type TextBlock = Extract<Content, { type: Delta["type"] }>;
type Call = Extract<Content, { type: "tool-call" }>;

export interface Delta {
  readonly type: "text" | "reasoning";
  readonly text: string;
}

export async function collectStream(
  stream: Stream,
  onDelta: (delta: Delta) => void,
  signal: AbortSignal | undefined,
): Promise<Reply> {
  const blocks = new Blocks();
  let warnings: Reply["warnings"] = [];
  let finish: Extract<StreamPart, { type: "finish" }> | undefined;
  try {
    for await (const part of stream) {
      signal?.throwIfAborted();
      if (part.type === "error") throw part.error;
      if (part.type === "stream-start") warnings = part.warnings;
      else if (part.type === "finish") finish = part;
      else blocks.add(part, onDelta);
    }
  } catch (cause) {
    // The SDK retries some errors of its own kinds, which would repeat what has been streamed.
    throw new Error(messageOf(isObject(cause) && "message" in cause ? cause.message : cause), { cause });
  }
  if (!finish) throw new Error("The stream ended before the model's turn did.");
  return { content: blocks.content, finishReason: finish.finishReason, usage: finish.usage, warnings };
}

/** Keeps blocks in the order that they began, as providers that sign their reasoning require. */
class Blocks {
  readonly content: Content[] = [];
  readonly #texts = new Map<string, TextBlock>();
  /** The calls that have begun and not ended. Some models give several of them one id. */
  readonly #calls = new Map<string, Call[]>();

  add(part: StreamPart, onDelta: (delta: Delta) => void): void {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        const key = `${type}:${part.id}`;
        const block = this.#texts.get(key) ?? this.#begin<TextBlock>({ type, text: "" });
        if (part.type.endsWith("-end")) this.#texts.delete(key);
        else this.#texts.set(key, block);
        if (part.providerMetadata) block.providerMetadata = part.providerMetadata;
        if (!("delta" in part) || part.delta === "") return;
        block.text += part.delta;
        onDelta({ type, text: part.delta });
        return;
      }
      // A call that is cut off has a start and perhaps no end. It still needs an answer.
      case "tool-input-start": {
        const { id, type: _, ...fields } = part;
        const open = this.#calls.get(id) ?? [];
        open.push(this.#begin({ ...fields, type: "tool-call", toolCallId: id, input: "" }));
        this.#calls.set(id, open);
        return;
      }
      case "tool-input-delta": {
        const call = this.#calls.get(part.id)?.at(-1);
        if (call) call.input += part.delta;
        return;
      }
      case "tool-call":
        Object.assign(this.#calls.get(part.toolCallId)?.shift() ?? this.#begin(part), part);
        return;
      default:
        this.#begin(part as Content);
    }
  }

  #begin<Block extends Content>(block: Block): Block {
    this.content.push(block);
    return block;
  }
}
