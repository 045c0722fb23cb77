// Starts approved calls and continues scripts: a bounded number at once, and those of one conversation in the order that they were made.
// The core's claim makes it safe for every server to try.

import type { CallQueue, CallRecord, RuntimeInternals } from "../../runtime/internals.js";
import type { ResumableCall } from "../../runtime/sweep-types.js";
import type { CallResult, Runtime } from "../../runtime/types.js";
import { codeOf, type Report } from "../../shared/errors.js";
import { ownerRevision, reportPrivate } from "./records.js";

/** The approved calls of a session, or else of a run. A call with neither is one by itself. */
interface Conversation {
  readonly key: string;
  readonly queue: CallQueue;
  /** Oldest first. */
  waiting: ResumableCall[];
  /** Those that have been given to the core, and have no answer yet. */
  readonly started: Set<ResumableCall>;
  /** Whether its oldest call couldn't start, and is to be tried again after the next sweep. */
  isStalled: boolean;
}

export class Resumer {
  readonly #runtime: Runtime;
  readonly #internals: RuntimeInternals;
  readonly #concurrency: number;
  readonly #report: Report;
  readonly #conversations = new Map<string, Conversation>();
  /** The conversations that may have a call to start. Each goes to the back when it has started one. */
  readonly #ready = new Set<Conversation>();
  readonly #running = new Map<string, Promise<void>>();
  /** The calls whose failure has been reported already, such as one whose tool only another app has. */
  #failing = new Set<string>();
  #isClosed = false;

  constructor(runtime: Runtime, internals: RuntimeInternals, concurrency: number, report: Report) {
    this.#runtime = runtime;
    this.#internals = internals;
    this.#concurrency = concurrency;
    this.#report = report;
  }

  /** The ids of the calls that failed to start. */
  get failing(): string[] {
    return [...this.#failing];
  }

  resume(call: CallRecord): void {
    this.#add([call]);
  }

  /** Takes all the approved calls that the store has, oldest first, whoever approved them and whenever. */
  resumeAll(calls: readonly ResumableCall[]): void {
    this.#failing = new Set(calls.map(({ id }) => id).filter((id) => this.#failing.has(id)));
    for (const conversation of this.#conversations.values()) {
      conversation.isStalled = false;
      this.#ready.add(conversation);
    }
    this.#add(calls);
  }

  /** Starts no more, and waits for those that have started. The rest stay approved in the store. */
  close(): Promise<unknown> {
    this.#isClosed = true;
    return Promise.all(this.#running.values());
  }

  #add(calls: readonly ResumableCall[]): void {
    const added = new Map<Conversation, Map<string, ResumableCall>>();
    for (const { id, name, tenantId, userId, sessionId, runId, createdAt } of calls) {
      if (this.#running.has(id)) continue;
      const call = { id, name, tenantId, userId, sessionId, runId, createdAt };
      const conversation = this.#conversationOf(call);
      added.set(conversation, (added.get(conversation) ?? new Map()).set(id, call));
    }
    for (const [conversation, found] of added) {
      // The sort is stable, so calls of one millisecond keep the store's order.
      const known = conversation.waiting.filter(({ id }) => !found.has(id));
      conversation.waiting = [...known, ...found.values()].sort((a, b) => a.createdAt - b.createdAt);
      this.#ready.add(conversation);
    }
    this.#startMore();
  }

  #conversationOf(call: ResumableCall): Conversation {
    const key = conversationKey(call);
    const conversation = this.#conversations.get(key) ?? {
      key,
      queue: this.#internals.calls.queue(),
      waiting: [],
      started: new Set(),
      isStalled: false,
    };
    this.#conversations.set(key, conversation);
    return conversation;
  }

  #startMore(): void {
    for (const conversation of this.#ready) {
      if (this.#isClosed || this.#running.size >= this.#concurrency) return;
      this.#ready.delete(conversation);
      const call = this.#mayStart(conversation) ? conversation.waiting.shift() : undefined;
      if (!call) continue;
      this.#ready.add(conversation);
      const running = this.#run(call, conversation).finally(() => {
        this.#running.delete(call.id);
        this.#startMore();
      });
      this.#running.set(call.id, running);
    }
  }

  /** No slot goes to a call that would only wait in the core's queue, and no conversation gets over half of the slots. */
  #mayStart({ waiting: [next], started, isStalled }: Conversation): boolean {
    if (!next || isStalled) return false;
    if (started.size === 0) return true;
    return (
      started.size < this.#concurrency / 2 &&
      [next, ...started].every(({ name }) => this.#internals.tools.isParallel(name))
    );
  }

  /** It never rejects. A call that goes on in the background doesn't block its conversation, but keeps its slot. */
  async #run(call: ResumableCall, conversation: Conversation): Promise<void> {
    const [{ id, tenantId, userId }, { documents }] = [call, this.#internals];
    try {
      const first = await this.#start(call, conversation);
      const result = first.status === "running" ? await this.#runtime.wait(id, { tenantId }) : first;
      if (isHeldBack(result)) throw new Error(`Call ${id} waits for an earlier one, which timed out and works on.`);
      reportPrivate(result, this.#report);
      if (result.artifact && userId !== undefined) await documents.save([ownerRevision(documents, call, userId)]);
    } catch (error) {
      if (!this.#failing.has(id) && codeOf(error) !== "closed") this.#report(error);
      this.#failing.add(id);
    }
  }

  async #start(call: ResumableCall, conversation: Conversation) {
    const { key, queue, started } = conversation;
    const [place, isFirst] = [queue.take(), started.size === 0];
    const stall = (): void => {
      conversation.waiting.unshift(call);
      conversation.isStalled = true;
    };
    started.add(call);
    try {
      if (isFirst) await this.#waitForOtherServers(call);
      const result = await this.#internals.calls.resume(call.id, { tenantId: call.tenantId, place });
      if (isHeldBack(result)) stall();
      return result;
    } catch (error) {
      // Later calls must not overtake it, so they wait for the next sweep, which leaves out a call whose record is damaged.
      if (codeOf(error) === "store_unavailable") conversation.waiting = [];
      throw error;
    } finally {
      place.release();
      started.delete(call);
      if (started.size + conversation.waiting.length === 0) this.#conversations.delete(key);
      else this.#ready.add(conversation);
      this.#startMore();
    }
  }

  /** `resume` waits for a call that another process has started, until it ends or goes to the background. */
  async #waitForOtherServers(call: ResumableCall): Promise<void> {
    const { tenantId, sessionId, runId } = call;
    if (sessionId === undefined && runId === undefined) return;
    const key = conversationKey(call);
    for (const other of await this.#internals.calls.records({ status: "running" }, { tenantId })) {
      const isAhead = other.decision && other.createdAt <= call.createdAt && conversationKey(other) === key;
      if (!isAhead || [call, other].every(({ name }) => this.#internals.tools.isParallel(name))) continue;
      await this.#runtime.resume(other.id, { tenantId });
    }
  }
}

/** Whether it is still approved. One whose standing approval has ended is `pending` too, but waits for a person. */
function isHeldBack({ status, decision, waitingFor }: CallResult): boolean {
  return status === "pending" && decision !== undefined && !waitingFor;
}

function conversationKey({ id, tenantId, userId, sessionId, runId }: ResumableCall): string {
  if (sessionId !== undefined) return JSON.stringify(["session", tenantId, userId, sessionId]);
  return runId === undefined ? id : JSON.stringify(["run", tenantId, userId, runId]);
}
