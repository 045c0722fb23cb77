// `toolbay/langchain`: a runtime's tools for LangChain and LangGraph.

import type * as Messages from "@langchain/core/messages";
import type * as Tools from "@langchain/core/tools";
import type { AgentMiddleware } from "langchain";
import { isFailure } from "../agent/standing.js";
import { isMarked } from "../agent/trust.js";
import type { Runtime } from "../runtime-types.js";
import { Adapter } from "./adapter.js";
import { fromParsed } from "./arguments.js";
import { clear, type Interrupt } from "./langchain-approval.js";
import { withBrokenCalls, withMedia } from "./langchain-messages.js";
import type { AdapterOptions, Caller, ToolSource } from "./options.js";
import { loadPeer } from "./peer.js";

export type { ApprovalDecision, ApprovalRequest } from "./langchain-approval.js";
export type { Caller } from "./options.js";

type Configurable = Readonly<Record<string, unknown>>;

/**
 * `caller` gets the run's `context` and `configurable`. `sessionId` defaults to the `thread_id`.
 * `trustApprovals` is on by default: turn it off if a client writes the value that a run is resumed with.
 */
export type LangChainOptions<Context = unknown> = AdapterOptions<[context: Context, configurable: Configurable]>;

/** What a tool emitted, on the `custom` stream. */
export interface ToolProgress {
  readonly type: "tool_event";
  readonly id: string;
  readonly tool_call_id: string | undefined;
  readonly name: string;
  readonly kind: string;
  readonly data: unknown;
}

export interface LangChainAdapter {
  /** For `createAgent`, a `ToolNode` or `bindTools`. */
  readonly tools: Tools.StructuredToolInterface[];
  /** For `createAgent`: gets Toolbay's answer to broken JSON and unknown names, and sends media and `strict`. */
  readonly middleware: AgentMiddleware<undefined, undefined, unknown, readonly []>;
  readonly runtime: Runtime;
  /** The active skills' prompts, for the app to add to its own. */
  readonly systemPrompt: string | undefined;
}

/** What a graph adds to a tool's config. */
interface Run {
  readonly context?: unknown;
  readonly configurable?: Configurable | undefined;
  readonly state?: { readonly messages?: readonly Messages.BaseMessage[] } | null | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly toolCall?: { readonly id?: string | undefined } | undefined;
  readonly interrupt?: Interrupt | undefined;
  readonly writer?: ((progress: ToolProgress) => void) | null | undefined;
}

const PACKAGES = "langchain @langchain/core @langchain/langgraph";

/** Turns a runtime, or a list of tools, into LangChain tools. */
export function toLangChain<Context = unknown>(
  source: ToolSource,
  options: LangChainOptions<Context> = {},
): LangChainAdapter {
  const { DynamicStructuredTool } = loadPeer<typeof Tools>("langchain", "@langchain/core/tools", PACKAGES);
  const messages = loadPeer<typeof Messages>("langchain", "@langchain/core/messages", PACKAGES);
  const adapter = new Adapter({ name: "langchain", trustApprovals: true }, source, options);
  const isOurs = (name: string): boolean => adapter.offers(name);

  async function callerOf({ context, configurable = {} }: Run): Promise<Caller> {
    const sessionId = String(configurable.thread_id ?? "") || undefined;
    return { sessionId, ...(await adapter.options.callerFrom(context as Context, configurable)) };
  }

  async function answer(name: string, input: unknown, run: Run): Promise<Messages.ToolMessage | string> {
    const { interrupt, signal } = run;
    const callId = run.toolCall?.id;
    const call = { name, arguments: fromParsed(input), callId };
    const caller = await adapter.withTrust(await callerOf(run), () => hasMark(run));
    // Only a checkpointed graph can pause. Elsewhere the model is told that the call waits.
    const standing =
      callId && interrupt && run.configurable?.__pregel_checkpointer
        ? await clear(adapter, { ...call, callId }, caller, interrupt, signal)
        : await adapter.admit(call, caller, signal);

    const running = adapter.stream(standing, caller, { signal, turn: turnOf(run) });
    let next = await running.next();
    for (; !next.done; next = await running.next()) {
      const { seq: _, ...progress } = next.value;
      if (!signal?.aborted) run.writer?.({ ...progress, tool_call_id: callId });
    }
    const { content, ...artifact } = next.value;
    if (callId === undefined) return content;
    const status = isFailure(artifact.status) ? "error" : "success";
    return new messages.ToolMessage({ name, tool_call_id: callId, content, status, artifact });
  }

  // A tool validates against the schema that it publishes, so the work is done by a twin that accepts anything.
  const tools = adapter.tools.map(({ name, description, parameters }) => {
    const func = (input: unknown, _manager: unknown, run: unknown) => answer(name, input, run as Run);
    const twin = new DynamicStructuredTool({ name, description, schema: {}, func });
    const tool = new DynamicStructuredTool({ name, description, schema: parameters, func });
    return Object.assign(tool, { call: twin.call.bind(twin) });
  });

  // A LangChain tool can't say that it is strict, but a definition in OpenAI's form can.
  const definitions = new Map<unknown, Record<string, unknown>>(
    adapter.options.strict ? adapter.tools.map((tool, at) => [tools[at], { type: "function", function: tool }]) : [],
  );

  /** Edits LangChain's answers in place, so that the history has what the model was told. */
  async function answerUnknownNames(history: readonly Messages.BaseMessage[], run: Run): Promise<void> {
    for (const message of history.slice(history.findLastIndex(messages.AIMessage.isInstance) + 1)) {
      if (!messages.ToolMessage.isInstance(message) || !isUnknownTool(message)) continue;
      const content = await adapter.unknown(message.name ?? "", message.tool_call_id, await callerOf(run));
      if (content) message.content = content;
    }
  }

  // It must have no `wrapToolCall`. With one, LangChain ends the run when any of the app's other tools throws.
  const middleware: LangChainAdapter["middleware"] = {
    name: "Toolbay",
    async wrapModelCall(request, handler) {
      await answerUnknownNames(request.messages, request.runtime);
      const response = await handler({
        ...request,
        tools: request.tools.map((tool) => definitions.get(tool) ?? tool),
        messages: withMedia(messages, request.messages, isOurs),
      });
      return messages.AIMessage.isInstance(response) ? withBrokenCalls(messages, response, isOurs) : response;
    },
  };
  return { tools, middleware, runtime: adapter.runtime, systemPrompt: adapter.systemPrompt };
}

/** The model's message that made the call. */
function turnOf({ state }: Run): object | undefined {
  return Array.isArray(state?.messages) ? state.messages.findLast((message) => message?.type === "ai") : undefined;
}

function hasMark({ state }: Run): boolean {
  return Array.isArray(state?.messages) && state.messages.some((message) => isMarked(String(message?.text)));
}

function isUnknownTool({ status, text, name }: Messages.ToolMessage): boolean {
  return status === "error" && text.startsWith(`Error: ${name} is not a valid tool`);
}
