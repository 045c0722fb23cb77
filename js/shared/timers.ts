import { setTimeout } from "node:timers/promises";
import type { Report } from "./errors.js";

export const DAY_MS = 24 * 60 * 60 * 1000;
/** Node fires a timer that is set for longer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, or as soon as the signal fires. It never rejects. */
export function sleep(ms: number, signal?: AbortSignal, ref = true): Promise<void> {
  return setTimeout(Math.min(ms, MAX_TIMER_MS), undefined, signal ? { signal, ref } : { ref }).catch(() => {});
}

/**
 * Does `work` now and then every `ms` until the signal fires, without keeping Node alive. Slow work is done less often,
 * so that it takes a fifth of the time at most, but with no pause longer than `mostMs`. Of failures in a row, the first is reported.
 */
export async function repeat(
  ms: number,
  signal: AbortSignal,
  report: Report,
  work: () => Promise<unknown>,
  mostMs = 10 * ms,
) {
  for (let isFailing = false; !signal.aborted; ) {
    const began = performance.now();
    try {
      await work();
      isFailing = false;
    } catch (error) {
      if (!isFailing && !signal.aborted) report(error);
      isFailing = true;
    }
    const rest = isFailing ? 0 : Math.min(4 * (performance.now() - began), mostMs);
    await sleep(Math.max(ms, rest), signal, false);
  }
}

export async function waitAtMost(ms: number, work: Promise<unknown>): Promise<void> {
  const timer = new AbortController();
  await Promise.race([work, sleep(ms, timer.signal)]).finally(() => timer.abort());
}
