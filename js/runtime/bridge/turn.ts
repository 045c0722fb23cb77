// Begins the calls of one turn of a model.

import type { TransactionHandle, Turn } from "../../native/index.js";
import { identityJson } from "../options.js";
import type { CallOptions, CallResult } from "../types.js";
import { Task } from "./task.js";
import type { View } from "./view.js";

export interface BegunTurn<Message> {
  readonly ids: string[];
  readonly answered: Promise<{ messages: Message[]; results: CallResult[] }>;
}

export function beginTurn<Message>(
  view: View,
  turn: Turn,
  options: CallOptions,
  transaction?: TransactionHandle,
): BegunTurn<Message> {
  const { native } = view.bridge;
  const calls = Array.from({ length: native.providers.turnLength(turn) }, () => view.task<CallResult>(options));
  const whole = new Task<Message[]>(view.bridge);
  const tokens = calls.map((call) => call.token);
  const ids = native.providers.beginTurn(
    view.runtimeId,
    turn,
    whole.token,
    tokens,
    calls[0]?.flags ?? 0,
    identityJson(options),
    transaction,
  );
  for (const call of calls) {
    call.watchSignal();
    call.captureContext();
  }
  const answers = Promise.all([whole.run(), Promise.all(calls.map((call) => call.answer))]);
  return { ids, answered: answers.then(([messages, results]) => ({ messages, results })) };
}
