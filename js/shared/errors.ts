// Reads what was thrown. `toolbay/define` imports this, so it must run in a browser.

/** Receives a failure that no client is told of in full. */
export type Report = (error: unknown) => void;

/** Anything can be thrown, even a value that throws when it is read. */
export function messageOf(thrown: unknown): string {
  try {
    const message: unknown = thrown instanceof Error ? thrown.message : thrown;
    if (!Array.isArray(message)) return String(message);
    // The text of a sparse array, or of nested ones, may have no end.
    return String(message.slice(0, 100).map((item) => (Array.isArray(item) ? "…" : item)));
  } catch {
    return "a value that can't be shown";
  }
}

export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | null | undefined)?.code;
}

/** For `catch`: turns `not_found` into `undefined`, and rethrows any other error. */
export function ifNotFound(error: unknown): undefined {
  if (codeOf(error) !== "not_found") throw error;
  return undefined;
}

/** For `catch`, where a damaged row or an outage of the store must not stop the rest. */
export function ifUnavailable(error: unknown): undefined {
  if (codeOf(error) !== "store_unavailable") throw error;
  return undefined;
}

/** What `work` gives, or `undefined` if it throws. */
export function unlessThrown<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
