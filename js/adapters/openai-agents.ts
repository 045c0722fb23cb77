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
import { parseObject } from "../agent/json.js";
import { misuse } from "../define/errors.js";
import { hasMethods } from "../define/option-rules.js";
import type { Runtime, ToolCall } from "../runtime-types.js";
import { Adapter, isUndecided, newRun, type Standing } from "./adapter.js";
import { enclose, fromParsed, fromText } from "./arguments.js";
import { Handover } from "./handover.js";
import type { AdapterOptions, Caller, ToolSource } from "./options.js";
import { expectPeer } from "./peer.js";
import { dataUrl, fileName, isImage, type Reply } from "./reply.js";

export type { Caller } from "./options.js";

/** `caller` gets the run's `context`. `trustApprovals` is on by default: turn it off if a client holds the run's state. */
export type OpenAIAgentsOptions<Context = unknown> = AdapterOptions<[context: Context]>;

export interface OpenAIAgentsAdapter<Context = unknown> {
  readonly tools: FunctionTool<Context>[];
  /** For `run` or a `Runner`: gets Toolbay's answer to unknown names, which would otherwise end the run. */
  readonly runOptions: {
    readonly toolNotFoundBehavior: "return_error_to_model";
    readonly toolErrorFormatter: ToolErrorFormatter;
  };
  /** The same model, whose blank or broken JSON reaches Toolbay. The SDK would raise an interruption for it. */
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
        if (kind !== "tool_not_found") return undefined;
        return adapter.unknown(toolName, callId, await callerFrom(runContext.context as Context));
      },
    },
    wrapModel: (model) => enclosingBrokenJson(model, (name) => adapter.offers(name)),
    runtime: adapter.runtime,
    systemPrompt: adapter.systemPrompt,
    async pausedCall(interruption, context) {
      const item = interruption?.rawItem;
      if (!item) throw misuse("pausedCall takes one of a run's interruptions.");
      if (item.type !== "function_call") return undefined;
      const call = { name: item.name, arguments: fromText(item.arguments), callId: item.callId };
      return adapter.pausedCall(call, await callerFrom(context as Context));
    },
  };
}

const runIds = new WeakMap<object, string>();

function toolOf<Context>(
  adapter: Adapter<[Context]>,
  { name, description, parameters, strict = false }: Adapter<[Context]>["tools"][number],
): FunctionTool<Context> {
  const { callerFrom } = adapter.options;
  const asked = new Handover<{ caller: Caller; standing: Standing }>();
  const recordedRejections = new WeakMap<object, Set<string>>();

  /** The calls of one of the SDK's runs share their trust, whether or not the app links them. */
  async function callerOf(run: RunContext<unknown>): Promise<Caller> {
    const runId = runIds.get(run) ?? newRun();
    runIds.set(run, runId);
    return { runId, ...(await callerFrom(run.context as Context)) };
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
      const recorded = recordedRejections.get(run) ?? new Set();
      recordedRejections.set(run, recorded);
      for (const callId of rejectedCalls(run, name).filter((callId) => !recorded.has(callId))) {
        await adapter.deny(name, callId, run.getRejectionMessage(name, callId), await callerFrom(run.context));
        recorded.add(callId);
      }
      return true;
    },

    async needsApproval(run, input, callId) {
      const call = { name, arguments: fromParsed(input), callId };
      const caller = await callerOf(run);
      const paused = await adapter.recallIfAble(call, caller);
      const standing = paused ?? (await adapter.admit(call, caller));
      if (!isUndecided(standing)) asked.leave(run, call, { caller, standing });
      else if (!paused) await adapter.pause(call, caller, standing.result);
      return isUndecided(standing);
    },

    async invoke(run, text, { toolCall, signal } = {}) {
      const callId = toolCall?.callId;
      const call = { name, arguments: fromText(text), callId };
      const known = asked.collect(run, call);
      const caller = known?.caller ?? (await callerOf(run));
      let standing = known?.standing;
      if (!standing && callId !== undefined && run.isToolApproved({ toolName: name, callId }) === true) {
        const paused = await adapter.recallIfAble(call, caller);
        standing = paused && (await adapter.decide(paused.result, { approved: true }, caller));
      }
      standing ??= await adapter.admit(call, caller, signal);
      return outputOf(await adapter.run(standing, caller, { signal, turn: run }));
    },
  };
}

function rejectedCalls(run: RunContext<unknown>, toolName: string): string[] {
  return Object.values(run.toJSON().approvals)
    .flatMap(({ rejected }) => (Array.isArray(rejected) ? rejected : []))
    .filter((callId) => run.isToolApproved({ toolName, callId }) === false);
}

function outputOf({
  id,
  content,
  media,
}: Reply): string | (ToolOutputText | ToolOutputImage | ToolOutputFileContent)[] {
  if (!media) return content;
  const parts = media.map((part, index): ToolOutputImage | ToolOutputFileContent =>
    isImage(part)
      ? { type: "image", image: dataUrl(part) }
      : { type: "file", file: { ...part, filename: fileName(id, index) } },
  );
  return [{ type: "text", text: content }, ...parts];
}

function enclosingBrokenJson<Wrapped extends Model>(model: Wrapped, isOurs: (name: string) => boolean): Wrapped {
  if (!hasMethods(model, "getResponse")) throw misuse("wrapModel takes a Model of the SDK, and not a model's name.");
  function mend<Response extends { output: { type?: string | undefined }[] }>(response: Response): Response {
    const output = response.output.map((item) => {
      const { name, arguments: text } = item as { name: string; arguments: string };
      const isBroken = item.type === "function_call" && isOurs(name) && !parseObject(text);
      return isBroken ? { ...item, arguments: JSON.stringify(enclose(text)) } : item;
    });
    return { ...response, output };
  }
  const mending: Pick<Model, "getResponse" | "getStreamedResponse"> = {
    getResponse: async (request) => mend(await model.getResponse(request)),
    async *getStreamedResponse(request) {
      for await (const event of model.getStreamedResponse(request)) {
        yield event.type === "response_done" ? { ...event, response: mend(event.response) } : event;
      }
    },
  };
  return new Proxy(model, {
    get(target, key) {
      const member: unknown = Reflect.get(Object.hasOwn(mending, key) ? mending : target, key);
      // A method that reads a private field must be called on the model itself.
      return typeof member === "function" && key !== "constructor" ? member.bind(target) : member;
    },
  });
}
