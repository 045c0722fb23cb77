// Runs the calls of one turn of a model. See `crates/toolbay-node/src/api/turns.rs`.

import type { CallOptions, CallResult } from "../types.js";
import { FastCall } from "./fast-path.js";
import { Input } from "./input.js";
import { Task } from "./task.js";
import type { View } from "./view.js";

type Listed = [token: number, id: string, name: string, callId: string | null];

type Answered<Message> = { messages: Message[]; results: CallResult[] };

/** Takes over a turn whose only call the core has put on the fast path. */
export function runLoneCall<Message>(
  view: View,
  options: CallOptions,
  token: number,
  lines: string,
  annotations: number,
): Promise<Answered<Message>> {
  const afterId = lines.indexOf("\n");
  const afterName = lines.indexOf("\n", afterId + 1);
  const afterCallId = lines.indexOf("\n", afterName + 1);
  const task = view.task<CallResult>(options, token);
  const callId = lines.slice(afterName + 1, afterCallId) || undefined;
  task.call = { id: lines.slice(0, afterId), name: lines.slice(afterId + 1, afterName), callId };
  task.input = new Input(lines.slice(afterCallId + 1));
  task.fast = new FastCall(task as Task, annotations);
  return new Promise((resolve, reject) => {
    task.onAnswer = (result) => resolve({ messages: task.messages as Message[], results: [result] });
    task.onFailure = reject;
    task.start();
  });
}

/** Takes over a turn that has begun in the core, under `token`. The JSON lists its calls. */
export function runTurn<Message>(
  view: View,
  options: CallOptions,
  token: number,
  json: string,
): { ids: string[]; answered: Promise<Answered<Message>> } {
  const { bridge } = view;
  const listed: Listed[] = JSON.parse(json);
  const whole = new Task<Message[]>(bridge, undefined, token);
  const calls: Task<CallResult>[] = [];
  const ids: string[] = [];
  const answered = new Promise<Answered<Message>>((resolve, reject) => {
    const results = new Array<CallResult>(listed.length);
    whole.onAnswer = (messages) => resolve({ messages, results });
    whole.onFailure = (failure) => {
      for (const call of calls) call.end();
      reject(failure);
    };
    for (const [token, id, name, callId] of listed) {
      const call = view.task<CallResult>(options, token);
      const index = calls.push(call) - 1;
      ids.push(id);
      call.call = { id, name, callId: callId ?? undefined };
      call.onAnswer = (result) => {
        results[index] = result;
      };
      call.onFailure = whole.onFailure;
      call.watchSignal();
    }
  });
  bridge.takeMessages();
  for (const call of calls) call.captureContext();
  return { ids, answered };
}
