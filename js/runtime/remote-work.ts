// A handler that hands its work to another process may return while that work goes on. This says when the work ends.
// A call is known by its signal, which is the same in every context that wraps the call's own.

const ends = new WeakMap<AbortSignal, Promise<void>>();

/** Says that the call's work has stopped only once `stopped` resolves, which may be never. */
export function workEndsWith(signal: AbortSignal, stopped: Promise<void>): void {
  ends.set(signal, stopped);
}

/** Says that nothing will tell when the call's work stops, unless `workEndsWith` has said what will. */
export function workMayGoOn(signal: AbortSignal): void {
  if (!ends.has(signal)) ends.set(signal, new Promise(() => {}));
}

/** `undefined` if the work ends with the handler. */
export function endOfWork(signal: AbortSignal): Promise<void> | undefined {
  return ends.get(signal);
}
