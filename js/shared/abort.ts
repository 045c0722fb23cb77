import { watchSignal } from "../runtime/bridge/signals.js";

/** Settles on time even if the work ignores the signal. */
export function unlessAborted<T>(work: T | PromiseLike<T>, signal: AbortSignal | undefined): Promise<T> {
  let unwatch: (() => void) | undefined;
  return new Promise<T>((resolve, reject) => {
    if (signal?.aborted) reject(signal.reason);
    else if (signal) unwatch = watchSignal(signal, () => reject(signal.reason));
    Promise.resolve(work).then(resolve, reject);
  }).finally(() => unwatch?.());
}

export function eitherSignal(a: AbortSignal | undefined, b: AbortSignal | undefined): AbortSignal | undefined {
  return a && b && a !== b ? AbortSignal.any([a, b]) : (a ?? b);
}
