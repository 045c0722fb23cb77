// `toolbay/ai-sdk`: a runtime's tools for the AI SDK. The types are written out so that they fit versions 6 and 7 alike.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { misuse } from "../../define/errors.js";
import { RUN_SCRIPT } from "../../runtime/built-in-names.js";
import { withMessages } from "../../runtime/conversation.js";
import type { FrameworkCall } from "../../runtime/internals.js";
import { isFailure } from "../../runtime/status.js";
import type { Runtime, ToolCall } from "../../runtime/types.js";
import { ifUnavailable } from "../../shared/errors.js";
import { parseObject } from "../../values/json.js";
import { Adapter, isUndecided, NEVER_ASKED } from "../adapter.js";
import { fromParsed, toEnvelope } from "../arguments.js";
import { mayRepeat } from "../call-ids.js";
import type { Slot } from "../call-order.js";
import { hideFromModel } from "../hide-errors.js";
import type { AdapterOptions, Caller, ToolSource } from "../options.js";
import { expectPeer } from "../peer.js";
import { PreparedCalls } from "../prepared-calls.js";
import { fileName, isImage, type Reply } from "../reply.js";
import { isStandIn } from "../stand-ins.js";
import type { CallState, Turn } from "../turn.js";
import {
  type AnsweredCall,
  type HistoryMessage,
  noteIn,
  readHistory,
  type Step,
  stepAfter,
  stepToRun,
} from "./history.js";
import { addLateResults } from "./late-results.js";
import { prepareMedia } from "./media.js";
import { tokenOf, wrapModel } from "./model.js";
import { SentSchemas } from "./schemas.js";
import { callsToPauseFor, withStandIns } from "./stand-ins.js";

export type { Caller } from "../options.js";
export { type FromAiSdkOptions, fromAiSdk } from "./from-ai-sdk.js";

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
  /**
   * Records the history's denials, which the SDK never shows to a tool, and adds late results to the step's `messages`.
   * The model that it gives is the step's own, which gets its provider's schemas, and notes each call's turn. If a
   * script waits, it makes the script's parked calls in the model's place, so that the run pauses for them.
   */
  readonly prepareStep: <Model = never>(step: {
    readonly stepNumber: number;
    readonly model?: Model;
    readonly messages: readonly HistoryMessage[];
    readonly toolsContext?: unknown;
    readonly experimental_context?: unknown;
  }) => Promise<{ model: NoInfer<Model> } | undefined>;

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

const STILL_RUNNING = "The tool is still running.";

/** Toolbay's id for each paused call, by the `input` object that the SDK also puts in its approval request. */
const pausedInputs = new WeakMap<object, string>();

/** Turns a runtime, or a list of tools, into AI SDK tools. */
export function toAiSdk<Context = unknown>(
  source: ToolSource,
  options: AiSdkOptions<Context> = {},
): AiSdkAdapter<Context> {
  expectPeer("ai-sdk", "ai");
  const adapter = new Adapter({ name: "ai-sdk", trustApprovals: false }, source, options);
  const { callerFrom, fixed } = adapter.options;
  const schemas = new SentSchemas(adapter);
  let preparesSteps = false;
  const tools = Object.fromEntries(
    adapter.tools.map((listing) => [listing.name, toolOf(adapter, schemas, listing, () => preparesSteps)]),
  );
  // Version 6 would take a call to "constructor" for one that the app answers, and end the loop.
  Object.setPrototypeOf(tools, null);

  const settings: Pick<AiSdkAdapter<Context>, "tools" | "experimental_repairToolCall" | "prepareStep"> = {
    tools,
    async experimental_repairToolCall({ toolCall, tools: active, error }) {
      const { toolName, toolCallId, input } = toolCall;
      if (Object.hasOwn(active, toolName)) {
        return adapter.offers(toolName) ? { ...toolCall, input: JSON.stringify(toEnvelope(input)) } : null;
      }
      const meant = adapter.repairName(toolName, (name) => Object.hasOwn(active, name));
      if (meant !== toolName) {
        return { ...toolCall, toolName: meant, input: parseObject(input) ? input : JSON.stringify(toEnvelope(input)) };
      }
      // Rerouting it would put another tool's name in the history. Left unrepaired, its error is what the model reads.
      error.message = (await adapter.unknown(toolName, toolCallId, fixed)) ?? error.message;
      return null;
    },
    async prepareStep({ stepNumber, model, messages, toolsContext, experimental_context }) {
      preparesSteps = true;
      const callerOf = (toolName: string): Promise<Caller> =>
        callerFrom(
          ((toolsContext as Record<string, unknown> | undefined)?.[toolName] ?? experimental_context) as Context,
        );
      for (const call of stepNumber === 0 ? readHistory(messages).answered : []) {
        const { answer, toolName, query } = call;
        if (answer.approved || !adapter.offers(toolName)) continue;
        await adapter.deny(frameworkCall(call), answer.reason, await callerOf(toolName), query);
      }
      await addLateResults(adapter, messages as HistoryMessage[], callerOf);
      if (typeof model !== "object" || model === null) return undefined;
      prepareMedia(messages as HistoryMessage[], model, adapter.offers);
      const wrapped = wrapModel(model, messages, adapter, schemas);
      if (!adapter.offers(RUN_SCRIPT)) return { model: wrapped };
      const waiting = await callsToPauseFor(adapter, messages, () => callerOf(RUN_SCRIPT));
      return { model: withStandIns(adapter, wrapped, waiting) };
    },
  };
  const extras: Omit<AiSdkAdapter<Context>, keyof typeof settings> = {
    runtime: adapter.runtime,
    systemPrompt: adapter.systemPrompt,
    async pausedCall(call, context) {
      if (typeof call?.toolName !== "string") throw misuse("pausedCall takes the toolCall of an approval request.");
      const { providerMetadata, providerOptions, callProviderMetadata } = call as Record<string, unknown>;
      const token = noteIn(providerMetadata ?? providerOptions ?? callProviderMetadata).turn;
      const query = { token, id: pausedInputs.get(call.input as object) };
      return adapter.pausedCall(frameworkCall(call), await callerFrom(context as Context), query);
    },
    contextForTools: (context) => Object.fromEntries(Object.keys(tools).map((name) => [name, context])),
  };
  return Object.assign(Object.create(extras), settings);
}

function frameworkCall(call: { toolCallId: string; toolName: string; input: unknown }): FrameworkCall {
  return { name: call.toolName, arguments: fromParsed(call.input), callId: call.toolCallId };
}

function toolOf<Context>(
  adapter: Adapter<[Context]>,
  schemas: SentSchemas,
  { name, description, parameters, strict }: Adapter<[Context]>["tools"][number],
  preparesSteps: () => boolean,
): AiSdkTool<Context> {
  /** No state means that the history answers a request which was never made. */
  const preparedCalls = new PreparedCalls<{ caller: Caller; state: CallState | undefined; slot?: Slot }>();

  async function identify({ context, experimental_context }: Execution<Context>, step: Step): Promise<Caller> {
    const caller = await adapter.options.callerFrom((context ?? experimental_context) as Context);
    return adapter.withTrust(caller, step.holdsOutsideData);
  }

  /** Only in a session or a run can an equal request be a retry, and only an id that doesn't repeat shows that it is. */
  function prepare(call: FrameworkCall, caller: Caller, execution: Execution<Context>, step: Step): Promise<CallState> {
    const { toolCallId, messages, abortSignal } = execution;
    const turn = adapter.turnOf(step);
    const mayBeRetry = (caller.sessionId ?? caller.runId) !== undefined && !mayRepeat(toolCallId, name);
    const own = mayBeRetry ? `${step.position}.${messages.length}` : turn.id;
    const answered = step.answers.get(toolCallId);
    const provider = answered ? answered.provider : schemas.providerOf(call);
    const placed = { ...call, turn: answered?.query.laterToken ?? own, provider };
    return withMessages(caller, messages, () => adapter.prepare(placed, caller, turn, abortSignal));
  }

  async function loadPaused(answered: AnsweredCall, call: FrameworkCall, caller: Caller, turn: Turn) {
    const query = { ...answered.query, binds: true, decides: adapter.isTrusted(answered.answer) };
    return adapter.loadPaused(await adapter.findPause(call, caller, query), caller, turn);
  }

  /** The SDK runs approved calls in the order of their responses. */
  function indexOf(toolCallId: string, { answers }: Step): number | undefined {
    if (!answers.has(toolCallId)) return undefined;
    const approved = [...answers.values()].filter(
      ({ answer, toolName, toolCallId }) => answer.approved && adapter.offers(toolName) && !isStandIn(toolCallId),
    );
    const index = approved.findIndex((call) => call.toolCallId === toolCallId);
    return index < 0 ? undefined : index;
  }

  return {
    description,
    inputSchema: unvalidated(parameters),
    ...(strict !== undefined && { strict }),

    async needsApproval(input, execution) {
      const { toolCallId, messages } = execution;
      const call = frameworkCall({ toolName: name, toolCallId, input });
      const step = stepAfter(messages);
      const turn = adapter.turnOf(step);
      const answered = step.answers.get(toolCallId);
      if (isStandIn(toolCallId))
        return !!answered || adapter.standIns.isUndecided(call, await identify(execution, step));
      if (answered) {
        const caller = await identify(execution, step);
        preparedCalls.put(messages, call, { caller, state: await loadPaused(answered, call, caller, turn) });
        // Version 6 refuses an approved call unless it still needs approval.
        return true;
      }
      const slot = turn.order.claim();
      try {
        const caller = await identify(execution, step);
        const state = await prepare(call, caller, execution, step);
        if (!isUndecided(state)) {
          preparedCalls.put(messages, call, { caller, state, slot });
          return false;
        }
        slot.skip();
        await adapter.pause(call, caller, state, { token: tokenOf(messages), position: step.position });
        if (typeof input === "object" && input !== null) pausedInputs.set(input, state.result.id);
        return true;
      } finally {
        slot.suspend();
      }
    },

    async *execute(input, execution) {
      const { toolCallId, messages, abortSignal: signal } = execution;
      const call = frameworkCall({ toolName: name, toolCallId, input });
      const step = stepToRun(toolCallId, messages);
      const turn = adapter.turnOf(step);
      const answered = step.answers.get(toolCallId);
      if (isStandIn(toolCallId)) {
        const isApproved = answered?.answer.approved === true;
        const running = identify(execution, step).then((caller) => adapter.standIns.run(call, isApproved, caller));
        const reply = await running.catch(hideFromModel);
        if (!reply) throw new Error(NEVER_ASKED);
        yield reply;
        return;
      }
      const known = preparedCalls.take(messages, call);
      const slot = known?.slot ?? turn.order.claim(indexOf(toolCallId, step));
      let caller: Caller;
      let state = known?.state;
      if (known && !state) {
        slot.skip();
        throw new Error(NEVER_ASKED);
      }
      try {
        caller = known?.caller ?? (await identify(execution, step));
        // The app's own approval setting takes the place of `needsApproval`, and then the call is prepared here.
        // An unavailable store stops no ungated call, and `prepare` refuses the rest.
        if (answered) state ??= await loadPaused(answered, call, caller, turn).catch(ifUnavailable);
        if (answered && state && "result" in state) {
          state = turn.note(await adapter.decide(state, answered.answer, caller));
        }
        state ??= await prepare(call, caller, execution, step);
      } catch (error) {
        slot.skip();
        hideFromModel(error);
      }

      // Only `prepareStep` sees the model, and most APIs get an answer's media as base64 text unless it is moved.
      // An approved call runs before the first step, so there its token shows that the app uses `prepareStep`.
      const media = preparesSteps() || answered?.query.token !== undefined;
      const running = adapter.stream(state, caller, { signal, turn, slot, media });
      let next = await withMessages(caller, messages, () => running.next()).catch(hideFromModel);
      for (; !next.done; next = await running.next().catch(hideFromModel)) {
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
