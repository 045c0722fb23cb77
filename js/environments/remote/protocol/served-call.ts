// The runner's end of one call: a context whose methods write frames.

import { setImmediate } from "node:timers/promises";
import type { Context, ModelAnswer, ModelRequest, Wording } from "../../../define/context.js";
import { checkModelRequest } from "../../../define/context-options.js";
import type { Runner } from "../../../define/environment.js";
import { misuse, ToolbayError } from "../../../define/errors.js";
import { deferred } from "../../../shared/deferred.js";
import { MAX_TIMER_MS } from "../../../shared/timers.js";
import { type CallFrame, MAX_OPEN_REQUESTS, PROTOCOL, type ReplyFrame, type RunnerFrame } from "./frames.js";
import { Unsupported } from "./unsupported.js";
import { readError, writeError, writeEvent, writeOutcome, writeValue } from "./values.js";

/** Writes a frame. It throws only for one that is too large. */
export type Send = (frame: RunnerFrame) => void;

/** The frame that ends a call which could not start. */
export function refusal(error: unknown): RunnerFrame {
  return { type: "finish", outcome: { status: "error", error: writeError(error) } };
}

export class ServedCall {
  readonly #ended = deferred();
  /** Resolves once the call's last frame has been sent. */
  readonly ended = this.#ended.promise;
  readonly #frame: CallFrame;
  readonly #send: Send;
  readonly #deadline: Date | undefined;
  readonly #timer: NodeJS.Timeout | undefined;
  readonly #controller = new AbortController();
  readonly #requests = new Map<number, { resolve(answer: ModelAnswer): void; reject(error: unknown): void }>();
  readonly #unsupported = new Unsupported();
  #lastRequest = 0;
  #lastSeq = 0;
  #isOpen = true;

  constructor(frame: CallFrame, send: Send) {
    const { timeoutMs } = frame;
    this.#frame = frame;
    this.#send = send;
    this.#deadline = timeoutMs === undefined ? undefined : new Date(Date.now() + timeoutMs);
    if (timeoutMs !== undefined && timeoutMs <= MAX_TIMER_MS) {
      this.#timer = setTimeout(() => this.receive({ type: "cancel", reason: "timeout" }), timeoutMs);
    }
  }

  /** Runs the call to its end. Resolves to whether the tool is known to have stopped working. */
  async run(open: () => Runner | Promise<Runner>): Promise<boolean> {
    let runner: Runner;
    try {
      runner = await open();
    } catch (error) {
      this.#end(() => refusal(error));
      return true;
    }
    if (!this.#isOpen) return true;
    this.#send({ type: "started", protocol: PROTOCOL });
    try {
      const { input, approved } = this.#frame;
      const returned = await runner.run({ input, approved }, this.#context());
      if (!this.#isOpen) return true;
      this.#send({ type: "returned", outcome: returned === undefined ? undefined : writeOutcome(returned) });
    } catch (thrown) {
      this.#end(() => ({ type: "threw", error: writeError(thrown) }));
      return true;
    }
    await this.ended;
    // Nothing shows whether work in the background has stopped for its signal.
    return !this.#controller.signal.aborted;
  }

  receive(frame: ReplyFrame): void {
    if (!this.#isOpen) return;
    if (frame.type === "cancel") {
      const reason =
        frame.reason === "timeout"
          ? new DOMException("The call timed out.", "TimeoutError")
          : new DOMException("The call was stopped.", "AbortError");
      this.#end(() => ({ type: "finish", outcome: { status: frame.reason } }), reason);
      this.#controller.abort(reason);
      return;
    }
    const request = this.#requests.get(frame.request);
    this.#requests.delete(frame.request);
    if (frame.answer) request?.resolve(frame.answer);
    else request?.reject(readError(frame.error ?? { message: "The caller gave no answer." }));
  }

  #end(write: () => RunnerFrame, reason?: unknown): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    clearTimeout(this.#timer);
    try {
      this.#send(write());
    } catch (tooLarge) {
      this.#send(refusal(tooLarge));
    }
    for (const request of this.#requests.values()) request.reject(reason ?? ended());
    this.#ended.resolve();
  }

  /** It resolves on a later tick of the event loop, so that a tool which emits in a loop still receives a cancellation. */
  #report(write: () => RunnerFrame): Promise<number | null> {
    if (!this.#isOpen) return Promise.resolve(null);
    this.#send(write());
    return setImmediate(++this.#lastSeq);
  }

  #model(asked: ModelRequest): Promise<ModelAnswer> {
    const answer = new Promise<ModelAnswer>((resolve, reject) => {
      if (!this.#isOpen) throw ended();
      checkModelRequest(asked);
      const { messages, system } = asked;
      if (!Array.isArray(messages) || (system !== undefined && typeof system !== "string")) {
        throw misuse("model takes { messages, system }: an array, and a string.");
      }
      if (this.#requests.size >= MAX_OPEN_REQUESTS) {
        throw new ToolbayError(
          "limit_exceeded",
          `A remote tool may have ${MAX_OPEN_REQUESTS} model requests open at once.`,
        );
      }
      const request = ++this.#lastRequest;
      const { value, attachments } = writeValue(messages);
      this.#send({ type: "model", request, messages: value as ModelRequest["messages"], attachments, system });
      this.#requests.set(request, { resolve, reject });
    });
    // A request that its tool has given up on must not end the process when the call does.
    answer.catch(() => {});
    return answer;
  }

  #context(): Context<unknown, Record<string, unknown>> {
    const { id, idempotencyKey, identity, trust, options } = this.#frame;
    return {
      id,
      idempotencyKey,
      trust,
      tenantId: identity.tenantId,
      userId: identity.userId,
      sessionId: identity.sessionId,
      runId: identity.runId,
      options: options as Record<string, unknown>,
      locals: Object.freeze({}),
      brick: undefined,
      signal: this.#controller.signal,
      deadline: this.#deadline,
      emit: (kind, data) => {
        if (typeof kind !== "string") {
          throw misuse("emit takes the event's kind first, as a string.");
        }
        return this.#report(() => ({ type: "event", kind, data: writeEvent(data) }));
      },
      emitResult: (value, wording) =>
        this.#report(() => ({ type: "partial", outcome: writeOutcome(value), content: wording?.content })),
      finish: async (value, wording?: Wording) => {
        if (!this.#isOpen) return null;
        const content = wording?.content;
        this.#end(() => {
          const outcome = value === undefined ? undefined : writeOutcome(value);
          const { unobserved } = this.#unsupported;
          return unobserved && (outcome?.status ?? "ok") === "ok"
            ? refusal(unobserved)
            : { type: "finish", outcome, content };
        });
        return ++this.#lastSeq;
      },
      model: (request) => this.#model(request),
      ...this.#unsupported.members,
    };
  }
}

function ended(): DOMException {
  return new DOMException("The call has ended.", "AbortError");
}
