// Identifies each turn of an AI SDK model. The SDK gives a tool no id for its turn, and a model's ids may repeat,
// so each call gets a token in its provider metadata. The SDK keeps that in model messages and UI messages alike.

import { randomUUID } from "node:crypto";
import { overrideMethods } from "../override-methods.js";

interface Part {
  readonly type: string;
  readonly toolName?: string;
  readonly providerMetadata?: { readonly toolbay?: object };
}

interface Model {
  doGenerate(options: unknown): PromiseLike<{ readonly content: readonly Part[] }>;
  doStream(options: unknown): PromiseLike<{ readonly stream: ReadableStream<Part> }>;
}

/** By a step's messages, which the SDK hands to `prepareStep` and then to the step's tools. */
const tokens = new WeakMap<object, string>();

/** The token on the calls of the turn that followed these messages, if the app used the model that adds one. */
export function tokenOf(messages: object): string | undefined {
  return tokens.get(messages);
}

export function withTurnToken<Given extends object>(
  given: Given,
  messages: object,
  isOurs: (name: string) => boolean,
): Given {
  const model = given as Model;
  const turn = randomUUID();
  function mark(part: Part): Part {
    if (part.type !== "tool-call" || !isOurs(part.toolName ?? "")) return part;
    tokens.set(messages, turn);
    return { ...part, providerMetadata: { ...part.providerMetadata, toolbay: { turn } } };
  }
  const marking: Model = {
    async doGenerate(options) {
      const reply = await model.doGenerate(options);
      return { ...reply, content: reply.content.map(mark) };
    },
    async doStream(options) {
      const reply = await model.doStream(options);
      const marker = new TransformStream<Part, Part>({ transform: (part, into) => into.enqueue(mark(part)) });
      return { ...reply, stream: reply.stream.pipeThrough(marker) };
    },
  };
  return overrideMethods(given, marking);
}
