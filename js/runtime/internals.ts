// What Toolbay's own entry points (the CLI, the agent loop, adapters, servers) ask of a runtime beyond its public methods.
// The runtime may have been made by another copy of Toolbay, so changing or removing a member needs a new `REVISION`.

import { held, RUNTIME } from "../define/brand.js";
import type { ModelAnswer, ModelRequest, Trust } from "../define/context.js";
import { misuse } from "../define/errors.js";
import type { ToolSpec } from "../define/types.js";
import type { PlaceHandle } from "../native/index.js";
import type { CallPage, ListCallsOptions, ListedCall } from "./call-list.js";
import type { Lease } from "./lease-types.js";
import type { ModelProvider } from "./provider-types.js";
import type { Results } from "./results.js";
import type { Sweeper } from "./sweep-types.js";
import type { Access, CallOptions, CallResult, Runtime, RuntimeOptions, ToolEntry } from "./types.js";

/** Answers a tool's `ctx.model`. The signal fires when its call ends. */
export type Generate = (request: ModelRequest, signal: AbortSignal) => Promise<ModelAnswer>;

export interface ViewOptions {
  /** Tools that only this view has. One that the runtime has already, or that is listed twice, is added once. */
  readonly tools?: readonly ToolEntry[] | undefined;
  /** The active skills. With any, the runtime's other tools are neither listed nor callable; the view's own are. */
  readonly skills?: CallOptions["skills"];
  /** In place of the runtime's model. */
  readonly generate?: Generate | undefined;
}

/** What the active skills contribute other than tools. */
export interface Guidance {
  /** Their prompts, in order. */
  readonly systemPrompt?: string;
  /** The tier of the first that prefers one. */
  readonly preferredTier?: string;
}

/** A model's call, with the tool's name as it was exported. */
export interface FrameworkCall {
  readonly name: string;
  /** Raw text, or the object that a framework parsed from it. */
  readonly arguments: unknown;
  readonly callId?: string | undefined;
  /**
   * The same when this very call is replayed, and different for another turn of the conversation. Without it, an id
   * that is a counter, such as `call_0`, counts as no id. With no session and no run, a counter joins nothing.
   */
  readonly turn?: string | undefined;
  /** Whose schemas the model was sent, if they were from `toolsFor`. */
  readonly provider?: ModelProvider | undefined;
}

/** Keeps the order of a turn's calls, where they are run one by one. */
export interface CallQueue {
  /** The next place. Until its call has been answered or it is released, it holds up those that follow. */
  take(): Place;
}

export interface Place {
  readonly handle: PlaceHandle;
  /** For a call that won't be run. It may be called more than once, and after the call. */
  release(): void;
  /** Makes the result of resuming this call here say that it answers a repeat. */
  markRepeat(id: string): void;
}

export interface QueuedOptions extends Pick<CallOptions, "signal" | "locals" | "onToolCall"> {
  /** The call waits for it, and releases it once it has an answer. */
  readonly place?: Place | undefined;
}

/** A call that has passed validation and hooks, and needs no approval. It can be dropped without being run. */
export interface PreparedCall {
  readonly id: string;
}

/** A runtime's tools for a framework that speaks to the provider itself. */
export interface FrameworkTools {
  /** With `read_result` last. */
  readonly tools: readonly {
    readonly name: string;
    readonly description: string;
    readonly parameters: object;
    readonly strict?: boolean;
  }[];
  /** The same tools, in the same order and under the same names, with the schemas that this provider takes. */
  toolsFor(provider: ModelProvider | undefined): FrameworkTools["tools"];
  /** The name in `tools` that a model meant by this one, which may have its markup around it. Else the same name. */
  repairName(sent: string): string;
  /** Whether a tool's results are trusted, by its own name or that in `tools`. `null` if none has it, and for `call_tool`. */
  isTrusted(name: string): boolean | null;
  /** Runs a turn's calls as `respond` does. `ids` are known at once, though a call that joins another ends under that one's. */
  runTurn(calls: readonly FrameworkCall[], options?: CallOptions): { ids: string[]; results: Promise<CallResult[]> };
  /**
   * Validates a call and asks its hooks, but never starts it. A refused call gives its final result. A gated one is
   * recorded and put to `onApproval`, or joins the call that it repeats, and gives its status: `resume` runs it.
   * Equal gated calls whose places are of one queue are one call. A call that joined another has `repeatNotice`.
   */
  prepare(
    call: FrameworkCall,
    options?: CallOptions,
    place?: Place,
  ): Promise<{ readonly prepared: PreparedCall } | { readonly result: CallResult; readonly repeatNotice?: string }>;
  /** Runs a prepared call, once only, under its id and identity and without asking hooks again. */
  runPrepared(prepared: PreparedCall, options: QueuedOptions): Promise<CallResult>;
}

export interface DocumentAddress {
  readonly collection: string;
  readonly tenantId: string;
  readonly id: string;
}

export interface StoredDocument extends DocumentAddress {
  readonly version: string;
  readonly value: unknown;
}

export interface DocumentRevision extends DocumentAddress {
  /** The version that must be there, or `null` for none. Left out, anything may be. */
  readonly expect?: string | null | undefined;
  /** JSON. `undefined` deletes the document. */
  readonly value: unknown;
  /** After this long on the store's clock, it is absent. */
  readonly keepMs?: number | undefined;
}

/** Small JSON documents in the runtime's store. */
export interface Documents {
  load(address: DocumentAddress): Promise<StoredDocument | undefined>;
  /** In the order of tenant, then id. */
  select(selection: {
    readonly collection: string;
    readonly tenantId?: string | undefined;
    readonly prefix?: string | undefined;
    readonly after?: string | undefined;
    readonly limit?: number | undefined;
  }): Promise<StoredDocument[]>;
  /** All or nothing. Gives the documents' new version, or `undefined` if one wasn't as expected. */
  save(revisions: readonly DocumentRevision[]): Promise<string | undefined>;
  createLease(): Lease;
  /** With `onlyRuns`, its sweeps have no calls. */
  createSweeper(options: { readonly onlyRuns: boolean }): Sweeper;
}

/** A call as the store has it. */
export interface CallRecord extends ListedCall {
  /** The API key that made it, if that key lists only its own calls. */
  readonly keyId?: string;
}

/** What a server or the CLI adds to the options of `calls.list`. */
export interface ListScope {
  /** Only the calls that wait for a decision. */
  readonly undecided?: true;
  readonly withTotal?: true;
  readonly keyId?: string | undefined;
  /** Calls to list from memory unless the store has them, each with a number that orders those of one millisecond. */
  readonly unstored?: readonly (readonly [id: string, number: number])[];
}

export const REVISION = 2;

export interface RuntimeInternals {
  readonly revision: number;
  readonly tools: {
    /** What a provider would refuse or lose. */
    check(provider: string, strict: boolean): unknown;
    /** Whether a call to this tool could be parked, if its caller adds no hook. */
    mayPark(name: string): boolean;
    /** Whether a queue runs this tool's calls beside their neighbours: it is `readOnly` or `parallel`. */
    isParallel(name: string): boolean;
    /** Its own tools, as they were registered. */
    definitions(): ToolSpec[];
    /** Calls back whenever the runtime gains, replaces or loses a tool. Gives a function that stops it. */
    watch(watcher: () => void): () => void;
  };
  readonly calls: {
    /** The store's records, oldest first. `limit` keeps the newest. */
    records(query: { status?: string | undefined; limit?: number | undefined }, access?: Access): Promise<CallRecord[]>;
    record(id: string, access?: Access): Promise<CallRecord>;
    /** As `record`, but also for a call that is only in memory. */
    item(id: string, access?: Access): Promise<CallRecord>;
    list(options: ListCallsOptions, scope: ListScope): Promise<CallPage & { readonly total?: number }>;
    /** Sets a stored call's `keyId`, once. */
    setKey(id: string, keyId: string): Promise<void>;
    /** A stored call's arguments as text, with every digit. `description` is absent if this runtime lacks the tool. */
    review(id: string, access: Access): Promise<{ inputJson: string; editedInputJson?: string; description?: string }>;
    /** Completes and checks an edit as `approve` would, and decides nothing. Without the tool, it isn't `complete`. */
    previewEdit(
      id: string,
      input: string,
      access: Access,
    ): Promise<{ inputJson: string; changed: boolean; complete: boolean }>;
    /** Throws if the runtime's own methods would refuse these access options. */
    checkAccess(access: Access): void;
    queue(): CallQueue;
    /**
     * `runtime.resume`, in a queue's order. An approved write stays `pending` behind one that timed out and still runs.
     * If one queue resumes an id twice, as for two equal calls of a turn, the second result says that nothing more ran.
     */
    resume(id: string, options: Access & QueuedOptions): Promise<CallResult>;
    /** Cancels a session's calls that have yet to start, whichever user made them, and deletes its stored results and standing approvals. */
    endSession(session: { readonly tenantId: string; readonly sessionId: string }): Promise<void>;
  };
  readonly trust: {
    /** Marks a session (else a run) as having read outside data. */
    distrust(identity: CallOptions): Promise<void>;
    /** The trust of a user's calls that have neither a session nor a run. */
    ofUser(user: CallOptions): Promise<Trust>;
  };
  /**
   * The same runtime, with its store, hooks, listeners and calls, but other tools. It needs no closing. A call that it
   * parks can be resumed through the runtime itself, in this process.
   */
  view(options: ViewOptions): Runtime;
  readonly guidance: Guidance;
  readonly model: {
    /** What answers `ctx.model` here, if anything does. */
    readonly generate: Generate | undefined;
    /** What answers it otherwise: the model of the agent that parked each call, by the call's id. */
    readonly parked: Map<string, Generate>;
  };
  /** The tools as they are now. The names of `"openai-chat"`, the default, suit every provider. */
  frameworkTools(provider?: "openai-chat" | "mcp", strict?: boolean): FrameworkTools;
  readonly results: Results;
  readonly documents: Documents;
  /** As given to `createRuntime`. */
  readonly settings: Omit<RuntimeOptions, "tools" | "skills">;
}

/** `undefined` for what is not a runtime. Throws for the runtime of a version that this one can't work with. */
export function internalsOf(runtime: Runtime): RuntimeInternals;
export function internalsOf(runtime: unknown): RuntimeInternals | undefined;
export function internalsOf(runtime: unknown): RuntimeInternals | undefined {
  const internals = held<RuntimeInternals>(runtime, RUNTIME);
  if (!internals || internals.revision === REVISION) return internals;
  throw misuse("The runtime was made by another version of Toolbay. Use one version for both: see npm ls toolbay.");
}
