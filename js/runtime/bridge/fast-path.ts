// The JavaScript half of the fast path, where the core has no task for a call until it needs one. See `fast_path.rs`
// in the core.

import { performance } from "node:perf_hooks";
import { setImmediate } from "node:timers";
import { Flag } from "../../native/index.js";
import type { Validator } from "../../schemas/validator.js";
import type { CallOptions, ToolCall } from "../types.js";
import type { Bridge, Registered } from "./bridge.js";
import { isThenable, reportAnswer } from "./report.js";
import { type KnownCall, shownCall, startOf } from "./short-messages.js";
import type { Task } from "./task.js";
import type { View } from "./view.js";

/** The app's code that runs before the handler, in order. */
const Stage = { Validator: 0, RuntimesHook: 1, CallersHook: 2, Handler: 3 } as const;

/** `Flag.Fast` if nothing on this side keeps a call off the fast path. */
export function fastFlag({ parent, bridge }: View, { signal, locals }: CallOptions): number {
  // The pipeline starts a nested call once its caller has yielded, so that a chain of them can't overflow the stack.
  if (bridge.isInAppCode) return 0;
  return parent || signal?.aborted || (bridge.hooks.locals && locals === undefined) ? 0 : Flag.Fast;
}

/** A bridge's calls on the fast path. */
export class OpenCalls {
  readonly #calls: FastCall[] = [];
  #isAdoptionDue = false;

  add(call: FastCall): void {
    call.index = this.#calls.push(call) - 1;
  }

  remove(call: FastCall): void {
    const last = this.#calls.pop() as FastCall;
    if (last === call) return;
    last.index = call.index;
    this.#calls[call.index] = last;
  }

  /** Moves every one to the pipeline, so that the core can time them, find them and wait for them. */
  adoptAll(): void {
    if (this.#calls.length > 0) for (const call of [...this.#calls]) call.adopt();
  }

  /** A call that is still open after this tick of the event loop is waiting for something. */
  adoptSoon(): void {
    if (this.#isAdoptionDue || this.#calls.length === 0) return;
    this.#isAdoptionDue = true;
    setImmediate(() => {
      this.#isAdoptionDue = false;
      this.adoptAll();
    });
  }
}

export class FastCall {
  /** Its place among the open calls. */
  index = 0;
  readonly #task: Task;
  readonly #bridge: Bridge;
  readonly #call: KnownCall;
  readonly #tool: Registered;
  /** As `shownCall` takes them. */
  readonly #annotations: number;
  #stage: number = Stage.Validator;
  /** What the stages have given, for the pipeline if it takes over before the handler starts. */
  #answers: unknown[] | undefined;
  #startedAt: number | undefined;

  constructor(task: Task, annotations: number) {
    this.#task = task;
    this.#bridge = task.bridge;
    this.#call = task.call as KnownCall;
    this.#tool = task.bridge.tools.get(this.#call.name) as Registered;
    this.#annotations = annotations;
    task.bridge.fastCalls.add(this);
  }

  get #isOpen(): boolean {
    return this.#task.fast === this;
  }

  /** Goes on until the handler has started, a stage gives a promise, or the pipeline is needed. */
  advance(): void {
    const task = this.#task;
    if (!("handler" in this.#tool.work)) this.adopt();
    for (; this.#isOpen && this.#stage < Stage.Handler; this.#stage++) {
      const code = this.#code();
      if (!code) continue;
      if (task.options.signal?.aborted) break;
      const given = this.#ask(code);
      if (given instanceof Promise) {
        given.then(
          (value) => this.#resume(value),
          () => this.adopt(),
        );
        return;
      }
      if (!this.#passes(given)) this.adopt();
    }
    if (task.options.signal?.aborted || this.#bridge.tools.get(this.#call.name) !== this.#tool) this.adopt();
    if (!this.#isOpen) return;
    this.#startedAt = performance.now();
    task.execute(this.#tool, startOf(task, "trusted"));
  }

  #resume(given: unknown): void {
    if (!this.#isOpen) return;
    if (!this.#passes(given)) this.adopt();
    this.#stage++;
    this.#bridge.advance(this);
  }

  #code(): Validator | CallOptions["onToolCall"] {
    if (this.#stage === Stage.Validator) return this.#tool.validateInput;
    return (this.#stage === Stage.RuntimesHook ? this.#bridge.hooks : this.#task.options).onToolCall;
  }

  get #hasHook(): boolean {
    return (this.#bridge.hooks.onToolCall ?? this.#task.options.onToolCall) !== undefined;
  }

  /** What the stage's code gives. A throw becomes a rejected promise. */
  #ask(code: (argument: ToolCall) => unknown): unknown {
    const task = this.#task;
    const isValidator = this.#stage === Stage.Validator;
    // The code may have the call adopted, and the pipeline must then find its answer too.
    this.#answers ??= [];
    let given: unknown;
    try {
      given = code(
        (isValidator ? task.input.take(this.#hasHook) : shownCall(task, this.#annotations, "trusted")) as ToolCall,
      );
      if (isThenable(given)) given = Promise.resolve(given);
    } catch (thrown) {
      given = Promise.reject(thrown);
    }
    this.#answers.push(given);
    return given;
  }

  /** The pipeline words whatever is wrong with an answer, such as that it can't be read. */
  #passes(given: unknown): boolean {
    try {
      if (this.#stage !== Stage.Validator) {
        return given === undefined || !this.#bridge.native.calls.overrules(undefined, reportAnswer(given)[0]);
      }
      const verdict = given as Awaited<ReturnType<Validator>>;
      if (verdict.issues) return false;
      this.#task.parsed = verdict;
      return !this.#hasHook || this.#task.input.isSameAs(verdict.value);
    } catch {
      return false;
    }
  }

  /** Ends the call with a value that is exactly JSON. `false` if the core needs the pipeline for it. */
  finish(json: string | undefined): boolean {
    const { options, token } = this.#task;
    const bridge = this.#bridge;
    if (options.signal?.aborted || !bridge.native.finishPlain(bridge.runtimeId, token, json)) return false;
    this.#leave();
    return true;
  }

  /** Moves the call to the pipeline, unless it has left the fast path already. */
  adopt(): void {
    if (!this.#isOpen) return;
    const [task, bridge] = [this.#task, this.#bridge];
    this.#leave();
    if (this.#startedAt === undefined) task.earlyAnswers = this.#answers;
    const ranMs = this.#startedAt && performance.now() - this.#startedAt;
    bridge.native.calls.adopt(bridge.runtimeId, task.token, task.flags, ranMs);
    task.watchSignal();
    bridge.takeMessages();
  }

  #leave(): void {
    this.#task.fast = undefined;
    this.#bridge.fastCalls.remove(this);
  }
}
