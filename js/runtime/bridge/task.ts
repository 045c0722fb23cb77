// The JavaScript end of one call or operation: it does what the core asks for, and settles the caller's promise.

import { AsyncResource } from "node:async_hooks";
import type { ModelAnswer, ModelRequest } from "../../define/context.js";
import { isEnvironmentError } from "../../define/environment.js";
import { messageOf, ToolbayError, ToolError } from "../../define/errors.js";
import type { OverrideSpec } from "../../define/types.js";
import { Flag, fromNativeError, How, type Report } from "../../native/index.js";
import type { Caller, Ending, Question, TaskMessage, WireEvent } from "../../native/messages.js";
import { validateInSlices } from "../../schemas/slices.js";
import { revive, type Validator } from "../../schemas/validator.js";
import { watchSignal } from "../../shared/abort.js";
import { jsonOf } from "../../values/arguments.js";
import type { Generate } from "../internals.js";
import { OWN_CALL_ONLY } from "../scripts.js";
import type { CallOptions, ToolCall } from "../types.js";
import type { Bridge } from "./bridge.js";
import { callerContext } from "./context.js";
import { Execution } from "./execution.js";
import type { EarlyVerdict } from "./fast-path.js";
import { Input } from "./input.js";
import { ACCEPTED, reportAnswer, reportIssues, reportThrown, reportValue, whenSettled } from "./report.js";
import { askResultHook } from "./result-hook.js";
import type { KnownCall } from "./short-messages.js";
import type { Trace } from "./trace.js";

/** What the core is told of a call's options. */
export function flagsOf({ signal, onToolCall }: CallOptions): number {
  const hook = onToolCall ? Flag.Hook | (OWN_CALL_ONLY in onToolCall ? Flag.OwnCallOnly : 0) : 0;
  return (signal ? Flag.Signal : 0) | hook;
}

export class Task<Answer = unknown> {
  readonly bridge: Bridge;
  readonly token: number;
  options: CallOptions;
  readonly answer: Promise<Answer>;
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
  earlyVerdict: EarlyVerdict | undefined;
  ended = false;
  #resolve!: (answer: Answer) => void;
  #reject!: (error: unknown) => void;
  /** The arguments as the tool's schema library parsed them. */
  #parsed: { readonly value: unknown } | undefined;
  #execution: Execution | undefined;
  #callId: string | undefined;
  #stepFields: object | undefined;
  #hasRun = false;
  #wasInterrupted = false;
  #context: AsyncResource | undefined;
  /** Stops each request to the model that is under way, by its question's number. */
  #generating: Map<number, AbortController> | undefined;
  #unwatchSignal: (() => void) | undefined;

  constructor(bridge: Bridge, options: CallOptions = {}, token = bridge.nextToken()) {
    this.bridge = bridge;
    this.options = options;
    this.token = token;
    this.generate = bridge.hooks.generate;
    bridge.add(this as Task);
    this.answer = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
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
    this.watchSignal();
    this.bridge.takeMessages();
    this.captureContext();
    return this.answer;
  }

  /** Takes over a handler that began on the fast path. */
  takeOver(execution: Execution): void {
    this.#execution = execution;
    execution.owner = this as Task;
  }

  end(): void {
    this.ended = true;
    this.#unwatchSignal?.();
    if (this.#generating) for (const request of this.#generating.values()) request.abort();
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
        // A call that began on the fast path has started already.
        if (!this.#execution || message.retried) this.#start(message);
        break;
      case "claimed":
        this.#hasRun = true;
        break;
      case "child":
        this.#beginChild(message);
        break;
      case "withdrawn":
        this.#generating?.get(message.number)?.abort();
        break;
      case "interrupted":
        this.#interrupt(message.status);
        break;
      case "step":
        this.#stepFields = message.fields;
        break;
      case "result":
        if (this.#stepFields) Object.assign(message.result, this.#stepFields);
        this.#resolve(this.bridge.result(message.result, message.from, this.heldValue) as Answer);
        if (!message.more) this.#endWith(message.result as unknown as Ending);
        break;
      case "ended":
        this.#endWith(message.ending);
        break;
      case "value":
        this.#resolve(message.value as Answer);
        this.end();
        break;
      case "failed":
        this.#reject(fromNativeError(message.error));
        this.end();
        break;
      case "events":
        this.onEvents?.(message.events);
        break;
      default:
        this.#ask(message);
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

  #start(caller: Extract<TaskMessage, { kind: "start" }>): void {
    const { bridge } = this;
    const fail = (thrown: unknown): void => {
      const error = ToolError.internal(`The runtime's locals function threw: ${messageOf(thrown)}`, { cause: thrown });
      bridge.native.calls.report(bridge.runtimeId, this.token, How.Finish, ...reportThrown(bridge, error));
      bridge.takeMessages();
    };
    const run = (): void => {
      if (this.#wasInterrupted) return;
      const tool = bridge.tool(caller.tool);
      const input = this.#parsed ? this.#parsed.value : this.input.take();
      // A retry or a result hook comes after the handler has started, and sees the caller's context too.
      if (tool.retry || tool.overrides.length > 0 || bridge.hooks.onToolResult)
        this.#context ??= new AsyncResource("toolbay");
      const execution = new Execution(this as Task, tool, caller, this.#execution?.deadline);
      this.#execution = execution;
      if (this.trace) this.trace.around(tool.name, () => execution.start(input));
      else execution.start(input);
    };
    whenSettled(() => this.#supplyLocals(caller), run, fail);
  }

  /** Gives a call that brought no `locals` the runtime's. */
  #supplyLocals({ tenantId, userId, sessionId, runId }: Caller): Promise<void> | undefined {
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

  #ask(question: Question): void {
    const { number } = question;
    const { bridge } = this;
    if (question.kind === "validateInput") {
      this.#validateInput(question);
    } else if (question.kind === "validateOutput") {
      const { value } = bridge.original(question, this.heldValue);
      this.#reply(
        number,
        () => (bridge.tool(question.tool).validateOutput as Validator)(value),
        (result) => (result.issues ? reportIssues(result.issues) : reportValue(bridge, result.value)),
      );
    } else if (question.kind === "onToolResult") {
      askResultHook(bridge, question, this.heldValue, (report) => this.#send(number, report));
    } else if (question.kind === "embed") {
      // JSON would write a typed array as an object.
      const embed = async (): Promise<string> =>
        JSON.stringify(Array.from((await bridge.hooks.embed?.(question.texts)) ?? [], (vector) => Array.from(vector)));
      this.#reply(number, embed, (json) => [json]);
    } else if (question.kind === "fixed") {
      this.#reply(
        number,
        () => this.#fixedValue(question),
        (value) => [jsonOf(value)],
      );
    } else {
      this.#reply(number, () => this.#callApp(question), reportAnswer);
    }
  }

  #callApp(question: Exclude<Question, { kind: `validate${string}` | "onToolResult" | "embed" | "fixed" }>): unknown {
    const { hooks } = this.bridge;
    switch (question.kind) {
      case "link":
        return hooks.link?.(question.id);
      case "amount":
        return hooks.quotas?.amounts.get(question.quota)?.(question.call as ToolCall);
      case "ready":
        return this.bridge.tool(question.tool).lifecycle?.ready();
      case "model":
        return this.#askModel(question.number, question.request);
      case "hook": {
        const callback = question.hook === "callersOnToolCall" ? this.options.onToolCall : hooks[question.hook];
        return callback?.(question.call as ToolCall);
      }
      default: {
        const tool = this.bridge.tool(question.tool);
        const own = this.#parsed ? this.#parsed.value : question.input;
        const { layer } = question;
        const { needsApproval } = layer === undefined ? tool : (tool.overrides[layer] as OverrideSpec);
        const input = layer !== undefined && tool.parsedInput ? tool.parsedInput(own) : own;
        if (typeof needsApproval !== "function") return needsApproval;
        const ask = (): unknown => needsApproval(input, callerContext(question, tool, this.options));
        return this.#supplyLocals(question)?.then(ask) ?? ask();
      }
    }
  }

  #fixedValue(question: Extract<Question, { kind: "fixed" }>): unknown {
    const tool = this.bridge.tool(question.tool);
    const fixed = tool.overrides[question.layer]?.fixed?.[question.key];
    if (typeof fixed !== "function") return fixed;
    const compute = (): unknown => fixed(callerContext(question, tool, this.options));
    return this.#supplyLocals(question)?.then(compute) ?? compute();
  }

  async #askModel(number: number, request: ModelRequest): Promise<ModelAnswer> {
    const { generate } = this;
    if (!generate) throw new ToolbayError("unsupported", "This runtime has no model. Pass one to createRuntime.");
    const controller = new AbortController();
    this.#generating ??= new Map();
    this.#generating.set(number, controller);
    try {
      const { text, usage } = await generate(request, controller.signal);
      return { text: text.toWellFormed(), usage };
    } finally {
      this.#generating.delete(number);
    }
  }

  #validateInput(question: Extract<Question, { kind: "validateInput" }>): void {
    const { number, tool, withOutput } = question;
    const { input } = this;
    const value = revive(input.take(withOutput), question.revivals);
    const validate =
      this.earlyVerdict ?? (() => validateInSlices(this.bridge.tool(tool).validateInput as Validator, value));
    this.#parsed = this.earlyVerdict = undefined;
    this.#reply(number, validate, (result) => {
      if (result.issues) return reportIssues(result.issues);
      this.#parsed = result;
      return withOutput ? input.reportOutput(result.value) : ACCEPTED;
    });
  }

  #send(number: number, report: Report): void {
    const { bridge } = this;
    bridge.native.tasks.answer(bridge.runtimeId, this.token, number, report[0], report[1], report[2]);
    bridge.takeMessages();
  }

  /** Answers a question with what the app's code gives, or throws. */
  #reply<T>(number: number, work: () => T | PromiseLike<T>, write: (given: T) => Report): void {
    const { bridge } = this;
    whenSettled(
      work,
      (given) => this.#send(number, write(given)),
      // A packaged tool's validator that can't be loaded keeps its code, since the fault is not the tool's.
      (thrown) => this.#send(number, reportThrown(bridge, thrown, isEnvironmentError(thrown) ? "reported" : "threw")),
    );
  }
}
