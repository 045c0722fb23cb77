// What a handler or a predicate is told of its call.

import { DISTRUST_CALLER, MASK_CREDENTIALS } from "../../define/brand.js";
import type { CallerContext, CallLocals, Context, Trust } from "../../define/context.js";
import type { ToolSpec } from "../../define/types.js";
import { How } from "../../native/index.js";
import type { Caller, Start } from "../../native/messages.js";
import { storeRequest } from "../documents.js";
import type { CallOptions } from "../types.js";
import type { Execution } from "./execution.js";

/** A context's key for `Start.approved`, which a remote tool's runner must be told. */
export const APPROVED: unique symbol = Symbol("approved");

const NO_LOCALS: CallLocals = Object.freeze({});

export function callerContext(
  caller: Caller,
  tool: ToolSpec,
  { locals = NO_LOCALS }: CallOptions,
): CallerContext<object> {
  const { id, trust, tenantId, userId, sessionId, runId } = caller;
  return { id, trust, tenantId, userId, sessionId, runId, options: tool.options, locals };
}

/** Most handlers use little of their context, so whatever costs something is made when it is read. */
export class HandlerContext implements Context {
  readonly id: string;
  readonly idempotencyKey: string;
  readonly tenantId: string;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  readonly runId: string | undefined;
  readonly trust: Trust;
  readonly options: object;
  readonly locals: CallLocals;
  readonly brick: Context["brick"];
  readonly #execution: Execution;
  readonly #approved: boolean;
  readonly #deadline: number | null;

  constructor(execution: Execution, caller: Start, tool: ToolSpec, options: CallOptions, deadline: number | null) {
    this.id = caller.id;
    this.idempotencyKey = caller.id;
    this.tenantId = caller.tenantId;
    this.userId = caller.userId;
    this.sessionId = caller.sessionId;
    this.runId = caller.runId;
    this.trust = caller.trust;
    this.options = tool.options;
    this.locals = options.locals ?? NO_LOCALS;
    this.brick = tool.brick as Context["brick"];
    this.#execution = execution;
    this.#approved = caller.approved === true;
    this.#deadline = deadline;
  }

  get signal(): AbortSignal {
    return this.#execution.signal;
  }

  get deadline(): Date | undefined {
    return this.#deadline === null ? undefined : new Date(this.#deadline);
  }

  get store(): Context["store"] {
    return this.#execution.scope.store;
  }

  get registerUndo(): Context["registerUndo"] {
    return this.#execution.scope.registerUndo;
  }

  get stageEffect(): Context["stageEffect"] {
    return this.#execution.scope.stageEffect;
  }

  get model(): Context["model"] {
    return (request) => this.#execution.model(request);
  }

  get [APPROVED](): boolean {
    return this.#approved;
  }

  get [MASK_CREDENTIALS](): (values: readonly string[]) => void {
    return (values) => this.#execution.maskCredentials(values);
  }

  /** Marks the caller as having read outside data, in the runtime that made this call. */
  get [DISTRUST_CALLER](): () => Promise<void> {
    const { tenantId, userId, sessionId, runId } = this;
    return () => storeRequest(this.#execution.task.bridge, { distrust: { tenantId, userId, sessionId, runId } });
  }

  // These throw for a misuse rather than reject, since handlers often don't await them.

  get emit(): Context["emit"] {
    return (kind, data) => Promise.resolve(this.#execution.emit(kind, data));
  }

  get emitResult(): Context["emitResult"] {
    return (value, wording) => Promise.resolve(this.#execution.give(How.Partial, value, wording));
  }

  get finish(): Context["finish"] {
    return (value, wording) => Promise.resolve(this.#execution.give(How.Finish, value, wording));
  }
}
