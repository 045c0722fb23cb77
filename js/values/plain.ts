/** Deep enough for real data. A cycle reaches it quickly. */
const MAX_DEPTH = 200;
/** Shared references can make a small value unfold without end. */
const MAX_STEPS = 2 ** 25;

let steps = 0;

/** Whether `JSON.stringify` would keep all of a value. It reads getters, so it may throw. */
export function isPlain(value: unknown): boolean {
  steps = 0;
  return walk(value, 0);
}

/** The JSON of a value, if that keeps all of it and Rust can read it. It reads getters, so it may throw. */
export function plainJson(value: unknown): string | undefined {
  if (!isPlain(value)) return undefined;
  const json = JSON.stringify(value);
  // Only half of a surrogate pair is written this way.
  return json.includes("\\ud") ? undefined : json;
}

function walk(value: unknown, depth: number): boolean {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return true;
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object" || depth > MAX_DEPTH) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Array.prototype) {
    const items = value as unknown[];
    steps += items.length + 1;
    if (steps > MAX_STEPS) return false;
    for (let index = 0; index < items.length; index++) if (!walk(items[index], depth + 1)) return false;
    return true;
  }
  if (prototype !== Object.prototype && prototype !== null) return false;
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    if (++steps > MAX_STEPS || (field !== undefined && !walk(field, depth + 1))) return false;
  }
  return true;
}
