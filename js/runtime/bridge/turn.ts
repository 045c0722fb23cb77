// Begins the calls of one turn of a model. See `crates/toolbay-node/src/api/turns.rs`.

import type { CallOptions, CallResult } from "../types.js";
import { flagsOf, Task } from "./task.js";
import type { View } from "./view.js";

type Listed = [token: number, id: string, name: string, callId: string | null];

/** `begin` begins the turn in the core, and gives the JSON that lists its calls. */
export function beginTurn<Message>(
  view: View,
  options: CallOptions,
  begin: (token: number, flags: number) => string,
): { ids: string[]; answered: Promise<{ messages: Message[]; results: CallResult[] }> } {
  const { bridge } = view;
  const token = bridge.nextToken();
  const listed: Listed[] = JSON.parse(begin(token, flagsOf(options)));
  const whole = new Task<Message[]>(bridge, undefined, token);
  const calls = listed.map(([token, id, name, callId]) => {
    const call = view.task<CallResult>(options, token);
    call.call = { id, name, callId: callId ?? undefined };
    return call;
  });
  for (const call of calls) call.watchSignal();
  const answers: Promise<unknown>[] = [whole.run()];
  for (const call of calls) {
    call.captureContext();
    answers.push(call.answer);
  }
  const answered = Promise.all(answers).then(
    (all) => ({ messages: all[0] as Message[], results: all.slice(1) as CallResult[] }),
    (failure: unknown) => {
      for (const call of calls) call.end();
      throw failure;
    },
  );
  return { ids: listed.map(([, id]) => id), answered };
}
