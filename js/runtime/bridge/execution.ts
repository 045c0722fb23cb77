// Runs a JavaScript handler, and gives it its context.

import type { ModelAnswer, ModelRequest, Outcome, Wording } from "../../define/context.js";
import { checkModelRequest, contentOf } from "../../define/context-options.js";
import { misuse, ToolbayError } from "../../define/errors.js";
import { How, type Report } from "../../native/index.js";
import type { Start } from "../../native/messages.js";
import { warn } from "../../shared/warn.js";
import { boundedJson } from "../../values/plain.js";
import { serialize } from "../../values/serialize.js";
import { readSource } from "../../values/sources.js";
import { sourceKind } from "../../values/unread.js";
import { endOfWork } from "../remote-work.js";
import type { Registered } from "./bridge.js";
import { HandlerContext } from "./context.js";
import { asEnvelope, isThenable, reportNotes, reportOutcome, reportThrown, reportValue } from "./report.js";
import { Scope } from "./scope.js";
import type { Task } from "./task.js";

type HandlerKind = "execute" | "run";

/** The number of the event that follows `tool_call`. */
const FIRST_SEQ = 1;
const warnedOfReturn = new WeakSet<object>();
const toNull = (): null => null;

/** Bytes are sent as base64, which the AI SDK takes too. */
export function requestJson(request: ModelRequest): string {
  const json = boundedJson(request, function (key, field) {
    const raw = this[key];
    if (raw instanceof Uint8Array || raw instanceof ArrayBuffer)
      return Buffer.from(new Uint8Array(raw)).toString("base64");
    return typeof field === "string" ? field.toWellFormed() : field;
  });
  return json ?? "null";
}

export class Execution {
  readonly task: Task;
  /** Is called once, when `hasStopped` becomes true. */
  onStopped: (() => void) | undefined;
  /** In Unix milliseconds. */
  readonly deadline: number | null;
  readonly #tool: Registered;
  readonly #context: HandlerContext;
  #controller: AbortController | undefined;
  #scope: Scope | undefined;
  #finished = false;
  /** Is set once a body has been passed to `finish` to be read. Any later result from the handler is ignored. */
  #finishing: Promise<number | null> | undefined;
  /** Whether the handler has returned or thrown, or will never be run. */
  #hasSettled = false;
  #hasStopped = false;

  /** A retry is given the `firstDeadline`, that of the attempt before it. */
  constructor(task: Task, tool: Registered, caller: Start, firstDeadline?: number | null) {
    const { step } = caller;
    this.deadline = firstDeadline ?? (step ? step.deadline : tool.limitMs === null ? null : Date.now() + tool.limitMs);
    this.task = task;
    this.#tool = tool;
    this.#context = new HandlerContext(this, caller, tool, task.options, this.deadline);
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
    // The call may have ended before this runs. If its signal has fired, the core is about to end it.
    if (!("handler" in work) || !this.#isOpen || this.task.options.signal?.aborted) {
      this.#adopted();
      this.#stop();
      return;
    }
    const { handler, kind } = work;
    try {
      const given = handler(input, this.#context);
      if (isThenable(given)) void this.#settleLater(given, kind);
      else this.#settle(given, kind);
    } catch (thrown) {
      this.#threw(thrown);
      this.#stop();
    }
  }

  async #settleLater(given: PromiseLike<unknown>, kind: HandlerKind): Promise<void> {
    try {
      this.#settle(await given, kind);
    } catch (thrown) {
      this.#threw(thrown);
      this.#stop();
    }
  }

  #settle(value: unknown, kind: HandlerKind): void {
    const source = sourceKind(value);
    // A stream that `run` returns after `ctx.finish` is neither read nor closed.
    if (source && (kind === "execute" || this.#isUndecided)) {
      void this.#readReturned(value, kind === "execute" || source === "generator");
      return;
    }
    if (kind === "run") this.#returned(value);
    else if (this.#isUndecided) {
      this.#report(How.Finish, value, reportValue(this.task.bridge, value, undefined, this.#hasOutputLibrary));
    }
    this.#stop();
  }

  #threw(thrown: unknown): void {
    if (this.#isUndecided) this.#report(How.Finish, undefined, reportThrown(this.task.bridge, thrown));
  }

  async #readReturned(source: unknown, finishes: boolean): Promise<void> {
    try {
      const outcome = await this.#read(source);
      if (finishes || outcome.status !== "ok") this.give(How.Finish, outcome);
      else this.#returned(outcome);
    } catch (thrown) {
      this.#threw(thrown);
    }
    this.#stop();
  }

  /** If the call has its outcome already, the source is only closed. */
  #read(source: unknown): Promise<Outcome> {
    const signal = this.#isUndecided ? this.signal : AbortSignal.abort();
    return readSource(source, { signal, emitResult: this.#context.emitResult }, this.task.bridge.limits.resultBytes);
  }

  async #finishWithBody(body: unknown, content: string | undefined): Promise<number | null> {
    const { bridge } = this.task;
    const { value, report } = await this.#read(body).then(
      (outcome) =>
        reportOutcome(bridge, outcome, outcome.status === "ok" ? content : undefined, this.#hasOutputLibrary),
      (thrown: unknown) => ({ value: undefined, report: reportThrown(bridge, thrown) }),
    );
    return this.#isOpen ? this.#report(How.Finish, value, report) : null;
  }

  get scope(): Scope {
    this.#scope ??= new Scope(this.task.bridge, () => {
      if (!this.#isOpen) throw new ToolbayError("closed", "The call is over.");
      return this.#adopted().token;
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

  /** A `run` handler that has returned counts as running until its call is over. */
  #closeScope(): void {
    if (this.#hasSettled && !this.#isOpen) this.#scope?.close();
  }

  /** The call's task, once the core has one too. */
  #adopted(): Task {
    this.task.fast?.adopt();
    return this.task;
  }

  get #isOpen(): boolean {
    return !this.#finished && !this.task.ended;
  }

  /** Whether the handler can still give a result. */
  get #isUndecided(): boolean {
    return this.#finishing === undefined && this.#isOpen;
  }

  get #hasOutputLibrary(): boolean {
    return this.#tool.validateOutput !== undefined;
  }

  #returned(value: unknown): void {
    const { name, work } = this.#tool;
    if (this.give(How.Returned, value) === null || value === undefined || warnedOfReturn.has(work)) return;
    warnedOfReturn.add(work);
    const message = `Tool "${name}" returned a value from run without calling ctx.finish, so it is still running.`;
    warn("TOOLBAY_RUN_RETURNED", `${message} Call ctx.finish(value), or define it with execute.`);
  }

  /** Reports what the handler gave to `finish` or `emitResult`, or returned from `run`. */
  give(how: number, given: unknown, wording?: Wording): Promise<number | null> | number | null {
    const content = contentOf(how === How.Partial ? "emitResult" : "finish", wording);
    const { bridge } = this.task;
    if (how === How.Finish) {
      const envelope = asEnvelope(given);
      const body = envelope ? envelope.value : given;
      if (sourceKind(body) === "body") {
        if (!this.#isUndecided) return this.#read(body).then(toNull, toNull);
        this.#finishing = this.#finishWithBody(body, content);
        return this.#finishing;
      }
    }
    if (!this.#isUndecided) return null;
    // With no outcome, the last partial result becomes final.
    if (given === undefined && how !== How.Partial)
      return this.#report(how, given, reportNotes({ is: "nothing", content }));
    const { value, report } = reportOutcome(bridge, given, content, this.#hasOutputLibrary);
    return this.#report(how, value, report);
  }

  #report(how: number, value: unknown, report: Report): number | null {
    const { task } = this;
    const { bridge } = task;
    if (how === How.Finish) this.#scope?.reportUnobserved();
    const isPlain = how === How.Finish && report[1] === undefined && task.fast?.finish(report[0]);
    const seq = isPlain
      ? FIRST_SEQ
      : bridge.native.report(bridge.runtimeId, this.#adopted().token, how, report[0], report[1], report[2]);
    if (how === How.Finish) {
      this.#finished = true;
      task.heldValue = value;
      task.heldJson = report[0];
    }
    bridge.takeMessages();
    this.#closeScope();
    return seq ?? null;
  }

  emit(kind: string, data: unknown): number | null {
    if (typeof kind !== "string") throw misuse("emit takes the event's kind first, as a string.");
    if (!this.#isOpen) return null;
    const { bridge, token } = this.#adopted();
    const { json, oversized, unread } = serialize(data, bridge.limits.eventBytes);
    if (oversized) throw new ToolbayError("limit_exceeded", "The event is too large to write: over limits.eventBytes.");
    if (unread) throw misuse(`The event holds ${unread}. Read or await it first.`);
    const seq = bridge.native.calls.emit(bridge.runtimeId, token, kind, json ?? "null");
    bridge.takeMessages();
    return seq;
  }

  maskCredentials(values: readonly string[]): void {
    if (!this.#isOpen) return;
    const { bridge, token } = this.#adopted();
    bridge.native.mask.credentials(bridge.runtimeId, token, values);
  }

  async model(request: ModelRequest): Promise<ModelAnswer> {
    if (!this.#isOpen) throw new ToolbayError("closed", "The call is over.");
    checkModelRequest(request);
    const json = requestJson(request);
    const { bridge, token: call } = this.#adopted();
    return bridge.operate((token) => bridge.native.calls.model(bridge.runtimeId, token, call, json));
  }

  get signal(): AbortSignal {
    // Only the pipeline watches the caller's signal.
    if (this.task.options.signal && this.#isOpen) this.#adopted();
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /** Aborts the handler's signal, because the call has timed out or been cancelled. */
  interrupt(status: string): void {
    const callers = this.task.options.signal;
    const cancelled = callers?.aborted ? callers.reason : new DOMException("The call was stopped.", "AbortError");
    this.#finished = true;
    this.#controller ??= new AbortController();
    this.#controller.abort(status === "timeout" ? new DOMException("The call timed out.", "TimeoutError") : cancelled);
    this.#closeScope();
    this.#scope?.awaitUndos();
  }
}
