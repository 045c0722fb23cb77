// What the adapters have in common. Frameworks split a call in two, asking whether it needs approval and then running
// it, perhaps days later and elsewhere. Nothing is decided here: the core admits, and its record says what may run.

import { randomUUID } from "node:crypto";
import { arrivalOf } from "../agent/late.js";
import { accessOf, awaitsDecision, isFinal, unless } from "../agent/standing.js";
import { misuse } from "../define/errors.js";
import { internalsOf, type Pass, type Relay, type RelayedCall, type RuntimeInternals } from "../internals.js";
import { createRuntime } from "../runtime.js";
import type { CallEvent, CallResult, Runtime, ToolCall } from "../runtime-types.js";
import { type AdapterOptions, type Caller, readOptions, type ToolSource } from "./options.js";
import { Pauses } from "./pauses.js";
import { type Reply, replyTo } from "./reply.js";
import { Turn } from "./turn.js";

/** How far a call has come: it may run, or it is refused, gated or over. */
export type Standing = { readonly pass: Pass } | { readonly result: CallResult };

/** What someone told the framework. */
export type Answer =
  | { readonly approved: true; readonly input?: unknown }
  | { readonly approved: false; readonly reason?: string | undefined };

export type Progress = CallEvent<"tool_event">;

export interface Framework {
  /** As in `toolbay/NAME`. */
  readonly name: string;
  /** Whether its approvals normally stay on the server. */
  readonly trustApprovals: boolean;
}

export const newRun = (): string => `run_${randomUUID()}`;

/** Whether a call waits for a decision. */
export function isUndecided(standing: Standing): standing is { readonly result: CallResult } {
  return "result" in standing && awaitsDecision(standing.result);
}

/** What a framework gives with a call to run. */
export interface Occasion {
  readonly signal: AbortSignal | undefined;
  /** An object that is the same for the calls of one of the model's turns. Without it, the call is a turn by itself. */
  readonly turn: object | undefined;
}

export class Adapter<From extends readonly unknown[]> {
  readonly runtime: Runtime;
  readonly systemPrompt: string | undefined;
  readonly tools: Relay["tools"];
  readonly options: ReturnType<typeof readOptions<From>>;
  /** The runtime, limited to the active skills. */
  private readonly view: Runtime;
  private readonly relay: Relay;
  private readonly pauses: Pauses;
  private readonly internals: RuntimeInternals;
  private readonly turns = new WeakMap<object, Turn>();
  private readonly names: ReadonlySet<string>;

  constructor(
    private readonly framework: Framework,
    source: ToolSource,
    options: AdapterOptions<From>,
  ) {
    this.options = readOptions(`toolbay/${framework.name}`, options);
    const { skills, strict } = this.options;
    this.runtime = Array.isArray(source) ? createRuntime({ tools: source }) : (source as Runtime);
    this.view = (skills && internalsOf(this.runtime)?.view({ skills })) ?? this.runtime;
    const internals = internalsOf(this.view);
    if (!internals) throw misuse(`toolbay/${framework.name} takes a runtime or an array of tools.`);
    this.relay = internals.relay({ strict });
    this.pauses = new Pauses(internals.documents);
    this.internals = internals;
    this.systemPrompt = internals.guidance.systemPrompt;
    this.tools = this.relay.tools;
    this.names = new Set(this.tools.map(({ name }) => name));
  }

  offers(name: string): boolean {
    return this.names.has(name);
  }

  /** Without a session, only the framework's history says that the model has read outside data. */
  async withTrust(caller: Caller, historyIsMarked: () => boolean): Promise<Caller> {
    if (caller.sessionId !== undefined || !historyIsMarked()) return caller;
    const marked = { ...caller, runId: caller.runId ?? newRun() };
    await this.internals.distrust(marked);
    return marked;
  }

  /** Takes a new call through validation, hooks and the gate. */
  admit(call: RelayedCall, { approver: _, ...caller }: Caller, signal?: AbortSignal): Promise<Standing> {
    return this.relay.admit(call, { ...caller, signal });
  }

  /** Notes that the framework is about to pause for a call. Only then can it answer for that call. */
  pause(call: RelayedCall, caller: Caller, { id }: CallResult): Promise<void> {
    return this.pauses.record(call, caller, id);
  }

  /** How a call stands, if the framework paused for it. */
  async recall(call: RelayedCall, caller: Caller): Promise<{ readonly result: CallResult } | undefined> {
    const result = await this.look(await this.pauses.find(call, caller), caller);
    return result && { result };
  }

  /** For a call that may or may not be new. A store that is away stops no ungated call, and `admit` refuses the rest. */
  recallIfAble(call: RelayedCall, caller: Caller): Promise<{ readonly result: CallResult } | undefined> {
    return this.recall(call, caller).catch(unless("store_unavailable"));
  }

  /** A recorded call as approvers see it. */
  async describe(id: string, caller: Caller): Promise<ToolCall | undefined> {
    const event = await arrivalOf(this.view, id, caller);
    if (!event) return undefined;
    const { type: _type, seq: _seq, ...call } = event;
    return call;
  }

  async pausedCall(call: RelayedCall, caller: Caller): Promise<ToolCall | undefined> {
    const paused = await this.recall(call, caller);
    return paused && this.describe(paused.result.id, caller);
  }

  /** Passes an answer on to a call that hasn't started. A no wins over a yes, whichever side gave which. */
  async decide(call: CallResult, answer: Answer, caller: Caller): Promise<{ readonly result: CallResult }> {
    const { trustApprovals = this.framework.trustApprovals } = this.options;
    if (call.status !== "pending" || (answer.approved && !trustApprovals)) return { result: call };
    const { id } = call;
    const access = accessOf(caller);
    const decision = { ...access, by: caller.approver ?? this.framework.name };
    const deciding = answer.approved
      ? this.view.approvals.approve(id, { ...decision, input: answer.input, locals: caller.locals })
      : this.view.approvals.deny(id, { ...decision, reason: answer.reason });
    const result = (await deciding.catch(unless("already_decided"))) ?? (await this.view.get(id, access));
    return { result: !answer.approved && result.status === "pending" ? await this.view.cancel(id, access) : result };
  }

  /** Passes on a no that names a call only by its tool and the provider's id. */
  async deny(name: string, callId: string, reason: string | undefined, caller: Caller): Promise<void> {
    for (const id of await this.pauses.findAll({ name, callId }, caller)) {
      const call = await this.look(id, caller);
      if (call) await this.decide(call, { approved: false, reason }, caller);
    }
  }

  /** Runs a call if it has a pass, or a yes in Toolbay's record. Any other is answered as it stands. */
  async run(standing: Standing, caller: Caller, { signal, turn: scope = {} }: Occasion): Promise<Reply> {
    const turn = this.turns.get(scope) ?? new Turn(this.internals);
    this.turns.set(scope, turn);
    return this.reply(await turn.fit(this.resultOf(standing, caller, signal), caller, signal));
  }

  /** For a framework that has one object for all of a run's turns. */
  endTurn(scope: object): void {
    this.turns.delete(scope);
  }

  /** Like `run`, yielding what the tool emits meanwhile. */
  async *stream(standing: Standing, caller: Caller, occasion: Occasion): AsyncGenerator<Progress, Reply> {
    const running = this.run(standing, caller, occasion);
    if ("result" in standing && standing.result.status !== "pending") return await running;
    const events = this.view.events("pass" in standing ? standing.pass.id : standing.result.id, accessOf(caller));
    // Events end by themselves with a final result, and would otherwise outlast the framework's turn.
    const stop = (): unknown => events.return?.().catch(() => {});
    running.then(({ status }) => isFinal(status) || stop(), stop);
    try {
      for await (const event of events) if (event.type === "tool_event") yield event;
    } catch {
      // Progress that can't be read is no reason to lose the result.
    }
    return await running;
  }

  /** What to tell a model that called a tool which the framework doesn't have, unless Toolbay does. */
  async unknown(name: string, callId: string | undefined, caller: Caller): Promise<string | undefined> {
    // The app may have kept one of ours from the framework, and admitting that could start an approval.
    if (this.offers(name) || this.view.tools.list().some((tool) => tool.name === name)) return undefined;
    const standing = await this.admit({ name, arguments: "{}", callId }, caller);
    return "result" in standing && standing.result.error?.code === "unknown_tool" ? standing.result.content : undefined;
  }

  private async resultOf(standing: Standing, caller: Caller, signal: AbortSignal | undefined): Promise<CallResult> {
    const options = { signal, locals: caller.locals };
    if ("pass" in standing) return this.relay.proceed(standing.pass, options);
    const { id, status } = standing.result;
    return isFinal(status) ? standing.result : this.view.resume(id, { ...options, ...accessOf(caller) });
  }

  private async look(id: string | undefined, caller: Caller): Promise<CallResult | undefined> {
    return id === undefined ? undefined : this.view.get(id, accessOf(caller)).catch(unless("not_found"));
  }

  private reply(result: CallResult): Reply {
    return replyTo(result, this.options.media === false ? undefined : () => this.view.provider("anthropic"));
  }
}
