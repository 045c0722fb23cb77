// Transactions, as apps hold them. See `crates/toolbay/src/transaction`.

import { clearInterval, setInterval } from "node:timers";
import { misuse, ToolbayError } from "../define/errors.js";
import { BOOLEAN, checkOptions, passedOn } from "../define/option-rules.js";
import { wire } from "../native/index.js";
import { eitherSignal, watchSignal } from "../shared/abort.js";
import { call, type Steps } from "./bridge/call.js";
import type { View } from "./bridge/view.js";
import { checkCallOptions } from "./options.js";
import { createProvider } from "./provider.js";
import type { BeginOptions, DeliveryReport, Transaction } from "./transaction-types.js";

/** How often an open transaction checks whether the core has ended it. */
const CHECK_MS = 60_000;
const SHARED_OPTIONS = {
  ...passedOn("tenantId", "userId", "sessionId", "runId", "signal", "locals"),
  references: BOOLEAN,
};
const BEGIN_OPTIONS = { ...SHARED_OPTIONS, ...passedOn("onFailure") };
const STEP_OPTIONS = { ...SHARED_OPTIONS, ...passedOn("onToolCall", "skills"), optional: BOOLEAN };

export async function inTransaction<T>(
  view: View,
  work: (transaction: Transaction) => T | PromiseLike<T>,
  options: BeginOptions | undefined,
): Promise<T> {
  if (typeof work !== "function") throw misuse("transaction takes a function.");
  const { transaction, finish } = await begin(view, "transaction", options);
  let value: T;
  try {
    value = await work(transaction);
  } catch (error) {
    // It fails only if the work has committed, and then there is nothing to add to the work's own error.
    await transaction.rollback().catch(() => {});
    throw error;
  }
  await finish();
  return value;
}

export async function begin(
  view: View,
  method: "begin" | "transaction",
  given: BeginOptions | undefined,
): Promise<{ transaction: Transaction; finish(): Promise<void> }> {
  const { signal, locals, tenantId, userId, sessionId, runId } = checkCallOptions(given);
  const identity = { tenantId, userId, sessionId, runId };
  checkOptions(method, given ?? {}, BEGIN_OPTIONS);
  const { onFailure, references } = given ?? {};
  const commitsItself = method === "transaction";
  const { bridge, runtimeId } = view;
  const request = wire({ identity, onFailure, references, commitsItself });
  const id = await bridge.operate<string>((token) => bridge.native.transactions.begin(runtimeId, token, request));
  const handle = bridge.native.transactions.find(runtimeId, id);
  const summary = (): Transaction => JSON.parse(bridge.native.transactions.summary(handle));
  const end = async <Answer>(ending: unknown): Promise<Answer> => {
    try {
      return await bridge.operate((token) => bridge.native.transactions.end(runtimeId, token, handle, wire(ending)));
    } finally {
      releaseIfEnded();
    }
  };
  const releaseIfEnded = (): void => {
    if (summary().status === "open") return;
    clearInterval(timer);
    unwatch?.();
  };
  // The timer keeps the runtime from being collected, which would leave an abandoned transaction with no undos to run.
  const timer = setInterval(releaseIfEnded, CHECK_MS).unref();

  // The signal cancels every later step, so the earlier ones must not be left to commit alone.
  let aborting: Promise<unknown> | undefined;
  const abort = (): void => {
    aborting = end("rollback").catch(() => {});
  };
  const unwatch = signal && watchSignal(signal, abort);
  if (signal?.aborted) abort();
  const throwIfAborted = async (): Promise<void> => {
    await aborting;
    if (!aborting || summary().status !== "rolled_back") return;
    const message = "The transaction has been rolled back, because its signal fired.";
    throw new ToolbayError("conflict", message, { cause: signal?.reason });
  };

  const steps = (resolves: boolean | undefined, optional = false): Steps => ({
    handle:
      resolves === undefined && !optional ? handle : bridge.native.transactions.forStep(handle, resolves, optional),
    complete: (step) => ({ ...step, signal: eitherSignal(signal, step.signal), locals: step.locals ?? locals }),
  });
  const transaction: Transaction = {
    id,
    get status() {
      return summary().status;
    },
    get nextStep() {
      return summary().nextStep;
    },
    async call(request, options = {}) {
      checkOptions("tx.call", options, STEP_OPTIONS);
      const { references: resolves, optional, ...others } = options;
      return call(view, request, others, steps(resolves, optional)) as never;
    },
    provider: (name, options) => createProvider(view, name, options ?? {}, steps(references ?? true)) as never,
    rewind: (step) => end({ rewind: step ?? null }),
    commit: () => end<DeliveryReport>("commit").finally(throwIfAborted),
    rollback: () => end("rollback"),
  };
  return { transaction, finish: () => end<void>("finish").finally(throwIfAborted) };
}
