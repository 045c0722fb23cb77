// The JavaScript end of one call or operation: it starts and stops the handler, and settles the caller's promise.

import { AsyncResource } from "node:async_hooks";
import { messageOf, ToolError } from "../../define/errors.js";
import { Flag, fromNativeError, How } from "../../native/index.js";
import type { Caller, Ending, Start, TaskMessage, WireEvent } from "../../native/messages.js";
import { watchSignal } from "../../shared/abort.js";
import type { Generate } from "../internals.js";
import { OWN_CALL_ONLY } from "../scripts.js";
import type { CallOptions } from "../types.js";
import type { Bridge, Registered } from "./bridge.js";
import { Execution } from "./execution.js";
import type { FastCall } from "./fast-path.js";
import { Input } from "./input.js";
import { answer } from "./questions.js";
import { reportThrown } from "./report.js";
import type { KnownCall } from "./short-messages.js";
import type { Trace } from "./trace.js";

type StartMessage = Extract<TaskMessage, { kind: "start" }>;

/** What the core is told of a call's options. */
export function flagsOf({ signal, onToolCall }: CallOptions): number {
  const hook = onToolCall ? Flag.Hook | (OWN_CALL_ONLY in onToolCall ? Flag.OwnCallOnly : 0) : 0;
  return (signal ? Flag.Signal : 0) | hook;
}

export class Task<Answer = unknown> {
  readonly bridge: Bridge;
  readonly token: number;
  options: CallOptions;
  onAnswer: ((answer: Answer) => void) | undefined;
  onFailure: ((error: unknown) => void) | undefined;
  onEvents: ((events: WireEvent[]) => void) | undefined;
  call: KnownCall | undefined;
  /** The call's arguments, as far as the core has repaired and completed them. */
  input!: Input;
  /** The value that the handler finished with, and its JSON. Neither need come back. */
  heldValue: unknown;
  heldJson: string | undefined;
  generate: Generate | undefined;
  trace: Trace | undefined;
  /** Whether it resumes a call, which has a span only if it is run here. */
  resumes = false;
  ended = false;
  /** The arguments as the tool's schema library parsed them. */
  parsed: { readonly value: unknown } | undefined;
  /** Stops each request to the model that is under way, by its question's number. */
  generating: Map<number, AbortController> | undefined;
  /** Present while the call is on the fast path. */
  fast: FastCall | undefined;
  /** What the validator and the hooks gave there, in order. They aren't asked again. */
  earlyAnswers: unknown[] | undefined;
  /** The messages of a turn whose only call this is. */
  messages: unknown;
  #execution: Execution | undefined;
  #callId: string | undefined;
  #stepFields: object | undefined;
  #hasRun = false;
  #wasInterrupted = false;
  #context: AsyncResource | undefined;
  #unwatchSignal: (() => void) | undefined;

  constructor(bridge: Bridge, options: CallOptions = {}, token = bridge.nextToken()) {
    this.bridge = bridge;
    this.options = options;
    this.token = token;
    this.generate = bridge.hooks.generate;
    bridge.add(this as Task);
  }

  get flags(): number {
    return flagsOf(this.options);
  }

  /** Hands the caller's signal to the core. Call it once the task has begun there. */
  watchSignal(): void {
    const { bridge, options, token } = this;
    if (options.signal?.aborted) {
      bridge.native.tasks.abort(bridge.runtimeId, token);
    } else if (options.signal) {
      this.#unwatchSignal = watchSignal(options.signal, () => {
        bridge.native.tasks.abort(bridge.runtimeId, token);
        bridge.takeMessages();
      });
    }
  }

  /** Captures the async context, so that work that happens later still sees the caller's AsyncLocalStorage. */
  captureContext(): void {
    if (!this.ended && !this.#execution) this.#context = new AsyncResource("toolbay");
  }

  /** Starts polling a task that has begun in the core, and returns its answer. */
  run(): Promise<Answer> {
    const answer = new Promise<Answer>((resolve, reject) => {
      this.onAnswer = resolve;
      this.onFailure = reject;
    });
    this.start();
    return answer;
  }

  /** As `run`, for a caller that has set `onAnswer` and `onFailure`. */
  start(): void {
    if (this.fast) {
      this.bridge.advance(this.fast);
    } else {
      this.watchSignal();
      this.bridge.takeMessages();
    }
    this.captureContext();
  }

  end(): void {
    this.ended = true;
    this.#unwatchSignal?.();
    if (this.generating) for (const request of this.generating.values()) request.abort();
    this.bridge.remove(this.token);
  }

  receive(message: TaskMessage): void {
    if (this.#context) this.#context.runInAsyncScope(this.#handle, this, message);
    else this.#handle(message);
  }

  #handle(message: TaskMessage): void {
    switch (message.kind) {
      case "input":
        this.input = new Input(message.json);
        break;
      case "start":
        this.#callId = message.id;
        this.trace?.noteArguments(() => JSON.stringify(this.input.take()));
        // A handler that began on the fast path has started already.
        if (!this.#execution || message.retried) this.#startHandler(message);
        break;
      case "messages":
        this.messages = message.messages;
        break;
      case "claimed":
        this.#hasRun = true;
        break;
      case "child":
        this.#beginChild(message);
        break;
      case "withdrawn":
        this.generating?.get(message.number)?.abort();
        break;
      case "interrupted":
        this.#interrupt(message.status);
        break;
      case "step":
        this.#stepFields = message.fields;
        break;
      case "result":
        if (this.#stepFields) Object.assign(message.result, this.#stepFields);
        this.onAnswer?.(this.bridge.result(message.result, message.from, this.heldValue) as Answer);
        if (!message.more) this.#endWith(message.result as unknown as Ending);
        break;
      case "ended":
        this.#endWith(message.ending);
        break;
      case "value":
        this.onAnswer?.(message.value as Answer);
        this.end();
        break;
      case "failed":
        this.onFailure?.(fromNativeError(message.error));
        this.end();
        break;
      case "events":
        this.onEvents?.(message.events);
        break;
      default:
        answer(this as Task, message);
    }
  }

  /** A child has this task's options and async context. The core cancels it with this one. */
  #beginChild({ child: token, sessionId, isScript }: Extract<TaskMessage, { kind: "child" }>): void {
    const child = new Task(this.bridge, { ...this.options, sessionId, signal: undefined }, token);
    this.#context ??= new AsyncResource("toolbay");
    child.#context = this.#context;
    child.generate = this.generate;
    // A task that resumed one of a script's calls goes on to the script, which is no child of that call.
    child.trace = isScript ? this.trace?.sibling(child.options) : this.trace?.child("run_script", child.options);
    child.resumes = isScript;
  }

  #startHandler(start: StartMessage): void {
    const execute = (): void => this.execute(this.bridge.tool(start.tool), start);
    try {
      const supplying = this.supplyLocals(start);
      if (supplying) supplying.then(execute).catch((thrown) => this.#failToStart(thrown));
      else execute();
    } catch (thrown) {
      this.#failToStart(thrown);
    }
  }

  execute(tool: Registered, start: Start): void {
    if (this.#wasInterrupted) return;
    const { bridge } = this;
    const input = this.parsed ? this.parsed.value : this.input.take();
    // A retry or a result hook comes after the handler has started, and sees the caller's context too.
    if (tool.retry || tool.overrides.length > 0 || bridge.hooks.onToolResult)
      this.#context ??= new AsyncResource("toolbay");
    const execution = new Execution(this as Task, tool, start, this.#execution?.deadline);
    this.#execution = execution;
    if (this.trace) this.trace.around(tool.name, () => execution.start(input));
    else execution.start(input);
  }

  #failToStart(thrown: unknown): void {
    const { bridge } = this;
    const error = ToolError.internal(`The runtime's locals function threw: ${messageOf(thrown)}`, { cause: thrown });
    bridge.native.report(bridge.runtimeId, this.token, How.Finish, ...reportThrown(bridge, error));
    bridge.takeMessages();
  }

  /** Gives a call that brought no `locals` the runtime's. */
  supplyLocals({ tenantId, userId, sessionId, runId }: Caller): Promise<void> | undefined {
    const { locals: supply } = this.bridge.hooks;
    if (!supply || this.options.locals !== undefined) return undefined;
    return (async () => {
      this.options = { ...this.options, locals: await supply({ tenantId, userId, sessionId, runId }) };
    })();
  }

  /** Later writes of the turn wait until the core is told that the handler has stopped. */
  #interrupt(status: string): void {
    const { bridge } = this;
    const execution = this.#execution;
    const id = this.#callId;
    const stopped = (): void => (id === undefined ? undefined : bridge.native.calls.toolStopped(bridge.runtimeId, id));
    this.#wasInterrupted = true;
    execution?.interrupt(status);
    if (execution && !execution.hasStopped) execution.onStopped = stopped;
    else stopped();
  }

  #endWith(ending: Ending | undefined): void {
    this.end();
    if (ending && (!this.resumes || this.#hasRun)) this.trace?.end(ending);
  }
}
