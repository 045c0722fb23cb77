// What the adapters have in common. Frameworks split a call in two, asking whether it needs approval and then running
// it, perhaps days later and elsewhere. Nothing is decided here: the core's record says what may run.

import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { follow, KEEP_RESULT_MS } from "../agent/background.js";
import { shareWithUser } from "../agent/trust.js";
import { misuse } from "../define/errors.js";
import { createRuntime } from "../environments/create-runtime.js";
import { ownAccess } from "../runtime/access.js";
import { CALL_TOOL } from "../runtime/built-in-names.js";
import type { ListedCall } from "../runtime/call-list.js";
import {
  type FrameworkCall,
  type FrameworkTools,
  internalsOf,
  type Place,
  type RuntimeInternals,
} from "../runtime/internals.js";
import type { ModelProvider } from "../runtime/provider-types.js";
import type { Form } from "../runtime/results.js";
import { awaitedCalls } from "../runtime/scripts.js";
import { awaitsDecision, ifAlreadyDecided, isFinal } from "../runtime/status.js";
import type { CallEvent, CallResult, Runtime } from "../runtime/types.js";
import { ifNotFound, ifUnavailable } from "../shared/errors.js";
import type { Slot } from "./call-order.js";
import { findPause, type PauseQuery } from "./find-pause.js";
import { type HistoryText, type LateContext, lateResults } from "./late-results.js";
import { type AdapterOptions, type Caller, readOptions, type ToolSource } from "./options.js";
import { type Named, type Pause, Pauses } from "./pauses.js";
import type { Reply } from "./reply.js";
import { isStandIn, StandIns } from "./stand-ins.js";
import { type CallState, type HeldCall, Turn } from "./turn.js";

/** An approval or a denial that was given to the framework. */
export type FrameworkDecision =
  | { readonly approved: true; readonly input?: unknown }
  | { readonly approved: false; readonly reason?: string | undefined };

export type Progress = CallEvent<"tool_event">;

type Listing = FrameworkTools["tools"][number];

interface Framework {
  /** As in `toolbay/NAME`. */
  readonly name: string;
  /** Whether its approvals normally stay on the server. */
  readonly trustApprovals: boolean;
}

export const NEVER_ASKED = "The call was not run, because it is not one that was put up for approval. Make it again.";

/** The prefix of a run id that an adapter made, and not the app. */
const OWN_RUN = "run_adapter_";

export const newRun = (): string => OWN_RUN + randomUUID();

/** Whether a call waits for a decision. */
export function isUndecided(state: CallState): state is HeldCall {
  return "result" in state && awaitsDecision(state.result);
}

/** A call's signal, and its position in its turn. */
export interface TurnContext {
  readonly signal: AbortSignal | undefined;
  readonly turn: Turn;
  readonly slot: Slot;
  /** `false` if media may not reach the model as such. The app's own option counts first. */
  readonly media?: boolean;
}

export class Adapter<From extends readonly unknown[]> {
  readonly runtime: Runtime;
  readonly systemPrompt: string | undefined;
  readonly tools: FrameworkTools["tools"];
  readonly options: ReturnType<typeof readOptions<From>>;
  readonly standIns: StandIns<From> = new StandIns(this);
  /** The runtime, limited to the active skills. */
  private readonly view: Runtime;
  private readonly frameworkTools: FrameworkTools;
  private readonly internals: RuntimeInternals;
  private readonly turns = new WeakMap<object, Turn>();
  private readonly differing = new Map<ModelProvider | undefined, ReadonlyMap<string, Listing>>();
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
    this.frameworkTools = internals.frameworkTools("openai-chat", strict);
    this.internals = internals;
    this.systemPrompt = internals.guidance.systemPrompt;
    this.tools = this.frameworkTools.tools;
    this.names = new Set(this.tools.map(({ name }) => name));
  }

  readonly offers = (name: string): boolean => this.names.has(name);

  /** The tool of ours that a model meant by a name which none of the framework's tools has. Else the same name. */
  readonly repairName = (name: string, frameworkHas: (name: string) => boolean): string => {
    if (typeof name !== "string" || frameworkHas(name)) return name;
    const meant = this.frameworkTools.repairName(name);
    return this.offers(meant) && frameworkHas(meant) ? meant : name;
  };

  /** The tools that this provider is to get in another form than that of `tools`, by name. */
  toolsThatDiffer(provider: ModelProvider | undefined): ReadonlyMap<string, Listing> {
    const differs = (tool: Listing, at: number): boolean => !isDeepStrictEqual(tool, this.tools[at]);
    const tools =
      this.differing.get(provider) ??
      new Map(
        this.frameworkTools
          .toolsFor(provider)
          .filter(differs)
          .map((tool) => [tool.name, tool]),
      );
    this.differing.set(provider, tools);
    return tools;
  }

  /** `scope` is the same object for the calls of one of the model's turns. Without it, a call is a turn by itself. */
  turnOf(scope: object = {}): Turn {
    const turn = this.turns.get(scope) ?? new Turn(this.internals);
    this.turns.set(scope, turn);
    return turn;
  }

  /** For a framework that has one object for all of a run's turns. */
  endTurn(scope: object): void {
    this.turns.delete(scope);
  }

  /** Without a session, a framework's history may hold outside data that the runtime has no mark for. */
  async withTrust(caller: Caller, holdsOutsideData: (runtime: Runtime) => boolean): Promise<Caller> {
    if (caller.sessionId !== undefined || !holdsOutsideData(this.runtime)) return caller;
    const marked = { ...caller, runId: caller.runId ?? newRun() };
    await this.internals.trust.distrust(marked);
    return marked;
  }

  /** Validates a new call and asks its hooks. If it is gated, it is recorded. */
  async prepare(call: FrameworkCall, caller: Caller, turn: Turn, signal?: AbortSignal): Promise<CallState> {
    const { approver: _, ...options } = caller;
    const outcome = await this.frameworkTools.prepare(call, { ...options, signal }, turn.placeToCompare(call));
    if ("prepared" in outcome) return outcome;
    const { result, repeatNotice } = outcome;
    const isRepeat = repeatNotice !== undefined;
    return turn.note({ result, isRepeat, isRecorded: isRepeat || !isFinal(result.status) || !!result.decision });
  }

  pausesOf(call: FrameworkCall | Named, caller: Caller): Pauses {
    return new Pauses(this.internals.documents, call, caller);
  }

  /** Notes that the framework is about to pause for a call. Only then can it answer for that call. */
  pause(
    call: FrameworkCall,
    caller: Caller,
    { result, isRepeat }: HeldCall,
    { token, ...where }: Pick<PauseQuery, "token"> & Pick<Pause, "position" | "index">,
  ): Promise<void> {
    return this.pausesOf(call, caller).record({ id: result.id, isRepeat, ...where }, token);
  }

  findPause(call: FrameworkCall | Named, caller: Caller, query: PauseQuery): Promise<Pause | undefined> {
    const lookup = { hasSession: caller.sessionId !== undefined, get: (id: string) => this.get(id, caller) };
    return findPause(this.pausesOf(call, caller), query, lookup);
  }

  /** The current state of a paused call. */
  async loadPaused(pause: Pause | undefined, caller: Caller, turn?: Turn): Promise<HeldCall | undefined> {
    const result = pause && (await this.get(pause.id, caller));
    const held = result && { result, isRecorded: true, isRepeat: pause.isRepeat === true };
    return held && (turn?.note(held) ?? held);
  }

  /** The current state of each call that a script waits for. */
  async awaitedCalls(script: Pick<CallResult, "waitingFor">, caller: Caller): Promise<HeldCall[]> {
    const results = await awaitedCalls(this.view, script, ownAccess(caller));
    return results.map((result) => ({ result, isRecorded: true, isRepeat: false }));
  }

  /** A recorded call as approvers see it. */
  describe(id: string, caller: Caller): Promise<ListedCall> {
    return internalsOf(this.view).calls.item(id, ownAccess(caller));
  }

  async pausedCall(call: FrameworkCall, caller: Caller, query: PauseQuery): Promise<ListedCall | undefined> {
    if (isStandIn(call.callId)) return this.standIns.callOf(call, caller);
    const pause = await this.findPause(call, caller, query);
    return pause && this.describe(pause.id, caller).catch(ifNotFound);
  }

  /** Whether an answer that was given in the framework is recorded as a decision. */
  isTrusted({ approved }: FrameworkDecision): boolean {
    return !approved || (this.options.trustApprovals ?? this.framework.trustApprovals);
  }

  /** Passes an answer on to a call that hasn't started. A no wins over a yes, whichever side gave which. */
  async decide(held: HeldCall, answer: FrameworkDecision, caller: Caller): Promise<HeldCall> {
    const { id, status } = held.result;
    if (status !== "pending" || !this.isTrusted(answer)) return held;
    const access = ownAccess(caller);
    const decision = { ...access, by: caller.approver ?? this.framework.name };
    const deciding = answer.approved
      ? this.view.approvals.approve(id, { ...decision, input: answer.input, locals: caller.locals })
      : this.view.approvals.deny(id, { ...decision, reason: answer.reason });
    const result = (await deciding.catch(ifAlreadyDecided)) ?? (await this.view.get(id, access));
    const isRefused = !answer.approved && result.status === "pending";
    return { ...held, result: isRefused ? await this.view.cancel(id, access) : result };
  }

  /** Passes on a no, for a call that the framework won't hand over again. */
  async deny(
    call: FrameworkCall | Named,
    reason: string | undefined,
    caller: Caller,
    query: PauseQuery,
  ): Promise<void> {
    if (isStandIn(call.callId)) return this.standIns.deny(call.callId, reason, caller);
    const pause = await this.findPause(call, caller, { ...query, binds: true, decides: true });
    const held = await this.loadPaused(pause, caller);
    if (held) await this.decide(held, { approved: false, reason }, caller);
  }

  /** Runs a call in its turn's order, if it is prepared or approved. Any other gets its current result. */
  async run(state: CallState, caller: Caller, context: TurnContext, onStart?: () => void): Promise<Reply> {
    const { signal, turn, slot } = context;
    const running = slot.run(signal, (place) => {
      const result = this.resultOf(state, caller, context, place);
      onStart?.();
      return result;
    });
    const result = await turn.budget.fit(running, caller, signal);
    if (result.trust === "untrusted" && caller.runId?.startsWith(OWN_RUN)) await shareWithUser(this.view, caller);
    // An unavailable store is no reason to withhold the answer: this process still has the call.
    if (result.status === "running") await follow(this.view, result, caller, KEEP_RESULT_MS).catch(ifUnavailable);
    const form = "result" in state && turn.repeatsAnotherTurn(state) ? "repeatWithId" : "answerWithId";
    return this.reply(result, form, context.media);
  }

  /** Like `run`, yielding what the tool emits meanwhile. */
  async *stream(state: CallState, caller: Caller, context: TurnContext): AsyncGenerator<Progress, Reply> {
    if ("result" in state && state.result.status !== "pending") return await this.run(state, caller, context);
    const id = "prepared" in state ? state.prepared.id : state.result.id;
    let running!: Promise<Reply>;
    const events = await new Promise<ReturnType<Runtime["events"]>>((resolve, reject) => {
      running = this.run(state, caller, context, () => resolve(this.view.events(id, ownAccess(caller))));
      running.catch(reject);
    });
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

  /** The final results that a history still lacks, each worded as an update. */
  async late(
    history: readonly HistoryText[],
    callerOf: (toolName: string) => Promise<Caller>,
    context: LateContext,
  ): Promise<(Reply & Pick<CallResult, "trust">)[]> {
    const ours = history.filter(({ call }) => !call || this.offers(call.name));
    const results = await lateResults(this.view, ours, callerOf, context);
    return results.map((result) => ({ ...this.reply(result, "late"), trust: result.trust }));
  }

  /** What to tell a model that called a tool which the framework doesn't have, unless Toolbay does. */
  async unknown(name: string, callId: string | undefined, caller: Caller): Promise<string | undefined> {
    // The app may have kept one of ours from the framework, and preparing that could start an approval.
    const meant = this.frameworkTools.repairName(name);
    if (this.offers(meant)) return undefined;
    if (this.view.tools.list().some((tool) => tool.name === meant)) {
      const isFoundBySearch = this.internals.settings.search && this.offers(CALL_TOOL);
      return isFoundBySearch ? `Not run. Call call_tool, with the name "${meant}" and these arguments.` : undefined;
    }
    const state = await this.prepare({ name, arguments: "{}", callId }, caller, this.turnOf());
    return "result" in state && state.result.error?.code === "unknown_tool" ? state.result.content : undefined;
  }

  private async resultOf(state: CallState, caller: Caller, context: TurnContext, place: Place): Promise<CallResult> {
    const options = { signal: context.signal, locals: caller.locals, onToolCall: caller.onToolCall, place };
    if ("prepared" in state) return this.frameworkTools.runPrepared(state.prepared, options);
    if (!state.isRecorded) return state.result;
    if (context.turn.repeatsAnotherTurn(state)) place.markRepeat(state.result.id);
    return this.internals.calls.resume(state.result.id, { ...options, ...ownAccess(caller) });
  }

  private get(id: string, caller: Caller): Promise<CallResult | undefined> {
    return this.view.get(id, ownAccess(caller)).catch(ifNotFound);
  }

  private reply(result: CallResult, form: Form, media?: boolean): Reply {
    // The history may go to any provider.
    const { text, files } = this.internals.results.present(result, form, { media: this.options.media ?? media });
    const { id, status, waitingFor } = result;
    return { id, status, content: text, ...(waitingFor && { waitingFor }), ...(files.length > 0 && { media: files }) };
  }
}
