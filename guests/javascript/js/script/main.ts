// Runs a model's script, one step at a time. It never waits or calls the host: see `protocol.ts`.

import { advanceTo } from "./clock.js";
import { engine, register } from "./engine.js";
import { explain, ScriptError, setSource, unreadable } from "./errors.js";
import { clearIntervals } from "./intervals.js";
import { resultJson } from "./json.js";
import { exceeded, limits } from "./limits.js";
import { hasLogged, takeLogs } from "./logs.js";
import type { Answer, End, Start, Step } from "./protocol.js";
import { setSeed } from "./random.js";
import { checkNoWorkIsSkipped, compile, NO_RETURN } from "./source/compile.js";
import { calls } from "./tools.js";

/** Once the script has returned: how many timers in a row may make no call before intervals stop, and before it fails. */
const [IDLE_TIMERS_WITH_INTERVALS, MOST_IDLE_TIMERS] = [100, 10_000];
const { parse, stringify } = JSON;

let source = "";
let returned: { readonly value: unknown } | undefined;
let failed: { readonly thrown: unknown } | undefined;
/** Calls that a timer made ahead of its time are sent when that has come. */
let heldUntil = 0;

function start({ code, seed, limits: given }: Start): void {
  Object.assign(limits, given);
  setSeed(seed);
  setSource(code);
  source = code;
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
  for (let fired = 0; !calls.areOpen(); fired++) {
    if (fired >= IDLE_TIMERS_WITH_INTERVALS) clearIntervals();
    const dueAt = engine.nextTimerAt();
    if (dueAt === undefined) return;
    if (fired === MOST_IDLE_TIMERS) {
      const message = `The script left over ${MOST_IDLE_TIMERS} timers to fire after it returned. Await or clear them.`;
      throw new ScriptError("limit_exceeded", message);
    }
    heldUntil = advanceTo(dueAt);
    engine.fireNextTimer();
    runMicrotasks();
  }
}

/** A rejection counts as unhandled only here, since a script may await its calls in any order. */
function endIfIdle(): End | undefined {
  if (calls.areOpen() || (!returned && engine.nextTimerAt() !== undefined)) return undefined;
  // Read first, since a timer that fires early may change it, as by setting `timedOut`.
  const value = returned && returned.value !== NO_RETURN ? resultJson(returned.value, calls.wereMade()) : undefined;
  if (returned) fireLeftoverTimers();
  if (calls.areOpen()) return undefined;
  for (const reason of engine.unhandled()) throw reason;
  if (!returned) return undefined;
  if (!calls.wereMade()) checkNoWorkIsSkipped(source);
  if (returned.value === NO_RETURN && !calls.wereMade() && !hasLogged()) {
    throw unreadable(
      "The script did nothing: it called no tool, and logged and returned nothing. End it with `return`.",
    );
  }
  return { value };
}

function take(step: Step): Answer {
  const time = advanceTo(step.now);
  if ("code" in step) start(step);
  else if ("call" in step) calls.settle(step);
  else fireTimersDueBy(time);
  runMicrotasks();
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
