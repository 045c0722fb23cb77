// What the addon exports. JSON crosses as text, and errors as data with a code.

import { types } from "node:util";
import { ToolbayError } from "../define/errors.js";
import { plainJson } from "../values/plain.js";
import { loadAddon } from "./addon.js";

declare const handle: unique symbol;
type Handle<Kind> = { readonly [handle]: Kind };
/** The number of a runtime, or of a view of one, in the addon. */
export type RuntimeId = number & Handle<"runtime">;
export type Dialect = Handle<"dialect">;
export type CompiledSchema = Handle<"schema">;
type LeaseHandle = Handle<"lease">;
type SweeperHandle = Handle<"sweeper">;
export type TransactionHandle = Handle<"transaction">;
type QueueHandle = Handle<"queue">;
export type PlaceHandle = Handle<"place">;

/** A value or a failure: its JSON, its other fields as JSON, and the bytes of its media. */
export type Report = [json: string | undefined, notes?: string | undefined, media?: Uint8Array[] | undefined];

/** Bits that describe a call's options and arguments. */
export const Flag = { Signal: 1, Hook: 2, Unwritable: 4, Parsed: 8, OwnCallOnly: 16, Fast: 32 } as const;

/** How a handler reports an outcome. */
export const How = { Finish: 0, Returned: 1, Partial: 2 } as const;

/** After a function that takes a token, take messages until there are none. */
export interface Native {
  readonly DEFAULT_TENANT: string;
  readonly HANDLERS_TOKEN: number;
  readonly NOTICE_BYTES: number;

  /** Gives the call's id. The header says whether it is on the fast path. */
  beginCall(
    runtime: RuntimeId,
    header: ArrayBuffer,
    token: number,
    name: string,
    text: string,
    callId: string | undefined,
    flags: number,
    tenantId: string | undefined,
    userId: string | undefined,
    sessionId: string | undefined,
    runId: string | undefined,
    transaction?: TransactionHandle,
  ): string;
  /** Gives a message's JSON, or else fills in `header` and gives a short message's text. */
  nextMessage(runtime: RuntimeId, header: ArrayBuffer): string | { token: number; bytes: Uint8Array } | undefined;
  finishPlain(runtime: RuntimeId, token: number, json: string | undefined): true | undefined;
  /** What a handler gives. It returns the event's number, unless the call is over. */
  report(runtime: RuntimeId, token: number, how: number, ...outcome: Report): number | undefined;

  readonly engine: {
    /** The runtime lasts as long as its owner isn't collected. */
    create(config: string, setup: string, takeMessages: () => void): [runtime: RuntimeId, owner: object];
    view(
      runtime: RuntimeId,
      skills: readonly string[],
      also: string[],
    ): [runtime: RuntimeId, owner: object, guidance: string];
    listen(runtime: RuntimeId, type: string, listening: boolean): void;
    /** Where a `store` option points. It throws for one that a runtime would refuse. */
    locateStore(store: string): string;
  };

  readonly tools: {
    /** Gives the tool's time limit. */
    register(
      runtime: RuntimeId,
      name: string,
      spec: string,
      kept: number,
      component?: Uint8Array,
      module?: object,
      replace?: boolean,
    ): number | null;
    unregister(runtime: RuntimeId, name: string): boolean;
    describeBuiltin(name: string, root: string | undefined): string;
    list(runtime: RuntimeId): string;
    registerSkill(runtime: RuntimeId, skill: string): void;
    listSkills(runtime: RuntimeId): string;
    isParallel(runtime: RuntimeId, name: string): boolean;
    mayPark(runtime: RuntimeId, name: string): boolean;
  };

  readonly search: {
    beginSearch(runtime: RuntimeId, token: number, query: string, limit: number | undefined): void;
    checkAlways(runtime: RuntimeId): void;
  };

  readonly tasks: {
    answer(runtime: RuntimeId, token: number, question: number, ...answer: Report): void;
    abort(runtime: RuntimeId, token: number): void;
    abandon(runtime: RuntimeId, token: number): void;
  };

  readonly calls: {
    adopt(runtime: RuntimeId, token: number, flags: number, ranMs: number | undefined): void;
    model(runtime: RuntimeId, token: number, call: number, request: string): void;
    emit(runtime: RuntimeId, token: number, kind: string, json: string): number | null;
    toolStopped(runtime: RuntimeId, id: string): void;
    overrules(first: string | undefined, second: string | undefined): boolean;
    guardUntrusted(call: string): string | null;
    isEnvelope(status: string, otherKeys: string[]): boolean;
  };

  readonly operations: {
    begin(
      runtime: RuntimeId,
      token: number,
      operation: string,
      flags: number,
      place: PlaceHandle | undefined,
      ...outcome: Report
    ): void;
    checkAccess(runtime: RuntimeId, access: string): void;
  };

  readonly transactions: {
    begin(runtime: RuntimeId, token: number, request: string): void;
    find(runtime: RuntimeId, id: string): TransactionHandle;
    forStep(transaction: TransactionHandle, references: boolean | undefined, optional: boolean): TransactionHandle;
    summary(transaction: TransactionHandle): string;
    end(runtime: RuntimeId, token: number, transaction: TransactionHandle, ending: string): void;
  };

  readonly scopes: {
    open(runtime: RuntimeId, call: number): void;
    request(runtime: RuntimeId, token: number, call: number, use: string, json: string | undefined): void;
    fail(runtime: RuntimeId, call: number, error: string): void;
  };

  readonly providers: {
    list(): string;
    dialect(runtime: RuntimeId, provider: string, strict: boolean): Dialect;
    toolsJson(dialect: Dialect): string;
    warningsJson(dialect: Dialect): string;
    check(runtime: RuntimeId, provider: string, strict: boolean): string;
    /** Gives the JSON of the turn's calls, as `js/runtime/bridge/turn.ts` reads it. */
    respond(
      runtime: RuntimeId,
      header: ArrayBuffer,
      token: number,
      dialect: Dialect,
      turn: string,
      flags: number,
      tenantId: string | undefined,
      userId: string | undefined,
      sessionId: string | undefined,
      runId: string | undefined,
      transaction?: TransactionHandle,
    ): string;
    followUp(dialect: Dialect, results: string): string;
  };

  readonly framework: {
    idMayRepeat(callId: string, tool: string): boolean;
    withSchemasFor(dialect: Dialect, provider: string, strict: boolean): Dialect;
    beginTurn(
      runtime: RuntimeId,
      token: number,
      dialect: Dialect,
      calls: string,
      flags: number,
      identity: string,
    ): string;
    repairedName(runtime: RuntimeId, dialect: Dialect, sent: string): string | null;
    isTrusted(runtime: RuntimeId, dialect: Dialect, name: string): boolean | null;
    beginPrepare(
      runtime: RuntimeId,
      token: number,
      dialect: Dialect,
      call: string,
      flags: number,
      identity: string,
      place: PlaceHandle | undefined,
    ): void;
    beginRun(runtime: RuntimeId, token: number, flags: number, prepared: string, place: PlaceHandle | undefined): void;
    createQueue(): QueueHandle;
    takePlace(queue: QueueHandle): PlaceHandle;
    markRepeat(place: PlaceHandle, id: string): void;
    releasePlace(place: PlaceHandle): void;
  };

  readonly results: {
    present(request: string): string;
    fitMedia(provider: string | undefined, types: string[], data: string[], reserved: number): (string | null)[];
    recognize(text: string): string;
    allocate(runtime: RuntimeId, sizes: readonly number[], spent: number): number[];
    beginShrink(runtime: RuntimeId, token: number, request: string): void;
  };

  readonly metrics: {
    enable(runtime: RuntimeId, enabled: boolean): void;
    countWaiting(runtime: RuntimeId, token: number): void;
  };

  readonly quotas: {
    checkTools(runtime: RuntimeId): void;
    settings(runtime: RuntimeId): string;
    usage(runtime: RuntimeId, token: number, name: string, identity: string): void;
  };

  readonly documents: {
    createSweeper(onlyRuns: boolean): SweeperHandle;
    sweep(runtime: RuntimeId, token: number, sweeper: SweeperHandle, failed: string): void;
    request(runtime: RuntimeId, token: number, request: string): void;
  };

  readonly leases: {
    create(): LeaseHandle;
    request(runtime: RuntimeId, token: number, lease: LeaseHandle, request: string): void;
    abandon(lease: LeaseHandle): void;
  };

  readonly schemas: {
    compile(schema: string, formats: boolean, subject: string): CompiledSchema;
    check(schema: CompiledSchema, json: string): string | null;
    fillDefaults(schema: CompiledSchema, json: string, subject: string): string;
  };

  readonly declarations: {
    types(schemas: string): string;
    docComment(text: string): string;
  };

  readonly wasm: {
    describe(runtime: RuntimeId, token: number, source: string, bytes: Uint8Array | undefined, inspect: boolean): void;
    createModule(): object;
    loadModule(
      runtime: RuntimeId,
      token: number,
      module: object,
      source: string,
      bytes: Uint8Array | undefined,
      describe: boolean,
    ): void;
    checkGrants(grants: string, subject: string): void;
    setInlineBudget(ms: number): void;
    snapshot(runtime: RuntimeId, token: number, engine: Uint8Array, globals: string, bundle: string): void;
  };

  readonly json: { member(object: string, key: string): string | null };

  readonly mask: {
    secrets(text: string, isJson: boolean): string;
    redactor(spec: string): object;
    redact(redactor: object, outcome: string): string | null;
    redactFile(redactor: object, type: string, bytes: Uint8Array): string | null;
    credentials(runtime: RuntimeId, call: number, values: readonly string[]): void;
  };
}

let loaded: Native | undefined;

/** These throw no error of the core's, and are called too often to pay for a wrapper. */
const UNWRAPPED = ["tasks", "calls"];

/** The addon, which is loaded on first use. Its functions throw a `ToolbayError` for an error of the core's. */
export function native(): Native {
  // V8 reads the properties of a copy faster than those of an addon's exports.
  loaded ??= mapValues(loadAddon() as object, (member, name) => {
    if (typeof member !== "object") return member;
    return UNWRAPPED.includes(name) ? { ...(member as object) } : mapValues(member, withErrors);
  }) as Native;
  return loaded;
}

function mapValues(object: object, map: (value: never, key: string) => unknown): object {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value as never, key)]));
}

/** The addon can't make a `ToolbayError` itself: copies of Toolbay may share it, and each has its own class. */
function withErrors(exported: (...args: unknown[]) => unknown): unknown {
  return (...args: unknown[]) => {
    try {
      return exported(...args);
    } catch (thrown) {
      if (types.isNativeError(thrown)) throw thrown;
      const data = thrown as NativeError & { details?: string };
      throw fromNativeError({ ...data, details: data.details && JSON.parse(data.details) });
    }
  };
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

/** A factory's options, validated and with their defaults filled in. `subject` starts an error's message. */
export function optionsWithDefaults(schema: object, json: string, subject: string): object {
  const { compile, fillDefaults } = native().schemas;
  return JSON.parse(fillDefaults(compile(wire(schema), true, subject), json, subject));
}

/** The text, with `***` for each password, token and key. */
export function maskText(text: string): string {
  return native().mask.secrets(text, false);
}

/** JSON text, masked by the names of its keys and the shapes of its strings. */
export function maskJson(json: string): string {
  return native().mask.secrets(json, true);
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
