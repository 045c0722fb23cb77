import { misuse, ToolbayError } from "../define/errors.js";
import { checkOptions, PASSED_ON } from "../define/option-rules.js";
import { checkAccess, reaches } from "../runtime/access.js";
import { generate } from "../runtime/ai-sdk.js";
import type { Access, Runtime } from "../runtime/types.js";
import { parseObject } from "../values/json.js";
import { AGENT, type AgentInternals, NESTING, type Nesting } from "./internals.js";
import { type Driver, Loop } from "./loop.js";
import { ASK_OPTIONS, RESUME_OPTIONS, readAgentOptions, type Setup } from "./options.js";
import { beginProgress, type Progress, readState, writeState } from "./progress.js";
import { createSessions, type Sessions } from "./sessions.js";
import { streamOf } from "./stream.js";
import { readPrompt } from "./transcript.js";
import type { AgentOptions, AgentState, AskOptions, AskResult, AskStream, ContinueOptions, Prompt } from "./types.js";

/** Runs a model with tools. Every call that the model makes goes through the runtime's pipeline. */
export class Agent {
  /** The runtime that it was given, or the one that it made of its options. */
  readonly runtime: Runtime;
  /** Conversations that are kept in the runtime's store. */
  readonly sessions: Sessions;
  readonly #setup: Setup;

  /** Does no I/O, and throws only for a bad definition. */
  constructor(options: AgentOptions) {
    const setup = readAgentOptions(options);
    this.#setup = setup;
    this.runtime = setup.runtime;
    this.sessions = createSessions(setup);
    Object.defineProperty(this, AGENT, { value: internalsFor(setup) });
  }

  /** Asks the model, and runs its calls until it has an answer. It rejects with an `AgentError` if the model fails. */
  async ask(prompt: Prompt, options: AskOptions = {}): Promise<AskResult> {
    return new Loop(this.#setup, begin(prompt, options), options, nestingOf(options)).run();
  }

  /** Like `ask`, with the text and the calls as they come. */
  stream(prompt: Prompt, options: AskOptions = {}): AskStream {
    return streamOf(options?.signal, ({ signal, onEvent }) => {
      const driver = { ...nestingOf(options), onEvent };
      return new Loop(this.#setup, begin(prompt, options), { ...options, signal }, driver).run();
    });
  }

  /** Continues a paused ask, in any process that has the store. While a call is undecided, it pauses again. */
  async resume(state: AgentState | string, options: ContinueOptions & Access = {}): Promise<AskResult> {
    checkOptions("resume", options, RESUME_OPTIONS);
    const progress = readState(typeof state === "string" ? parseObject(state) : state);
    const access = checkAccess(this.runtime, "resume", options, ...Object.keys(RESUME_OPTIONS));
    if (!reaches(access, progress.identity)) throw new ToolbayError("not_found", "This caller has no such ask.");
    // From any other state, a replay would run calls again.
    if (progress.next.is !== "wait") throw misuse("resume takes the state of an ask that paused for approval.");
    return new Loop(this.#setup, progress, options, {}).run();
  }

  /** Listens to the calls of every ask, as `runtime.on` does. */
  readonly on: Runtime["on"] = (type, listener) => this.runtime.on(type, listener);

  /** Closes the runtime, if the agent made it. */
  async close(options?: Parameters<Runtime["close"]>[0]): Promise<void> {
    checkOptions("close", options === undefined ? {} : options, { graceMs: PASSED_ON });
    if (this.#setup.ownsRuntime) await this.runtime.close(options);
  }
}

function begin(prompt: Prompt, options: AskOptions): Progress {
  checkOptions("ask", options, ASK_OPTIONS);
  return beginProgress(readPrompt(prompt), options, { is: "ask" });
}

function nestingOf(options: AskOptions): Driver {
  return { nesting: (options as { [NESTING]?: Nesting } | null)?.[NESTING] };
}

function internalsFor(setup: Setup): AgentInternals {
  return {
    generate: (request, signal) => generate(setup.model, request, signal),
    begin(prompt, options = {}) {
      const progress = begin(prompt, options);
      // Making a loop checks its skills and tools.
      new Loop(setup, progress, options, {});
      return writeState(progress);
    },
    async run(state, { checkpoint, onEvent, ...options } = {}) {
      const driver = { onEvent, checkpoint: checkpoint && ((progress: Progress) => checkpoint(writeState(progress))) };
      return new Loop(setup, readState(state), options, driver).run();
    },
  };
}
