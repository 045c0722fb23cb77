// A runtime as an MCP server. The SDK speaks the protocol, and every decision about a call is the runtime's.

import { createHash, randomUUID } from "node:crypto";
import {
  type CallToolResult,
  type InputRequiredResult,
  type ListToolsResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from "@modelcontextprotocol/server";
import { insideOf } from "../agent/internals.js";
import { awaitsDecision, unless } from "../agent/standing.js";
import { ownVersion } from "../bridge/own-package.js";
import { messageOf, misuse } from "../define/errors.js";
import { internalsOf, type Relay, type RelayedCall, type RuntimeInternals } from "../internals.js";
import { checkCallOptions } from "../options.js";
import type { Provider } from "../provider.js";
import type { CallOptions, CallResult, Runtime, ToolCall } from "../runtime-types.js";
import { type Answer, askNow, type Question, questionFor, SignedQuestions } from "./elicitation.js";
import { type Exchange, exchangeOf } from "./exchange.js";
import type { McpIdentity, McpServerOptions } from "./options.js";
import { forwardEvents } from "./progress.js";
import { fingerprintOf, Repeats } from "./repeats.js";
import { samplerFor } from "./sampling.js";
import { wordResult } from "./wording.js";

/** A runtime, and its tools under MCP's names. */
interface Offer {
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  readonly provider: Provider<"mcp">;
  readonly relay: Relay;
}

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
  readonly #repeats = new Repeats();
  readonly #sharedSession = newSession();
  readonly #answering = new Set<Promise<unknown>>();
  #offer: Offer;

  constructor(runtime: unknown, options: McpServerOptions) {
    const internals = internalsOf(runtime);
    if (!internals) throw misuse("Pass a runtime to serve, as in createRuntime({ tools }).");
    checkCallOptions(options);
    this.#options = options;
    this.#info = { name: options.name ?? "toolbay", version: options.version ?? ownVersion() };
    this.#questions = new SignedQuestions(options.secret);
    this.#offer = offerOf(options.skills ? internals.view({ skills: options.skills }) : (runtime as Runtime));
  }

  /** The SDK's server for one connection, or for one stateless request. */
  server(peer: Peer): Server {
    const instructions = this.#options.instructions ?? this.#offer.internals.guidance.systemPrompt;
    const capabilities = { tools: {}, logging: {} };
    const server = new Server(this.#info, { capabilities, ...(instructions && { instructions }) });
    server.onerror = (error) => this.#options.onError?.(error);
    server.setRequestHandler("tools/list", () => {
      // A client learns here of tools that were registered since.
      this.#offer = offerOf(this.#offer.runtime);
      return { tools: this.#offer.provider.tools } as ListToolsResult;
    });
    // Boxed, the arguments pass the SDK's check untouched, even if they are `null` or JSON text that needs repair.
    server.use("tools/call", (request, context, next) =>
      next({ ...request, params: { ...request.params, arguments: { given: request.params?.arguments } } }, context),
    );
    server.setRequestHandler("tools/call", ({ params }, context) => {
      const exchange = exchangeOf(server, context);
      const call = { name: params.name, arguments: params.arguments?.given };
      const answer = this.#answer(call, this.#callOptions(peer, exchange), exchange).catch((error: unknown) =>
        this.#conceal(error),
      );
      this.#answering.add(answer);
      return answer.finally(() => this.#answering.delete(answer));
    });
    return server;
  }

  /** Resolves once the calls that are under way have ended. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#answering);
  }

  /** Why a store or the app failed is for the app to hear, as it may name places or hold secrets. */
  #conceal(error: unknown): never {
    if (error instanceof ProtocolError) throw error;
    this.#options.onError?.(error instanceof Error ? error : new Error(messageOf(error)));
    throw new ProtocolError(ProtocolErrorCode.InternalError, "The server failed, and can't say how the call stands.");
  }

  #callOptions(peer: Peer, exchange: Exchange): CallOptions {
    const [own, all] = [peer.identity?.(exchange), this.#options];
    const nameTag = (): string => createHash("sha256").update(exchange.clientName).digest("hex").slice(0, 12);
    return {
      tenantId: own?.tenantId ?? all.tenantId,
      userId: own?.userId ?? all.userId,
      sessionId: own?.sessionId ?? all.sessionId ?? peer.session ?? `${this.#sharedSession}_${nameTag()}`,
      locals: own?.locals ?? all.locals,
      signal: exchange.context.mcpReq.signal,
    };
  }

  async #answer(
    call: RelayedCall,
    options: CallOptions,
    exchange: Exchange,
  ): Promise<CallToolResult | InputRequiredResult> {
    const { runtime, provider, relay } = this.#offerFor(exchange);
    const { signal, locals } = options;
    const fingerprint = fingerprintOf(call, options);
    const word = (result: CallResult): CallToolResult => wordResult(provider, result);
    /** MCP has no late results, so a tool that goes on in the background is waited for. */
    const toEnd = async (id: string, started: Promise<CallResult>): Promise<CallResult> => {
      const forwarded = forwardEvents(runtime.events(id), exchange);
      const first = await started;
      const result = first.status === "running" ? await runtime.wait(first.id) : first;
      if (result.status !== "pending") await forwarded;
      return result;
    };

    const reply = this.#options.elicit ? await this.#questions.answered(exchange, fingerprint) : undefined;
    let result: CallResult;
    if (reply) {
      result = await this.#decide(reply.id, reply.answer, options);
    } else {
      const admitted = await relay.admit({ ...call, callId: this.#repeats.callId(fingerprint) }, options);
      if ("pass" in admitted)
        return word(await toEnd(admitted.pass.id, relay.proceed(admitted.pass, { signal, locals })));
      result = admitted.result;
      if (result.error?.code === "unknown_tool" && !result.decision) {
        throw new ProtocolError(ProtocolErrorCode.InvalidParams, result.content);
      }
      if (result.status === "pending") this.#repeats.remember(fingerprint, result);
      const question = awaitsDecision(result) ? await this.#question(result.id, exchange) : undefined;
      if (question && exchange.era === "stateless") return this.#questions.ask(question, result.id, fingerprint);
      if (question) result = await this.#decide(result.id, await askNow(question, exchange), options);
    }

    if (result.status === "running" || (result.status === "pending" && result.decision)) {
      result = await toEnd(result.id, runtime.resume(result.id, { signal, locals }));
    }
    const delivered = !signal?.aborted && !exchange.context.http?.req?.signal.aborted;
    if (result.status !== "pending" && delivered) this.#repeats.forget(result.id);
    return word(result);
  }

  #offerFor(exchange: Exchange): Offer {
    const { internals } = this.#offer;
    const generate = this.#options.sampling === true && !internals.generate ? samplerFor(exchange) : undefined;
    if (!generate) return this.#offer;
    return offerOf(internals.view({ skills: this.#options.skills, generate }), this.#offer.provider);
  }

  async #question(id: string, exchange: Exchange): Promise<Question | undefined> {
    const { elicit } = this.#options;
    if (!elicit) return undefined;
    const call = (await this.#offer.internals.record(id)) as ToolCall;
    try {
      if ((typeof elicit === "function" ? await elicit(call) : elicit) !== true) return undefined;
    } catch (cause) {
      this.#options.onError?.(new Error("The elicit function threw, so the call stays parked.", { cause }));
      return undefined;
    }
    return questionFor(call, exchange);
  }

  /** Records the user's answer, unless someone has decided already, and says how the call stands. */
  async #decide(id: string, answer: Answer, { userId }: CallOptions): Promise<CallResult> {
    const { runtime } = this.#offer;
    const by = userId === undefined ? "MCP client" : `MCP client of ${userId}`;
    if (!answer) return runtime.get(id);
    const { approve, deny } = runtime.approvals;
    const deciding = answer === "yes" ? approve(id, { by }) : deny(id, { by, reason: "The user declined." });
    return (await deciding.catch(unless("already_decided"))) ?? runtime.get(id);
  }
}

function offerOf(runtime: Runtime, provider = runtime.provider("mcp")): Offer {
  const internals = insideOf(runtime);
  return { runtime, internals, provider, relay: internals.relay({ provider: "mcp" }) };
}
