import type { Provider } from "./provider.js";
import type { ProviderName, ProviderOptions } from "./provider-types.js";
import type { CallOptions, CallRequest, CallResult, ValueOf } from "./types.js";

/** What an undo or an effect's handler is told, besides its payload. */
export interface HandlerInfo {
  readonly transactionId: string;
  readonly tenantId: string;
  /** Fires when the handler's time is up. */
  readonly signal: AbortSignal;
}

// A method's parameters are compared both ways, so a handler may state the type of its payload.
interface Handlers<Payload> {
  undo(payload: Payload, info: HandlerInfo & { readonly step: number }): unknown;
  effect(payload: Payload, info: HandlerInfo & { readonly key: string }): unknown;
}

/** Undoes an effect. It runs at least once, so it must be safe to repeat, and to run for an effect that never happened. */
export type UndoHandler<Payload = unknown> = Handlers<Payload>["undo"];

/** Delivers a committed effect. It runs at least once, always with the same `key`. */
export type EffectHandler<Payload = unknown> = Handlers<Payload>["effect"];

/** Who a transaction acts for, the `locals` of its steps, and a `signal` that rolls it back. */
export interface BeginOptions extends Omit<CallOptions, "onToolCall" | "skills"> {
  /** `"rewind"` lets the runtime choose how far back a failed step goes. By default it undoes only itself. */
  readonly onFailure?: "step" | "rewind" | undefined;
  /** Whether `${steps.1.id}` stands for a step's output. By default it does only in a model's turn, and under `"rewind"`. */
  readonly references?: boolean | undefined;
}

export interface StepOptions extends CallOptions {
  /** Whether `${steps.1.id}` stands for a step's output in this step. Leave it off for text that a user wrote. */
  readonly references?: boolean | undefined;
  /** Lets `runtime.transaction()` go on, and commit, if this step fails. */
  readonly optional?: boolean | undefined;
}

/** An undo that kept failing. It stays in the store, and is tried again in the background. */
export interface UndoError {
  readonly transactionId: string;
  readonly step: number;
  readonly kind: string;
  readonly payload: unknown;
  readonly message: string;
}

export type StepResult<Value = unknown> = CallResult<Value> & {
  /** The number that the call had. */
  readonly step: number;
  /** The step to continue from. */
  readonly nextStep: number;
  /** What the model was told of each failure so far. */
  readonly hints: readonly string[];
  readonly undoErrors: readonly UndoError[];
};

export interface RewindReport {
  readonly nextStep: number;
  readonly undoErrors: readonly UndoError[];
}

/** How many effects were delivered, and how many stay in the outbox. */
export interface DeliveryReport {
  readonly delivered: number;
  readonly undelivered: number;
}

export interface RecoveryReport {
  /** How many open transactions were rolled back. */
  readonly rolledBack: number;
  /** How many committed effects were delivered. */
  readonly delivered: number;
  readonly undoErrors: readonly UndoError[];
}

/** A committed effect that has not been delivered. */
export interface UndeliveredEffect {
  readonly transactionId: string;
  readonly tenantId: string;
  readonly channel: string;
  readonly key: string;
  readonly payload: unknown;
  /** In Unix milliseconds. */
  readonly committedAt: number;
  /** How often delivery has failed, and why it last did. */
  readonly attempts: number;
  readonly error?: string;
}

/** `aborted` means that the runtime rolled it back, and `unknown` that the store may or may not have kept its commit. */
export type TransactionStatus = "open" | "committed" | "rolled_back" | "aborted" | "unknown";

/** Steps that take effect together, or not at all. */
export interface Transaction<Tools = unknown> {
  readonly id: string;
  readonly status: TransactionStatus;
  /** The number that the next call will have. */
  readonly nextStep: number;
  /** Runs the next step, once the one before is over. It never rejects for anything that a model or a tool did. */
  call<Name extends string>(
    request: CallRequest<Name>,
    options?: StepOptions,
  ): Promise<StepResult<ValueOf<Tools, Name>>>;
  /** As the runtime's, but a turn's calls run as steps, one at a time. */
  provider<Name extends ProviderName>(name: Name, options?: ProviderOptions): Provider<Name, StepResult>;
  /** Undoes `step` and all later ones. */
  rewind(step: number): Promise<RewindReport>;
  /** Stores the state and delivers the effects. If another has written a key that it used, it rolls back and throws `conflict`. */
  commit(): Promise<DeliveryReport>;
  rollback(): Promise<RewindReport>;
}
