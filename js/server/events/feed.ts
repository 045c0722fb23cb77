// A tenant's call events, live. This process's come at once, and other processes' from watching the store.

import { EventEmitter, on } from "node:events";
import type { RuntimeInternals } from "../../runtime/internals.js";
import { awaitsDecision, isFinal } from "../../runtime/status.js";
import type { Runtime } from "../../runtime/types.js";
import { ifUnavailable, type Report } from "../../shared/errors.js";
import { listsOwnOnly } from "../auth/authenticate.js";
import type { ApiKey } from "../auth/keys.js";
import { recordOf } from "../calls/records.js";
import { type Summary, summaryOf, type Timeline } from "../calls/timeline.js";
import { Refusal } from "../http/errors.js";
import { type Filter, matches } from "../http/query.js";
import type { Frame } from "../http/streams.js";
import { CallChanges, type Watcher } from "./call-changes.js";

const NEWEST = 200;
const PENDING = 1000;
const BACKLOG_CHARS = 4 * 1024 * 1024;

const STAGES = ["tool_call", "tool_awaiting_approval", "tool_decided", "tool_result"] as const;
const ENDED = STAGES.length - 1;

function stageOf(call: Summary): number {
  if (isFinal(call.status)) return ENDED;
  return call.decision ? 2 : awaitsDecision(call) ? 1 : 0;
}

/** One stream's unread events. It is cut off when it falls too far behind. */
class Reader {
  readonly filter: Filter;
  readonly #emitter = new EventEmitter();
  readonly #unread = on(this.#emitter, "frame") as AsyncIterable<[Frame]>;
  #chars = 0;
  #isBehind = false;

  constructor(filter: Filter) {
    this.filter = filter;
  }

  push(frame: Frame): void {
    this.#isBehind ||= this.#chars > BACKLOG_CHARS;
    if (this.#isBehind) return;
    this.#chars += frame.json.length;
    this.#emitter.emit("frame", frame);
  }

  async *frames(): AsyncGenerator<Frame> {
    for await (const [frame] of this.#unread) {
      if (this.#isBehind) break;
      this.#chars -= frame.json.length;
      yield frame;
    }
    throw new Refusal("limit_exceeded", "This stream fell too far behind. Open another, and read GET /v1/calls.");
  }
}

/** The readers of a tenant's calls, or of those that one key has made. */
interface Topic {
  readonly tenantId: string;
  /** Present if the topic has only this key's calls. */
  readonly ownKey: ApiKey | undefined;
  readonly readers: Set<Reader>;
  /** The last stage that was announced of each call, and the last read of the store that found it. */
  readonly announced: Map<string, { stage: number; read: number }>;
  reads: number;
  /** The first read of the store, which announces nothing. */
  ready?: Promise<void>;
}

export class Feed {
  readonly #timeline: Timeline;
  readonly #internals: RuntimeInternals;
  readonly #ofTenants = new Map<string, Topic>();
  readonly #ofKeys = new Map<string, Topic>();
  readonly #listen: () => CallChanges;
  #changes: CallChanges | undefined;

  constructor(runtime: Runtime, internals: RuntimeInternals, timeline: Timeline, report: Report) {
    this.#timeline = timeline;
    this.#internals = internals;
    const watcher: Watcher = {
      changed: (call) => {
        this.#timeline.add(call);
        this.announce(call);
      },
      emitted: (call, event) => publish(this.#topicsOf(call), call, event.type, event),
      joined: (call) => publish(this.#topicsOf(call), call, "tool_joined", { id: call.id }),
    };
    this.#listen = () => new CallChanges(runtime, watcher, report);
  }

  async subscribe(key: ApiKey, filter: Filter, signal: AbortSignal): Promise<AsyncIterator<Frame>> {
    const [{ tenantId }, ownKey] = [key, listsOwnOnly(key) ? key : undefined];
    const [topics, name] = ownKey ? [this.#ofKeys, ownKey.id] : [this.#ofTenants, tenantId];
    const topic: Topic = topics.get(name) ?? {
      tenantId,
      ownKey,
      readers: new Set(),
      announced: new Map(),
      reads: 0,
    };
    const reader = new Reader(filter);
    topics.set(name, topic);
    topic.readers.add(reader);
    this.#changes ??= this.#listen();
    signal.addEventListener("abort", () => {
      topic.readers.delete(reader);
      if (topic.readers.size === 0) topics.delete(name);
      if (this.#ofTenants.size + this.#ofKeys.size > 0) return;
      this.#changes?.stop();
      this.#changes = undefined;
    });
    topic.ready ??= this.#read(topic);
    await topic.ready;
    return reader.frames();
  }

  /** Whether a key that lists only its own calls has a stream open. */
  isFollowing(keyId: string | undefined): boolean {
    return keyId !== undefined && this.#ofKeys.has(keyId);
  }

  /** Announces what other processes have done to the calls that someone is listening for. */
  async poll(): Promise<void> {
    await this.#changes?.dropJoined();
    for (const topic of [...this.#ofTenants.values(), ...this.#ofKeys.values()]) {
      if (topic.reads > 0) await this.#read(topic);
    }
  }

  announce(call: Summary): void {
    for (const topic of this.#topicsOf(call)) announceTo(topic, call);
  }

  #topicsOf({ id, tenantId }: Summary): Topic[] {
    const topics = [this.#ofTenants.get(tenantId), this.#ofKeys.get(this.#timeline.keyOf(id) ?? "")];
    return topics.filter((topic) => topic !== undefined);
  }

  async #read(topic: Topic): Promise<void> {
    const { tenantId, ownKey, announced } = topic;
    const queries = [{ status: "pending", limit: PENDING }, { limit: NEWEST }];
    const found = ownKey
      ? await this.#timeline.recordsOfKey(ownKey, { tenantId }, NEWEST)
      : (await Promise.all(queries.map((query) => this.#internals.calls.records(query, { tenantId })))).flat();
    const entries = new Map(found.map((entry) => [entry.id, entry]));
    for (const [id, { stage, read }] of [...announced]) {
      if (entries.has(id) || read >= topic.reads - 1) continue;
      if (stage === ENDED) announced.delete(id);
      else if (!this.#changes?.isOpen(id)) {
        const entry = await recordOf(this.#internals, { tenantId, id }).catch(ifUnavailable);
        if (entry) entries.set(id, entry);
        else announced.delete(id);
      }
    }
    for (const call of [...entries.values()].map(summaryOf)) {
      if (topic.reads > 0) announceTo(topic, call);
      else if (!announced.has(call.id)) announced.set(call.id, { stage: stageOf(call), read: 0 });
    }
    topic.reads++;
  }
}

/** Publishes a call's stage, unless it has been announced already. */
function announceTo(topic: Topic, call: Summary): void {
  const [stage, before] = [stageOf(call), topic.announced.get(call.id)?.stage ?? -1];
  topic.announced.set(call.id, { stage: Math.max(stage, before), read: topic.reads });
  if (before < 0 && stage > 0) publish([topic], call, "tool_call", call);
  if (stage > before) publish([topic], call, STAGES[stage] as string, call);
}

function publish(topics: readonly Topic[], call: Summary, type: string, fields: object): void {
  let frame: Frame | undefined;
  for (const reader of topics.flatMap(({ readers }) => [...readers])) {
    if (!matches(reader.filter, call)) continue;
    frame ??= { type, json: JSON.stringify({ type, ...fields }) };
    reader.push(frame);
  }
}
