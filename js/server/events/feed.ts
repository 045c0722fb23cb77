// A tenant's call events, live. This process's come at once, and other processes' from watching the store.

import type { RuntimeInternals } from "../../runtime/internals.js";
import { isFinal } from "../../runtime/status.js";
import type { Runtime } from "../../runtime/types.js";
import { ifUnavailable, type Report } from "../../shared/errors.js";
import { listsOwnOnly } from "../auth/authenticate.js";
import type { ApiKey } from "../auth/keys.js";
import { recordOf, recordsOf } from "../calls/records.js";
import { type Summary, summaryOf, type Timeline } from "../calls/timeline.js";
import { Refusal } from "../http/errors.js";
import { type Filter, matches } from "../http/query.js";
import type { Frame } from "../http/streams.js";
import { Hearing, type Watcher } from "./call-changes.js";

const NEWEST = 200;
const PENDING = 1000;
const BACKLOG_CHARS = 4 * 1024 * 1024;

const STAGES = ["tool_call", "tool_awaiting_approval", "tool_decided", "tool_result"] as const;
const ENDED = STAGES.length - 1;

function stageOf({ status, decision }: Summary): number {
  if (isFinal(status)) return ENDED;
  return decision ? 2 : status === "pending" ? 1 : 0;
}

/** One stream's unread events. It is cut off when it falls too far behind. */
class Reader {
  readonly filter: Filter;
  #backlog: Frame[] = [];
  #chars = 0;
  #isBehind = false;
  #wake = (): void => {};

  constructor(filter: Filter) {
    this.filter = filter;
  }

  push(frame: Frame): void {
    this.#isBehind ||= this.#chars > BACKLOG_CHARS;
    if (this.#isBehind) this.#backlog = [];
    else this.#backlog.push(frame);
    this.#chars += frame.json.length;
    this.#wake();
  }

  async *frames(): AsyncGenerator<Frame> {
    while (!this.#isBehind) {
      const frame = this.#backlog.shift();
      if (frame) {
        this.#chars -= frame.json.length;
        yield frame;
      } else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
    throw new Refusal("limit_exceeded", "This stream fell too far behind. Open another, and read GET /v1/calls.");
  }
}

/** The readers of a tenant's calls, or of those that one key has made. */
interface Audience {
  readonly tenantId: string;
  readonly maker: ApiKey | undefined;
  readonly readers: Set<Reader>;
  /** How far each call has been announced, and at which look at the store it was last met. */
  readonly told: Map<string, { stage: number; look: number }>;
  looks: number;
  /** The first look, which announces nothing. */
  ready?: Promise<void>;
}

export class Feed {
  readonly #timeline: Timeline;
  readonly #inside: RuntimeInternals;
  readonly #ofTenants = new Map<string, Audience>();
  readonly #ofKeys = new Map<string, Audience>();
  readonly #listen: () => Hearing;
  #hearing: Hearing | undefined;

  constructor(runtime: Runtime, inside: RuntimeInternals, timeline: Timeline, report: Report) {
    this.#timeline = timeline;
    this.#inside = inside;
    const watcher: Watcher = {
      changed: (call) => {
        const { id, tenantId, userId, sessionId, createdAt, updatedAt } = call;
        this.#timeline.add({ id, tenantId, userId, sessionId, createdAt, updatedAt });
        this.announce(call);
      },
      emitted: (call, event) => tell(this.#audiencesOf(call), call, event.type, event),
      joined: (call) => tell(this.#audiencesOf(call), call, "tool_joined", { id: call.id }),
    };
    this.#listen = () => new Hearing(runtime, watcher, report);
  }

  async subscribe(key: ApiKey, filter: Filter, signal: AbortSignal): Promise<AsyncIterator<Frame>> {
    const [{ tenantId }, maker] = [key, listsOwnOnly(key) ? key : undefined];
    const [audiences, name] = maker ? [this.#ofKeys, maker.id] : [this.#ofTenants, tenantId];
    const audience: Audience = audiences.get(name) ?? {
      tenantId,
      maker,
      readers: new Set(),
      told: new Map(),
      looks: 0,
    };
    const reader = new Reader(filter);
    audiences.set(name, audience);
    audience.readers.add(reader);
    this.#hearing ??= this.#listen();
    signal.addEventListener("abort", () => {
      audience.readers.delete(reader);
      if (audience.readers.size === 0) audiences.delete(name);
      if (this.#ofTenants.size + this.#ofKeys.size > 0) return;
      this.#hearing?.stop();
      this.#hearing = undefined;
    });
    audience.ready ??= this.#look(audience);
    await audience.ready;
    return reader.frames();
  }

  /** Whether a key that lists only its own calls has a stream open. */
  isFollowing(keyId: string | undefined): boolean {
    return keyId !== undefined && this.#ofKeys.has(keyId);
  }

  /** Announces what other processes have done to the calls that someone is listening for. */
  async poll(): Promise<void> {
    await this.#hearing?.dropJoined();
    for (const audience of [...this.#ofTenants.values(), ...this.#ofKeys.values()]) {
      if (audience.looks > 0) await this.#look(audience);
    }
  }

  announce(call: Summary): void {
    for (const audience of this.#audiencesOf(call)) announceTo(audience, call);
  }

  #audiencesOf({ id, tenantId }: Summary): Audience[] {
    const audiences = [this.#ofTenants.get(tenantId), this.#ofKeys.get(this.#timeline.keyOf(id) ?? "")];
    return audiences.filter((audience) => audience !== undefined);
  }

  async #look(audience: Audience): Promise<void> {
    const { tenantId, maker, told } = audience;
    const queries = [{ status: "pending", limit: PENDING }, { limit: NEWEST }];
    const found = maker
      ? await this.#timeline.recordsOfKey(maker, { tenantId }, NEWEST)
      : (await Promise.all(queries.map((query) => recordsOf(this.#inside, query, { tenantId })))).flat();
    const entries = new Map(found.map((entry) => [entry.id, entry]));
    for (const [id, { stage, look }] of [...told]) {
      if (entries.has(id) || look >= audience.looks - 1) continue;
      if (stage === ENDED) told.delete(id);
      else if (!this.#hearing?.isOpen(id)) {
        const entry = await recordOf(this.#inside, { tenantId, id }).catch(ifUnavailable);
        if (entry) entries.set(id, entry);
        else told.delete(id);
      }
    }
    for (const call of [...entries.values()].map(summaryOf)) {
      if (audience.looks > 0) announceTo(audience, call);
      else if (!told.has(call.id)) told.set(call.id, { stage: stageOf(call), look: 0 });
    }
    audience.looks++;
  }
}

/** Tells of a call's stage, unless it has been told of already. */
function announceTo(audience: Audience, call: Summary): void {
  const [stage, before] = [stageOf(call), audience.told.get(call.id)?.stage ?? -1];
  audience.told.set(call.id, { stage: Math.max(stage, before), look: audience.looks });
  if (before < 0 && stage > 0) tell([audience], call, "tool_call", call);
  if (stage > before) tell([audience], call, STAGES[stage] as string, call);
}

function tell(audiences: readonly Audience[], call: Summary, type: string, fields: object): void {
  let frame: Frame | undefined;
  for (const reader of audiences.flatMap(({ readers }) => [...readers])) {
    if (!matches(reader.filter, call)) continue;
    frame ??= { type, json: JSON.stringify({ type, ...fields }) };
    reader.push(frame);
  }
}
