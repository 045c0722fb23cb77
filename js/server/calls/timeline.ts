// A tenant's recent calls. The store has the gated ones of every process. Of this process's others only the ids are kept
// here, and the runtime is asked for the rest when someone looks, so that a call costs next to nothing.

import type { CallRecord, RuntimeInternals } from "../../runtime/internals.js";
import { toolCallEventOf } from "../../runtime/status.js";
import type { CallResult, Runtime, ToolCall } from "../../runtime/types.js";
import { BoundedMap } from "../../shared/bounded-map.js";
import { ifNotFound, ifUnavailable } from "../../shared/errors.js";
import { listsOwnOnly } from "../auth/authenticate.js";
import type { ApiKey } from "../auth/keys.js";
import type { TenantKey } from "../collection.js";
import { type Filter, matches } from "../http/query.js";
import { KeyCalls } from "./key-calls.js";
import { publicError, recordOf } from "./records.js";

const KEEP_CALLS = 2000;
/** How many of a tenant's records are searched for a user's or a session's calls: on the first try, and on the second. */
const WINDOWS = [200, 2000];

type Loosely<T> = { [Key in keyof T]: T[Key] | (undefined extends T[Key] ? undefined : never) };

/** A call, as it is listed. */
export type Summary = Loosely<Omit<CallRecord, "error">> & { readonly error?: unknown };

export interface RecentCall
  extends Pick<Summary, "id" | "tenantId" | "userId" | "sessionId" | "createdAt" | "updatedAt"> {
  /** The key that made it, if that key lists only its own calls. */
  readonly keyId?: string | undefined;
}

export function summaryOf(entry: CallRecord): Summary {
  return { ...entry, error: publicError(entry) };
}

export function summaryOfNew(call: ToolCall, createdAt: number): Summary {
  const { id, name, input, annotations, trust, tenantId, userId, sessionId, runId, parentId, isScript } = call;
  const initial = { status: "running", content: "", repairs: [], createdAt, updatedAt: createdAt } as const;
  return { id, name, input, annotations, trust, tenantId, userId, sessionId, runId, parentId, isScript, ...initial };
}

export function withResult(call: Summary, result: CallResult, updatedAt: number): Summary {
  const { callId, status, content, repairs, decision } = result;
  return { ...call, callId, status, content, repairs, decision, error: publicError(result), updatedAt };
}

export class Timeline {
  readonly #runtime: Runtime;
  readonly #internals: RuntimeInternals;
  /** Oldest first. */
  readonly #recent = new BoundedMap<string, RecentCall>(KEEP_CALLS);

  constructor(runtime: Runtime, internals: RuntimeInternals) {
    this.#runtime = runtime;
    this.#internals = internals;
  }

  add(call: RecentCall): void {
    const earlier = this.#recent.get(call.id);
    const { keyId, updatedAt } = call;
    this.#recent.set(call.id, earlier ? { ...earlier, keyId: earlier.keyId ?? keyId, updatedAt } : call);
  }

  /** Adds every call of the runtime, whoever makes it, which turns off its fast path. Returns a function that stops this. */
  watch(): () => void {
    const stops = [
      this.#runtime.on("tool_call", ({ id, tenantId, userId, sessionId }) => {
        this.add({ id, tenantId, userId, sessionId, createdAt: Date.now(), updatedAt: Date.now() });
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

  async ownerOf(callKey: TenantKey): Promise<Pick<Summary, "userId"> | undefined> {
    const seen = this.#recent.get(callKey.id);
    if (seen) return seen.tenantId === callKey.tenantId ? seen : undefined;
    return (await recordOf(this.#internals, callKey)) ?? this.#toolCallEventOf(callKey);
  }

  /** The key that made a call here, if that key lists only its own. */
  keyOf(id: string): string | undefined {
    return this.#recent.get(id)?.keyId;
  }

  /** The records of the newest gated calls that a key has made, oldest first. */
  async recordsOfKey(key: ApiKey, filter: Filter, limit: number): Promise<CallRecord[]> {
    const ids = await new KeyCalls(this.#internals.documents).newest(key, limit, (call) => matches(filter, call));
    const records = [...ids].map((id) =>
      recordOf(this.#internals, { tenantId: key.tenantId, id }).catch(ifUnavailable),
    );
    return (await Promise.all(records)).filter((record) => record !== undefined).reverse();
  }

  /** Newest first. A call whose record is damaged is left out. */
  async list(key: ApiKey, filter: Filter, limit: number): Promise<{ calls: Summary[]; truncated?: true }> {
    const isOwnOnly = listsOwnOnly(key);
    const { stored, truncated } = isOwnOnly
      ? { stored: await this.recordsOfKey(key, filter, limit), truncated: false }
      : await this.#search(filter, limit);
    const isStored = new Set(stored.map(({ id }) => id));
    const seen = [...this.#recent.values()].filter(
      (call) =>
        call.tenantId === key.tenantId &&
        matches(filter, call) &&
        (!isOwnOnly || call.keyId === key.id) &&
        !isStored.has(call.id),
    );
    const others = await Promise.all(seen.slice(-limit).map((call) => this.#describe(call).catch(ifUnavailable)));
    const calls = [...stored.map(summaryOf), ...others.filter((call) => call !== undefined)];
    calls.reverse().sort((a, b) => b.createdAt - a.createdAt);
    return { calls: calls.slice(0, limit), ...(truncated && { truncated }) };
  }

  /** Oldest first. `truncated` says that older records, which may match too, were not looked at. */
  async #search(filter: Filter, limit: number): Promise<{ stored: CallRecord[]; truncated: boolean }> {
    const { tenantId, userId, sessionId } = filter;
    let stored: CallRecord[] = [];
    for (const window of userId === undefined && sessionId === undefined ? [limit] : WINDOWS) {
      const records = await this.#internals.calls.records({ limit: window }, { tenantId });
      stored = records.filter((call) => matches(filter, call));
      if (stored.length >= limit || records.length < window) return { stored, truncated: false };
    }
    return { stored, truncated: true };
  }

  /** `undefined` for a call that the runtime has forgotten, or that joined another. */
  async #describe({ id, tenantId, createdAt, updatedAt }: RecentCall): Promise<Summary | undefined> {
    const result = await this.#runtime.get(id, { tenantId }).catch(ifNotFound);
    const made = result && (await this.#toolCallEventOf({ tenantId, id }));
    return result && made && withResult(summaryOfNew(made, createdAt), result, updatedAt);
  }

  #toolCallEventOf({ tenantId, id }: TenantKey): Promise<ToolCall | undefined> {
    return toolCallEventOf(this.#runtime, id, { tenantId }).catch(ifNotFound);
  }
}
