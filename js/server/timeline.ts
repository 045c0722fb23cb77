// A tenant's recent calls. The store has the gated ones of every process. Of this process's others only the ids are kept
// here, and the runtime is asked for the rest when someone looks, so that a call costs next to nothing.

import { arrivalOf } from "../agent/late.js";
import type { RuntimeInternals } from "../internals.js";
import { type Entry, publicError, recordOf, recordsOf } from "../runs/calls.js";
import { ifNotFound } from "../runs/pace.js";
import type { Place } from "../runs/stored.js";
import type { CallResult, Runtime, ToolCall } from "../runtime-types.js";
import { reaches } from "./gate.js";
import type { ApiKey } from "./keys.js";

const KEEP_CALLS = 1000;
/** How many of a tenant's records are looked through for one user's. Each is read whole, with its arguments. */
const USER_WINDOW = 200;

type Loosely<T> = { [Key in keyof T]: T[Key] | (undefined extends T[Key] ? undefined : never) };

/** A call, as it is listed. */
export type Summary = Loosely<Omit<Entry, "error">> & { readonly error?: unknown };

export type Sighting = Pick<Summary, "id" | "tenantId" | "userId" | "createdAt" | "updatedAt">;

export function summaryOf(entry: Entry): Summary {
  return { ...entry, error: publicError(entry) };
}

export function summaryOfNew(call: ToolCall, createdAt: number): Summary {
  const { id, name, input, annotations, trust, tenantId, userId, sessionId } = call;
  const standing = { status: "running", content: "", repairs: [], createdAt, updatedAt: createdAt } as const;
  return { id, name, input, annotations, trust, tenantId, userId, sessionId, ...standing };
}

export function withResult(call: Summary, result: CallResult, updatedAt: number): Summary {
  const { callId, status, content, repairs, decision } = result;
  return { ...call, callId, status, content, repairs, decision, error: publicError(result), updatedAt };
}

export class Timeline {
  readonly #runtime: Runtime;
  readonly #inside: RuntimeInternals;
  /** Oldest first. */
  readonly #recent = new Map<string, Sighting>();

  constructor(runtime: Runtime, inside: RuntimeInternals) {
    this.#runtime = runtime;
    this.#inside = inside;
  }

  add(sighting: Sighting): void {
    const earlier = this.#recent.get(sighting.id);
    this.#recent.set(sighting.id, earlier ? { ...earlier, updatedAt: sighting.updatedAt } : sighting);
    // Dropping many at once is cheaper than finding the oldest each time.
    if (this.#recent.size < 2 * KEEP_CALLS) return;
    for (const id of [...this.#recent.keys()].slice(0, KEEP_CALLS)) this.#recent.delete(id);
  }

  /** Adds every call of the runtime, whoever makes it, at the cost of its short cut. Gives the function that stops this. */
  watch(): () => void {
    const stops = [
      this.#runtime.on("tool_call", ({ id, tenantId, userId }) => {
        this.add({ id, tenantId, userId, createdAt: Date.now(), updatedAt: Date.now() });
      }),
      this.#runtime.on("tool_result", ({ id }) => {
        const seen = this.#recent.get(id);
        if (seen) this.add({ ...seen, updatedAt: Date.now() });
      }),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }

  async ownerOf(place: Place): Promise<Pick<Summary, "userId"> | undefined> {
    const seen = this.#recent.get(place.id);
    if (seen) return seen.tenantId === place.tenantId ? seen : undefined;
    return (await recordOf(this.#inside, place)) ?? this.#arrivalOf(place);
  }

  /** Newest first. */
  async list(key: ApiKey, limit: number): Promise<Summary[]> {
    const { tenantId, userId } = key;
    const query = { limit: userId === undefined ? limit : USER_WINDOW };
    const stored = (await recordsOf(this.#inside, query, { tenantId })).filter((call) => reaches(key, call));
    const isStored = new Set(stored.map(({ id }) => id));
    const seen = [...this.#recent.values()].filter(
      (call) => call.tenantId === tenantId && reaches(key, call) && !isStored.has(call.id),
    );
    const others = await Promise.all(seen.slice(-limit).map((call) => this.#describe(call)));
    const calls = [...stored.map(summaryOf), ...others.filter((call) => call !== undefined)];
    return calls
      .reverse()
      .sort((a, b) => b.createdAt - a.createdAt)
      .slice(0, limit);
  }

  /** Nothing, for a call that the runtime has forgotten, or that joined another. */
  async #describe({ id, tenantId, createdAt, updatedAt }: Sighting): Promise<Summary | undefined> {
    const result = await this.#runtime.get(id, { tenantId }).catch(ifNotFound);
    const made = result && (await this.#arrivalOf({ tenantId, id }));
    return result && made && withResult(summaryOfNew(made, createdAt), result, updatedAt);
  }

  #arrivalOf({ tenantId, id }: Place): Promise<ToolCall | undefined> {
    return arrivalOf(this.#runtime, id, { tenantId }).catch(ifNotFound);
  }
}
