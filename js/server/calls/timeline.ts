// The calls that a key lists: those in the store, and this process's others. Of those only the ids are kept here, and the
// runtime is asked for the rest when someone looks, so that a call costs next to nothing.

import type { ListCallsOptions } from "../../runtime/call-list.js";
import type { CallRecord, RuntimeInternals } from "../../runtime/internals.js";
import { toolCallEventOf } from "../../runtime/status.js";
import type { CallEvent, Runtime, ToolCall } from "../../runtime/types.js";
import { BoundedMap } from "../../shared/bounded-map.js";
import { ifNotFound } from "../../shared/errors.js";
import { listsOwnOnly } from "../auth/authenticate.js";
import type { ApiKey } from "../auth/keys.js";
import type { TenantKey } from "../collection.js";
import { type Filter, matches } from "../http/query.js";
import { publicError, recordOf } from "./records.js";

const KEEP_CALLS = 2000;

type Loosely<T> = { [Key in keyof T]: T[Key] | (undefined extends T[Key] ? undefined : never) };

/** A call, as it is listed. */
export type Summary = Loosely<Omit<CallRecord, "error" | "keyId">> & { readonly error?: unknown };

export interface RecentCall extends Pick<Summary, "id" | "tenantId" | "userId" | "sessionId"> {
  /** The key that made it, if that key lists only its own calls. */
  readonly keyId?: string | undefined;
}

export function summaryOf({ keyId: _, ...entry }: CallRecord): Summary {
  return { ...entry, error: publicError(entry) };
}

export function summaryOfNew(call: ToolCall, createdAt: number): Summary {
  const { id, name, input, annotations, trust, tenantId, userId, sessionId, runId, parentId, isScript } = call;
  const initial = { status: "running", content: "", repairs: [], createdAt, updatedAt: createdAt } as const;
  return { id, name, input, annotations, trust, tenantId, userId, sessionId, runId, parentId, isScript, ...initial };
}

export function withResult(call: Summary, result: CallEvent<"tool_result">, updatedAt: number): Summary {
  const { callId, status, content, repairs, decision, durationMs } = result;
  return { ...call, callId, status, content, repairs, decision, error: publicError(result), updatedAt, durationMs };
}

export class Timeline {
  readonly #runtime: Runtime;
  readonly #internals: RuntimeInternals;
  /** Oldest first. */
  readonly #recent = new BoundedMap<string, RecentCall & { readonly number: number }>(KEEP_CALLS);
  #added = 0;

  constructor(runtime: Runtime, internals: RuntimeInternals) {
    this.#runtime = runtime;
    this.#internals = internals;
  }

  add({ id, tenantId, userId, sessionId, keyId }: RecentCall): void {
    const earlier = this.#recent.get(id);
    if (earlier) this.#recent.set(id, { ...earlier, keyId: earlier.keyId ?? keyId });
    else this.#recent.set(id, { id, tenantId, userId, sessionId, keyId, number: this.#added++ >>> 0 });
  }

  /** Adds every call of the runtime, whoever makes it, which turns off its fast path. Returns a function that stops this. */
  watch(): () => void {
    return this.#runtime.on("tool_call", (call) => this.add(call));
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

  /** One call as it is listed, whether or not it is stored. */
  async find({ tenantId, id }: TenantKey): Promise<Summary | undefined> {
    const item = await this.#internals.calls.item(id, { tenantId }).catch(ifNotFound);
    return item && summaryOf(item);
  }

  /** A call whose record is damaged is left out. */
  async list(key: ApiKey, options: Filter & ListCallsOptions): Promise<{ calls: Summary[]; cursor?: string }> {
    const keyId = listsOwnOnly(key) && !(await this.#isScriptOf(key, options.parentId)) ? key.id : undefined;
    // With a full journal the store lists them all, though only the gated ones under their key.
    const isAllStored = !keyId && this.#internals.settings.journal === "all";
    const unstored = (isAllStored ? [] : [...this.#recent.values()])
      .filter((call) => call.tenantId === key.tenantId && matches(options, call) && (!keyId || call.keyId === keyId))
      .map(({ id, number }) => [id, number] as const);
    const page = await this.#internals.calls.list(options, { keyId, unstored });
    return { ...page, calls: page.calls.map(summaryOf) };
  }

  /** A key may list all the calls of a script that it made. */
  async #isScriptOf({ tenantId, id: keyId }: ApiKey, id: string | undefined): Promise<boolean> {
    if (id === undefined) return false;
    return this.keyOf(id) === keyId || (await recordOf(this.#internals, { tenantId, id }))?.keyId === keyId;
  }

  #toolCallEventOf({ tenantId, id }: TenantKey): Promise<ToolCall | undefined> {
    return toolCallEventOf(this.#runtime, id, { tenantId }).catch(ifNotFound);
  }
}
