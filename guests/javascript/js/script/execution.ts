// The script's code as it runs, and how it ends.

import { engine } from "./engine.js";
import { explain, setSource, unreadable } from "./errors.js";
import { resultJson } from "./json.js";
import { exceeded, limits } from "./limits.js";
import { hasLogged, takeLogs } from "./logs.js";
import type { Answer, Start } from "./protocol.js";
import { setSeed } from "./random.js";
import { checkNoWorkIsSkipped, compile, NO_RETURN } from "./source/compile.js";
import { isTimer } from "./timers.js";
import { calls } from "./tools.js";

export let source = "";
export let returned: { readonly value: unknown } | undefined;
let failed: { readonly thrown: unknown } | undefined;

export function start({ code, seed, limits: given }: Start): void {
  Object.assign(limits, given);
  setSeed(seed);
  setSource(code);
  source = code;
  const run = compile(code);
  run().then(
    // A script's last statement gives its value, and one that sets a timer means none.
    (value) => (returned = { value: isTimer(value) ? NO_RETURN : value }),
    (thrown) => (failed = { thrown }),
  );
}

export function runMicrotasks(): void {
  while (!failed && !exceeded && engine.runJob());
  if (exceeded) throw exceeded;
  if (failed) throw failed.thrown;
}

export function returnedJson(): string | undefined {
  return returned && returned.value !== NO_RETURN ? resultJson(returned.value, calls.wereMade()) : undefined;
}

export function newCalls(): Answer {
  return { calls: calls.take(), logs: takeLogs(), wakeAt: engine.nextTimerAt() };
}

/** For when no call or timer is left. A rejection counts as unhandled only here, since calls may be awaited in any order. */
export function ending(value: string | undefined): Answer {
  for (const reason of engine.unhandled()) throw reason;
  if (!returned) return { logs: takeLogs() };
  if (!calls.wereMade()) checkNoWorkIsSkipped(source);
  if (returned.value === NO_RETURN && !calls.wereMade() && !hasLogged()) {
    throw unreadable(
      "The script did nothing: it called no tool, and logged and returned nothing. End it with `return`.",
    );
  }
  return { logs: takeLogs(), end: { value } };
}

export function failure(thrown: unknown): Answer {
  return { logs: takeLogs(), end: { error: explain(exceeded ?? thrown) } };
}
