const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Watches a signal through one shared listener: a turn of many calls would otherwise set off Node's leak warning. */
export function watchSignal(signal: AbortSignal, onAbort: () => void): () => void {
  let group = watchers.get(signal);
  if (!group) {
    group = new Set();
    watchers.set(signal, group);
    signal.addEventListener("abort", tellWatchers);
  }
  const joined = group.add(onAbort);
  return () => {
    if (!joined.delete(onAbort) || joined.size > 0) return;
    watchers.delete(signal);
    signal.removeEventListener("abort", tellWatchers);
  };
}

function tellWatchers(this: AbortSignal): void {
  for (const onAbort of [...(watchers.get(this) ?? [])]) onAbort();
}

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
