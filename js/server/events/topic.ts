// The readers of some calls, and what they have been told of each, so that no stage is announced twice.

import { EventEmitter, on } from "node:events";
import { awaitsDecision, isFinal } from "../../runtime/status.js";
import type { CallChange } from "../../runtime/sweep-types.js";
import { BoundedMap } from "../../shared/bounded-map.js";
import { stringifyExactly } from "../../shared/exact-json.js";
import type { Summary } from "../calls/timeline.js";
import { Refusal } from "../http/errors.js";
import { type Filter, matches } from "../http/query.js";
import type { Frame } from "../http/streams.js";

const BACKLOG_CHARS = 4 * 1024 * 1024;
/** A call that ends here is found again by the next sweep, which must know that it has been announced. */
const KEEP_ENDED = 20_000;

const STAGES = ["tool_call", "tool_awaiting_approval", "tool_decided", "tool_result"] as const;
const [UNSEEN, CALLED, AWAITING, DECIDED, ENDED] = [-1, 0, 1, 2, 3];

function stageOf(call: Summary): number {
  if (isFinal(call.status)) return ENDED;
  return call.decision ? DECIDED : awaitsDecision(call) ? AWAITING : CALLED;
}

function earlierStageOf(call: Summary, was: CallChange["was"]): number {
  if (was === null) return UNSEEN;
  if (was === "ended") return ENDED;
  if (was === "unknown") return call.status === "unknown" ? ENDED : DECIDED;
  return was === "undecided" ? AWAITING : call.decision ? DECIDED : CALLED;
}

/** One stream's unread events. It is cut off when it falls too far behind. */
export class Reader {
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

/** The calls of a tenant, or those that one key has made. */
export class Topic {
  readonly tenantId: string;
  readonly readers = new Set<Reader>();
  readonly #openedAt = Date.now();
  /** The last stage that was announced of each call under way. */
  readonly #stages = new Map<string, number>();
  readonly #ended = new BoundedMap<string, number>(KEEP_ENDED);

  constructor(tenantId: string) {
    this.tenantId = tenantId;
  }

  /** Whether the call was made after the topic's first reader came. */
  isNew(call: Summary): boolean {
    return call.createdAt >= this.#openedAt;
  }

  /** Publishes a call's stage, unless it has been announced already. `was` is what a sweep says of it, if one found it. */
  announce(call: Summary, was?: CallChange["was"]): void {
    const stage = stageOf(call);
    const announced = this.#stages.get(call.id) ?? this.#ended.get(call.id);
    const isNew = stage === CALLED || this.isNew(call);
    const before = announced ?? (was === undefined ? (isNew ? UNSEEN : CALLED) : earlierStageOf(call, was));
    if (Math.max(stage, before) < ENDED) this.#stages.set(call.id, Math.max(stage, before));
    else {
      this.forget(call);
      this.#ended.set(call.id, ENDED);
    }
    if (before === UNSEEN && stage > CALLED) this.publish(call, "tool_call", call);
    if (stage > before) this.publish(call, STAGES[stage] as string, call);
  }

  forget({ id }: { readonly id: string }): void {
    this.#stages.delete(id);
  }

  publish(call: Summary, type: string, fields: object): void {
    let frame: Frame | undefined;
    for (const reader of this.readers) {
      if (!matches(reader.filter, call)) continue;
      frame ??= { type, json: stringifyExactly({ type, ...fields }) };
      reader.push(frame);
    }
  }
}
