/**
 * Gives a child some time, and returns a way to call the wait off. An app that was busy meanwhile runs its timers before
 * it reads its pipes, so `giveUp` waits for one more turn, in which the child's answer may turn out to have come.
 */
export function allow(ms: number, giveUp: () => void): () => void {
  let lastLook: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => {
    lastLook = setImmediate(giveUp);
  }, ms).unref();
  return () => {
    clearTimeout(timer);
    clearImmediate(lastLook);
  };
}
