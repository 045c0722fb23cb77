// The caller's end of one call: it hands what the runner says to the call's context.

import { TOOL } from "../../../define/brand.js";
import type { Context, ModelRequest } from "../../../define/context.js";
import { environmentError, type PlacedTool, type RunnerCall } from "../../../define/environment.js";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import { workEndsWith } from "../../../runtime/remote-work.js";
import { deferred } from "../../../shared/deferred.js";
import {
  encodeFrame,
  MAX_OPEN_REQUESTS,
  PROTOCOL,
  ProtocolError,
  type ReplyFrame,
  type RunnerFrame,
} from "./frames.js";
import { readError, readOutcome, readValue } from "./values.js";

export function callFrame({ name, implementation }: PlacedTool, call: RunnerCall, context: Context): Buffer {
  const { id, idempotencyKey, options, trust, tenantId, userId, sessionId, runId, deadline } = context;
  const left = deadline && Math.max(0, deadline.getTime() - Date.now());
  return encodeFrame({
    type: "call",
    protocol: PROTOCOL,
    id,
    idempotencyKey,
    tool: name,
    implementation,
    input: call.input,
    options,
    identity: { tenantId, userId, sessionId, runId },
    trust,
    approved: call.approved,
    timeoutMs: left !== undefined && left <= 2 ** 48 ? left : undefined,
  });
}

export function prepareFrame(tool: PlacedTool): Buffer {
  const { name, implementation } = tool;
  const { givenOptions, options } = tool[TOOL];
  return encodeFrame({
    type: "prepare",
    protocol: PROTOCOL,
    tool: name,
    implementation,
    options: givenOptions ?? options,
  });
}

/** Why a `prepare` failed, if this frame says that it did. */
export function refusalIn(frame: RunnerFrame): ToolbayError | undefined {
  if (frame.type !== "finish" || frame.outcome?.status !== "error") return undefined;
  const { message, properties } = frame.outcome.error;
  const { code, details } = properties ?? {};
  return typeof code === "string"
    ? new ToolbayError(code, message, { details })
    : environmentError("protocol", message);
}

export function cancelFrame({ reason }: AbortSignal): ReplyFrame {
  const timedOut = reason instanceof DOMException && reason.name === "TimeoutError";
  return { type: "cancel", reason: timedOut ? "timeout" : "cancelled" };
}

/** Whether a frame shows that the tool has stopped. The answer to a `cancel` doesn't: a runner sends that at once. */
function endsWork(frame: RunnerFrame): boolean {
  if (frame.type !== "finish") return frame.type === "threw";
  return frame.outcome === undefined || frame.outcome.status === "ok" || frame.outcome.status === "error";
}

export class RemoteCall {
  readonly #handled = deferred<unknown>();
  /** Resolves once the tool is known to have stopped. */
  readonly #stopped = deferred();
  /** Settles as the tool's own handler did. It is what a runner's `run` returns. */
  readonly handled = this.#handled.promise;
  readonly #context: Context;
  #state: "sent" | "started" | "background" | "ended" = "sent";
  #requests = 0;

  constructor(context: Context) {
    this.#context = context;
    workEndsWith(context.signal, this.#stopped.promise);
  }

  /** Whether the runner has said nothing yet. */
  get isUnanswered(): boolean {
    return this.#state === "sent";
  }

  get hasEnded(): boolean {
    return this.#state === "ended";
  }

  /** Throws for a frame that makes no sense. */
  receive(frame: RunnerFrame, reply: (frame: ReplyFrame) => void): void {
    if (this.hasEnded) return;
    if (endsWork(frame)) this.#stopped.resolve();
    const context = this.#context;
    if (this.#state === "sent") this.#state = "started";
    switch (frame.type) {
      case "event":
        void context.emit(frame.kind, frame.data);
        break;
      case "partial":
        void context.emitResult(readOutcome(frame.outcome), { content: frame.content });
        break;
      case "returned":
        this.#handled.resolve(frame.outcome && readOutcome(frame.outcome));
        this.#state = "background";
        break;
      case "finish":
        void context.finish(frame.outcome && readOutcome(frame.outcome), { content: frame.content });
        this.#close();
        break;
      case "threw":
        if (this.#state === "background") throw new ProtocolError("a handler threw after it had returned");
        this.#handled.reject(readError(frame.error));
        this.#state = "ended";
        break;
      case "model":
        if (++this.#requests > MAX_OPEN_REQUESTS) throw new ProtocolError("too many model requests are open at once");
        void this.#ask(frame, reply);
        break;
    }
  }

  async #ask(frame: Extract<RunnerFrame, { type: "model" }>, reply: (frame: ReplyFrame) => void): Promise<void> {
    const { request, attachments, system } = frame;
    try {
      const messages = readValue(frame.messages, attachments) as ModelRequest["messages"];
      const { text, usage } = await this.#context.model({ messages, system });
      if (!this.hasEnded) reply({ type: "answer", request, answer: { text, usage } });
    } catch (error) {
      // The cause is not sent: it is the provider's own error, which may describe the app's account.
      const properties = { code: error instanceof Error && "code" in error ? error.code : undefined };
      if (!this.hasEnded) reply({ type: "answer", request, error: { message: messageOf(error), properties } });
    }
    this.#requests--;
  }

  /** The tool is known not to have run. */
  fail(error: unknown): void {
    if (!this.hasEnded) void this.#context.finish({ status: "error", error });
    this.end();
  }

  /** The tool may have run, and its outcome will never arrive. */
  lose(message: string): void {
    if (!this.hasEnded) void this.#context.finish({ status: "unknown", message });
    this.#close();
  }

  /** The tool is known not to be running: it never began, or its process is idle or gone. */
  end(): void {
    this.#stopped.resolve();
    this.#close();
  }

  #close(): void {
    this.#state = "ended";
    this.#handled.resolve(undefined);
  }
}
