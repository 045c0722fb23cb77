import type { FACTORY } from "../define/brand.js";
import type { CallError, ResultHook, ToolCall } from "../define/call.js";
import type { CallerContext, CallLocals, Outcome, Trust, Usage } from "../define/context.js";
import type { Media } from "../define/media.js";
import type { Skill } from "../define/skill.js";
import type { Annotations, FactorySpec, ResultPolicy, Tool } from "../define/types.js";
import type { Notify, Remember, StandingApproval } from "./approval-types.js";
import type { CallDetails, CallPage, ListCallsOptions, ListedCall } from "./call-list.js";
import type { Provider } from "./provider.js";
import type { ProviderName, ProviderOptions } from "./provider-types.js";
import type { Quota, Quotas } from "./quotas.js";
import type { SearchOptions, ToolSearchOptions } from "./search.js";
import type {
  BeginOptions,
  DeliveryReport,
  EffectHandler,
  RecoveryReport,
  Transaction,
  UndeliveredEffect,
  UndoHandler,
} from "./transaction-types.js";

export type { CallError, HeldFor, ToolCall } from "../define/call.js";

type Awaitable<T> = T | PromiseLike<T>;

/** Any AI SDK language model, or the id of one for the AI SDK's global provider. */
export type LanguageModel =
  string | { readonly specificationVersion: string; readonly provider: string; readonly modelId: string };

/** A placed tool, or a factory that needs no options. */
export type ToolEntry = Tool | ((() => Tool) & { readonly [FACTORY]: FactorySpec });

/** A call, as a model made it. */
export interface CallRequest<Name extends string = string> {
  readonly name: Name;
  /** The model's raw JSON text, or the object that an SDK parsed from it. */
  readonly arguments?: unknown;
  /** The provider's id for the call. */
  readonly callId?: string | undefined;
}

/** What the caller adds to a call. */
export interface CallOptions {
  readonly tenantId?: string | undefined;
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  readonly runId?: string | undefined;
  /** Cancels the call. */
  readonly signal?: AbortSignal | undefined;
  /** The caller's own objects, as `context.locals`. */
  readonly locals?: CallLocals | undefined;
  /** The active skills. With any, a tool that none of them offers is unknown. */
  readonly skills?: readonly (string | Skill)[] | undefined;
  /** Adds to the runtime's hook, and the stricter answer wins. */
  readonly onToolCall?: RuntimeOptions["onToolCall"];
}

/** `pending` and `running` are not yet final. `unknown` means that the call started and its outcome was lost. */
export type Status = "ok" | "error" | "denied" | "timeout" | "cancelled" | "unknown" | "pending" | "running";

/** An approver's answer. */
export interface Decision {
  readonly approved: boolean;
  readonly by?: string;
  /** When, in Unix milliseconds. */
  readonly at: number;
  readonly reason?: string;
  /** Whether the approver changed the arguments. */
  readonly edited: boolean;
  /** The standing approval that answered, if one did. */
  readonly standingId?: string;
}

interface ResultFields {
  /** Toolbay's own id, which can't be guessed. */
  readonly id: string;
  /** The provider's id, where one was given. */
  readonly callId?: string | undefined;
  /** The script that made the call. */
  readonly parentId?: string;
  /** For a script that is `pending` or `unknown`: the ids of its calls that must be decided or resolved. */
  readonly waitingFor?: readonly string[];
  readonly name: string;
  /** The text for the model: well formed and within the size policy, whatever the status. */
  readonly content: string;
  /** Images, sounds and files. */
  readonly media: readonly Media[];
  /** Where the whole result was stored. */
  readonly artifact?: { readonly url: string; readonly bytes: number };
  readonly trust: Trust;
  /**
   * Each change that was made to the arguments. Up to 100,000 are listed, or 4 MiB of paths. A `path` is empty where it
   * concerns the whole text. An adapter repairs a name before its framework looks the tool up, and so doesn't list
   * that.
   */
  readonly repairs: readonly { readonly path: string; readonly kind: string }[];
  /** For a gated call that has been decided. */
  readonly decision?: Decision;
  /** What the tool's own requests to the model cost, if it made any. */
  readonly usage?: Usage;
}

/** The one answer to a call. `value` is the tool's whole value, for the app. */
export type CallResult<Value = unknown> = ResultFields &
  (
    | { readonly status: "ok"; readonly value: Value; readonly error?: undefined }
    | { readonly status: "running"; readonly value?: Value | undefined; readonly error?: undefined }
    | { readonly status: "pending"; readonly value?: undefined; readonly error?: undefined }
    | {
        readonly status: Exclude<Status, "ok" | "running" | "pending">;
        readonly value?: undefined;
        readonly error: CallError;
      }
  );

/** What `onToolCall` says. `run` does not waive the tool's own `needsApproval`. */
export interface Verdict {
  readonly action: "run" | "defer" | "deny";
  /** That of a `deny` reaches the model, and that of a `defer` the approver. */
  readonly reason?: string | undefined;
}

/** What `onApproval` says. Anything else, such as nothing, parks the call. */
export type ApprovalAnswer = boolean | { readonly edit: unknown };

/** What each type of event carries. */
export interface EventFields {
  /**
   * A listener that cancels the call at once stops it before any approver or tool has it. A library's defaults are
   * written into `input` only where a hook, an approval rule, a listener or the journal sees the call.
   */
  tool_call: ToolCall;
  tool_awaiting_approval: ToolCall;
  tool_event: {
    readonly id: string;
    readonly name: string;
    readonly parentId?: string;
    readonly kind: string;
    readonly data: unknown;
  };
  tool_result: CallResult & CallDetails;
}

export type EventType = keyof EventFields;

/** Something that happened to a call. `seq` orders one call's events, from 0. */
export type CallEvent<Type extends EventType = EventType> = {
  [Each in Type]: { readonly type: Each; readonly seq: number } & EventFields[Each];
}[Type];

/**
 * The bounds on what a call may cost. `Infinity` lifts one. A value is measured before it is written as JSON, with a
 * shared object counted each time. It is over its limit too if it has more than 2,097,152 array holes, entries of
 * proxies, and entries that nested getters or `toJSON` make. One answer, such as a list, can't be over 500 MiB, about
 * JavaScript's longest string. Memory also keeps a 16-byte hash of each untrusted session for as long as the runtime
 * lives.
 */
export interface Limits {
  /** How long a tool may run. 120 s. */
  readonly timeoutMs?: number;
  /** How long a step of a transaction may run, and an undo, and the delivery of an effect. 30 s. */
  readonly stepTimeoutMs?: number;
  /** How long a transaction may be left idle before it is rolled back. 15 minutes. */
  readonly idleMs?: number;
  /**
   * The size of all that one transaction writes, stages and registers. 64 MiB. Each counts as 128 bytes besides its
   * text, and a rewind makes room. The keys that it reads may take as much again.
   */
  readonly transactionBytes?: number;
  /** How long a claim on an approved call or a transaction lasts without being renewed. 30 s. */
  readonly leaseMs?: number;
  /** How long a gated call may wait before it is denied. 7 days. */
  readonly approvalMs?: number;
  /** How many finished calls memory keeps, within 64 MiB. 1,000. */
  readonly keepCalls?: number;
  /** How long a store keeps a finished call. 30 days. */
  readonly keepRecordsMs?: number;
  /** The size of a call's arguments. 16 MiB. Defaults may add as much again. */
  readonly argumentBytes?: number;
  /** How deeply arguments may nest. 100, and 500 at most. */
  readonly depth?: number;
  /** The size of all that one call emits. 16 MiB. An event counts as 64 bytes besides its text. */
  readonly eventBytes?: number;
  /** How many requests one call may make through `context.model`. 16. */
  readonly modelCalls?: number;
  /** The size of a wasm component. 256 MiB. */
  readonly componentBytes?: number;
  /** The memory of a wasm guest. 256 MiB. */
  readonly memoryBytes?: number;
  /**
   * How long a wasm component may take to compile. 60 s. One that took longer isn't tried again for ten times as long,
   * unless this is raised. One whose bytes show that a single step would take longer is refused before compiling
   * starts.
   */
  readonly compileMs?: number;
  /**
   * What one call of a wasm guest may add to the disk. 256 MiB. A sparse file counts in full, and removing a file frees
   * nothing.
   */
  readonly diskBytes?: number;
  /** How many files, folders and links one call of a wasm guest may make. 10,000. */
  readonly diskFiles?: number;
  /** The size of a result that is still stored. 256 MiB. */
  readonly resultBytes?: number;
  /** The size of a script's code. 256 KiB. */
  readonly scriptBytes?: number;
  /** How many calls one script may make. 1,000. */
  readonly scriptCalls?: number;
  /** The size of the inputs and results of all of one script's calls. 64 MiB. */
  readonly scriptJournalBytes?: number;
}

export interface ScriptOptions {
  /** Offers a model only the built-in tools, so that it calls the others from scripts. */
  readonly only?: boolean | undefined;
  /** Makes each script a transaction, which commits if the script returns. */
  readonly atomic?: boolean | undefined;
  /** The names or globs of the tools that a script may call. All, by default. */
  readonly tools?: readonly string[] | undefined;
}

/** Turns a backend's own wording into a line for the model. */
export interface HintRule {
  /**
   * Looked for in each error's cleaned message, `detail`, `code` and `name`, and in `HTTP 503` where it has a status.
   */
  readonly match: RegExp | string;
  /**
   * What the model is told. `$1` and `$name` stand for groups, and `$message` for the error's own wording. `$&` is the
   * match, and `$$` is `$`.
   */
  readonly hint: string;
  readonly category?: string;
  /** The key at fault. A template, like `hint`. */
  readonly key?: string;
  readonly retryable?: boolean;
}

export interface TelemetryOptions {
  /** Puts a call's arguments, and the text that the model gets of its value, in its span. */
  readonly recordContent?: boolean | undefined;
}

export interface RuntimeOptions<Tools extends readonly ToolEntry[] = readonly ToolEntry[]> {
  readonly tools?: Tools | undefined;
  readonly skills?: readonly Skill[] | undefined;
  /** What answers `context.model`. */
  readonly model?: LanguageModel | undefined;
  /** A SQLite file or a `postgres://` URL, for gated calls, transactions and session trust. Absent means memory. */
  readonly store?: string | undefined;
  /**
   * `"all"` records every call, not only gated ones and the steps of transactions. Without it, the background call of
   * an agent or a framework is stored without its `value`, unless the runtime is closing. If the store is away for
   * longer than `limits.leaseMs` or 30 s, that call later reads as `unknown`.
   */
  readonly journal?: "gated" | "all" | undefined;
  /**
   * A folder or an `s3://` URL, for large results. Expired ones are deleted in the background when one is stored or
   * `ready()` is called, at most every ten minutes, or more often if `keepMs` is shorter. Only Toolbay's own files are
   * ever deleted.
   */
  readonly artifacts?: string | undefined;
  readonly results?:
    | (ResultPolicy & {
        /**
         * What one turn may inline between its results. 100 KiB by default. Only notices can exceed it: each keeps its
         * id, which takes 56 bytes, and a line of under 400 bytes stands for a media part that the provider can't take.
         */
        readonly turnBytes?: number;
        /** The app's own link to a stored result, in place of `toolbay://results/ID`. */
        readonly url?: (id: string) => Awaitable<string>;
      })
    | undefined;
  readonly limits?: Limits | undefined;
  /** Bounds on what calls may use, which hold across the processes that share a store. */
  readonly quotas?: readonly Quota[] | undefined;
  /** Offers a model `find_tools` and `call_tool` in place of the tools themselves. */
  readonly search?: boolean | SearchOptions | undefined;
  /** Adds `run_script`, with which a model calls tools from code. */
  readonly scripts?: boolean | ScriptOptions | undefined;
  /** `false` refuses arguments that would need repair. */
  readonly repair?: boolean | undefined;
  /** Rules for thrown errors, tried before the built-in ones. */
  readonly hints?: readonly HintRule[] | undefined;
  /** How to undo each kind of effect that a tool may register. */
  readonly undo?: Readonly<Record<string, UndoHandler>> | undefined;
  /** How to deliver the effects of each channel that a tool may stage on. */
  readonly effects?: Readonly<Record<string, EffectHandler>> | undefined;
  /** Where the app has an OpenTelemetry tracer, each call is a span, and with a meter there are metrics. `false` turns both off. */
  readonly telemetry?: TelemetryOptions | false | undefined;
  /** Gives `context.locals` to a call that brings none, such as one that a server resumes. */
  readonly locals?:
    | ((identity: Pick<CallerContext<object>, "tenantId" | "userId" | "sessionId" | "runId">) => Awaitable<CallLocals>)
    | undefined;
  /** Refuses a call that names no tenant, and a method that neither names one nor asks for `allTenants`. */
  readonly requireTenant?: boolean | undefined;
  /** Sees every valid call. Nothing means `run`; a throw or any other answer is `policy_error`. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a hook may have no return statement
  readonly onToolCall?: ((call: ToolCall) => Awaitable<Verdict | undefined | void>) | undefined;
  /** Sees what every tool gives, after the tool's own hook, and may replace it. */
  readonly onToolResult?: ResultHook | undefined;
  /** Is asked about a call that needs approval, before it would be parked. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a hook may have no return statement
  readonly onApproval?: ((call: ToolCall) => Awaitable<ApprovalAnswer | undefined | void>) | undefined;
  /** Hears that a call has been parked, and how it has ended, through the outbox. `webhook` makes one. */
  readonly notify?: Notify | undefined;
}

/** Whose calls a method may reach: those that match every key that is given. Any other is `not_found`. */
export interface Access {
  /** Left out, it reaches every tenant, unless the runtime has `requireTenant`. `undefined` for it throws. */
  readonly tenantId?: string;
  /** Reaches every tenant, under `requireTenant` too. */
  readonly allTenants?: boolean | undefined;
  /** `undefined` for it, or for one of the next two, matches only the calls that have none. */
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  readonly runId?: string | undefined;
}

/** What a resumed call needs that is never stored. */
export interface ResumeOptions extends Access {
  readonly locals?: CallLocals | undefined;
  readonly signal?: AbortSignal | undefined;
  /** For a script's later calls. One that began with such a hook stays `pending` without it. */
  readonly onToolCall?: RuntimeOptions["onToolCall"];
}

/** A registered tool. */
export interface ToolListing {
  readonly name: string;
  readonly description: string;
  /** The JSON Schema of its arguments. */
  readonly inputSchema: Record<string, unknown>;
  readonly outputSchema?: Record<string, unknown>;
  readonly annotations: Annotations;
  readonly approval: "never" | "sometimes" | "always";
  readonly resultTrust: Trust;
}

export type Placed<Entry> = Entry extends () => infer Made ? Made : Entry;

/** The type of the value that the tool of this name gives. */
export type ValueOf<Tools, Name> = [Extract<Tools, { readonly name: Name }>] extends [Tool<string, infer Value>]
  ? [Extract<Tools, { readonly name: Name }>] extends [never]
    ? unknown
    : string extends Name
      ? unknown
      : Value
  : unknown;

/** Runs tool calls. Methods other than `call` reject with a `ToolbayError`. */
export interface Runtime<Tools = Tool> {
  /** Takes a call as far as it can go for now. It never rejects for anything that a model or a tool did. */
  call<Name extends string>(
    request: CallRequest<Name>,
    options?: CallOptions,
  ): Promise<CallResult<ValueOf<Tools, Name>>>;
  /** The tools as they are now, in one provider's dialect. */
  provider<Name extends ProviderName>(name: Name, options?: ProviderOptions): Provider<Name>;

  /** A call's result as it is now. */
  get(id: string, options?: Access): Promise<CallResult>;
  /** A call's final result. It keeps Node alive meanwhile, and rejects with `closed` if the runtime closes first. */
  wait(id: string, options?: Access): Promise<CallResult>;
  /** Cancels a call, and gives its result as it then is. */
  cancel(id: string, options?: Access): Promise<CallResult>;
  /** A call's events, from the first to its result. */
  events(id: string, options?: Access): AsyncIterableIterator<CallEvent>;
  /** Listens to one type of event, of all this runtime's calls. Returns a function that stops listening. */
  on<Type extends EventType>(type: Type, listener: (event: CallEvent<Type>) => unknown): () => void;

  /** Runs an approved call under the identity that made it, at most once, or continues a script. Any other call comes back as it is. */
  resume(id: string, options?: ResumeOptions): Promise<CallResult>;
  /** Replaces the status `unknown` with what really happened. */
  resolve(id: string, outcome: Outcome, options?: Access & { readonly by?: string | undefined }): Promise<CallResult>;
  readonly calls: {
    /** A page of the stored calls, newest first. */
    list(options?: ListCallsOptions): Promise<CallPage>;
  };
  readonly approvals: {
    /** The calls that wait for a decision, oldest first. */
    list(options?: Access): Promise<ListedCall[]>;
    /** Records a yes, once, perhaps with other `input`. With `resume`, it also runs the call. */
    approve(
      id: string,
      options?: ResumeOptions & {
        readonly by?: string | undefined;
        readonly input?: unknown;
        readonly remember?: Remember | undefined;
        readonly resume?: boolean | undefined;
      },
    ): Promise<CallResult>;
    /** Records a no, once. The reason reaches the model. */
    deny(
      id: string,
      options?: Access & { readonly by?: string | undefined; readonly reason?: string | undefined },
    ): Promise<CallResult>;
    /** What `remember` has made. */
    readonly standing: {
      /** Those that are in force, oldest first. */
      list(options?: Access): Promise<StandingApproval[]>;
      /** Ends one, and gives it. A call that it has answered and that has yet to start is parked instead. */
      revoke(standingId: string, options?: Access): Promise<StandingApproval>;
    };
  };

  /** Opens a transaction. */
  begin(options?: BeginOptions): Promise<Transaction<Tools>>;
  /** Runs `work` in a transaction, which is committed if it returns, and rolled back if it throws or a step fails. */
  transaction<T>(work: (transaction: Transaction<Tools>) => Awaitable<T>, options?: BeginOptions): Promise<T>;
  /** Does now what the runtime does in the background: rolls back what a crash left, and retries undos and effects. */
  recover(options?: Access): Promise<RecoveryReport>;
  readonly outbox: {
    /** The committed effects that have not been delivered, oldest first. */
    list(options?: Access): Promise<UndeliveredEffect[]>;
    /** Tries them again. */
    retry(options?: Access): Promise<DeliveryReport>;
    /** Takes one out for good, without sending it. Its key may then be staged anew. */
    discard(effect: Pick<UndeliveredEffect, "transactionId" | "channel" | "key">, options?: Access): Promise<void>;
  };

  readonly tools: {
    /** Adds a tool. A bad definition or a taken name throws. */
    register(tool: ToolEntry): void;
    /** Adds a tool, in the place of any that has its name. Calls that have started finish as they were. */
    replace(tool: ToolEntry): void;
    /** Removes a tool, and says whether there was one. Calls that have started finish, and no other starts. */
    unregister(name: string): boolean;
    list(): ToolListing[];
    /** The tools that match, best first. */
    search(query: string, options?: ToolSearchOptions): Promise<ToolListing[]>;
  };
  readonly skills: {
    /** Adds a skill. A taken name throws, and so does the name of a tool that isn't registered. */
    register(skill: Skill): void;
    list(): Skill[];
  };
  readonly quotas: Quotas;
  readonly artifacts: {
    /**
     * The whole of a stored result, as the bytes of its JSON. It takes the result's id, its `toolbay://` URL, or a link
     * that has the id in it. One that is damaged is `store_unavailable`, and isn't retryable.
     */
    read(url: string, options?: Access): Promise<Uint8Array>;
  };

  /** Opens the store and compiles components, so that the first call pays for neither. */
  ready(): Promise<void>;
  /** Refuses new calls, gives the others `graceMs` (3 s) to finish and cancels the rest. Open transactions are rolled back, and other parked calls stay stored. */
  close(options?: { readonly graceMs?: number | undefined }): Promise<void>;
}
