// One attempt at a run by one worker, from its claim until the run pauses, ends or is queued again.

import type { AgentInternals } from "../../agent/internals.js";
import type { Progress } from "../../agent/progress.js";
import type { AgentEvent, AgentState, AskResult } from "../../agent/types.js";
import { messageOf, ToolbayError } from "../../define/errors.js";
import type { RuntimeInternals } from "../../runtime/internals.js";
import { forOwnCallOnly } from "../../runtime/scripts.js";
import { isFinal } from "../../runtime/status.js";
import type { CallResult, Runtime, ToolCall } from "../../runtime/types.js";
import { codeOf, ifNotFound, type Report } from "../../shared/errors.js";
import { repeat, sleep } from "../../shared/timers.js";
import { briefResult, ownerRevision, recordOf, reportPrivate } from "../calls/records.js";
import type { TenantKey } from "../collection.js";
import type { Claim } from "./claim.js";
import { recoverTurn } from "./recover-turn.js";
import { doneEvent, type Run, type RunCall, type RunStore } from "./run.js";

const CANCEL_POLL_MS = 1000;
const FLUSH_MS = 100;
const OUTAGE_PAUSE_MS = 1000;
/** Past this many events of a run, what its tools emit and what its scripts call is no longer kept. */
const MAX_EVENTS = 10_000;

export interface WorkerContext {
  readonly store: RunStore;
  readonly report: Report;
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  /** Fires when runs should be queued again at their next checkpoint. */
  readonly stopping: AbortSignal;
  /** Fires after `stopping`, when the calls that are still going should be cancelled. */
  readonly halt: AbortSignal;
  /** Called for each call that a run makes here, as it begins and as it ends. */
  readonly onCall?: ((call: TenantKey & Pick<Run, "userId" | "sessionId" | "keyId">) => void) | undefined;
}

export class RunAttempt {
  readonly #worker: WorkerContext;
  readonly #claim: Claim;
  readonly #cancelled = new AbortController();
  #flushing: NodeJS.Timeout | undefined;
  #settingKeys: Promise<unknown> | undefined;

  constructor(worker: WorkerContext, claim: Claim) {
    this.#worker = worker;
    this.#claim = claim;
  }

  /** Gives whether the run is ready for another attempt. */
  async work(agent: AgentInternals, saved: AgentState | undefined): Promise<boolean> {
    const { stopping, halt, report } = this.#worker;
    // The worker may have been told to stop while it was taking the claim.
    if (stopping.aborted) return this.#requeue();
    const [over, abort] = [new AbortController(), new AbortController()];
    for (const signal of [halt, this.#cancelled.signal]) {
      signal.addEventListener("abort", () => abort.abort(), { signal: over.signal });
    }
    void sleep(CANCEL_POLL_MS, over.signal).then(() =>
      repeat(CANCEL_POLL_MS, over.signal, report, this.#checkCancelled),
    );
    this.#setStatus("running");
    let result: AskResult;
    try {
      result = await agent.run(await this.#restore(saved), {
        approval: "pause",
        signal: abort.signal,
        onToolCall: forOwnCallOnly(this.#beforeCall),
        onEvent: this.#onEvent,
        checkpoint: this.#checkpoint,
      });
    } catch (error) {
      return await this.#fail(error);
    } finally {
      over.abort();
    }
    for (const call of await this.#withScripts(result.calls)) this.#recordCall(call);
    await this.#updateScriptCalls().catch(report);
    const { text, usage, stopReason } = result;
    this.#claim.update({ text, usage });
    if (stopReason === "approval") return this.#claim.release(() => this.#setStatus("waiting"));
    if (stopReason !== "cancelled") return this.#end({ status: "done", stopReason });
    return this.#cancelled.signal.aborted ? this.cancel() : this.#requeue();
  }

  async cancel(): Promise<boolean> {
    await this.#cancelCalls();
    return this.#end({ status: "cancelled", stopReason: "cancelled" });
  }

  async #restore(saved: AgentState | undefined): Promise<AgentState> {
    const { key, run } = this.#claim;
    if (!saved) throw new ToolbayError("not_found", "The run's checkpoint is gone from the store.");
    if (run.started.length === 0) return saved;
    const { state, lost } = await recoverTurn(this.#worker.internals, key.tenantId, saved, run.started);
    for (const result of lost) this.#onEvent({ type: "tool_result", ...result });
    this.#claim.update({ started: [] });
    this.#claim.attach(this.#worker.store.states.put(key, { state }));
    return state;
  }

  /** Holds each call back until its id is stored under the claim, and cancels it if its run has been cancelled. */
  readonly #beforeCall = async ({ id, name }: ToolCall): Promise<void> => {
    this.#claim.update({ started: [...this.#claim.run.started, { id, name }] });
    await this.#claim.flush();
    await this.#checkCancelled().catch(this.#worker.report);
  };

  readonly #checkpoint = async (state: AgentState): Promise<void> => {
    await this.#settingKeys;
    const claim = this.#claim;
    const { text, usage, next } = state as unknown as Progress;
    // A turn's text is written with its checkpoint, so that a turn which is repeated after a crash doesn't emit it twice.
    if (text && next.is !== "wait") claim.emit({ type: "text", text });
    claim.update({ text, usage, started: [] });
    claim.attach(this.#worker.store.states.put(claim.key, { state }));
    // The last turn is written together with the run's end.
    if (next.is === "stop") return;
    await claim.flush();
    if (this.#worker.stopping.aborted) throw new ToolbayError("closed", "The worker is stopping.");
  };

  readonly #onEvent = (event: AgentEvent): void => {
    const claim = this.#claim;
    const { userId, sessionId, keyId, calls, events } = claim.run;
    const isFromScript = (event.type === "tool_call" || event.type === "tool_result") && event.parentId !== undefined;
    if (isFromScript && events >= MAX_EVENTS && !calls.some(({ id }) => id === event.id)) return;
    if (event.type === "tool_call" || event.type === "tool_result") {
      this.#worker.onCall?.({ ...claim.key, id: event.id, userId, sessionId, keyId });
    }
    if (event.type === "tool_result") {
      const { id, callId, status, content, artifact } = event;
      // A resumed run reports results that an earlier attempt has already recorded.
      if (claim.run.calls.some((call) => call.id === id && call.status === status)) return;
      const result = { callId, status, content };
      claim.update({ started: claim.run.started.map((call) => (call.id === id ? { ...call, result } : call)) });
      this.#recordCall(event);
      if (event.decision?.standingId) this.#setKey(id);
      reportPrivate(event, this.#worker.report);
      claim.emit({ type: event.type, ...briefResult(event) });
      if (artifact && userId) claim.attach(ownerRevision(this.#worker.store.documents, { ...claim.key, id }, userId));
    } else if (event.type === "tool_call" || event.type === "tool_awaiting_approval") {
      if (event.type === "tool_awaiting_approval") {
        this.#recordCall({ ...event, status: "pending" });
        for (const id of [event.id, event.parentId]) this.#setKey(id);
      }
      claim.emit({ ...event });
    } else if (event.type === "tool_event" && claim.run.events < MAX_EVENTS) claim.emit({ ...event });
    else return;
    this.#flushing ??= setTimeout(() => {
      this.#flushing = undefined;
      claim.flush().catch(() => {});
    }, FLUSH_MS).unref();
  };

  readonly #checkCancelled = async (): Promise<void> => {
    if (await this.#worker.store.cancels.load(this.#claim.key)) this.#cancelled.abort();
  };

  /** Lets the run's key list a gated call. The next checkpoint waits for it. */
  #setKey(id: string | undefined): void {
    const [{ keyId }, { internals, report }] = [this.#claim.run, this.#worker];
    if (keyId === undefined || id === undefined) return;
    this.#settingKeys = Promise.all([this.#settingKeys, internals.calls.setKey(id, keyId).catch(report)]);
  }

  #recordCall({ id, callId, name, status, parentId, waitingFor }: RunCall): void {
    const { calls } = this.#claim.run;
    const [call, at] = [
      { id, callId, name, status, parentId, waitingFor },
      calls.findIndex((known) => known.id === id),
    ];
    if (at < 0 && parentId !== undefined && isFinal(status)) return;
    this.#claim.update({ calls: at < 0 ? [...calls, call] : calls.with(at, call) });
  }

  /** A pause lists a script's calls in its place, but the run waits for the script. */
  async #withScripts(calls: readonly CallResult[]): Promise<CallResult[]> {
    const byId = new Map<string, CallResult>();
    for (const call of calls) {
      const { parentId } = call;
      if (parentId !== undefined && !byId.has(parentId)) {
        byId.set(parentId, await this.#worker.runtime.get(parentId, { tenantId: this.#claim.key.tenantId }));
      }
      byId.set(call.id, call);
    }
    return [...byId.values()];
  }

  /** A script's call may have ended in another process, and then no event here says so. */
  async #updateScriptCalls(): Promise<void> {
    const { key, run } = this.#claim;
    for (const { id, status, parentId } of run.calls) {
      if (parentId === undefined || isFinal(status)) continue;
      const result = await this.#worker.runtime.get(id, { tenantId: key.tenantId }).catch(ifNotFound);
      if (result && isFinal(result.status)) this.#onEvent({ type: "tool_result", ...result });
    }
  }

  #setStatus(status: "queued" | "running" | "waiting"): void {
    this.#claim.update({ status });
    this.#claim.emit({ type: "status", status });
    if (status === "running") this.#claim.flush().catch(() => {});
  }

  async #fail(error: unknown): Promise<boolean> {
    const { halt, report } = this.#worker;
    const code = codeOf(error);
    if (this.#claim.hasFailed) throw error;
    if (code === "store_unavailable") await sleep(OUTAGE_PAUSE_MS, halt);
    if (code === "store_unavailable" || code === "closed") return this.#requeue();
    // Another worker may have taken the run over. Then this write fails, and its calls are left alone.
    this.#claim.update({});
    await this.#claim.flush();
    report(new Error(`Run ${this.#claim.key.id} failed: ${messageOf(error)}`, { cause: error }));
    await this.#cancelCalls();
    // A provider's own wording may hold its URL, or part of its key.
    const message = `${code === "model_error" ? "The model" : "The run"} failed. The worker's log has the cause.`;
    const failure = { code: typeof code === "string" ? code : "internal", message };
    return this.#end({ status: "failed", stopReason: "error", error: failure });
  }

  /** Call this before the run ends: a server starts any approved call that belongs to no open run. */
  async #cancelCalls(): Promise<void> {
    const { runtime, internals } = this.#worker;
    const { key, run } = this.#claim;
    const { tenantId } = key;
    const open = [
      ...run.calls.filter(({ status }) => !isFinal(status)),
      ...run.started.filter(({ result }) => !result),
    ];
    for (const { id, name } of open) {
      const record = await recordOf(internals, { tenantId, id });
      // It may have joined a call of its session that someone else still waits for.
      if (record && record.runId !== key.id) continue;
      const result: CallResult | undefined = await runtime.cancel(id, { tenantId }).catch(ifNotFound);
      if (result && isFinal(result.status)) this.#onEvent({ type: "tool_result", ...result });
      else if (!result) this.#recordCall({ id, name, status: "unknown" });
    }
  }

  #requeue(): Promise<boolean> {
    return this.#claim.release(() => this.#setStatus("queued"));
  }

  #end(end: Pick<Run, "status" | "stopReason" | "error">): Promise<boolean> {
    const claim = this.#claim;
    return claim.release(() => {
      claim.update({ ...end, started: [] });
      claim.emit(doneEvent(claim.key, claim.run));
    });
  }
}
