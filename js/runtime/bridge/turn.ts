// Begins the calls of one turn of a model.

import type { TransactionHandle, Turn } from "../../native/index.js";
import { identityJson } from "../options.js";
import type { CallOptions, CallResult } from "../types.js";
import { Task } from "./task.js";
import type { View } from "./view.js";

export function beginTurn<Message>(
  view: View,
  [turn, length]: [turn: Turn, length: number],
  options: CallOptions,
  transaction?: TransactionHandle,
): { ids: string[]; answered: Promise<{ messages: Message[]; results: CallResult[] }> } {
  const { bridge, runtimeId } = view;
  const calls = Array.from({ length }, () => view.task<CallResult>(options));
  const whole = new Task<Message[]>(bridge);
  const tokens = calls.map((call) => call.token);
  const [flags, identity] = [calls[0]?.flags ?? 0, identityJson(options)];
  const ids = bridge.native.providers.beginTurn(runtimeId, turn, whole.token, tokens, flags, identity, transaction);
  for (const call of calls) {
    call.watchSignal();
    call.captureContext();
  }
  const answers = Promise.all([whole.run(), Promise.all(calls.map((call) => call.answer))]);
  return { ids, answered: answers.then(([messages, results]) => ({ messages, results })) };
}
