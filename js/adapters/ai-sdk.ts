// `toolbay/ai-sdk`: a runtime's tools for the AI SDK. The types are written out so that they fit versions 6 and 7 alike.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isFailure } from "../agent/standing.js";
import { misuse } from "../define/errors.js";
import type { RelayedCall } from "../internals.js";
import type { Runtime, ToolCall } from "../runtime-types.js";
import { Adapter, isUndecided, type Standing } from "./adapter.js";
import { answeredCalls, type HistoryMessage, type Step, stepAfter, stepToRun } from "./ai-sdk-history.js";
import { enclose, fromParsed } from "./arguments.js";
import { Handover } from "./handover.js";
import type { AdapterOptions, Caller, ToolSource } from "./options.js";
import { expectPeer } from "./peer.js";
import { fileName, isImage, type Reply } from "./reply.js";

export type { Caller } from "./options.js";

/**
 * `caller` gets `experimental_context` in version 6, and the tool's entry of `toolsContext` in version 7.
 * `trustApprovals` is off by default, as a browser may have written the history.
 */
export type AiSdkOptions<Context = unknown> = AdapterOptions<[context: Context]>;

/** A tool's `output`. A preliminary one has `progress`, with what the tool emitted. */
export interface AiSdkOutput extends Reply {
  readonly progress?: { readonly kind: string; readonly data: unknown };
}

interface Execution<Context> {
  readonly toolCallId: string;
  readonly messages: readonly HistoryMessage[];
  readonly abortSignal?: AbortSignal | undefined;
  readonly context?: Context;
  readonly experimental_context?: unknown;
}

type ModelPart =
  | { type: "text"; text: string }
  | { type: "image-data"; data: string; mediaType: string }
  | { type: "file-data"; data: string; mediaType: string; filename: string };

type ModelOutput =
  { type: "text"; value: string } | { type: "error-text"; value: string } | { type: "content"; value: ModelPart[] };

export interface AiSdkTool<Context = unknown> {
  readonly description: string;
  readonly inputSchema: StandardSchemaV1<unknown, unknown>;
  /** Never set. Version 7 reads the type of `toolsContext` from it. */
  readonly contextSchema?: StandardSchemaV1<unknown, Context>;
  readonly strict?: boolean;
  readonly needsApproval: (input: unknown, execution: Execution<Context>) => Promise<boolean>;
  readonly execute: (input: unknown, execution: Execution<Context>) => AsyncIterable<AiSdkOutput>;
  readonly toModelOutput: (result: { readonly output: AiSdkOutput }) => ModelOutput;
}

/** Spread it into `generateText`, `streamText` or a `ToolLoopAgent`. Only its first three members are enumerable. */
export interface AiSdkAdapter<Context = unknown> {
  readonly tools: Record<string, AiSdkTool<Context>>;
  /** Gets Toolbay's answer to broken JSON and to unknown names. */
  readonly experimental_repairToolCall: <
    Call extends { toolCallId: string; toolName: string; input: string },
  >(failure: {
    readonly toolCall: Call;
    readonly tools: object;
    readonly error: Error;
  }) => Promise<Call | null>;
  /** Records the history's denials, which the SDK never shows to a tool. It changes nothing about the step. */
  readonly prepareStep: (step: {
    readonly stepNumber: number;
    readonly messages: readonly HistoryMessage[];
    readonly toolsContext?: unknown;
    readonly experimental_context?: unknown;
  }) => Promise<undefined>;

  readonly runtime: Runtime;
  /** The active skills' prompts, for the app to add to its own. */
  readonly systemPrompt: string | undefined;
  /** Toolbay's side of the `toolCall` of an approval request. It needs the context if `caller` does. */
  pausedCall(
    toolCall: { readonly toolCallId: string; readonly toolName: string; readonly input: unknown },
    context?: Context,
  ): Promise<ToolCall | undefined>;
  /** Version 7's `toolsContext`, with the same context for each of these tools. */
  contextForTools(context: Context): Record<string, Context>;
}

const NEVER_ASKED = "The call was not run, because it is not one that was put up for approval. Make it again.";
const STILL_RUNNING = "The tool is still running.";

/** Turns a runtime, or a list of tools, into AI SDK tools. */
export function toAiSdk<Context = unknown>(
  source: ToolSource,
  options: AiSdkOptions<Context> = {},
): AiSdkAdapter<Context> {
  expectPeer("ai-sdk", "ai");
  const adapter = new Adapter({ name: "ai-sdk", trustApprovals: false }, source, options);
  const { callerFrom, fixed } = adapter.options;
  const tools = Object.fromEntries(adapter.tools.map((listing) => [listing.name, toolOf(adapter, listing)]));
  // Version 6 would take a call to "constructor" for one that the app answers, and end the loop.
  Object.setPrototypeOf(tools, null);

  const settings: Pick<AiSdkAdapter<Context>, "tools" | "experimental_repairToolCall" | "prepareStep"> = {
    tools,
    async experimental_repairToolCall({ toolCall, tools: active, error }) {
      const { toolName, toolCallId, input } = toolCall;
      if (Object.hasOwn(active, toolName)) {
        return adapter.offers(toolName) ? { ...toolCall, input: JSON.stringify(enclose(input)) } : null;
      }
      // Rerouting it would put another tool's name in the history. Left unrepaired, its error is what the model reads.
      error.message = (await adapter.unknown(toolName, toolCallId, fixed)) ?? error.message;
      return null;
    },
    async prepareStep({ stepNumber, messages, toolsContext, experimental_context }) {
      for (const denied of stepNumber === 0 ? answeredCalls(messages) : []) {
        if (denied.answer.approved || !adapter.offers(denied.toolName)) continue;
        const context = (toolsContext as Record<string, unknown> | undefined)?.[denied.toolName];
        const caller = await callerFrom((context ?? experimental_context) as Context);
        const paused = await adapter.recall(relayed(denied), caller);
        if (paused) await adapter.decide(paused.result, denied.answer, caller);
      }
    },
  };
  const extras: Omit<AiSdkAdapter<Context>, keyof typeof settings> = {
    runtime: adapter.runtime,
    systemPrompt: adapter.systemPrompt,
    async pausedCall(call, context) {
      if (typeof call?.toolName !== "string") throw misuse("pausedCall takes the toolCall of an approval request.");
      return adapter.pausedCall(relayed(call), await callerFrom(context as Context));
    },
    contextForTools: (context) => Object.fromEntries(Object.keys(tools).map((name) => [name, context])),
  };
  return Object.assign(Object.create(extras), settings);
}

function relayed(call: { toolCallId: string; toolName: string; input: unknown }): RelayedCall {
  return { name: call.toolName, arguments: fromParsed(call.input), callId: call.toolCallId };
}

function toolOf<Context>(
  adapter: Adapter<[Context]>,
  { name, description, parameters, strict }: Adapter<[Context]>["tools"][number],
): AiSdkTool<Context> {
  /** No standing means that the history answers a request which was never made. */
  const asked = new Handover<{ caller: Caller; standing: Standing | undefined }>();

  function read(input: unknown, { toolCallId, context, experimental_context }: Execution<Context>, step: Step) {
    return {
      call: relayed({ toolName: name, toolCallId, input }),
      async identify() {
        const caller = await adapter.options.callerFrom((context ?? experimental_context) as Context);
        return adapter.withTrust(caller, step.isMarked);
      },
      answer: step.answers.get(toolCallId),
    };
  }

  return {
    description,
    inputSchema: unvalidated(parameters),
    ...(strict !== undefined && { strict }),

    async needsApproval(input, execution) {
      const { call, identify, answer } = read(input, execution, stepAfter(execution.messages));
      const caller = await identify();
      const standing = answer ? await adapter.recall(call, caller) : await adapter.admit(call, caller);
      if (!answer && standing && isUndecided(standing)) {
        await adapter.pause(call, caller, standing.result);
        return true;
      }
      asked.leave(execution.messages, call, { caller, standing });
      // Version 6 refuses an approved call unless it still needs approval.
      return answer !== undefined;
    },

    async *execute(input, execution) {
      const step = stepToRun(execution.toolCallId, execution.messages);
      const { call, identify, answer } = read(input, execution, step);
      const known = asked.collect(execution.messages, call);
      if (known && !known.standing) throw new Error(NEVER_ASKED);
      const caller = known?.caller ?? (await identify());
      // The app's own approval setting takes the place of `needsApproval`, and then the gate is met here.
      let standing = known ? known.standing : answer && (await adapter.recallIfAble(call, caller));
      if (answer && standing && "result" in standing) standing = await adapter.decide(standing.result, answer, caller);
      standing ??= await adapter.admit(call, caller, execution.abortSignal);

      const running = adapter.stream(standing, caller, { signal: execution.abortSignal, turn: step });
      let next = await running.next();
      for (; !next.done; next = await running.next()) {
        const { id, kind, data } = next.value;
        yield { id, status: "running", content: STILL_RUNNING, progress: { kind, data } };
      }
      yield next.value;
    },

    toModelOutput: ({ output }) => modelOutput(output),
  };
}

/** The SDK's own kind of schema, which it sends as it is. It would close every object of a Standard Schema. */
function unvalidated(jsonSchema: object): StandardSchemaV1<unknown, unknown> {
  const standard = { version: 1, vendor: "toolbay", validate: (value: unknown) => ({ value }) } as const;
  const native = { [Symbol.for("vercel.ai.schema")]: true, jsonSchema, validate: undefined };
  return { ...native, "~standard": standard };
}

function modelOutput(output: AiSdkOutput): ModelOutput {
  // A stored chat may be from before the tool moved to Toolbay.
  if (typeof output?.content !== "string" || typeof output.status !== "string") {
    return { type: "text", value: typeof output === "string" ? output : (JSON.stringify(output) ?? "null") };
  }
  const { id, status, content, media } = output;
  if (isFailure(status)) return { type: "error-text", value: content };
  if (!Array.isArray(media)) return { type: "text", value: content };
  const parts = media.map(
    (part, index): ModelPart =>
      isImage(part) ? { ...part, type: "image-data" } : { ...part, type: "file-data", filename: fileName(id, index) },
  );
  return { type: "content", value: [{ type: "text", text: content }, ...parts] };
}
