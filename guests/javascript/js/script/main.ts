// Runs a model's script, one step at a time. It never waits or calls the host: see `protocol.ts`.

import { advanceTo } from "./clock.js";
import { engine, register } from "./engine.js";
import { explain, setSource, unreadable } from "./errors.js";
import { resultJson } from "./json.js";
import { exceeded, limits } from "./limits.js";
import { hasLogged, takeLogs } from "./logs.js";
import type { Answer, End, Start, Step } from "./protocol.js";
import { setSeed } from "./random.js";
import { compile, NO_RETURN } from "./source/compile.js";
import { calls } from "./tools.js";

/** How many timers in a row may fire and make no call, once the script has returned. An interval would go on forever. */
const MOST_IDLE_TIMERS = 100;
const { parse, stringify } = JSON;

let returned: { readonly value: unknown } | undefined;
let failed: { readonly thrown: unknown } | undefined;
/** Calls that a timer made ahead of its time are sent when that has come. */
let heldUntil = 0;

function start({ code, seed, limits: given }: Start): void {
  Object.assign(limits, given);
  setSeed(seed);
  setSource(code);
  const run = compile(code);
  run().then(
    (value) => (returned = { value }),
    (thrown) => (failed = { thrown }),
  );
}

function runMicrotasks(): void {
  while (!failed && !exceeded && engine.runJob());
  if (exceeded) throw exceeded;
  if (failed) throw failed.thrown;
}

function fireTimersDueBy(time: number): void {
  while ((engine.nextTimerAt() ?? Number.POSITIVE_INFINITY) <= time) {
    engine.fireNextTimer();
    runMicrotasks();
  }
}

/** Work that wasn't awaited may be asleep, but a timer that lost a race must not delay the result. So these fire early. */
function fireLeftoverTimers(): void {
  for (let fired = 0; fired < MOST_IDLE_TIMERS && !calls.areOpen(); fired++) {
    const dueAt = engine.nextTimerAt();
    if (dueAt === undefined) return;
    heldUntil = advanceTo(dueAt);
    engine.fireNextTimer();
    runMicrotasks();
  }
}

/** A rejection counts as unhandled only here, since a script may await its calls in any order. */
function endIfIdle(): End | undefined {
  if (calls.areOpen() || (!returned && engine.nextTimerAt() !== undefined)) return undefined;
  for (const reason of engine.unhandled()) throw reason;
  if (!returned) return undefined;
  if (returned.value !== NO_RETURN) return { value: resultJson(returned.value) };
  if (!calls.wereMade() && !hasLogged()) {
    throw unreadable(
      "The script did nothing: it called no tool, and logged and returned nothing. End it with `return`.",
    );
  }
  return { value: undefined };
}

function take(step: Step): Answer {
  const time = advanceTo(step.now);
  if ("code" in step) start(step);
  else if ("call" in step) calls.settle(step);
  else fireTimersDueBy(time);
  runMicrotasks();
  if (returned) fireLeftoverTimers();
  const end = endIfIdle();
  if (end) return { logs: takeLogs(), end };
  if (step.now < heldUntil) return { logs: takeLogs(), wakeAt: heldUntil };
  return { calls: calls.take(), logs: takeLogs(), wakeAt: engine.nextTimerAt() };
}

register({
  describe: () => "null",
  warmUp: () => compile("```ts\nexport default async function main(a?: number) { return /a/.test(`a`); }\n```"),
  run(stepJson) {
    try {
      return stringify(take(parse(stepJson)));
    } catch (thrown) {
      return stringify({ logs: takeLogs(), end: { error: explain(exceeded ?? thrown) } } satisfies Answer);
    }
  },
});
