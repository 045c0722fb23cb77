// `ctx.store`, `ctx.registerUndo` and `ctx.stageEffect`: a handler's access to its call's transaction.
// See `crates/toolbay-node/src/api/scopes.rs`.

import type { Context, UndoHandle } from "../../define/context.js";
import { messageOf, misuse, ToolbayError } from "../../define/errors.js";
import { wire } from "../../native/index.js";
import { jsonOf } from "../../values/arguments.js";
import { TooLarge } from "../../values/budget.js";
import { isPlain } from "../../values/plain.js";
import type { Bridge } from "./bridge.js";
import { Refusals } from "./refusals.js";

type Use = Readonly<Record<string, unknown>>;

const ignore = (): void => {};

export class Scope {
  readonly #bridge: Bridge;
  /** Gives the token of the call's task, which it may not have until now. */
  readonly #tokenOfCall: () => number;
  #call: number | undefined;
  #hasUndos = false;
  readonly #refusals = new Refusals();

  constructor(bridge: Bridge, tokenOfCall: () => number) {
    this.#bridge = bridge;
    this.#tokenOfCall = tokenOfCall;
  }

  open(): number {
    if (this.#call === undefined) {
      const call = this.#tokenOfCall();
      this.#bridge.native.scopes.open(this.#bridge.runtimeId, call);
      this.#call = call;
    }
    return this.#call;
  }

  readonly store: Context["store"] = {
    get: <Value>(key: string) =>
      this.#use(
        () => [{ do: "get", key: named("A key", key) }],
        (found) => (Array.isArray(found) ? found[0] : found) as Value | undefined,
      ),
    put: (key, value) => this.#use(() => [{ do: "put", key: named("A key", key) }, written("value", value)], ignore),
    delete: (key) => this.#use(() => [{ do: "delete", key: named("A key", key) }], ignore),
  };

  readonly stageEffect: Context["stageEffect"] = (channel, payload = null, key = undefined) =>
    this.#use(() => {
      const names = {
        channel: named("A channel", channel),
        key: key === undefined || key === null ? undefined : named("A key", key),
      };
      return [{ do: "stage", ...names }, written("payload", payload)];
    }, ignore);

  readonly registerUndo: Context["registerUndo"] = (kind, payload = null) =>
    this.#use(
      () => {
        this.#hasUndos = true;
        return [{ do: "register", kind: named("An undo's kind", kind) }, written("payload", payload)];
      },
      (undo): UndoHandle => ({
        amend: (more) => this.#use(() => [{ do: "amend", undo }, written("payload", more)], ignore),
      }),
    );

  /** Handlers don't always await these. So none is an unhandled rejection: an unobserved refusal fails the call. */
  #use<T>(describe: () => [use: Use, json?: string], read: (answer: unknown) => T): Promise<T> {
    try {
      const call = this.open();
      const done = this.#request(call, ...describe()).then(read);
      done.catch(ignore);
      return done;
    } catch (error) {
      return this.#refusals.reject(error as ToolbayError);
    }
  }

  #request(call: number, use: Use, json?: string): Promise<unknown> {
    const { native, runtimeId } = this.#bridge;
    return this.#bridge.operate((token) => native.scopes.request(runtimeId, token, call, wire(use), json));
  }

  /** Fails the call for an unobserved refusal. Call it just before the call finishes. */
  reportUnobserved(): void {
    const error = this.#refusals.unobserved;
    if (!error || this.#call === undefined) return;
    const { native, runtimeId } = this.#bridge;
    native.scopes.fail(runtimeId, this.#call, wire({ code: error.code ?? "internal", message: messageOf(error) }));
  }

  /** The call was interrupted. Keeps Node alive for its undos, as the handler may never stop. */
  awaitUndos(): void {
    if (this.#hasUndos && this.#call !== undefined) this.#use(() => [{ do: "awaitUndos" }], ignore);
  }

  /** The handler has stopped, and its call is over. */
  close(): void {
    const call = this.#call;
    this.#call = undefined;
    if (call !== undefined) this.#request(call, { do: "close" }).catch(ignore);
  }
}

/** Two names that differ only in a lone surrogate would be one name in Rust. */
export function named(what: string, name: unknown): string {
  if (typeof name === "string" && name.isWellFormed()) return name;
  throw misuse(`${what} must be a well-formed string.`);
}

/** Bytes would come back as an object of numbers, or an empty one. */
function refuseBytes(this: Record<string, unknown>, key: string, field: unknown): unknown {
  if (ArrayBuffer.isView(this[key]) || this[key] instanceof ArrayBuffer) throw new TypeError("It holds bytes.");
  return typeof field === "bigint" ? null : field;
}

export function written(what: string, value: unknown): string {
  try {
    if (!isPlain(value)) JSON.stringify(value, refuseBytes);
    const json = jsonOf(value);
    if (json !== undefined) return json;
  } catch (cause) {
    if (cause instanceof TooLarge)
      throw new ToolbayError(cause.code, `The ${what} is too large: over limits.transactionBytes.`);
    const problem = "It holds a cycle, a Map, a Set, NaN or bytes (write those as base64), or is too deep.";
    throw new ToolbayError("invalid_argument", `The ${what} must be JSON. ${problem}`, { cause });
  }
  throw misuse(`The ${what} must be JSON, and is ${typeof value}.`);
}
