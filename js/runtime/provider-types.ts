// The wire shapes of each provider, written out so that no SDK is needed to use them.
// What Toolbay gives is assignable to the official SDKs' request types, and their replies are assignable to what it takes.

import type { Skill } from "../define/skill.js";

/** An API that tools can be offered through. */
export type ProviderName = "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "mcp";

/** One that a model is asked through. */
export type ModelProvider = Exclude<ProviderName, "mcp">;

/** Something that had to change for a provider. */
export interface ProviderWarning {
  /** The tool's own name. Empty for the request as a whole. */
  readonly tool: string;
  /** Where in its arguments, as in `rows[].qty`. Empty for the tool as a whole. */
  readonly path: string;
  readonly message: string;
}

/** For each provider: an item of `tools`, what `respond` takes, an item of its `messages`, and an item of `followUp`. */
export interface ProviderShapes {
  "openai-chat": {
    tool: ChatTool;
    turn: ChatTurn | ChatChoice;
    message: ChatToolMessage | ChatUserMessage;
    followUp: ChatUserMessage;
  };
  "openai-responses": {
    tool: ResponsesTool;
    turn: ResponsesTurn;
    message: ResponsesOutput;
    followUp: ResponsesUserMessage;
  };
  anthropic: { tool: AnthropicTool; turn: AnthropicTurn; message: AnthropicResults; followUp: AnthropicUserMessage };
  gemini: { tool: GeminiTool; turn: GeminiTurn; message: GeminiContent; followUp: GeminiContent };
  mcp: { tool: McpTool; turn: McpTurn; message: McpResult; followUp: McpResult };
}

type ObjectSchema = {
  type: "object";
  properties?: Record<string, object>;
  required?: string[];
  [keyword: string]: unknown;
};

/** Takes an SDK's interface, and also a literal with more fields than Toolbay reads. */
type Open<Known> = Known | (Known & { readonly [field: string]: unknown });

type TextPart = { type: "text"; text: string };

type ChatTool = {
  type: "function";
  function: { name: string; description?: string; parameters: ObjectSchema; strict: boolean };
};
type ChatTurn = Open<{
  readonly role?: string;
  readonly content?: unknown;
  readonly tool_calls?: readonly object[] | null | undefined;
}>;
type ChatChoice = Open<{ readonly message: ChatTurn; readonly finish_reason?: string | null }>;
type ChatToolMessage = { role: "tool"; tool_call_id: string; content: string };
type ChatUserMessage = { role: "user"; content: string | ChatPart[] };
type ChatPart =
  | TextPart
  | { type: "image_url"; image_url: { url: string } }
  | { type: "input_audio"; input_audio: { data: string; format: "wav" | "mp3" } }
  | { type: "file"; file: { filename: string; file_data: string } };

type ResponsesTool = {
  type: "function";
  name: string;
  description?: string;
  parameters: ObjectSchema;
  strict: boolean;
};
type ResponsesTurn = readonly object[];
type ResponsesOutput = { type: "function_call_output"; call_id: string; output: string | ResponsesPart[] };
type ResponsesUserMessage = { role: "user"; content: string | ResponsesPart[] };
type ResponsesPart =
  | { type: "input_text"; text: string }
  | { type: "input_image"; image_url: string; detail: "auto" }
  | { type: "input_file"; filename: string; file_data: string };

type AnthropicTool = { name: string; description?: string; input_schema: ObjectSchema; strict?: boolean };
type AnthropicTurn = Open<{ readonly content: string | readonly object[]; readonly stop_reason?: string | null }>;
type AnthropicResults = {
  role: "user";
  content: { type: "tool_result"; tool_use_id: string; content?: string | AnthropicPart[]; is_error?: boolean }[];
};
type AnthropicUserMessage = { role: "user"; content: string | AnthropicPart[] };
type AnthropicPart =
  | TextPart
  | { type: "image"; source: Base64Source<"image/png" | "image/jpeg" | "image/gif" | "image/webp"> }
  | { type: "document"; source: Base64Source<"application/pdf"> };
type Base64Source<MediaType> = { type: "base64"; media_type: MediaType; data: string };

type GeminiTool = {
  functionDeclarations: { name: string; description?: string; parametersJsonSchema: ObjectSchema }[];
};
type GeminiTurn = { readonly role?: string | undefined; readonly parts?: readonly object[] | undefined };
type GeminiContent = { role: "user"; parts: GeminiPart[] };
/** Exactly one field is set. */
type GeminiPart = {
  functionResponse?: {
    name: string;
    id?: string;
    response: { output?: string; error?: string };
  };
  text?: string;
  inlineData?: GeminiBlob;
};
type GeminiBlob = { mimeType: string; data: string };

type McpTool = {
  name: string;
  description?: string;
  inputSchema: ObjectSchema;
  outputSchema?: ObjectSchema;
  annotations?: {
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
  };
};
type McpTurn = Open<{ readonly name: string; readonly arguments?: unknown }>;
type McpResult = { content: McpPart[]; structuredContent?: Record<string, unknown>; isError?: boolean };
type McpPart =
  | TextPart
  | { type: "image"; data: string; mimeType: string }
  | { type: "audio"; data: string; mimeType: string }
  | { type: "resource"; resource: { uri: string; mimeType: string; blob: string } };

export interface ProviderOptions {
  /**
   * Exports schemas for the strict mode of OpenAI or Anthropic. Off by default. A tool goes without if it has a value
   * of any type, an object that allows unlisted keys and isn't a plain record, an object or array in an `enum`, a tuple
   * of mixed types whose last items are optional, or both a record and a union of an object and an array. For OpenAI,
   * so does one with over 10 levels, 5,000 properties, 1,000 enum values, or 120,000 characters of names and values.
   * For Anthropic, so does one that is recursive, or is past the request's 20 strict tools, 24 optional parameters and
   * 16 unions, of which earlier tools are served first.
   */
  readonly strict?: boolean | undefined;
  /** The active skills. With any, only their tools are offered, and no other can be called. */
  readonly skills?: readonly (string | Skill)[] | undefined;
}
