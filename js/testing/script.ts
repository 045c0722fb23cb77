// What a scripted model is told to say, and what it keeps of each request.

import type { LanguageModel } from "ai";

/** Version 3 of the AI SDK's model interface, which both `ai` 6 and `ai` 7 take. */
export type ModelV3 = Extract<LanguageModel, { readonly specificationVersion: "v3" }>;
export type CallOptions = Parameters<ModelV3["doGenerate"]>[0];
export type Generated = Awaited<ReturnType<ModelV3["doGenerate"]>>;

/** A tool call for the model to make. */
export interface ScriptedCall {
  readonly name: string;
  /** A string is sent as it is, so it can be broken JSON. Anything else is written as JSON. */
  readonly arguments?: unknown;
  /** `call_1`, `call_2` and so on by default. */
  readonly callId?: string | undefined;
}

/** One turn of the model. */
export interface ScriptedReply {
  readonly text?: string | undefined;
  readonly reasoning?: string | undefined;
  readonly calls?: readonly ScriptedCall[] | undefined;
  /** No tokens by default. */
  readonly usage?: { readonly inputTokens?: number; readonly outputTokens?: number } | undefined;
  /** `"tool-calls"` for a turn with calls, and otherwise `"stop"`. */
  readonly finishReason?: "stop" | "length" | "content-filter" | "tool-calls" | "error" | "other" | undefined;
}

/** A request that the model was sent. */
export interface ScriptedRequest {
  /** The system messages, joined. */
  readonly system: string | undefined;
  /** The other messages, as the AI SDK hands them to a provider. */
  readonly messages: readonly Exclude<CallOptions["prompt"][number], { role: "system" }>[];
  /** The text of the last user message. */
  readonly prompt: string;
  readonly tools: readonly { readonly name: string; readonly description: string; readonly inputSchema: unknown }[];
  /** The answers to the calls of the model's last turn. */
  readonly results: readonly {
    readonly callId: string;
    readonly name: string;
    readonly content: string;
    readonly isError: boolean;
  }[];
  readonly signal: AbortSignal | undefined;
}

/** Text to say, a whole turn, or an error to throw. */
export type Said = string | ScriptedReply | Error;

export type ScriptedStep = Said | ((request: ScriptedRequest) => Said | PromiseLike<Said>);

/** A step for each request, in order, or one function that answers them all. */
export type Script = readonly ScriptedStep[] | Exclude<ScriptedStep, Said>;

export function readRequest({ prompt, tools = [], abortSignal }: CallOptions): ScriptedRequest {
  const system = prompt.filter((message) => message.role === "system").map(({ content }) => content);
  const messages = prompt.filter((message) => message.role !== "system");
  const sinceTurn = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
  return {
    system: system.length > 0 ? system.join("\n\n") : undefined,
    messages,
    prompt: textOf(messages.findLast(({ role }) => role === "user")?.content ?? []),
    tools: tools
      .filter((tool) => tool.type === "function")
      .map(({ name, description = "", inputSchema }) => ({ name, description, inputSchema })),
    results: sinceTurn
      .flatMap((message) => (message.role === "tool" ? message.content : []))
      .filter((part) => part.type === "tool-result")
      .map(({ toolCallId, toolName, output }) => ({
        callId: toolCallId,
        name: toolName,
        content: contentOf(output),
        isError: output.type.startsWith("error") || output.type === "execution-denied",
      })),
    signal: abortSignal,
  };
}

function contentOf(output: { type: string; value?: unknown; reason?: string }): string {
  if (output.type === "content") return textOf(output.value as { type: string }[]);
  if (output.type === "execution-denied") return output.reason ?? "";
  return output.type.endsWith("text") ? String(output.value) : JSON.stringify(output.value);
}

function textOf(parts: readonly { type: string; text?: string }[]): string {
  return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}
