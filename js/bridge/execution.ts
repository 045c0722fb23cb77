// Runs a JavaScript handler, and gives it its context.

import type { ModelAnswer, ModelRequest, Wording } from "../define/context.js";
import { ToolbayError } from "../define/errors.js";
import type { ToolSpec } from "../define/types.js";
import { endOfWork } from "../remote/remote-work.js";
import { serialize } from "../values/serialize.js";
import type { Registered } from "./bridge.js";
import { HandlerContext } from "./context.js";
import type { Start } from "./messages.js";
import { How, type Report } from "./native.js";
import { reportNothing, reportOutcome, reportThrown, reportValue, whenSettled } from "./report.js";
import { Scope } from "./scope.js";
import type { PlainCall } from "./short-cut.js";
import type { Task } from "./task.js";
import { warn } from "./warn.js";

/** The number of the event that follows `tool_call`. */
const FIRST_SEQ = 1;
const warnedOfReturn = new WeakSet<object>();

/** Bytes travel as base64, which the AI SDK takes too. */
function requestJson(request: ModelRequest): string {
  const json = JSON.stringify(request, function (this: Record<string, unknown>, key, field: unknown) {
    const raw = this[key];
    if (raw instanceof Uint8Array || raw instanceof ArrayBuffer)
      return Buffer.from(new Uint8Array(raw)).toString("base64");
    return typeof field === "string" ? field.toWellFormed() : field;
  });
  return json ?? "null";
}

export class Execution {
  /** Who speaks to the core for the handler. */
  owner: PlainCall | Task;
  /** Is called once, when `hasStopped` becomes true. */
  onStopped: (() => void) | undefined;
  readonly #tool: ToolSpec;
  readonly #context: HandlerContext;
  #controller: AbortController | undefined;
  #scope: Scope | undefined;
  #finished = false;
  /** Whether the handler has returned or thrown, or will never be run. */
  #hasSettled = false;
  #hasStopped = false;

  constructor(owner: PlainCall | Task, tool: Registered, caller: Start) {
    const { step } = caller;
    const deadline = step ? step.deadline : tool.limitMs === null ? null : Date.now() + tool.limitMs;
    this.owner = owner;
    this.#tool = tool;
    this.#context = new HandlerContext(this, caller, tool, owner.options, deadline);
    // Later steps wait for its handler, whether or not that uses the transaction.
    if (step) this.scope.open();
  }

  start(input: unknown): void {
    // Calls that the app makes side by side have all begun before an untrusted one can taint their session.
    if (this.#tool.resultTrust === "untrusted") queueMicrotask(() => this.#run(input));
    else this.#run(input);
  }

  #run(input: unknown): void {
    const { work } = this.#tool;
    // The call may have ended on the way here. If its signal has fired, the core is about to end it.
    if (!("handler" in work) || !this.#isOpen || this.owner.options.signal?.aborted) {
      this.#task();
      this.#stop();
      return;
    }
    const { handler, kind } = work;
    const { bridge } = this.owner;
    whenSettled(
      () => handler(input, this.#context),
      (value) => {
        if (kind === "run") this.#returned(value);
        else if (this.#isOpen) this.#report(How.Finish, value, reportValue(bridge, value));
        this.#stop();
      },
      (thrown) => {
        if (this.#isOpen) this.#report(How.Finish, undefined, reportThrown(bridge, thrown));
        this.#stop();
      },
    );
  }

  get scope(): Scope {
    this.#scope ??= new Scope(this.owner.bridge, () => {
      if (!this.#isOpen) throw new ToolbayError("closed", "The call is over.");
      return this.#task().token;
    });
    return this.#scope;
  }

  /** Whether the handler has settled, and any work that it handed to another process is known to have ended. */
  get hasStopped(): boolean {
    return this.#hasStopped;
  }

  #stop(): void {
    if (this.#hasSettled) return;
    this.#hasSettled = true;
    this.#closeScope();
    const elsewhere = this.#controller && endOfWork(this.#controller.signal);
    if (elsewhere) void elsewhere.then(() => this.#markStopped());
    else this.#markStopped();
  }

  #markStopped(): void {
    this.#hasStopped = true;
    this.onStopped?.();
  }

  /** A `run` handler that has returned is still at work until its call is over. */
  #closeScope(): void {
    if (this.#hasSettled && !this.#isOpen) this.#scope?.close();
  }

  /** The call's task. One on the short cut is given one. */
  #task(): Task {
    if ("adopt" in this.owner) this.owner.adopt();
    return this.owner as Task;
  }

  get #isOpen(): boolean {
    return !this.#finished && !("ended" in this.owner && this.owner.ended);
  }

  #returned(value: unknown): void {
    const { name, work } = this.#tool;
    if (this.give(How.Returned, value) === null || value === undefined || warnedOfReturn.has(work)) return;
    warnedOfReturn.add(work);
    const message = `Tool "${name}" returned a value from run without calling ctx.finish, so it is still running.`;
    warn("TOOLBAY_RUN_RETURNED", `${message} Call ctx.finish(value), or define it with execute.`);
  }

  /** Reports what the handler gave to `finish` or `emitResult`, or returned from `run`. */
  give(how: number, given: unknown, wording?: Wording): number | null {
    const { content } = wording ?? {};
    if (content !== undefined && typeof content !== "string") {
      throw new ToolbayError("invalid_argument", "content must be a string: it is the text that the model gets.");
    }
    if (!this.#isOpen) return null;
    if (given === undefined && how !== How.Partial) return this.#report(how, undefined, reportNothing(content));
    const { value, report } = reportOutcome(this.owner.bridge, given, content);
    return this.#report(how, value, report);
  }

  #report(how: number, value: unknown, report: Report): number | null {
    const { owner } = this;
    if (how === How.Finish && report[1] === undefined && "finish" in owner && owner.finish(value, report[0])) {
      this.#finished = true;
      return FIRST_SEQ;
    }
    const task = this.#task();
    const { bridge } = task;
    if (how === How.Finish) this.#scope?.reportUnheard();
    const seq = bridge.native.report(bridge.host, task.token, how, report[0], report[1], report[2]);
    if (how === How.Finish) {
      this.#finished = true;
      task.heldValue = value;
    }
    bridge.takeMessages();
    this.#closeScope();
    return seq;
  }

  emit(kind: string, data: unknown): number | null {
    if (typeof kind !== "string") {
      throw new ToolbayError("invalid_argument", "emit takes the event's kind first, as a string.");
    }
    if (!this.#isOpen) return null;
    const { bridge, token } = this.#task();
    const { json, oversized } = serialize(data);
    if (oversized) throw new ToolbayError("limit_exceeded", "The event is too large to write: over limits.eventBytes.");
    const seq = bridge.native.emit(bridge.host, token, kind, json ?? "null");
    bridge.takeMessages();
    return seq;
  }

  maskCredentials(values: readonly string[]): void {
    if (!this.#isOpen) return;
    const { bridge, token } = this.#task();
    bridge.native.maskCredentials(bridge.host, token, values);
  }

  async model(request: ModelRequest): Promise<ModelAnswer> {
    if (!this.#isOpen) throw new ToolbayError("closed", "The call is over.");
    const json = requestJson(request);
    const { bridge, token: call } = this.#task();
    return bridge.operate((token) => bridge.native.beginModel(bridge.host, token, call, json));
  }

  get signal(): AbortSignal {
    // Only the road hears the caller's signal.
    if (this.owner.options.signal && this.#isOpen) this.#task();
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /** The call has ended without the handler. */
  interrupt(status: string): void {
    const callers = this.owner.options.signal;
    const cancelled = callers?.aborted ? callers.reason : new DOMException("The call was stopped.", "AbortError");
    this.#finished = true;
    this.#controller ??= new AbortController();
    this.#controller.abort(status === "timeout" ? new DOMException("The call timed out.", "TimeoutError") : cancelled);
    this.#closeScope();
    this.#scope?.awaitUndos();
  }
}
