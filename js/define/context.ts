import type { ContextBrick } from "./brick.js";

/** Whether text may have been written by an outsider. */
export type Trust = "trusted" | "untrusted";

/**
 * The caller's own objects. An app types them by merging into this interface:
 *
 * ```ts
 * declare module "toolbay" {
 *   interface Locals { db: Database }
 * }
 * ```
 */
// biome-ignore lint/suspicious/noEmptyInterface: apps merge their fields into it
export interface Locals {}

export type CallLocals = keyof Locals extends never ? Readonly<Record<string, unknown>> : Locals;

/**
 * How a tool's work ended. Only exactly these shapes count; any other object is data. `error` is a string, an `Error`
 * or `{ message, code?, retryable?, details? }`.
 */
export type Outcome<Value = unknown> =
  | { readonly status: "ok"; readonly value: Value }
  | { readonly status: "error"; readonly error: unknown }
  | { readonly status: "timeout" }
  | { readonly status: "cancelled" }
  | { readonly status: "unknown"; readonly message: string };

/** Who is calling. It comes from the caller and the runtime, never from the arguments. */
export interface CallerContext<Options> {
  /** Toolbay's id for the call. */
  readonly id: string;
  readonly tenantId: string;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  readonly runId: string | undefined;
  /** `"untrusted"` once the session has been given a result of an untrusted tool. */
  readonly trust: Trust;
  /** The factory's options, parsed and frozen. */
  readonly options: Options;
  /** The caller's own objects. They are never stored. */
  readonly locals: CallLocals;
}

/** What a handler is given. Its functions need no `this`, so they can be destructured. */
export interface Context<Value = unknown, Options = Readonly<Record<never, never>>>
  extends CallerContext<Options>,
    ContextMembers<Value> {
  /** The same on every attempt to run this call: hand it to an API that can refuse a repeat. */
  readonly idempotencyKey: string;
  /** The brick that the tool is attached to, if it is. */
  readonly brick: ContextBrick | undefined;
}

/** What spreading a context leaves behind. TypeScript knows that only of a class's methods and getters. */
declare class ContextMembers<Value> {
  /** Fires when the call times out or is cancelled. */
  get signal(): AbortSignal;
  /** When the call times out. Undefined for a tool with `timeoutMs: Infinity`. */
  get deadline(): Date | undefined;
  /**
   * Makes a request of the runtime's model, outside any transcript. It ends with the call. Its tokens count in the
   * `usage` of the call and the ask. It rejects with `limit_exceeded` past `limits.modelCalls`, `unsupported` if there
   * is no model, `model_error` if that fails, `closed` once the call is over, and `invalid_argument` for no messages,
   * an unknown key, or an image or a file that is given as a URL.
   */
  model(request: ModelRequest): Promise<ModelAnswer>;
  /** The tenant's state. Writes are kept only if the call's transaction commits. */
  get store(): State;
  /** Says how to undo an effect. Await it before the effect: it is then in the store. `kind` is a key of `undo`. */
  registerUndo(kind: string, payload?: unknown): Promise<UndoHandle>;
  /** Has an effect delivered on commit. `channel` is a key of `effects`. One `key` is sent once. */
  stageEffect(channel: string, payload?: unknown, key?: string): Promise<void>;
  /**
   * Reports progress. Resolves to the event's sequence number, or to `null` once the call is over. It throws for data
   * that is over `limits.eventBytes`, or holds a promise or an unread body.
   */
  emit(kind: string, data?: unknown): Promise<number | null>;
  /** Reports a partial result. */
  emitResult(value: Value | Outcome<Value>, options?: Wording): Promise<number | null>;
  /** Ends the call. With no value, the last emitted one stands. */
  finish(value?: Value | Outcome<Value>, options?: Wording): Promise<number | null>;
}

/** A tenant's key-value state, as the call's transaction sees it. Values are JSON. */
export interface State {
  /** `undefined` for a missing key. */
  get<Value = unknown>(key: string): Promise<Value | undefined>;
  put(key: string, value: unknown): Promise<void>;
  delete(key: string): Promise<void>;
}

/** An undo that has been registered. */
export interface UndoHandle {
  /** Adds what was learnt after the effect. The fields of an object are merged in; any other payload replaces the old. */
  amend(payload: unknown): Promise<void>;
}

/** A tool's own request to the model. */
export interface ModelRequest {
  /** AI SDK messages, as JSON: `{ role: "user", content: "…" }`. */
  readonly messages: readonly { readonly role: "system" | "user" | "assistant"; readonly content: unknown }[];
  readonly system?: string | undefined;
}

export interface ModelAnswer {
  readonly text: string;
  readonly usage: Usage;
}

/** Tokens, as the provider counted them. */
export interface Usage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly totalTokens: number;
}

/**
 * Text that is too long loses its middle, which `read_result` can give. If it ends with the value's JSON, that is
 * summarised instead.
 */
export interface Wording {
  /** What the model gets in place of the value. */
  readonly content?: string | undefined;
}
