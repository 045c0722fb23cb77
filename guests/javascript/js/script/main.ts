// Runs a model's script, one step at a time. It never waits, and its own code never calls the host: see `protocol.ts`.

import { advanceTo } from "./clock.js";
import { engine, register } from "./engine.js";
import { ScriptError, TOO_DEEP } from "./errors.js";
import { ending, failure, newCalls, returnedJson, runMicrotasks, source, start } from "./execution.js";
import { isHolding, logsSoFar, lookAhead, release } from "./look-ahead.js";
import { type Answer, type Step, write } from "./protocol.js";
import { busyLine, compile } from "./source/compile.js";
import { lineIn } from "./stack.js";
import { calls } from "./tools.js";

const { parse } = JSON;

function fireTimersDueBy(time: number): void {
  while ((engine.nextTimerAt() ?? Number.POSITIVE_INFINITY) <= time) {
    engine.fireNextTimer();
    runMicrotasks();
  }
}

function take(step: Step): Answer {
  if (isHolding()) return release(step.now);
  const time = advanceTo(step.now);
  if ("call" in step) calls.settle(step);
  else if ("code" in step) start(step);
  else fireTimersDueBy(time);
  runMicrotasks();
  if (calls.areOpen()) return newCalls();
  return engine.nextTimerAt() === undefined ? ending(returnedJson()) : lookAhead(step.now);
}

function answerTo(step: Step, deadlineAtMs: number): Answer {
  let answer: Answer | undefined;
  const interruption = engine.interruptibly(() => {
    try {
      answer = take(step);
    } catch (thrown) {
      answer = failure(thrown);
    }
  }, deadlineAtMs);
  if (!interruption) return answer as Answer;
  const [stack, logs] = [String(interruption.thrown?.stack), logsSoFar()];
  if (interruption.reason === "deadline")
    return { logs, isOutOfTime: true, line: lineIn(stack) && busyLine(source, stack) };
  return { ...failure(new ScriptError("limit_exceeded", TOO_DEEP, lineIn(stack))), logs };
}

register({
  describe: () => "null",
  warmUp: () => compile("```ts\nexport default async function main(a?: number) { return /a/.test(`a`); }\n```"),
  run: (stepJson, _configuration, deadlineAtMs) => write(answerTo(parse(stepJson), deadlineAtMs)),
});
