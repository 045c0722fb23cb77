// Checks that a snippet gives the value that its comment states.

import assert from "node:assert/strict";

/** The lines whose value has been checked. */
export const checked = new Set<number>();

/** A stated string may end in `…`, and an object whose last field is `…` may have others. */
function fits(actual: unknown, stated: unknown): boolean {
  if (typeof stated === "string" && stated.endsWith("…"))
    return typeof actual === "string" && actual.startsWith(stated.slice(0, -1));
  if (typeof stated !== "object" || stated === null) return actual === stated;
  if (typeof actual !== "object" || actual === null) return false;
  if (Array.isArray(stated) !== Array.isArray(actual)) return false;
  const keys = Object.keys("…" in stated ? stated : { ...actual, ...stated }).filter((key) => key !== "…");
  return keys.every((key) => fits(Reflect.get(actual, key), Reflect.get(stated, key)));
}

export function $stated(line: number, actual: unknown, stated: unknown): void {
  assert(fits(actual, stated), `Line ${line} states ${JSON.stringify(stated)}, but it is ${JSON.stringify(actual)}.`);
  checked.add(line);
}
