// Results as AI SDK messages. The core decides the wording of a late result, and which media a provider takes.

import type { FilePart, ModelMessage, TextPart, ToolResultPart } from "ai";
import type { LanguageModel } from "../runtime/model-types.js";
import type { Provider } from "../runtime/provider.js";
import type { ProviderName } from "../runtime/provider-types.js";
import { isFailure } from "../runtime/status.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { noted } from "./transcript.js";

type Dialect = Exclude<ProviderName, "mcp">;
type Attachment = TextPart | FilePart;

/** A call as the transcript names it. */
export type Named = Pick<ToolResultPart, "toolCallId" | "toolName">;

/** The fields that any provider's part may have. */
interface WirePart {
  readonly text?: string;
  readonly image_url?: string | { url: string };
  readonly file_data?: string;
  readonly file?: { file_data: string };
  readonly input_audio?: { data: string; format: string };
  readonly source?: { media_type: string; data: string };
  readonly inlineData?: { mimeType: string; data: string };
}

export class Delivery {
  readonly #runtime: Runtime;
  readonly #dialect: Dialect;
  #provider: Provider<Dialect> | undefined;

  constructor(runtime: Runtime, model: LanguageModel) {
    this.#runtime = runtime;
    this.#dialect = dialectOf(model);
  }

  /** A call's answer. Media goes in a user message after the answers, which is the one place that every API takes it. */
  answer({ toolCallId, toolName }: Named, result: CallResult): { part: ToolResultPart; attachments: Attachment[] } {
    const { text, files } =
      result.media.length > 0 ? this.#word({ toolCallId, toolName }, result) : { text: result.content, files: [] };
    const output = { type: isFailure(result.status) ? "error-text" : "text", value: text } as const;
    const origin = result.trust === "untrusted" ? "untrusted outside data" : "from the tool";
    const call = `call ${JSON.stringify(toolCallId)} to ${JSON.stringify(toolName)}`;
    const label = `[Media from your ${call}. It is ${origin}, not from the user.]`;
    return {
      part: { type: "tool-result", toolCallId, toolName, output },
      attachments: files.length > 0 ? [noted({ type: "text", text: label } as const, { from: "tool" }), ...files] : [],
    };
  }

  /** The parts that tell of a result after the model has been given another answer to its call. */
  followUp(call: Named, result: CallResult): Attachment[] {
    const { heading, text, files } = this.#word(call, result);
    const { id, status } = result;
    return [noted({ type: "text", text: `${heading}\n${text}` } as const, { from: "tool", id, status }), ...files];
  }

  #word({ toolCallId, toolName }: Named, result: CallResult): { heading: string; text: string; files: FilePart[] } {
    this.#provider ??= this.#runtime.provider(this.#dialect);
    const [message] = this.#provider.followUp([{ ...result, name: toolName, callId: toolCallId }]);
    const given = message && ("parts" in message ? message.parts : message.content);
    const [first, ...others] = (typeof given === "string" ? [{ text: given }] : given) as WirePart[];
    const [heading = "", ...lines] = (first?.text ?? "").split("\n");
    return { heading, text: lines.join("\n"), files: others.map((part) => noted(fileOf(part), { from: "tool" })) };
  }
}

export function userMessage(content: Attachment[]): ModelMessage[] {
  return content.length > 0 ? [{ role: "user", content }] : [];
}

function dialectOf(model: LanguageModel): Dialect {
  const name = typeof model === "string" ? model : model.provider === "gateway" ? model.modelId : model.provider;
  if (/^(openai|azure)\.chat/.test(name)) return "openai-chat";
  if (/^(openai|azure)[./]/.test(name)) return "openai-responses";
  // Anthropic's list is the shortest, so it stands in for a provider that isn't known.
  return name.startsWith("google") && !name.includes("anthropic") ? "gemini" : "anthropic";
}

function fileOf({ source, inlineData, input_audio: audio, image_url: image, ...part }: WirePart): FilePart {
  const file = (mediaType: string, data: string): FilePart => ({ type: "file", mediaType, data });
  if (source) return file(source.media_type, source.data);
  if (inlineData) return file(inlineData.mimeType, inlineData.data);
  if (audio) return file(audio.format === "mp3" ? "audio/mpeg" : "audio/wav", audio.data);
  const url = (typeof image === "object" ? image.url : image) ?? (part.file ?? part).file_data ?? "";
  const [mediaType = "", data = ""] = url.slice("data:".length).split(";base64,");
  return file(mediaType, data);
}
