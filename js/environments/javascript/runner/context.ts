// A handler's context, over the functions that the host gives a component.

import type { Context, ModelAnswer, UndoHandle } from "../../../define/context.js";
import { checkModelRequest, contentOf } from "../../../define/context-options.js";
import { messageOf, misuse, ToolbayError } from "../../../define/errors.js";
import type { Caller } from "../../../native/messages.js";
import { requestJson } from "../../../runtime/bridge/execution.js";
import { Refusals } from "../../../runtime/bridge/refusals.js";
import { reportOutcome } from "../../../runtime/bridge/report.js";
import { named, written } from "../../../runtime/bridge/scope.js";
import { decodeUtf8 } from "../../../shared/bytes.js";
import { codeOf } from "../../../shared/errors.js";
import { writeEvent } from "../../remote/protocol/values.js";
import { engine } from "./engine.js";
import { GUEST, reportText } from "./report.js";

const { host } = engine;
const NO_LOCALS = Object.freeze({});

function asError(refusal: unknown): ToolbayError {
  return refusal instanceof ToolbayError ? refusal : new ToolbayError(String(codeOf(refusal)), messageOf(refusal));
}

/** An event's sequence number, or `null` once the call is over. */
export function recorded(record: () => number): number | null {
  try {
    return record();
  } catch (refusal) {
    if (codeOf(refusal) === "closed") return null;
    throw asError(refusal);
  }
}

/** Memory that a call touches is copied from the snapshot, so whatever a handler may not use is made when it is read. */
export class GuestContext implements Context {
  readonly id: string;
  readonly idempotencyKey: string;
  readonly tenantId: string;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  readonly runId: string | undefined;
  readonly trust: Context["trust"];
  readonly options: object;
  readonly locals = NO_LOCALS;
  readonly brick = undefined;
  readonly finish: Context["finish"];
  readonly #deadlineAtMs: number;
  #signal: AbortSignal | undefined;
  #refusals: Refusals | undefined;

  constructor(caller: Caller, options: object, deadlineAtMs: number, finish: Context["finish"]) {
    this.id = caller.id;
    this.idempotencyKey = caller.id;
    this.tenantId = caller.tenantId;
    this.userId = caller.userId ?? undefined;
    this.sessionId = caller.sessionId ?? undefined;
    this.runId = caller.runId ?? undefined;
    this.trust = caller.trust;
    this.options = options;
    this.finish = finish;
    this.#deadlineAtMs = deadlineAtMs;
  }

  /** A refusal by the transaction that the handler never awaited, which must fail the call. */
  static unobserved(context: GuestContext): ToolbayError | undefined {
    return context.#refusals?.unobserved;
  }

  /** It never fires: the host stops the guest instead. */
  get signal(): AbortSignal {
    this.#signal ??= new AbortController().signal;
    return this.#signal;
  }

  get deadline(): Date | undefined {
    return this.#deadlineAtMs ? new Date(this.#deadlineAtMs) : undefined;
  }

  get emit(): Context["emit"] {
    return (kind, data) => {
      if (typeof kind !== "string") throw misuse("emit takes the event's kind first, as a string.");
      const json = JSON.stringify(writeEvent(data));
      return Promise.resolve(recorded(() => host.emit(kind.toWellFormed(), json)));
    };
  }

  get emitResult(): Context["emitResult"] {
    return (value, wording) => {
      const { report } = reportOutcome(GUEST, value, contentOf("emitResult", wording));
      return Promise.resolve(recorded(() => host.emitResult(reportText(report))));
    };
  }

  get model(): Context["model"] {
    return async (request) => {
      checkModelRequest(request);
      const json = requestJson(request);
      try {
        const { text, usage } = JSON.parse(host.model(json)) as ModelAnswer;
        const { inputTokens, outputTokens, totalTokens } = usage;
        return { text, usage: { inputTokens, outputTokens, totalTokens } };
      } catch (refusal) {
        throw asError(refusal);
      }
    };
  }

  get store(): Context["store"] {
    return {
      get: <Value>(key: string) => this.#use(() => stored(host.get(named("A key", key))) as Value | undefined),
      put: (key, value) =>
        this.#use(() => host.put(named("A key", key), new TextEncoder().encode(written("value", value)))),
      delete: (key) => this.#use(() => host.delete(named("A key", key))),
    };
  }

  get registerUndo(): Context["registerUndo"] {
    return (kind, payload = null) =>
      this.#use((): UndoHandle => {
        const undo = host.registerUndo(named("An undo's kind", kind), written("payload", payload));
        return { amend: (more) => this.#use(() => host.amend(undo, written("payload", more))) };
      });
  }

  get stageEffect(): Context["stageEffect"] {
    return (channel, payload = null, key = undefined) =>
      this.#use(() => {
        const once = key === undefined || key === null ? undefined : named("A key", key);
        host.stageEffect(named("A channel", channel), written("payload", payload), once);
      });
  }

  #use<T>(work: () => T): Promise<T> {
    try {
      return Promise.resolve(work());
    } catch (refusal) {
      this.#refusals ??= new Refusals();
      return this.#refusals.reject(asError(refusal));
    }
  }
}

/** A Rust guest may have stored bytes that aren't JSON. */
function stored(bytes: Uint8Array | undefined): unknown {
  try {
    return bytes && JSON.parse(decodeUtf8(bytes) ?? "");
  } catch {
    return bytes;
  }
}
