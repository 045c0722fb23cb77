// The agent loop: ask the model, run its calls, and ask again.

import type { ModelMessage } from "ai";
import type { Usage } from "../define/context.js";
import { misuse } from "../define/errors.js";
import { ownAccess } from "../runtime/access.js";
import { generate } from "../runtime/ai-sdk.js";
import { CALL_TOOL } from "../runtime/built-in-names.js";
import { withMessages } from "../runtime/conversation.js";
import { type FrameworkTools, type Generate, internalsOf } from "../runtime/internals.js";
import { checkCallOptions } from "../runtime/options.js";
import { awaitedCalls } from "../runtime/scripts.js";
import { awaitsDecision, isFinal, toolCallEventOf } from "../runtime/status.js";
import type { CallOptions, CallResult, LanguageModel, Runtime } from "../runtime/types.js";
import { addUsage, NO_USAGE } from "../runtime/usage.js";
import { ifUnavailable } from "../shared/errors.js";
import { follow, KEEP_RESULT_MS } from "./background.js";
import { withCallEvents } from "./call-events.js";
import { AgentError, modelFailure } from "./errors.js";
import type { Nesting } from "./internals.js";
import { withRecordedCalls } from "./interrupted.js";
import { asRepeat, catchUp, type LateResult, lost, openCalls, unseenRepeats, withLateResults } from "./late-results.js";
import { providerOf } from "./model-provider.js";
import { asInput, readModelReply, sendable } from "./model-reply.js";
import { requestModel } from "./model-request.js";
import type { Setup } from "./options.js";
import { runWithModel } from "./parked-models.js";
import { type ModelCall, type Progress, writeState } from "./progress.js";
import { ResultMessages, userMessage } from "./result-messages.js";
import { withHook } from "./running-tools.js";
import { shrink } from "./shrink.js";
import { mapParts, noted, noteFor, noteOf, withEveryAnswer } from "./transcript.js";
import { distrust, holdsOutsideData, inheritFromUser, shareWithUser } from "./trust.js";
import type { AgentEvent, AskResult, ContinueOptions, StopReason } from "./types.js";

const MAX_STEPS = 20;

/** What a session, a program or a worker adds to the app's own options. */
export interface Driver {
  /** A session's runtime, which has the session's tools. The store keeps its trust, so the messages aren't checked. */
  readonly session?: Runtime | undefined;
  readonly nesting?: Nesting | undefined;
  /** Is awaited after each turn of the model, and after the results of each. */
  readonly checkpoint?: ((progress: Progress) => Promise<void>) | undefined;
  readonly onEvent?: ((event: AgentEvent) => void) | undefined;
}

export class Loop {
  readonly #setup: Setup;
  readonly #options: ContinueOptions;
  readonly #driver: Driver;
  /** With the ask's tools. */
  readonly #unfiltered: Runtime;
  /** With the ask's skills too. */
  readonly #runtime: Runtime;
  readonly #frameworkTools: FrameworkTools;
  readonly #model: LanguageModel;
  readonly #caller: CallOptions;
  readonly #resultMessages: ResultMessages;
  /** By id, so that a late result takes the place of its call's first answer. */
  readonly #calls = new Map<string, CallResult>();
  readonly #announced = new Set<string>();
  #progress: Progress;
  #isUntrusted = false;

  /** Throws for a bad tool, skill or option. Nothing has started yet. */
  constructor(setup: Setup, progress: Progress, options: ContinueOptions, driver: Driver) {
    const { tools, signal, locals, onToolCall } = options;
    if (progress.guarded && !onToolCall) throw misuse("The ask had an onToolCall. Pass it again to continue.");
    this.#setup = setup;
    this.#options = options;
    this.#driver = driver;
    this.#progress = progress;
    this.#unfiltered = internalsOf(driver.session ?? setup.runtime).view({ tools });
    this.#runtime = internalsOf(this.#unfiltered).view({ tools, skills: progress.skills, generate: this.#generate });
    const { guidance, frameworkTools } = internalsOf(this.#runtime);
    this.#frameworkTools = frameworkTools();
    this.#model = setup.tiers.get(guidance.preferredTier ?? "") ?? setup.model;
    this.#resultMessages = new ResultMessages(this.#runtime, this.#model);
    const caller = checkCallOptions({ ...progress.identity, signal, locals, onToolCall });
    this.#caller = this.#refusingRunning(caller);
  }

  async run(): Promise<AskResult> {
    // A brick has already put its ask's hook in scope.
    const hook = this.#driver.nesting ? undefined : this.#caller.onToolCall;
    try {
      return this.#result(await withHook(hook, () => this.#runSteps()).finally(() => this.#reportUntrusted()));
    } catch (failure) {
      throw new AgentError(failure, this.#result("error"));
    }
  }

  async #runSteps(): Promise<StopReason> {
    const { session, nesting } = this.#driver;
    const { signal } = this.#caller;
    const maxSteps = this.#options.maxSteps ?? this.#progress.maxSteps ?? this.#setup.loop.maxSteps ?? MAX_STEPS;
    if (nesting?.trust === "untrusted" || (!session && holdsOutsideData(this.#progress.messages, this.#unfiltered))) {
      await this.#distrust();
    }
    if (this.#progress.isUnlinked) await inheritFromUser(this.#runtime, this.#caller);
    if (session && !signal?.aborted) {
      this.#advance({ messages: await withRecordedCalls(this.#progress.messages, this.#runtime, this.#caller) });
    }
    for (;;) {
      const { next } = this.#progress;
      if (next.is === "stop") return next.reason;
      if (next.is === "call") {
        await this.#call(next.calls);
        continue;
      }
      if (!signal?.aborted) await withMessages(this.#caller, this.#progress.messages, () => this.#catchUp());
      const { messages, steps } = this.#progress;
      if (signal?.aborted) return "cancelled";
      if (next.is === "wait" && this.#isPaused) return "approval";
      if (next.is === "wait" && (messages.at(-1)?.role ?? "assistant") === "assistant") return "done";
      if (steps >= maxSteps) return "max_steps";
      await this.#ask();
    }
  }

  async #ask(): Promise<void> {
    const { loop, system } = this.#setup;
    const { signal } = this.#caller;
    const { onEvent } = this.#driver;
    const maxBytes = this.#options.maxContextBytes ?? loop.maxContextBytes ?? Infinity;
    const messages = await shrink(this.#progress.messages, maxBytes, this.#runtime, this.#caller);
    this.#advance({ messages });
    const prompts = [system, internalsOf(this.#runtime).guidance.systemPrompt, this.#progress.system];
    const answer = await requestModel({
      model: this.#model,
      system: prompts.filter(Boolean).join("\n\n"),
      messages,
      tools: this.#offered(messages),
      settings: { ...loop.settings, ...this.#options.settings },
      signal,
      onDelta: onEvent,
    }).catch((error: unknown) => {
      if (!signal?.aborted) throw modelFailure(error);
    });
    if (!answer) return;
    this.#count(answer.usage);
    const turn = readModelReply(answer.reply, messages, this.#model, this.#frameworkTools.repairName);
    this.#advance({ ...turn, messages: [...messages, ...turn.messages], steps: this.#progress.steps + 1 });
    await this.#driver.checkpoint?.(this.#progress);
  }

  async #call(calls: readonly ModelCall[]): Promise<void> {
    const open = new Set(openCalls(this.#progress.messages).map(({ id }) => id));
    const results = await this.#watch(() => {
      // As in the AI SDK, they stop before the reply that made the calls.
      const before = this.#progress.messages.slice(0, -1);
      const turn = withMessages(this.#caller, before, () => this.#frameworkTools.runTurn(calls, this.#caller));
      // Bound, so that a parked call keeps the model alive and not the whole conversation.
      return { ids: turn.ids, results: runWithModel(this.#setup.runtime, generate.bind(undefined, this.#model), turn) };
    });
    const answers = results.map((result, at) => {
      const { id, status } = noteFor(result);
      const { callId, name } = calls[at] as ModelCall;
      const call = { toolCallId: callId, toolName: sendable(this.#frameworkTools.repairName(name)) };
      const { part, attachments } = this.#resultMessages.answer(call, result);
      // A repeat may have run the earlier call that it joined, which must then be noted as no longer open.
      return { part: isFinal(status) && !open.has(id) ? part : noted(part, { id, status }), attachments };
    });
    const messages: ModelMessage[] = [
      ...(await this.#withRepairs(calls, results)),
      { role: "tool", content: answers.map(({ part }) => part) },
      ...userMessage(answers.flatMap(({ attachments }) => attachments)),
    ];
    this.#advance({ messages, next: { is: "wait" } });
    // An ask with no session doesn't need the store, and this process still has the call.
    const keep = (result: CallResult): Promise<unknown> =>
      this.#driver.session
        ? follow(this.#runtime, result, this.#caller)
        : follow(this.#runtime, result, this.#caller, KEEP_RESULT_MS).catch(ifUnavailable);
    await Promise.all(results.filter(({ status }) => status === "running").map(keep));
    await this.#driver.checkpoint?.(this.#progress);
    // This rejects if the runtime is what has closed. The model would otherwise go on calling it, up to `maxSteps`.
    if (results.some(({ error }) => error?.code === "closed")) await this.#setup.runtime.ready();
  }

  /** Arguments that weren't JSON are `{}` in the transcript. Where they were repaired, it shows what ran. */
  async #withRepairs(calls: readonly ModelCall[], results: readonly CallResult[]): Promise<readonly ModelMessage[]> {
    const inputs = new Map<string, object>();
    for (const [at, { id, repairs }] of results.entries()) {
      const { callId, name, arguments: text } = calls[at] as ModelCall;
      if (repairs.length === 0 || Object.keys(asInput(text)).length > 0) continue;
      const made = await toolCallEventOf(this.#runtime, id, ownAccess(this.#caller)).catch(() => undefined);
      if (!made) continue;
      const isNamedInside = made.name !== CALL_TOOL && this.#frameworkTools.repairName(name) === CALL_TOOL;
      inputs.set(
        callId,
        asInput(JSON.stringify(isNamedInside ? { name: made.name, arguments: made.input } : made.input)),
      );
    }
    const { messages } = this.#progress;
    const repaired = mapParts(messages.at(-1) as ModelMessage, (part) =>
      part.type === "tool-call" && inputs.has(part.toolCallId) ? { ...part, input: inputs.get(part.toolCallId) } : part,
    );
    return messages.with(-1, repaired);
  }

  async #catchUp(): Promise<void> {
    const open = openCalls(this.#progress.messages);
    if (open.length === 0) return;
    const isForeign = open.map(({ id }) => !this.#calls.has(id));
    const queue = internalsOf(this.#runtime).calls.queue();
    const results = await this.#watch(() => ({
      ids: open.map(({ id }) => id),
      results: Promise.all(
        open.map(async (call) => (await catchUp(this.#runtime, call, this.#caller, queue.take())) ?? lost(call)),
      ),
    }));
    // The runtime marks the run that made the call, which may have been another.
    const isUnmarked = ({ trust }: CallResult, at: number): boolean => trust === "untrusted" && isForeign[at] === true;
    if (this.#caller.sessionId === undefined && results.some(isUnmarked)) await this.#distrust();
    const repeated = new Set([...unseenRepeats(this.#progress.messages)].map((part) => noteOf(part).id));
    const late: LateResult[] = [];
    for (const [at, call] of open.entries()) {
      const result = results[at] as CallResult;
      if (noteFor(result).status === call.status) continue;
      const repeat = repeated.has(call.id) ? await asRepeat(this.#runtime, result, this.#caller) : undefined;
      late.push({ call, result, repeat });
    }
    if (late.length > 0)
      this.#advance({ messages: withLateResults(this.#progress.messages, late, this.#resultMessages) });
  }

  /** Starts calls, keeps their results, and sends a stream one `tool_result` for each. */
  async #watch(begin: () => ReturnType<FrameworkTools["runTurn"]>): Promise<CallResult[]> {
    const { onEvent } = this.#driver;
    const announce = (event: AgentEvent & { id: string }): void => {
      if (event.type === "tool_result" && this.#announced.has(event.id)) return;
      if (event.type === "tool_result") this.#announced.add(event.id);
      onEvent?.(event);
    };
    const results = await (onEvent ? withCallEvents(this.#setup.runtime, begin, announce) : begin().results);
    for (const result of results) {
      await this.#keep(result);
      if (isFinal(result.status)) announce({ type: "tool_result", ...result });
    }
    if (this.#progress.isUnlinked && results.some(({ trust }) => trust === "untrusted")) {
      await shareWithUser(this.#runtime, this.#caller);
    }
    return results;
  }

  /** The calls that a script waits for are listed after it, as it is they that a person decides. */
  async #keep(result: CallResult): Promise<void> {
    const waited = this.#calls.get(result.id)?.waitingFor ?? [];
    const waitingFor = [...new Set([...waited, ...(result.waitingFor ?? [])])];
    this.#calls.set(result.id, result);
    if (waitingFor.length === 0) return;
    const calls = await awaitedCalls(this.#runtime, { waitingFor }, ownAccess(this.#caller));
    for (const call of calls) this.#calls.set(call.id, call);
  }

  get #isPaused(): boolean {
    const { approval = this.#progress.approval ?? this.#setup.loop.approval } = this.#options;
    const isWaiting = ({ seen, status }: { seen: boolean; status: string }): boolean => !seen && status === "pending";
    return approval === "pause" && openCalls(this.#progress.messages).some(isWaiting);
  }

  #offered(messages: readonly ModelMessage[]): FrameworkTools["tools"] {
    const { toolsFor, repairName } = this.#frameworkTools;
    const running = (this.#driver.nesting?.running ?? []).map(repairName);
    const tools = toolsFor(providerOf(this.#model)).filter(({ name }) => !running.includes(name));
    // `read_result` alone has nothing to read, and some models take no tools.
    return tools.length > 1 || messages.some(({ role }) => role === "tool") ? tools : [];
  }

  /** A running program may be among the agent's own tools, which an ask can't take away. */
  #refusingRunning(caller: CallOptions): CallOptions {
    const running = this.#driver.nesting?.running ?? [];
    if (running.length === 0 || !this.#runtime.tools.list().some(({ name }) => running.includes(name))) return caller;
    const refusal = { action: "deny", reason: "It is the tool that is running." } as const;
    return { ...caller, onToolCall: (call) => (running.includes(call.name) ? refusal : caller.onToolCall?.(call)) };
  }

  /** A runtime that was given a model of its own keeps it for its tools. */
  readonly #generate: Generate = async (request, signal) => {
    const { runtime, ownsRuntime } = this.#setup;
    const own = ownsRuntime ? undefined : internalsOf(runtime).model.generate;
    const answer = await (own ? own(request, signal) : generate(this.#model, request, signal));
    this.#count(answer.usage ?? NO_USAGE);
    return answer;
  };

  async #distrust(): Promise<void> {
    if (!this.#isUntrusted) await distrust(this.#setup.runtime, this.#caller);
    this.#isUntrusted = true;
  }

  /** Outside data that this ask read also marks the program that made the ask. */
  async #reportUntrusted(): Promise<void> {
    const { nesting } = this.#driver;
    if (nesting?.trust !== "trusted") return;
    if (this.#isUntrusted || [...this.#calls.values()].some(({ trust }) => trust === "untrusted")) {
      await nesting.onUntrusted();
    }
  }

  #count(usage: Usage): void {
    this.#advance({ usage: addUsage(this.#progress.usage, usage) });
  }

  #advance(change: Partial<Progress>): void {
    this.#progress = { ...this.#progress, ...change };
  }

  #result(stopReason: StopReason): AskResult {
    const { text, messages, usage, identity } = this.#progress;
    const all = [...this.#calls.values()];
    // An app decides the pending calls of a pause, and a script can't be decided.
    const waiting = new Set(all.flatMap((call) => (awaitsDecision(call) && call.parentId) || []));
    const calls = all.filter(
      ({ id, status }) => !(stopReason === "approval" && status === "pending" && waiting.has(id)),
    );
    const result = { text, messages: withEveryAnswer(messages), calls, usage, stopReason, runId: identity.runId };
    return stopReason === "approval" && !this.#driver.session
      ? { ...result, state: writeState(this.#progress) }
      : result;
  }
}
