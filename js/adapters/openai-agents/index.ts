// `toolbay/openai-agents`: a runtime's tools for the OpenAI Agents SDK.

import type {
  FunctionTool,
  Model,
  RunContext,
  RunToolApprovalItem,
  ToolErrorFormatter,
  ToolOutputFileContent,
  ToolOutputImage,
  ToolOutputText,
} from "@openai/agents";
import { inheritFromUser } from "../../agent/trust.js";
import { misuse } from "../../define/errors.js";
import type { FrameworkCall } from "../../runtime/internals.js";
import type { Runtime, ToolCall } from "../../runtime/types.js";
import { ifUnavailable } from "../../shared/errors.js";
import { Adapter, isUndecided, NEVER_ASKED } from "../adapter.js";
import { fromParsed, fromText } from "../arguments.js";
import { mayRepeat } from "../call-ids.js";
import type { Slot } from "../call-order.js";
import type { PauseQuery } from "../find-pause.js";
import type { AdapterOptions, Caller, ToolSource } from "../options.js";
import { expectPeer } from "../peer.js";
import { PreparedCalls } from "../prepared-calls.js";
import { dataUrl, fileName, isImage, type Reply } from "../reply.js";
import { isStandIn } from "../stand-ins.js";
import type { CallState } from "../turn.js";
import { asWritten, wrapModel } from "./model.js";
import { memoryOf, noteRun } from "./run.js";
import { isStandInApproved } from "./stand-ins.js";

export type { Caller } from "../options.js";

/** `caller` gets the run's `context`. `trustApprovals` is on by default: turn it off if a client holds the run's state. */
export type OpenAIAgentsOptions<Context = unknown> = AdapterOptions<[context: Context]>;

export interface OpenAIAgentsAdapter<Context = unknown> {
  readonly tools: FunctionTool<Context>[];
  /** For `run` or a `Runner`: answers unknown names, which would otherwise end the run. */
  readonly runOptions: {
    readonly toolNotFoundBehavior: "return_error_to_model";
    readonly toolErrorFormatter: ToolErrorFormatter;
  };
  /**
   * The same model, which gets late results, whose call ids don't repeat, and whose broken JSON reaches Toolbay. An id
   * that may repeat, such as `call_0`, gets a suffix that the model never sees. Late results are added last, so a
   * `callModelInputFilter` doesn't see them: to see the whole request, wrap a model of your own that passes it on.
   * If a script waits, it makes the parked calls in the place of the model, so that the run pauses for them.
   */
  wrapModel<Wrapped extends Model>(model: Wrapped): Wrapped;
  readonly runtime: Runtime;
  /** The active skills' prompts, for the app to add to its own. */
  readonly systemPrompt: string | undefined;
  /** Toolbay's side of an interruption, if it has one. It needs the context if `caller` does. */
  pausedCall(interruption: RunToolApprovalItem, context?: Context): Promise<ToolCall | undefined>;
}

/** Turns a runtime, or a list of tools, into OpenAI Agents tools. */
export function toOpenAIAgents<Context = unknown>(
  source: ToolSource,
  options: OpenAIAgentsOptions<Context> = {},
): OpenAIAgentsAdapter<Context> {
  expectPeer("openai-agents", "@openai/agents");
  const adapter = new Adapter({ name: "openai-agents", trustApprovals: true }, source, options);
  const { callerFrom } = adapter.options;
  return {
    tools: adapter.tools.map((listing) => toolOf(adapter, listing)),
    runOptions: {
      toolNotFoundBehavior: "return_error_to_model",
      async toolErrorFormatter({ kind, toolName, callId, runContext }) {
        // For `alwaysReject` with no message, this is the only place that names the call.
        if (kind === "approval_rejected" && adapter.offers(toolName))
          await reject(adapter, runContext, toolName, callId);
        if (kind !== "tool_not_found") return undefined;
        return adapter.unknown(toolName, callId, await callerFrom(runContext.context as Context));
      },
    },
    wrapModel: (model) => wrapModel(model, adapter),
    runtime: adapter.runtime,
    systemPrompt: adapter.systemPrompt,
    async pausedCall(interruption, context) {
      const item = interruption?.rawItem;
      if (!item) throw misuse("pausedCall takes one of a run's interruptions.");
      if (item.type !== "function_call") return undefined;
      const call = { name: item.name, arguments: fromText(item.arguments), callId: item.callId };
      return adapter.pausedCall(call, await callerFrom(context as Context), {});
    },
  };
}

/** A call between `needsApproval` and `invoke`. With no state, it is one of several that can't be told apart. */
interface Prepared {
  readonly caller: Caller;
  readonly slot: Slot;
  readonly state: CallState | undefined;
  /** For a resumed call. */
  readonly query?: PauseQuery | undefined;
}

function toolOf<Context>(
  adapter: Adapter<[Context]>,
  { name, description, parameters, strict = false }: Adapter<[Context]>["tools"][number],
): FunctionTool<Context> {
  const preparedCalls = new PreparedCalls<Prepared>();

  /** The calls of one of the SDK's runs share their trust, whether or not the app links them. */
  async function callerOf(run: RunContext<unknown>): Promise<Caller> {
    const given = await adapter.options.callerFrom(run.context as Context);
    const caller = { runId: memoryOf(run).runId, ...given };
    if ((given.sessionId ?? given.runId) === undefined) await inheritFromUser(adapter.runtime, caller);
    return adapter.withTrust(caller, () => memoryOf(run).heldOutsideData);
  }

  /** Finds a resumed call's pause, or prepares a new call. */
  async function prepare(
    run: RunContext<unknown>,
    call: FrameworkCall,
    isApproved: boolean,
    signal?: AbortSignal,
  ): Promise<Prepared> {
    const [memory, turn] = [memoryOf(run), adapter.turnOf(run)];
    const { position } = memory;
    const id = memory.paused.get(`${position}.${call.callId}`);
    const mayBeResumed = id !== undefined || !memory.hasAskedModel;
    const query = { position, id, binds: isApproved, decides: isApproved && adapter.isTrusted({ approved: true }) };
    const { caller, pause, slot } = await memory.inOrder(async () => {
      const caller = await callerOf(run);
      // An unavailable store stops no ungated call, and `prepare` refuses the rest.
      const finding = mayBeResumed ? adapter.findPause(call, caller, query) : undefined;
      const pause = await finding?.catch(ifUnavailable);
      return { caller, pause, slot: turn.order.claim(pause?.index) };
    });
    try {
      const paused = await adapter.loadPaused(pause, caller, turn);
      if (paused) {
        const state = isApproved ? await adapter.decide(paused, { approved: true }, caller) : paused;
        return { caller, slot, state, query: { ...query, id: paused.result.id } };
      }
      if (mayBeResumed && memory.hasUsage && (await isAmbiguous(call, caller, position))) {
        return { caller, slot, state: undefined };
      }
      const written = { ...call, callId: call.callId && asWritten(call.callId), turn: turn.id };
      return { caller, slot, state: await adapter.prepare(written, caller, turn, signal) };
    } catch (error) {
      slot.skip();
      throw error;
    }
  }

  async function isAmbiguous(call: FrameworkCall, caller: Caller, position: string): Promise<boolean> {
    const open = await adapter.pausesOf(call, caller).open().catch(ifUnavailable);
    return open?.some((pause) => pause.position === position) ?? false;
  }

  return {
    type: "function",
    name,
    description,
    parameters: parameters as FunctionTool["parameters"],
    strict,

    // It is the only thing that the SDK asks of a tool whose call was rejected, so that is where a no is recorded.
    async isEnabled(run) {
      // The SDK asks before each request to the model.
      adapter.endTurn(run);
      noteRun(run);
      for (const callId of rejectedCalls(run, name)) await reject(adapter, run, name, callId);
      return true;
    },

    async needsApproval(run, input, callId) {
      const call = { name, arguments: fromParsed(input), callId };
      if (isStandIn(callId)) return adapter.standIns.isUndecided(call, await callerOf(run));
      const prepared = await prepare(run, call, false);
      const { caller, slot, state, query } = prepared;
      if (!state || !isUndecided(state)) {
        preparedCalls.put(run, call, prepared);
        slot.suspend();
        return false;
      }
      slot.skip();
      const { position, paused } = memoryOf(run);
      if (!query) await adapter.pause(call, caller, state, { position, index: slot.index });
      paused.set(`${position}.${callId}`, state.result.id);
      return true;
    },

    async invoke(run, text, { toolCall, signal } = {}) {
      const callId = toolCall?.callId;
      const call = { name, arguments: fromText(text), callId };
      if (isStandIn(callId)) {
        const reply = await adapter.standIns.run(call, isStandInApproved(run, name, callId), await callerOf(run));
        return reply?.content ?? NEVER_ASKED;
      }
      const isApproved = callId !== undefined && run.isToolApproved({ toolName: name, callId }) === true;
      const turn = adapter.turnOf(run);
      const { caller, slot, state, query } =
        preparedCalls.take(run, call) ?? (await prepare(run, call, isApproved, signal));
      try {
        if (!state) return NEVER_ASKED;
        if (query && !query.binds) await adapter.findPause(call, caller, { ...query, binds: true });
        return outputOf(await adapter.run(state, caller, { signal, turn, slot }));
      } finally {
        slot.skip();
      }
    },
  };
}

/** Records a no that was given on the run's state. The state keeps it for ever, so it counts only for the latest turn. */
async function reject<Context>(
  adapter: Adapter<[Context]>,
  run: RunContext<unknown>,
  name: string,
  callId: string,
): Promise<void> {
  const { rejected, position, paused } = memoryOf(run);
  const key = JSON.stringify([name, callId]);
  if (rejected.has(key)) return;
  const caller = await adapter.options.callerFrom(run.context as Context);
  const query = { position, id: paused.get(`${position}.${callId}`), isExact: mayRepeat(callId, name) };
  await adapter.deny({ name, callId }, run.getRejectionMessage(name, callId), caller, query);
  rejected.add(key);
}

function rejectedCalls(run: RunContext<unknown>, toolName: string): string[] {
  return Object.values(run.toJSON().approvals)
    .flatMap(({ rejected, messages }) => (Array.isArray(rejected) ? rejected : Object.keys(messages ?? {})))
    .filter((callId) => run.isToolApproved({ toolName, callId }) === false);
}

function outputOf(reply: Reply): string | (ToolOutputText | ToolOutputImage | ToolOutputFileContent)[] {
  const { id, content, media } = reply;
  if (!media) return content;
  const parts = media.map((part, index): ToolOutputImage | ToolOutputFileContent =>
    isImage(part)
      ? { type: "image", image: dataUrl(part) }
      : { type: "file", file: { ...part, filename: fileName(id, index) } },
  );
  return [{ type: "text", text: content }, ...parts];
}
