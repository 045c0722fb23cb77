// A tenant's call events, live. This process's come at once, and other processes' from watching the store.

import { isFinal } from "../agent/standing.js";
import type { RuntimeInternals } from "../internals.js";
import { recordOf, recordsOf } from "../runs/calls.js";
import type { Report } from "../runs/pace.js";
import type { Runtime } from "../runtime-types.js";
import { Refusal } from "./errors.js";
import { reaches } from "./gate.js";
import { Hearing, type Watcher } from "./hearing.js";
import type { ApiKey } from "./keys.js";
import type { Frame } from "./streams.js";
import { type Summary, summaryOf, type Timeline } from "./timeline.js";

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
  readonly key: ApiKey;
  #backlog: Frame[] = [];
  #chars = 0;
  #isBehind = false;
  #wake = (): void => {};

  constructor(key: ApiKey) {
    this.key = key;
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

interface Audience {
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
  readonly #audiences = new Map<string, Audience>();
  readonly #listen: () => Hearing;
  #hearing: Hearing | undefined;

  constructor(runtime: Runtime, inside: RuntimeInternals, timeline: Timeline, report: Report) {
    this.#timeline = timeline;
    this.#inside = inside;
    const watcher: Watcher = {
      changed: (call) => {
        const { id, tenantId, userId, createdAt, updatedAt } = call;
        this.#timeline.add({ id, tenantId, userId, createdAt, updatedAt });
        this.announce(call);
      },
      emitted: (call, event) => this.#tell(call, event.type, event),
      joined: (call) => this.#tell(call, "tool_joined", { id: call.id }),
    };
    this.#listen = () => new Hearing(runtime, watcher, report);
  }

  async subscribe(key: ApiKey, signal: AbortSignal): Promise<AsyncIterator<Frame>> {
    const { tenantId } = key;
    const audience: Audience = this.#audiences.get(tenantId) ?? { readers: new Set(), told: new Map(), looks: 0 };
    const reader = new Reader(key);
    this.#audiences.set(tenantId, audience);
    audience.readers.add(reader);
    this.#hearing ??= this.#listen();
    signal.addEventListener("abort", () => {
      audience.readers.delete(reader);
      if (audience.readers.size === 0) this.#audiences.delete(tenantId);
      if (this.#audiences.size > 0) return;
      this.#hearing?.stop();
      this.#hearing = undefined;
    });
    audience.ready ??= this.#look(tenantId, audience);
    await audience.ready;
    return reader.frames();
  }

  /** Announces what other processes have done to the calls of the tenants that are listening. */
  async poll(): Promise<void> {
    await this.#hearing?.dropJoined();
    for (const [tenantId, audience] of this.#audiences) if (audience.looks > 0) await this.#look(tenantId, audience);
  }

  /** Tells of a call's stage, unless it has been told of already. */
  announce(call: Summary): void {
    const audience = this.#audiences.get(call.tenantId);
    if (!audience) return;
    const [stage, before] = [stageOf(call), audience.told.get(call.id)?.stage ?? -1];
    audience.told.set(call.id, { stage: Math.max(stage, before), look: audience.looks });
    if (before < 0 && stage > 0) this.#tell(call, "tool_call", call);
    if (stage > before) this.#tell(call, STAGES[stage] as string, call);
  }

  #tell(call: Summary, type: string, fields: object): void {
    let frame: Frame | undefined;
    for (const reader of this.#audiences.get(call.tenantId)?.readers ?? []) {
      if (!reaches(reader.key, call)) continue;
      frame ??= { type, json: JSON.stringify({ type, ...fields }) };
      reader.push(frame);
    }
  }

  async #look(tenantId: string, audience: Audience): Promise<void> {
    const { told } = audience;
    const queries = [{ status: "pending", limit: PENDING }, { limit: NEWEST }];
    const lists = await Promise.all(queries.map((query) => recordsOf(this.#inside, query, { tenantId })));
    const entries = new Map(lists.flat().map((entry) => [entry.id, entry]));
    for (const [id, { stage, look }] of [...told]) {
      if (entries.has(id) || look >= audience.looks - 1) continue;
      if (stage === ENDED) told.delete(id);
      else if (!this.#hearing?.isOpen(id)) {
        const entry = await recordOf(this.#inside, { tenantId, id });
        if (entry) entries.set(id, entry);
        else told.delete(id);
      }
    }
    for (const call of [...entries.values()].map(summaryOf)) {
      if (audience.looks > 0) this.announce(call);
      else if (!told.has(call.id)) told.set(call.id, { stage: stageOf(call), look: 0 });
    }
    audience.looks++;
  }
}
