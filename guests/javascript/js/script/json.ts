// A script's values as JSON. What `JSON.stringify` would quietly empty is written out, or refused.

const { stringify } = JSON;

function plain(value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value !== "object" || value === null) return value;
  if (Object.getPrototypeOf(value) === Object.prototype || Array.isArray(value)) return value;
  if (Object.prototype.toString.call(value) === "[object AsyncGenerator]") {
    throw new TypeError("This is an async generator, not its values. Write `await Array.fromAsync(…)`.");
  }
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set || value instanceof Iterator) return [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  return value instanceof RegExp ? String(value) : value;
}

/** If the script has made no call, a function within its result is work that was never run. */
export function resultJson(result: unknown, hasMadeCalls: boolean): string | undefined {
  return stringify(result, (_key, value) => {
    if (typeof value === "function" && (value === result || !hasMadeCalls)) {
      throw new TypeError("The script returned a function. Call it, and return its value.");
    }
    return plain(value);
  });
}

/** A `NaN` or an invalid date would become `null`, which a tool may take for a value that was left out. */
export function inputJson(input: unknown): string {
  return stringify(input ?? {}, inputValue);
}

function inputValue(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const isBadDate = value === null && this[key] instanceof Date;
  const isLost = typeof value === "number" ? !Number.isFinite(value) : typeof value === "function";
  if (!isLost && !isBadDate && typeof value !== "symbol") return plain(value);
  const what = isBadDate ? "an invalid date" : typeof value === "number" ? value : `a ${typeof value}`;
  throw new TypeError(`${key === "" ? "The input" : `The input's "${key}"`} is ${what}, which JSON can't hold.`);
}
