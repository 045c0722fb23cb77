// A tenant's recent calls. The store has the gated ones of every process, and memory has all of this one's.

import type { RuntimeInternals } from "../internals.js";
import { type Entry, publicError, recordOf } from "../runs/calls.js";
import { ifNotFound } from "../runs/pace.js";
import type { Place } from "../runs/stored.js";
import type { CallEvent, CallResult, Runtime } from "../runtime-types.js";
import { reaches } from "./gate.js";
import type { ApiKey } from "./keys.js";

const KEEP_CALLS = 1000;
const KEEP_CHARS = 32 * 1024 * 1024;
/** How many of a tenant's records are looked through for one user's. */
const USER_WINDOW = 1000;

type Loosely<T> = { -readonly [Key in keyof T]: T[Key] | (undefined extends T[Key] ? undefined : never) };

/** A call, as it is listed. */
export type Summary = Loosely<Omit<Entry, "error">> & { error?: unknown };

export interface Watcher {
  changed(call: Summary): void;
  emitted(call: Summary, event: CallEvent<"tool_event">): void;
  /** It repeated an earlier call, and goes on as that one. */
  joined(call: Summary): void;
}

export function summaryOf(entry: Entry): Summary {
  return { ...entry, error: publicError(entry) };
}

export class Timeline {
  watcher: Watcher | undefined;
  readonly #runtime: Runtime;
  readonly #inside: RuntimeInternals;
  /** Oldest first. */
  readonly #recent = new Map<string, { readonly call: Summary; chars: number }>();
  readonly #unsubscribe: (() => void)[];
  #chars = 0;

  constructor(runtime: Runtime, inside: RuntimeInternals) {
    this.#runtime = runtime;
    this.#inside = inside;
    this.#unsubscribe = [
      runtime.on("tool_call", ({ id, name, input, annotations, trust, tenantId, userId, sessionId }) => {
        const call = this.#begin({ id, name, input, annotations, trust, tenantId, userId, sessionId });
        this.watcher?.changed(call);
      }),
      runtime.on("tool_awaiting_approval", ({ id }) => {
        const call = this.#recent.get(id)?.call;
        if (call) call.status = "pending";
        if (call) this.watcher?.changed(call);
      }),
      runtime.on("tool_event", (event) => {
        const call = this.#recent.get(event.id)?.call;
        if (call) this.watcher?.emitted(call, event);
      }),
      runtime.on("tool_result", (result) => this.#end(result)),
    ];
  }

  /** Adds a stored call that is about to run here. */
  adopt(entry: Entry): void {
    if (!this.#recent.has(entry.id)) this.#keep(summaryOf(entry));
  }

  async ownerOf(place: Place): Promise<{ readonly userId?: string | undefined } | undefined> {
    const call = this.#recent.get(place.id)?.call;
    if (call) return call.tenantId === place.tenantId ? call : undefined;
    return recordOf(this.#inside, place);
  }

  /** Newest first. */
  async list(key: ApiKey, limit: number): Promise<Summary[]> {
    const { tenantId, userId } = key;
    await this.dropJoined(tenantId);
    const stored = await this.#inside.records({ limit: userId === undefined ? limit : USER_WINDOW }, { tenantId });
    const calls = new Map<string, Summary>();
    for (const { call } of this.#recent.values()) {
      // Another process may have changed a parked call.
      if (call.tenantId === tenantId && call.status !== "pending") calls.set(call.id, call);
    }
    for (const entry of stored as Entry[]) calls.set(entry.id, summaryOf(entry));
    const reached = [...calls.values()].filter((call) => reaches(key, call));
    return reached
      .reverse()
      .sort((a, b) => b.createdAt - a.createdAt)
      .slice(0, limit);
  }

  /** A repeat is announced under an id of its own, of which nothing more is heard. */
  async dropJoined(tenantId: string): Promise<void> {
    const open = [...this.#recent.values()].filter(
      ({ call }) => call.tenantId === tenantId && call.status === "running",
    );
    const check = async ({ call }: { call: Summary }): Promise<void> => {
      if ((await this.#runtime.get(call.id).catch(ifNotFound)) || call.status !== "running") return;
      this.#forget(call.id);
      this.watcher?.joined(call);
    };
    await Promise.all(open.map(check));
  }

  close(): void {
    for (const stop of this.#unsubscribe) stop();
  }

  #begin(made: Omit<Summary, "status" | "content" | "repairs" | "createdAt" | "updatedAt">): Summary {
    const now = Date.now();
    const begun = { status: "running" as const, content: "", repairs: [], createdAt: now, updatedAt: now };
    return this.#keep(Object.assign(made, begun));
  }

  #end(result: CallResult): void {
    const kept = this.#recent.get(result.id);
    if (!kept) return;
    const { call } = kept;
    const { callId, status, content, repairs, decision } = result;
    const error = publicError(result);
    Object.assign(call, { callId, status, content, repairs, decision, error, updatedAt: Date.now() });
    this.#weigh(kept, content.length + (error ? JSON.stringify(error).length : 0));
    this.watcher?.changed(call);
  }

  #keep(call: Summary): Summary {
    const kept = { call, chars: 0 };
    this.#recent.set(call.id, kept);
    this.#weigh(kept, call.name.length + (JSON.stringify(call.input)?.length ?? 0));
    return call;
  }

  #weigh(kept: { chars: number }, chars: number): void {
    kept.chars += chars;
    this.#chars += chars;
    // Dropping many at once is cheaper than finding the oldest each time.
    if (this.#recent.size <= 2 * KEEP_CALLS && this.#chars <= KEEP_CHARS) return;
    for (const id of this.#recent.keys()) {
      if (this.#recent.size <= KEEP_CALLS && this.#chars <= KEEP_CHARS / 2) break;
      this.#forget(id);
    }
  }

  #forget(id: string): void {
    this.#chars -= this.#recent.get(id)?.chars ?? 0;
    this.#recent.delete(id);
  }
}
