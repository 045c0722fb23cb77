// Background work that goes on through failures, until it is told to stop.

import { setTimeout } from "node:timers/promises";
import { messageOf } from "../define/errors.js";
import { warn } from "./warn.js";

/** Node fires a timer that is set for longer at once. */
const LONGEST_MS = 2 ** 31 - 1;

/** Hears of a failure that no client is told of in full. */
export type Report = (error: unknown) => void;

/** An app's `onError`, made safe to call where nothing would catch its throw or its rejection. */
export function guarded<Failure>(onError: ((error: Failure) => unknown) | undefined): (error: Failure) => void {
  const tell = async (error: Failure): Promise<unknown> => onError?.(error);
  return (error) => void tell(error).catch((thrown) => warn("TOOLBAY_LISTENER", `onError threw: ${messageOf(thrown)}`));
}

/** Ends early, and quietly, on the signal. */
export function pause(ms: number, signal?: AbortSignal, ref = true): Promise<void> {
  return setTimeout(Math.min(ms, LONGEST_MS), undefined, signal ? { signal, ref } : { ref }).catch(() => {});
}

/**
 * Does `work` now and then every `ms`, without keeping Node alive. Slow work is done less often, so that it takes a
 * fifth of the time at most. Of failures in a row, the first is reported.
 */
export async function repeat(ms: number, signal: AbortSignal, report: Report, work: () => Promise<unknown>) {
  for (let isFailing = false; !signal.aborted; ) {
    const began = performance.now();
    try {
      await work();
      isFailing = false;
    } catch (error) {
      if (!isFailing && !signal.aborted) report(error);
      isFailing = true;
    }
    const rest = isFailing ? 0 : Math.min(4 * (performance.now() - began), 10 * ms);
    await pause(Math.max(ms, rest), signal, false);
  }
}

/** Waits for `work`, but no longer than `ms`. */
export async function within(ms: number, work: Promise<unknown>): Promise<void> {
  const over = new AbortController();
  await Promise.race([work, pause(ms, over.signal)]).finally(() => over.abort());
}

/** Runs its tasks one after another, whether or not they fail. */
export function inTurn(): <T>(task: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (task) => {
    const done = last.then(task);
    last = done.catch(() => {});
    return done;
  };
}

export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | null | undefined)?.code;
}

/** For `catch`, where absence is an answer. */
export function ifNotFound(error: unknown): undefined {
  if (codeOf(error) !== "not_found") throw error;
  return undefined;
}

/** For `catch`, where a damaged row, or a store that is away for now, must not stop the rest. */
export function ifUnavailable(error: unknown): undefined {
  if (codeOf(error) !== "store_unavailable") throw error;
  return undefined;
}
