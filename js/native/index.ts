// What the addon exports. JSON crosses as text, and errors as data with a code.

import { ToolbayError } from "../define/errors.js";
import { plainJson } from "../values/plain.js";
import { loadAddon } from "./addon.js";

declare const handle: unique symbol;
type Handle<Kind> = { readonly [handle]: Kind };
/** A runtime's number in the addon. */
export type Host = number & Handle<"host">;
export type Dialect = Handle<"dialect">;
type CompiledSchema = Handle<"schema">;
export type TransactionHandle = Handle<"transaction">;
export type Turn = Handle<"turn">;
type QueueHandle = Handle<"queue">;
export type PlaceHandle = Handle<"place">;

/** A value or a failure: its JSON, anything else that there is to say of it, and the bytes of its media. */
export type Report = [json: string | undefined, notes?: string | undefined, media?: Uint8Array[] | undefined];

/** Bits that say what a call comes with. */
export const Extra = { Signal: 1, Hook: 2, Unwritable: 4, Parsed: 8 } as const;

/** How a handler reports an outcome. */
export const How = { Finish: 0, Returned: 1, Partial: 2 } as const;

/** After any function that takes a token, but for those of plain calls, the caller must take messages until there are none. */
export interface Native {
  readonly DEFAULT_TENANT: string;
  readonly HANDLERS_TOKEN: number;
  readonly MARK_START: string;
  readonly NOTICE_BYTES: number;

  /** The host lasts as long as its owner isn't collected. */
  createHost(config: string, plugs: string, takeMessages: () => void): [host: Host, owner: object];
  /** Gives the tool's time limit. */
  register(host: Host, name: string, spec: string, kept: number, component?: Uint8Array): number | null;
  describeBuiltin(name: string, root: string | undefined): string;
  listTools(host: Host): string;
  registerSkill(host: Host, skill: string): void;
  listSkills(host: Host): string;
  createView(host: Host, skills: readonly string[], also: string[]): [host: Host, owner: object, guidance: string];
  listen(host: Host, type: string, listening: boolean): void;
  nextMessage(host: Host): string | { token: number; bytes: Uint8Array } | null;

  admitPlain(
    host: Host,
    token: number,
    name: string,
    text: string,
    parsed: boolean,
    callId: string | undefined,
    tenantId: string | undefined,
    userId: string | undefined,
    sessionId: string | undefined,
    runId: string | undefined,
  ): string | null;
  finishPlain(host: Host, token: number, json: string | undefined): boolean | string;
  adopt(host: Host, token: number, extras: number): void;

  beginCall(
    host: Host,
    token: number,
    name: string,
    text: string,
    callId: string | undefined,
    extras: number,
    identity: string,
    transaction?: TransactionHandle,
  ): void;
  beginOperation(
    host: Host,
    token: number,
    operation: string,
    extras: number,
    place: PlaceHandle | undefined,
    ...outcome: Report
  ): void;
  beginDescribe(host: Host, token: number, source: string, bytes: Uint8Array | undefined, inspect: boolean): void;
  beginModel(host: Host, token: number, call: number, request: string): void;
  beginKeeping(host: Host, token: number, request: string): void;
  answer(host: Host, token: number, question: number, ...answer: Report): void;
  emit(host: Host, token: number, kind: string, json: string): number | null;
  report(host: Host, token: number, how: number, ...outcome: Report): number | null;
  abort(host: Host, token: number): void;
  abandon(host: Host, token: number): void;
  toolStopped(host: Host, id: string): void;
  checkAccess(host: Host, access: string): void;
  isParallel(host: Host, name: string): boolean;
  mayPark(host: Host, name: string): boolean;
  overrules(first: string | undefined, second: string | undefined): boolean;
  isEnvelope(status: string, otherKeys: string[]): boolean;

  beginLedger(host: Host, token: number, request: string): void;
  findTransaction(host: Host, id: string): TransactionHandle;
  transactionForStep(
    transaction: TransactionHandle,
    references: boolean | undefined,
    optional: boolean,
  ): TransactionHandle;
  transactionSummary(transaction: TransactionHandle): string;
  beginEnding(host: Host, token: number, transaction: TransactionHandle, ending: string): void;
  openScope(host: Host, call: number): void;
  useScope(host: Host, token: number, call: number, use: string, json: string | undefined): void;
  failScope(host: Host, call: number, error: string): void;
  closeScope(host: Host, token: number, call: number): void;

  listProviders(): string;
  createDialect(host: Host, provider: string, strict: boolean): Dialect;
  dialectExports(dialect: Dialect): string;
  checkTools(host: Host, provider: string, strict: boolean): string;
  readTurn(dialect: Dialect, turn: string): Turn;
  turnLength(turn: Turn): number;
  beginTurn(
    host: Host,
    turn: Turn,
    token: number,
    callTokens: number[],
    extras: number,
    identity: string,
    transaction?: TransactionHandle,
  ): string[];
  makeTurn(dialect: Dialect, calls: string): Turn;
  beginScreen(
    host: Host,
    turn: Turn,
    token: number,
    extras: number,
    identity: string,
    place: PlaceHandle | undefined,
  ): void;
  beginProceed(host: Host, token: number, extras: number, pass: string, place: PlaceHandle | undefined): void;
  createQueue(): QueueHandle;
  takePlace(queue: QueueHandle): PlaceHandle;
  releasePlace(place: PlaceHandle): void;
  allot(host: Host, sizes: readonly number[], spent: number): number[];
  followUp(dialect: Dialect, results: string): string;

  compileSchema(schema: string, formats: boolean): CompiledSchema;
  checkValue(schema: CompiledSchema, json: string): string | null;
  fillDefaults(schema: CompiledSchema, json: string): string;
  locateStore(store: string): string;
  checkGrants(grants: string): void;
  setInlineBudget(ms: number): void;

  maskText(text: string): string;
  maskJson(json: string): string;
  maskCredentials(host: Host, call: number, values: readonly string[]): void;
}

let loaded: Native | undefined;

/** The addon, which is loaded on first use. */
export function native(): Native {
  // V8 reads the properties of a copy faster than those of an addon's exports.
  loaded ??= { ...(loadAddon() as Native) };
  return loaded;
}

export interface NativeError {
  readonly code: string;
  readonly message: string;
  readonly retryable?: boolean;
  readonly details?: unknown;
}

export function fromNativeError({ code, message, retryable, details }: NativeError): ToolbayError {
  return new ToolbayError(code, message, { retryable, details });
}

/** Calls a native function that may throw, and gives its error back its code. `subject` says whose error it is. */
export function attempt<T>(call: (addon: Native) => T, subject?: string): T {
  const addon = native();
  try {
    return call(addon);
  } catch (thrown) {
    if (!(thrown instanceof Error) || !thrown.message.startsWith('{"code":')) throw thrown;
    const error = JSON.parse(thrown.message) as NativeError;
    throw fromNativeError(subject ? { ...error, message: `${subject}: ${error.message}` } : error);
  }
}

export type StorePlace =
  | { readonly kind: "file"; readonly path: string }
  | {
      readonly kind: "postgres";
      readonly schema: string;
      readonly sslMode: string;
      readonly rootCertificates: string | null;
    };

/** Where a `store` option points. It throws for one that a runtime would refuse. */
export function locateStore(store: string): StorePlace {
  return JSON.parse(attempt((addon) => addon.locateStore(store)));
}

/** The text, with `***` for each password, token and key. */
export function maskText(text: string): string {
  return native().maskText(text);
}

/** JSON text, masked by the names of its keys and the shapes of its strings. */
export function maskJson(json: string): string {
  return native().maskJson(json);
}

/** JSON of settings and other text of the app's own, as Rust can read it. `Infinity` becomes the largest integer. */
export function wire(value: unknown): string {
  return (
    plainJson(value) ??
    JSON.stringify(value, (_key, field: unknown) => {
      if (typeof field === "string") return field.toWellFormed();
      return field === Number.POSITIVE_INFINITY ? Number.MAX_SAFE_INTEGER : field;
    })
  );
}
