// A runtime as an MCP server. The SDK speaks the protocol, and every decision about a call is the runtime's.

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  type CallToolResult,
  type InputRequiredResult,
  type ListToolsResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from "@modelcontextprotocol/server";
import { messageOf, misuse } from "../define/errors.js";
import { accessOf } from "../runtime/access.js";
import { CALL_TOOL } from "../runtime/built-in-names.js";
import {
  type CallQueue,
  type FrameworkCall,
  type FrameworkTools,
  internalsOf,
  type Place,
  type RuntimeInternals,
} from "../runtime/internals.js";
import { checkCallOptions } from "../runtime/options.js";
import type { Provider } from "../runtime/provider.js";
import { awaitedCalls, isWaitingScript } from "../runtime/scripts.js";
import { awaitsDecision, ifAlreadyDecided } from "../runtime/status.js";
import type { CallOptions, CallResult, Runtime } from "../runtime/types.js";
import { sha256 } from "../shared/hash.js";
import { ownVersion } from "../shared/own-package.js";
import { safeOnError } from "../shared/warn.js";
import { type Answer, askNow, type Question, questionFor, SignedQuestions } from "./elicitation.js";
import { type Exchange, exchangeOf } from "./exchange.js";
import type { McpIdentity, McpServerOptions } from "./options.js";
import { FirstEvents, forwardEvents } from "./progress.js";
import { samplerFor } from "./sampling.js";
import { SessionQueues } from "./session-queues.js";
import { wordResult } from "./wording.js";

/** A runtime, and its tools under MCP's names. */
interface ServedTools {
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  readonly provider: Provider<"mcp">;
  readonly frameworkTools: FrameworkTools;
}

type Reply = CallToolResult | InputRequiredResult;

export interface Peer {
  /** The session of one connection. Without it, clients can be told apart only by the names that they give. */
  readonly session?: string;
  /** What the app says of this request's caller. */
  readonly identity?: (exchange: Exchange) => McpIdentity | undefined;
}

export const newSession = (): string => `mcp_${randomUUID()}`;

export class Service {
  readonly #options: McpServerOptions;
  readonly #info: { name: string; version: string };
  readonly #questions: SignedQuestions;
  readonly #queues: SessionQueues;
  readonly #firstEvents: FirstEvents;
  readonly #report: (error: Error) => void;
  readonly #sessionPrefix = newSession();
  readonly #answering = new Set<Promise<unknown>>();
  readonly #unwatch: () => void;
  #served: ServedTools;
  #isStale = false;
  #announcing: NodeJS.Immediate | undefined;

  /** `announce` tells the clients that the list of tools has changed. */
  constructor(runtime: unknown, options: McpServerOptions, announce: () => Promise<unknown>) {
    const internals = internalsOf(runtime);
    if (!internals) throw misuse("Pass a runtime to serve, as in createRuntime({ tools }).");
    checkCallOptions(options);
    this.#options = options;
    this.#info = { name: options.name ?? "toolbay", version: options.version ?? ownVersion() };
    this.#queues = new SessionQueues(internals);
    this.#report = safeOnError(options.onError);
    this.#questions = new SignedQuestions(options.secret);
    this.#served = servedToolsOf(options.skills ? internals.view({ skills: options.skills }) : (runtime as Runtime));
    this.#firstEvents = new FirstEvents(runtime as Runtime);
    let announced = this.#served.provider.tools;
    // With `search` on, few changes reach the list.
    const announceIfChanged = async (): Promise<unknown> => {
      if (!internals.settings.search) return announce();
      const before = announced;
      announced = this.#tools.provider.tools;
      return isDeepStrictEqual(before, announced) ? undefined : announce();
    };
    this.#unwatch = internals.tools.watch(() => {
      this.#isStale = true;
      clearImmediate(this.#announcing);
      // A client that has gone, or has yet to come, needs no notice.
      this.#announcing = setImmediate(() => announceIfChanged().catch(() => {}));
    });
  }

  get #tools(): ServedTools {
    if (this.#isStale) this.#served = servedToolsOf(this.#served.runtime);
    this.#isStale = false;
    return this.#served;
  }

  /** The SDK's server for one connection, or for one stateless request. */
  server(peer: Peer): Server {
    const instructions = this.#options.instructions ?? this.#tools.internals.guidance.systemPrompt;
    const capabilities = { tools: { listChanged: true }, logging: {} };
    const server = new Server(this.#info, { capabilities, ...(instructions && { instructions }) });
    server.onerror = this.#report;
    server.setRequestHandler("tools/list", () => ({ tools: this.#tools.provider.tools }) as ListToolsResult);
    // Wrapped in an object, the arguments pass the SDK's check untouched, even if they are `null` or JSON text that needs repair.
    server.use("tools/call", (request, context, next) =>
      next({ ...request, params: { ...request.params, arguments: { given: request.params?.arguments } } }, context),
    );
    server.setRequestHandler("tools/call", ({ params }, context) => {
      const exchange = exchangeOf(server, context);
      const call = { name: params.name, arguments: params.arguments?.given };
      const options = this.#callOptions(peer, exchange);
      const answer = this.#queues
        .use(options, (queue) => {
          const place = queue.take();
          return this.#answer(call, options, exchange, queue, place).finally(place.release);
        })
        .catch((error: unknown) => this.#hideCause(error));
      this.#answering.add(answer);
      return answer.finally(() => this.#answering.delete(answer));
    });
    return server;
  }

  /** Resolves once the calls that are under way have ended. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#answering);
  }

  async close(): Promise<void> {
    this.#unwatch();
    await this.idle();
    this.#firstEvents.close();
  }

  /** The cause of a failure goes to `onError` and not to the client, as it may name paths or hold secrets. */
  #hideCause(error: unknown): never {
    if (error instanceof ProtocolError) throw error;
    this.#report(error instanceof Error ? error : new Error(messageOf(error)));
    throw new ProtocolError(ProtocolErrorCode.InternalError, "The server failed, and can't say how the call stands.");
  }

  #callOptions(peer: Peer, exchange: Exchange): CallOptions {
    const [own, all] = [peer.identity?.(exchange), this.#options];
    const userId = own?.userId ?? all.userId;
    return {
      tenantId: own?.tenantId ?? all.tenantId,
      userId,
      sessionId: own?.sessionId ?? all.sessionId ?? peer.session ?? this.#statelessSession(exchange, own?.userId),
      locals: own?.locals ?? all.locals,
      signal: exchange.context.mcpReq.signal,
    };
  }

  /** Many people use a client of the same name. Where the app doesn't say who this is, their credential does. */
  #statelessSession({ clientName, context }: Exchange, userId: string | undefined): string {
    const credential = userId === undefined ? context.http?.req?.headers.get("authorization") : undefined;
    return `${this.#sessionPrefix}_${sha256(JSON.stringify([clientName, userId, credential])).slice(0, 32)}`;
  }

  /**
   * MCP has no call id, so the core takes a repeat for a retry: it joins the call until the model has had its result.
   * `place` was taken as the request came.
   */
  async #answer(
    call: FrameworkCall,
    options: CallOptions,
    exchange: Exchange,
    queue: CallQueue,
    place: Place,
  ): Promise<Reply> {
    const { runtime, internals, provider, frameworkTools } = this.#toolsFor(exchange);
    const [{ signal, locals }, access] = [options, accessOf(options)];
    let repeatNotice: string | undefined;
    const word = (result: CallResult): CallToolResult => {
      // Wording a result marks it as delivered.
      const hasLeft = signal?.aborted || exchange.context.http?.req?.signal.aborted;
      return hasLeft
        ? { content: [], isError: true }
        : wordResult(provider, result, repeatNotice, this.#options.howToDecide);
    };
    /** MCP has no late results, so a tool that goes on in the background is waited for. */
    const toEnd = async (id: string, start: () => Promise<CallResult>, isNew: boolean): Promise<CallResult> => {
      let forwarded: Promise<void> | undefined;
      const forward = (): void => {
        forwarded = forwardEvents(runtime.events(id, access), exchange);
      };
      if (isNew) this.#firstEvents.watch(id, () => queueMicrotask(forward));
      try {
        const started = start();
        // It may be running in another process.
        if (!isNew) forward();
        const first = await started;
        const result = first.status === "running" ? await runtime.wait(first.id, access) : first;
        if (forwarded && result.status !== "pending" && !isWaitingScript(result)) await forwarded;
        return result;
      } finally {
        if (isNew) this.#firstEvents.unwatch(id);
      }
    };
    const resume = (id: string, place: Place | undefined): Promise<CallResult> =>
      toEnd(id, () => internals.calls.resume(id, { ...access, signal, locals, place }), false);
    /** Runs a call that is approved, continues a script, and asks about whatever then waits. */
    const finish = async (result: CallResult, place: Place | undefined): Promise<Reply> => {
      const isDue = result.status === "running" || (result.status === "pending" && result.decision);
      if (!isDue && !isWaitingScript(result)) return word(result);
      const resumed = await resume(result.id, place);
      return isWaitingScript(resumed) ? ask(resumed) : word(resumed);
    };
    const ask = async (result: CallResult): Promise<Reply> => {
      place.release();
      const undecided = [result, ...(await awaitedCalls(runtime, result, access))].find(awaitsDecision);
      const question = undecided && (await this.#question(undecided.id, options, exchange));
      if (!undecided || !question) return word(result);
      if (exchange.era === "stateless") return this.#questions.ask(question, undecided.id, call, options);
      return finishAfter(undecided.id, await askNow(question, exchange));
    };
    const finishAfter = async (id: string, answer: Answer): Promise<Reply> => {
      const decided = await this.#decide(id, answer, options);
      const current = decided ?? (await runtime.get(id, access));
      const { parentId } = current;
      if (awaitsDecision(current)) return word(parentId ? await runtime.get(parentId, access) : current);
      const next = decided && queue.take();
      try {
        if (!parentId) return await finish(current, next);
        // The place is the call's, since a queue takes a second resume of the script for a repeat.
        await resume(id, next);
        return await finish(await runtime.get(parentId, access), undefined);
      } finally {
        next?.release();
      }
    };

    const reply = this.#options.elicit ? await this.#questions.answered(exchange, call, options) : undefined;
    if (reply) {
      place.release();
      return finishAfter(reply.id, reply.answer);
    }
    const outcome = await frameworkTools.prepare(call, options);
    if ("prepared" in outcome) {
      const { prepared } = outcome;
      const result = await toEnd(
        prepared.id,
        () => frameworkTools.runPrepared(prepared, { signal, locals, place }),
        true,
      );
      return isWaitingScript(result) ? ask(result) : word(result);
    }
    const { result } = outcome;
    repeatNotice = outcome.repeatNotice;
    // A wrong name inside `call_tool` is for the model to correct, and clients don't show it a protocol error.
    const isNamedInside = call.name === CALL_TOOL && result.name !== call.name;
    if (result.error?.code === "unknown_tool" && !result.decision && !isNamedInside) {
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, result.content);
    }
    return awaitsDecision(result) ? ask(result) : finish(result, place);
  }

  #toolsFor(exchange: Exchange): ServedTools {
    const { internals } = this.#tools;
    const generate = this.#options.sampling === true && !internals.model.generate ? samplerFor(exchange) : undefined;
    if (!generate) return this.#tools;
    return servedToolsOf(internals.view({ skills: this.#options.skills, generate }), this.#tools.provider);
  }

  async #question(id: string, caller: CallOptions, exchange: Exchange): Promise<Question | undefined> {
    const { elicit } = this.#options;
    if (!elicit) return undefined;
    const call = await this.#tools.internals.calls.record(id, accessOf(caller));
    try {
      if ((typeof elicit === "function" ? await elicit(call) : elicit) !== true) return undefined;
    } catch (cause) {
      this.#report(new Error("The elicit function threw, so the call stays parked.", { cause }));
      return undefined;
    }
    return questionFor(call, exchange);
  }

  /** Records the user's answer, and gives the call's new status. `undefined` if there is no answer, or it came too late. */
  async #decide(id: string, answer: Answer, caller: CallOptions): Promise<CallResult | undefined> {
    if (!answer) return undefined;
    const { approve, deny } = this.#tools.runtime.approvals;
    const by = caller.userId === undefined ? "MCP client" : `MCP client of ${caller.userId}`;
    const terms = { ...accessOf(caller), by };
    const deciding = answer === "yes" ? approve(id, terms) : deny(id, { ...terms, reason: "The user declined." });
    return deciding.catch(ifAlreadyDecided);
  }
}

function servedToolsOf(runtime: Runtime, provider = runtime.provider("mcp")): ServedTools {
  const internals = internalsOf(runtime);
  return { runtime, internals, provider, frameworkTools: internals.frameworkTools("mcp") };
}
