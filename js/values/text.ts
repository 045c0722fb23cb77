import { serialize } from "./serialize.js";

/** What the model would get of a value by itself. */
export function textOf(value: unknown): string {
  const { json = "" } = serialize(value);
  return json.startsWith('"') ? JSON.parse(json) : json;
}
