// A tenant's call events, live. This process's come at once, and other processes' with the next sweep of the store.

import type { RuntimeInternals } from "../../runtime/internals.js";
import type { CallChange } from "../../runtime/sweep-types.js";
import type { Runtime } from "../../runtime/types.js";
import { ifUnavailable, type Report } from "../../shared/errors.js";
import { listsOwnOnly } from "../auth/authenticate.js";
import type { ApiKey } from "../auth/keys.js";
import { recordOf } from "../calls/records.js";
import { type Summary, summaryOf, type Timeline } from "../calls/timeline.js";
import type { Filter } from "../http/query.js";
import type { Frame } from "../http/streams.js";
import { CallChanges, type Watcher } from "./call-changes.js";
import { Reader, Topic } from "./topic.js";

const READS_AT_ONCE = 16;
/** A call's key is written just after the call, which may have ended by then. Any later write is no news. */
const KEY_DELAY_MS = 60_000;

export interface FeedOptions {
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  readonly timeline: Timeline;
  /** Sweeps the store now, which passes what has changed to `note`. */
  readonly sweep: () => Promise<void>;
  readonly report: Report;
}

export class Feed {
  readonly #options: FeedOptions;
  readonly #ofTenants = new Map<string, Topic>();
  readonly #ofKeys = new Map<string, Topic>();
  /** The changed calls whose records have yet to be read, each with the topics that were open then. */
  readonly #unread = new Map<string, CallChange & { readonly topics: readonly Topic[] }>();
  #changes: CallChanges | undefined;

  readonly #watcher: Watcher = {
    changed: (call) => {
      this.#options.timeline.add(call);
      this.announce(call);
    },
    emitted: (call, event) => {
      for (const topic of this.#topicsOf(call)) topic.publish(call, event.type, event);
    },
    joined: (call) => {
      for (const topic of this.#topicsOf(call)) {
        topic.publish(call, "tool_joined", { id: call.id });
        topic.forget(call);
      }
    },
  };

  constructor(options: FeedOptions) {
    this.#options = options;
  }

  async subscribe(key: ApiKey, filter: Filter, signal: AbortSignal): Promise<AsyncIterator<Frame>> {
    const { runtime, sweep, report } = this.#options;
    const [topics, name] = listsOwnOnly(key) ? [this.#ofKeys, key.id] : [this.#ofTenants, key.tenantId];
    // What came before is not for a new topic.
    if (!topics.has(name)) await sweep();
    const [topic, reader] = [topics.get(name) ?? new Topic(key.tenantId), new Reader(filter)];
    topics.set(name, topic);
    topic.readers.add(reader);
    this.#changes ??= new CallChanges(runtime, this.#watcher, report);
    signal.addEventListener("abort", () => {
      topic.readers.delete(reader);
      if (topic.readers.size === 0) topics.delete(name);
      if (this.#ofTenants.size + this.#ofKeys.size > 0) return;
      this.#changes?.stop();
      this.#changes = undefined;
    });
    return reader.frames();
  }

  /** Whether a key that lists only its own calls has a stream open. */
  isFollowing(keyId: string | undefined): boolean {
    return keyId !== undefined && this.#ofKeys.has(keyId);
  }

  announce(call: Summary): void {
    for (const topic of this.#topicsOf(call)) topic.announce(call);
  }

  /** Keeps those of a sweep's changes that someone is listening for, until `poll`. */
  note(changes: readonly CallChange[]): void {
    if (changes.length === 0) return;
    const byTenant = new Map<string, Topic[]>();
    for (const topic of [...this.#ofTenants.values(), ...this.#ofKeys.values()]) {
      byTenant.set(topic.tenantId, [...(byTenant.get(topic.tenantId) ?? []), topic]);
    }
    for (const change of changes) {
      const [topics, earlier] = [byTenant.get(change.tenantId), this.#unread.get(change.id)];
      if (topics) this.#unread.set(change.id, { ...(earlier ?? change), topics });
    }
  }

  /** Announces the changes that have been noted. One whose record can't be read is kept for the next time. */
  async poll(): Promise<void> {
    await this.#changes?.dropJoined();
    const unread = [...this.#unread.values()];
    for (let from = 0; from < unread.length; from += READS_AT_ONCE) {
      const reads = unread.slice(from, from + READS_AT_ONCE).map((change) => this.#read(change).catch(ifUnavailable));
      for (const announce of await Promise.all(reads)) announce?.();
    }
  }

  /** Gives the function that announces the change, so that reads may overlap and events keep their order. */
  async #read(change: CallChange & { readonly topics: readonly Topic[] }): Promise<() => void> {
    const topics = change.topics.filter(({ readers }) => readers.size > 0);
    const record = topics.length > 0 ? await recordOf(this.#options.internals, change) : undefined;
    return () => {
      if (this.#unread.get(change.id) === change) this.#unread.delete(change.id);
      if (!record) {
        for (const topic of topics) topic.forget(change);
        return;
      }
      const call = summaryOf(record);
      const [ofTenant, ofKey] = [this.#ofTenants.get(call.tenantId), this.#topicOfKey(call.id, record.keyId)];
      if (ofTenant && topics.includes(ofTenant)) ofTenant.announce(call, change.was);
      if (!ofKey || !topics.includes(ofKey)) return;
      const isRecent = ofKey.isNew(call) && Date.now() - call.updatedAt < KEY_DELAY_MS;
      ofKey.announce(call, isRecent ? null : change.was);
    };
  }

  #topicsOf({ id, tenantId }: Summary): Topic[] {
    return [this.#ofTenants.get(tenantId), this.#topicOfKey(id)].filter((topic) => topic !== undefined);
  }

  #topicOfKey(callId: string, keyId = this.#options.timeline.keyOf(callId)): Topic | undefined {
    return keyId === undefined ? undefined : this.#ofKeys.get(keyId);
  }
}
