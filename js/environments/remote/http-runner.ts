// `httpEnv`'s end of a call. It uses node:http, since `fetch` doesn't tell whether a request that failed was ever sent.

import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { setImmediate } from "node:timers/promises";
import type { Context } from "../../define/context.js";
import { environmentError, type PlacedTool, type Runner, type RunnerCall } from "../../define/environment.js";
import { ToolbayError } from "../../define/errors.js";
import { SentCredentials } from "./http-credentials.js";
import { type HttpEnvOptions, isCredential } from "./http-env.js";
import {
  encodeFrame,
  Lines,
  ProtocolError,
  parseRunnerFrame,
  type ReplyFrame,
  type RunnerFrame,
} from "./protocol/frames.js";
import { CHANNEL_HEADER, CLAIM_HEADER, CONTENT_TYPE, writeClaim } from "./protocol/http.js";
import { callFrame, cancelFrame, prepareFrame, RemoteCall, refusalIn } from "./protocol/remote-call.js";

/** Below the 5 s after which Node's own server closes an idle connection, so that we never send as it does. */
const KEEP_ALIVE_MS = 4000;
/** How long a cancellation is given to arrive before the connection is dropped, which cancels too, but with no reason. */
const CANCEL_MS = 1000;
const PREPARE_MS = 120_000;

/** The request may have reached the tool. The message is a phrase that follows the server's name. */
class Lost extends Error {}

export class HttpRunner implements Runner {
  readonly #tool: PlacedTool;
  readonly #url: URL;
  /** Without the query, which may hold a secret. */
  readonly #server: string;
  readonly #credential: HttpEnvOptions["credential"];
  readonly #sent = new SentCredentials();
  readonly #client: typeof http | typeof https;
  readonly #agent: http.Agent;

  constructor(tool: PlacedTool, url: URL, credential: HttpEnvOptions["credential"]) {
    this.#tool = tool;
    this.#url = url;
    this.#server = `The tool server at ${url.origin}${url.pathname}`;
    this.#credential = credential;
    this.#client = url.protocol === "https:" ? https : http;
    this.#agent = new this.#client.Agent({ keepAlive: true, timeout: KEEP_ALIVE_MS });
  }

  run(call: RunnerCall, context: Context): Promise<unknown> {
    const remote = new RemoteCall(context);
    const work = this.#sent.maskDuring(context, () => this.#call(call, context, remote));
    work.catch((error: unknown) =>
      error instanceof ToolbayError && remote.isUnanswered ? remote.fail(error) : remote.lose(this.#describe(error)),
    );
    return remote.handled;
  }

  async ready(): Promise<void> {
    try {
      const headers = { [CLAIM_HEADER]: writeClaim({ name: this.#tool.name }) };
      const response = await this.#post(() => prepareFrame(this.#tool), headers, AbortSignal.timeout(PREPARE_MS));
      for await (const frame of framesOf(response)) {
        const refusal = refusalIn(frame);
        if (refusal) throw refusal;
        if (frame.type === "finish") return;
      }
      throw new Lost("gave no answer");
    } catch (error) {
      if (error instanceof ToolbayError) throw error;
      throw environmentError(error instanceof ProtocolError ? "protocol" : "unreachable", this.#describe(error));
    }
  }

  async close(): Promise<void> {
    this.#agent.destroy();
  }

  async #call(call: RunnerCall, context: Context, remote: RemoteCall): Promise<void> {
    const { signal, tenantId, userId, sessionId, runId } = context;
    const headers: Record<string, string> = {
      [CLAIM_HEADER]: writeClaim({ name: this.#tool.name, tenantId, userId, sessionId, runId }),
    };
    const connection = new AbortController();
    const reply = async (frame: ReplyFrame, until: AbortSignal): Promise<void> => {
      const response = await this.#post(() => encodeFrame(frame), headers, until);
      response.resume();
      if (response.statusCode !== 204) throw new Lost(`refused a reply with HTTP ${response.statusCode}`);
    };
    const cancel = async (): Promise<void> => {
      if (CHANNEL_HEADER in headers) await reply(cancelFrame(signal), AbortSignal.timeout(CANCEL_MS)).catch(() => {});
      if (!remote.hasEnded) connection.abort();
    };
    const answer = (frame: ReplyFrame): void =>
      void reply(frame, connection.signal).catch(() => {
        remote.lose(
          `${this.#server} could not be given the model's answer. It must reach the process that runs the call.`,
        );
        connection.abort();
      });

    if (signal.aborted) return remote.end();
    signal.addEventListener("abort", cancel, { once: true });
    try {
      const response = await this.#post(() => callFrame(this.#tool, call, context), headers, connection.signal);
      const channel = response.headers[CHANNEL_HEADER];
      if (typeof channel === "string") headers[CHANNEL_HEADER] = channel;
      for await (const frame of framesOf(response)) {
        remote.receive(frame, answer);
        // Reading to the end frees the connection for another call, but a server that never ends must not hold it.
        if (remote.hasEnded && !response.complete) response.setTimeout(CANCEL_MS, () => connection.abort());
      }
      if (!remote.hasEnded) throw new Lost("ended its answer without an outcome");
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  }

  /** Rejects with a `ToolbayError` only if the tool can't have been reached. */
  async #post(body: () => Buffer, given: Record<string, string>, signal: AbortSignal): Promise<IncomingMessage> {
    const headers = { ...given, ...(await this.#authorization()), "content-type": CONTENT_TYPE, accept: CONTENT_TYPE };
    // Two ticks of the event loop always span a poll, in which the agent learns of idle connections that the server has closed.
    await setImmediate();
    await setImmediate();
    const bytes = body();
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      let isConnected = false;
      const request = this.#client.request(this.#url, { method: "POST", headers, agent: this.#agent, signal });
      request
        .on("response", (response) => {
          // A server that refuses a request may not have read all of it, and is about to hang up.
          if ((response.statusCode ?? 0) >= 300) request.shouldKeepAlive = false;
          resolve(response);
        })
        .on("socket", (socket) => {
          // Node stops listening once the response has ended, though a write may still fail after that.
          if (!request.reusedSocket) socket.on("error", () => {});
          isConnected = !socket.connecting && !socket.destroyed;
          if (isConnected) return;
          socket.once(this.#client === https ? "secureConnect" : "connect", () => {
            isConnected = true;
          });
        })
        .on("error", (error: NodeJS.ErrnoException) => {
          const problem = `${this.#server} can't be reached (${error.code ?? error.name}), so the tool did not run.`;
          // After a write that failed, the server has only a part of the body.
          reject(isConnected && error.syscall !== "write" ? error : environmentError("unreachable", problem));
        })
        .end(bytes);
    });
    if (response.statusCode === 204 || response.headers["content-type"]?.startsWith(CONTENT_TYPE)) return response;
    response.destroy();
    throw this.#foreign(response.statusCode ?? 0);
  }

  async #authorization(): Promise<{ authorization?: string }> {
    const source = this.#credential;
    if (source === undefined) return {};
    // What a failing function throws may quote the secret, so it is left out.
    const credential = await (async () => (typeof source === "string" ? source : source()))().catch(() => undefined);
    if (!isCredential(credential)) {
      throw environmentError("unauthorized", "httpEnv: the credential function threw, or gave no printable string.");
    }
    const authorization = `Bearer ${credential}`;
    this.#sent.add(authorization);
    return { authorization };
  }

  /** An answer that isn't the handler's, as from a proxy. Its body is never quoted: it may echo the request. */
  #foreign(status: number): Error {
    // A gateway says this of a request that it has passed on, too.
    if (status >= 500) return new Lost(`answered HTTP ${status}`);
    const answered = `${this.#server} answered HTTP ${status}`;
    if (status === 401 || status === 403) return environmentError("unauthorized", `${answered}. Check the credential.`);
    if (status === 413) return new ToolbayError("limit_exceeded", `${answered}: the call is too large for it.`);
    if (status === 408 || status === 429) return environmentError("unreachable", `${answered}. Try again later.`);
    const advice =
      status >= 300 && status < 400
        ? "Redirects are not followed: give the final URL"
        : "Check that createToolHandler serves that URL";
    return environmentError("protocol", `${answered}. ${advice}.`);
  }

  #describe(error: unknown): string {
    if (error instanceof Lost) return `${this.#server} ${error.message}.`;
    if (error instanceof ProtocolError) return `${this.#server} broke the protocol (${error.message}).`;
    return `${this.#server} lost the connection (${(error as NodeJS.ErrnoException).code ?? "no reason given"}).`;
  }
}

async function* framesOf(response: IncomingMessage): AsyncGenerator<RunnerFrame> {
  const lines = new Lines();
  for await (const chunk of response) {
    for (const line of lines.take(chunk)) {
      const frame = parseRunnerFrame(line);
      if (frame) yield frame;
    }
  }
}
