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
