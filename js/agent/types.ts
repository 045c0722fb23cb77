import type { ModelMessage } from "ai";
import type { Usage } from "../define/context.js";
import type { Skill } from "../define/skill.js";
import type { CallDetails } from "../runtime/call-list.js";
import type {
  CallOptions,
  CallResult,
  EventFields,
  EventType,
  LanguageModel,
  Runtime,
  RuntimeOptions,
  ToolEntry,
} from "../runtime/types.js";

/** What the user says, or a whole conversation in the AI SDK's messages. */
export type Prompt = string | readonly ModelMessage[];

/** When a call waits for approval: tell the model and go on, or stop until it is decided. */
export type ApprovalMode = "continue" | "pause";

/** The AI SDK's settings for each of the loop's requests. */
export interface ModelSettings {
  readonly maxOutputTokens?: number;
  readonly temperature?: number;
  readonly topP?: number;
  readonly topK?: number;
  readonly presencePenalty?: number;
  readonly frequencyPenalty?: number;
  readonly stopSequences?: readonly string[];
  readonly seed?: number;
  readonly maxRetries?: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly providerOptions?: Readonly<Record<string, Readonly<Record<string, unknown>>>>;
}

/** What an agent sets for every ask, and an ask may set for itself. */
export interface LoopOptions {
  /** How many requests one ask may make of the model. 20. */
  readonly maxSteps?: number | undefined;
  /** Past this size of the messages' JSON, the oldest results shrink. No limit by default. */
  readonly maxContextBytes?: number | undefined;
  /** `"continue"` by default. */
  readonly approval?: ApprovalMode | undefined;
  readonly settings?: ModelSettings | undefined;
}

type RuntimeSetup = Omit<RuntimeOptions, "model">;

export type AgentOptions = LoopOptions & {
  readonly model: LanguageModel;
  /** Other models, by the `preferredTier` of a skill. */
  readonly tiers?: Readonly<Record<string, LanguageModel | undefined>> | undefined;
  readonly system?: string | undefined;
} & (
    | (RuntimeSetup & { readonly runtime?: undefined })
    | ({ readonly runtime: Runtime<unknown> } & { readonly [Option in keyof RuntimeSetup]?: undefined })
  );

/** What is never stored, and so is given again to continue a paused ask. */
export interface ContinueOptions extends LoopOptions, Pick<CallOptions, "signal" | "locals" | "onToolCall"> {
  /** Added to the agent's, for this ask. */
  readonly tools?: readonly ToolEntry[] | undefined;
}

export interface SendOptions extends ContinueOptions {
  /** The active skills, which choose the tools, add to the prompt and pick the tier. */
  readonly skills?: readonly (string | Skill)[] | undefined;
  /** Added to the agent's, for this ask. */
  readonly system?: string | undefined;
}

export interface AskOptions extends SendOptions, Pick<CallOptions, "tenantId" | "userId" | "sessionId" | "runId"> {}

/** Why the loop ended. `length` and `content_filter` are the provider's reasons for cutting the answer short. */
export type StopReason = "done" | "approval" | "max_steps" | "cancelled" | "length" | "content_filter" | "error";

/** A paused ask, as JSON. It holds the conversation, so keep it on the server. */
export interface AgentState {
  readonly format: number;
  readonly [field: string]: unknown;
}

export interface AskResult {
  /** What the model said in its last turn. */
  readonly text: string;
  /**
   * The whole conversation, prompt included. Every call in it has its answer. Media follows the answers in a user
   * message. A provider other than OpenAI or Google is sent only images and PDFs.
   */
  readonly messages: ModelMessage[];
  /** The latest result of each call, in order. Late results are among them. A pause has a script's parked calls in its place. */
  readonly calls: CallResult[];
  /** The loop's requests, and those that tools made through `ctx.model`. */
  readonly usage: Usage;
  readonly stopReason: StopReason;
  readonly runId: string;
  /** For `agent.resume`, when `stopReason` is `"approval"`. A session keeps its own. */
  readonly state?: AgentState;
}

export type AgentEvent =
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "reasoning"; readonly text: string }
  | { [Type in EventType]: { readonly type: Type } & EventFields[Type] }[Exclude<EventType, "tool_result">]
  // A call that ended elsewhere, or that was joined, has only its result here.
  | ({ readonly type: "tool_result" } & CallResult & Partial<CallDetails>)
  | { readonly type: "done"; readonly result: AskResult };

/** An ask as it happens. Leaving a `for await` early cancels it. */
export interface AskStream extends AsyncIterable<AgentEvent> {
  readonly result: Promise<AskResult>;
}
