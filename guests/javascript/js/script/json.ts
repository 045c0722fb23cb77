// A script's values as JSON. What `JSON.stringify` would quietly empty is written out, or refused.

const { stringify } = JSON;

function plain(value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set || value instanceof Iterator) return [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  return value instanceof RegExp ? String(value) : value;
}

export function resultJson(result: unknown): string | undefined {
  if (typeof result === "function")
    throw new TypeError("The script returned a function. Call it, and return its value.");
  return stringify(result, (_key, value) => plain(value));
}

/** A `NaN` would become `null`, which a tool may take for a value that was left out. */
export function inputJson(input: unknown): string {
  return stringify(input ?? {}, (key, value) => {
    const isLost = typeof value === "number" ? !Number.isFinite(value) : typeof value === "function";
    if (!isLost && typeof value !== "symbol") return plain(value);
    const what = typeof value === "number" ? value : `a ${typeof value}`;
    throw new TypeError(`${key === "" ? "The input" : `The input's "${key}"`} is ${what}, which JSON can't hold.`);
  });
}
