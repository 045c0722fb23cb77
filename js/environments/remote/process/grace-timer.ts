/**
 * Calls `giveUp` after `ms`, and returns a function that cancels that. An app that was busy runs its timers before it
 * reads its pipes, so `giveUp` waits one more tick of the event loop, in case the child has already answered.
 */
export function startGraceTimer(ms: number, giveUp: () => void): () => void {
  let lastCheck: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => {
    lastCheck = setImmediate(giveUp);
  }, ms).unref();
  return () => {
    clearTimeout(timer);
    clearImmediate(lastCheck);
  };
}
