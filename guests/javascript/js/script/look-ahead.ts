// While no call is open, nothing outside can change what a script's timers do. So they are all fired at once, with the clock
// set forward, and what each did is held back until it is due. That shows a chain with no end at once, and which of the timers
// that are left when the code has returned are worth waiting for.

import { advanceTo } from "./clock.js";
import { engine } from "./engine.js";
import { ScriptError } from "./errors.js";
import { ending, failure, newCalls, returned, returnedJson, runMicrotasks } from "./execution.js";
import { exceeded } from "./limits.js";
import { hasLogged, takeLogs } from "./logs.js";
import type { Answer } from "./protocol.js";
import { clearIntervals, fired } from "./timers.js";
import { calls } from "./tools.js";

const MOST_TIMERS = 10_000;
/** After so many leftover timers with no call, the intervals are taken for forgotten ones, and cleared. */
const MOST_LEFTOVER_TICKS = 1000;
/** A leftover timer that is due later than this is taken for one that lost a race. */
const LONGEST_WAIT_FOR_LOGS_MS = 1000;

interface Firing {
  readonly at: number;
  readonly timer: typeof fired | undefined;
  answer: Answer;
}

/** Latest first. */
let held: Firing[] = [];
/** While it looks ahead: the firings before the code returned. */
let own: Firing[] = [];

export const isHolding = (): boolean => held.length > 0;

/** For a step that was interrupted. */
export function logsSoFar(): string[] {
  return [...own.flatMap(({ answer }) => answer.logs), ...takeLogs()];
}

/** What is due by now. */
export function release(now: number): Answer {
  const logs: string[] = [];
  for (let next = held.at(-1) as Firing; ; next = held.at(-1) as Firing) {
    if (next.at > now) return { logs, wakeAt: next.at, line: next.timer?.line };
    held.pop();
    for (const line of next.answer.logs) logs.push(line);
    if (!isHolding()) return { ...next.answer, logs };
  }
}

export function lookAhead(now: number): Answer {
  own = [{ at: 0, timer: undefined, answer: { logs: takeLogs() } }];
  const leftovers: Firing[] = [];
  let last: Answer;
  try {
    while (!returned && fireNext(own));
    // Read first, since a leftover timer may change it, as by setting `timedOut`.
    const value = calls.areOpen() ? undefined : returnedJson();
    const hasDoneWork = value !== undefined || calls.wereMade() || hasLogged();
    while (fireNext(leftovers)) if (hasDoneWork && leftovers.length >= MOST_LEFTOVER_TICKS) clearIntervals();
    last = calls.areOpen() ? newCalls() : ending(value);
    const isOutput = ({ at, timer, answer }: Firing): boolean => {
      const isForgotten = timer?.repeats && leftovers.length >= MOST_LEFTOVER_TICKS;
      const isLate = hasDoneWork && at > (own.at(-1)?.at || now) + LONGEST_WAIT_FOR_LOGS_MS;
      return value === undefined && answer.logs.length > 0 && !isForgotten && !isLate;
    };
    // They have made no call, and haven't failed, so they matter only for what they log.
    if (last.end) leftovers.splice(leftovers.findLastIndex(isOutput) + 1);
  } catch (thrown) {
    last = failure(thrown);
    const isAtLimit = exceeded || (thrown instanceof ScriptError && thrown.code === "limit_exceeded");
    if (isAtLimit) return { ...last, logs: (own[0] as Firing).answer.logs };
  }
  [held, own] = [[...own, ...leftovers].reverse(), []];
  const latest = held[0] as Firing;
  latest.answer = { ...last, logs: [...latest.answer.logs, ...last.logs] };
  return release(now);
}

function fireNext(firings: Firing[]): boolean {
  const dueAt = calls.areOpen() ? undefined : engine.nextTimerAt();
  if (dueAt === undefined) return false;
  if (firings.length >= MOST_TIMERS) {
    const message = `The script fired too many timers in a row with no call: over the limit of ${MOST_TIMERS} timers.`;
    throw new ScriptError("limit_exceeded", message, fired.line);
  }
  const at = advanceTo(dueAt);
  try {
    engine.fireNextTimer();
    runMicrotasks();
  } finally {
    firings.push({ at, timer: fired, answer: { logs: takeLogs() } });
  }
  return true;
}
