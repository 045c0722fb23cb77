// `toolbay/langchain`: a runtime's tools for LangChain and LangGraph.

import type * as Messages from "@langchain/core/messages";
import type * as Tools from "@langchain/core/tools";
import type { AgentMiddleware } from "langchain";
import { internalsOf } from "../../runtime/internals.js";
import type { ModelProvider } from "../../runtime/provider-types.js";
import { isFailure } from "../../runtime/status.js";
import type { Runtime } from "../../runtime/types.js";
import { ifUnavailable } from "../../shared/errors.js";
import { Adapter, type TurnContext } from "../adapter.js";
import { fromParsed } from "../arguments.js";
import { hideFromModel } from "../hide-errors.js";
import type { AdapterOptions, Caller, ToolSource } from "../options.js";
import { loadPeer } from "../peer.js";
import type { Reply } from "../reply.js";
import type { CallState } from "../turn.js";
import {
  type Configurable,
  holdsOutsideData,
  indexOf,
  messageOf,
  pausableGraphOf,
  type Run,
  sharedNodeOf,
  turnTokenOf,
} from "./graph.js";
import { brokenTextOf, withBrokenCalls, withinMediaLimits, withLateResults, withMedia } from "./messages.js";
import { noteSchemas, providerOf, schemasOf } from "./model.js";
import { NodeReplies } from "./replay.js";
import { runInGraph } from "./script.js";

export type { Caller } from "../options.js";
export type { ApprovalDecision, ApprovalRequest } from "./approval.js";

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
  /**
   * For `createAgent`, a `ToolNode` or `bindTools`. A `ToolMessage` has `status: "error"` for a failure, and
   * `{ id, status, media? }` as its `artifact`. A node starts again when it is resumed, so the answers to its other
   * calls are stored at the pause, and those aren't made again.
   */
  readonly tools: Tools.StructuredToolInterface[];
  /** For `createAgent`: gets Toolbay's answer to broken JSON and unknown names, and sends late results, media and schemas. */
  readonly middleware: AgentMiddleware<undefined, undefined, unknown, readonly []>;
  readonly runtime: Runtime;
  /** The active skills' prompts, for the app to add to its own. */
  readonly systemPrompt: string | undefined;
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

  async function callerOf({ context, configurable = {} }: Run): Promise<Caller> {
    const sessionId = String(configurable.thread_id ?? "") || undefined;
    return { sessionId, ...(await adapter.options.callerFrom(context as Context, configurable)) };
  }

  const nodes = new WeakMap<object, NodeReplies>();
  function nodeOf(run: Run): NodeReplies | undefined {
    const key = sharedNodeOf(run);
    if (key && !nodes.has(key)) nodes.set(key, new NodeReplies(internalsOf(adapter.runtime).documents));
    return key && nodes.get(key);
  }

  async function replyTo(
    name: string,
    input: unknown,
    run: Run,
    context: TurnContext,
    node?: NodeReplies,
  ): Promise<Reply> {
    const { signal, turn } = context;
    const callId = run.toolCall?.id;
    const message = messageOf(run);
    // Without the middleware, LangChain has closed the JSON of a stream that was cut off.
    const written = (message && callId && brokenTextOf(message, callId)) || fromParsed(input);
    const call = { name, arguments: written, callId, turn: turnTokenOf(run), provider: schemasOf(message) };
    const caller = await adapter.withTrust(await callerOf(run), (runtime) => holdsOutsideData(run, runtime));
    const given = await node?.load(call, caller).catch(ifUnavailable);
    if (given) return given;
    // Only a checkpointed graph can pause. Elsewhere the model is told that the call waits.
    const graph = pausableGraphOf(run);
    async function toReply(state: CallState): Promise<Reply> {
      const running = adapter.stream(state, caller, context);
      let next = await running.next();
      for (; !next.done; next = await running.next()) {
        const { seq: _, ...progress } = next.value;
        if (!signal?.aborted) run.writer?.({ ...progress, tool_call_id: callId });
      }
      return next.value;
    }

    const reply =
      callId && graph
        ? await runInGraph(adapter, { ...call, callId, turn: call.turn ?? "" }, caller, graph, context, toReply)
        : await toReply(await adapter.prepare(call, caller, turn, signal));
    if (reply.status !== "pending") node?.note(call, caller, reply);
    return reply;
  }

  async function answer(name: string, input: unknown, run: Run): Promise<Messages.ToolMessage | string> {
    const callId = run.toolCall?.id;
    const turn = adapter.turnOf(messageOf(run));
    const slot = turn.order.claim(indexOf(run, adapter.offers));
    const node = nodeOf(run);
    const replying = replyTo(name, input, run, { signal: run.signal, turn, slot }, node).finally(slot.skip);
    const { content, ...artifact } = await (node?.track(replying) ?? replying).catch(hideFromModel);
    if (callId === undefined) return content;
    const status = isFailure(artifact.status) ? "error" : "success";
    return new messages.ToolMessage({ name, tool_call_id: callId, content, status, artifact });
  }

  // A tool validates against the schema that it publishes, so the work is done by a second tool that accepts anything.
  const tools = adapter.tools.map(({ name, description, parameters }) => {
    const func = (input: unknown, _manager: unknown, run: unknown) => answer(name, input, run as Run);
    const permissive = new DynamicStructuredTool({ name, description, schema: {}, func });
    const tool = new DynamicStructuredTool({ name, description, schema: parameters, func });
    return Object.assign(tool, { call: permissive.call.bind(permissive) });
  });

  const listings = new Map<unknown, (typeof adapter.tools)[number]>(adapter.tools.map((tool, at) => [tools[at], tool]));

  /** A LangChain tool has one schema and can't say that it is strict, but a definition in OpenAI's form can take its place. */
  function definitionOf(tool: unknown, provider: ModelProvider | undefined): Record<string, unknown> | undefined {
    const usual = listings.get(tool);
    if (!usual) return undefined;
    const own = adapter.toolsThatDiffer(provider).get(usual.name);
    if (adapter.options.strict) return { type: "function", function: own ?? usual };
    return own && { type: "function", function: { ...own, strict: undefined } };
  }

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
      const history = await withLateResults(messages, request.messages, (texts) =>
        adapter.late(texts, () => callerOf(request.runtime), { signal: request.runtime.signal }),
      );
      const provider = providerOf(request.model);
      const response = await handler({
        ...request,
        tools: request.tools.map((tool) => definitionOf(tool, provider) ?? tool),
        messages: withinMediaLimits(messages, withMedia(messages, history, adapter.offers), request.messages, provider),
      });
      if (!messages.AIMessage.isInstance(response)) return response;
      const wasSent = (name: string): boolean =>
        request.tools.some((tool) => (tool as { name?: unknown }).name === name);
      const amended = withBrokenCalls(messages, response, adapter.offers, (name) => adapter.repairName(name, wasSent));
      const differing = adapter.toolsThatDiffer(provider);
      if (provider && amended.tool_calls?.some(({ name }) => differing.has(name))) noteSchemas(amended, provider);
      return amended;
    },
  };
  return { tools, middleware, runtime: adapter.runtime, systemPrompt: adapter.systemPrompt };
}

function isUnknownTool({ status, text, name }: Messages.ToolMessage): boolean {
  return status === "error" && text.startsWith(`Error: ${name} is not a valid tool`);
}
