// The JavaScript half of the fast path, where a call has no task until it needs one. See `fast_path.rs` in the core.

import { setImmediate } from "node:timers";
import type { NativeError } from "../../native/index.js";
import type { Caller } from "../../native/messages.js";
import type { Validator } from "../../schemas/validator.js";
import type { CallOptions, CallResult } from "../types.js";
import type { Bridge, Registered } from "./bridge.js";
import { Execution } from "./execution.js";
import { okResult } from "./short-messages.js";
import { Task } from "./task.js";

/** A call whose arguments have been written as text. */
export interface Written {
  readonly name: string;
  readonly text: string;
  /** Whether the text was written from an object. */
  readonly parsed: boolean;
  readonly callId: string | undefined;
  /** Why there is no text. */
  readonly unwritable: NativeError | undefined;
}

/** A schema library's answer to the fast path. The pipeline reuses it, so that the library runs once. */
export type EarlyVerdict = () => ReturnType<Validator>;

/** One runtime's calls on the fast path. */
export class FastPath {
  readonly #bridge: Bridge;
  readonly #open: FastCall[] = [];
  #adoptionDue = false;

  constructor(bridge: Bridge) {
    this.#bridge = bridge;
  }

  /** Runs a call if the core allows the fast path and its schema library accepts it at once. */
  attempt(call: Written, options: CallOptions, token: number): Promise<CallResult> | EarlyVerdict | undefined {
    const { native, runtimeId, tools, hooks } = this.#bridge;
    const { name, text, parsed, callId } = call;
    const { tenantId, userId, sessionId, runId } = options;
    if (hooks.onToolCall || options.onToolCall || options.signal?.aborted) return undefined;
    const tool = tools.get(name);
    if (!tool || !("handler" in tool.work)) return undefined;
    if (hooks.locals && options.locals === undefined) return undefined;
    const id = native.fastPath.start(runtimeId, token, name, text, parsed, callId, tenantId, userId, sessionId, runId);
    if (id === null) return undefined;

    let input: unknown;
    try {
      input = JSON.parse(text);
      const verdict = tool.validateInput?.(input);
      if (verdict && ("then" in verdict || verdict.issues)) {
        // The pipeline may end the call before it asks.
        Promise.resolve(verdict).catch(() => {});
        return () => verdict;
      }
      if (verdict) input = verdict.value;
    } catch (thrown) {
      return () => Promise.reject(thrown);
    }
    const caller: Caller = {
      id,
      trust: "trusted",
      tenantId: tenantId ?? native.DEFAULT_TENANT,
      userId,
      sessionId,
      runId,
    };
    const answer = new FastCall(this.#bridge, token, call, caller, options, this.#open).run(tool, input);
    if (this.#open.length > 0) this.#adoptSoon();
    return answer;
  }

  /** Moves every open call to the pipeline, so that the core can time them, find them and wait for them. */
  adoptAll(): void {
    if (this.#open.length > 0) for (const call of [...this.#open]) call.adopt();
  }

  /** A call that is still open after this tick of the event loop is waiting for something. */
  #adoptSoon(): void {
    if (this.#adoptionDue) return;
    this.#adoptionDue = true;
    setImmediate(() => {
      this.#adoptionDue = false;
      this.adoptAll();
    });
  }
}

export class FastCall {
  readonly bridge: Bridge;
  readonly options: CallOptions;
  readonly #token: number;
  readonly #call: Written;
  readonly #caller: Caller;
  readonly #open: FastCall[];
  /** Its index among the open calls, or -1 once it has left them. */
  #index: number;
  #execution: Execution | undefined;
  #answer: CallResult | Promise<CallResult> | undefined;
  #resolve: ((answer: CallResult | Promise<CallResult>) => void) | undefined;

  constructor(bridge: Bridge, token: number, call: Written, caller: Caller, options: CallOptions, open: FastCall[]) {
    this.bridge = bridge;
    this.options = options;
    this.#token = token;
    this.#call = call;
    this.#caller = caller;
    this.#open = open;
    this.#index = open.push(this) - 1;
  }

  run(tool: Registered, input: unknown): Promise<CallResult> {
    this.#execution = new Execution(this, tool, this.#caller);
    this.#execution.start(input);
    if (this.#answer) return Promise.resolve(this.#answer);
    return new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  /** Ends the call with a value that is exactly JSON. `false` if the core needs the pipeline for it. */
  finish(value: unknown, json: string | undefined): boolean {
    const { native, runtimeId } = this.bridge;
    const finished = !this.options.signal?.aborted && native.fastPath.finish(runtimeId, this.#token, json);
    if (finished === false) return false;
    const { name, callId } = this.#call;
    const content = finished === true ? (json as string) : finished;
    this.#leave(okResult({ id: this.#caller.id, name, callId }, value, content, "trusted"));
    return true;
  }

  /** Moves the call to the pipeline, unless it has left the fast path already. */
  adopt(): void {
    if (this.#index < 0) return;
    const task = new Task<CallResult>(this.bridge, this.options, this.#token);
    task.takeOver(this.#execution as Execution);
    this.#leave(task.answer);
    this.bridge.native.fastPath.adopt(this.bridge.runtimeId, task.token, task.flags);
    task.run();
  }

  #leave(answer: CallResult | Promise<CallResult>): void {
    const last = this.#open.pop() as FastCall;
    if (last !== this) {
      last.#index = this.#index;
      this.#open[this.#index] = last;
    }
    this.#index = -1;
    this.#answer = answer;
    this.#resolve?.(answer);
  }
}
