// Describes whatever was thrown, for the core's hints. It never throws.

import { held, TOOL_ERROR } from "../define/brand.js";
import { ALWAYS_WRITTEN_BYTES } from "./budget.js";
import { serialize } from "./serialize.js";

export interface Thrown {
  name?: string;
  message: string;
  properties?: Record<string, unknown>;
  cause?: Thrown;
}

const MAX_CAUSES = 8;
const MAX_PROPERTIES = 40;
/** Libraries often put these on a prototype, or make them getters. */
const KNOWN_PROPERTIES = ["code", "errno", "status", "statusCode", "detail", "retryable"];
/** Where HTTP clients keep the status. */
const HOLDERS = ["response", "$metadata"];
/** Where errors keep what may be large. */
const PAYLOADS = ["cause", "response", "data", "body", "stdout", "stderr"];
/** Keeps `details` within what the core reads, which is also less than would overflow its stack. */
const MAX_DETAILS_DEPTH = 100;

export function isInternal(thrown: unknown): boolean {
  return read(thrown, TOOL_ERROR) === "internal";
}

export function describeThrown(thrown: unknown, causes = 0): Thrown {
  if (typeof thrown !== "object" || thrown === null)
    return { message: typeof thrown === "function" ? "A function was thrown." : String(thrown) };
  const [name, message] = [read(thrown, "name"), read(thrown, "message")];
  const properties = scalars(thrown);
  const described: Thrown = {
    message: typeof message === "string" ? message : (jsonOfPart(thrown) ?? ""),
    properties,
  };
  if (typeof name === "string") described.name = name;
  for (const holder of HOLDERS) {
    const nested = read(thrown, holder);
    if (typeof nested === "object" && nested !== null) properties[holder] = scalars(nested);
  }
  const details = jsonOfPart(read(thrown, "details"));
  if (details !== undefined) properties.details = cut(JSON.parse(details), 0);

  const cause = read(thrown, "cause") ?? read(read(thrown, "errors"), "0");
  if (cause !== undefined && cause !== null && cause !== thrown && causes < MAX_CAUSES)
    described.cause = describeThrown(cause, causes + 1);
  return described;
}

function jsonOfPart(part: unknown): string | undefined {
  const { json, oversized } = serialize(part, ALWAYS_WRITTEN_BYTES);
  return oversized ? `"[Too large: over the limit of ${ALWAYS_WRITTEN_BYTES} bytes]"` : json;
}

/** About how much memory a thrown value holds in buffers and text, such as the body of a response. */
export function weighThrown(thrown: unknown, depth = 0): number {
  if (typeof thrown === "string") return thrown.length;
  if (ArrayBuffer.isView(thrown)) return thrown.byteLength;
  if (typeof thrown !== "object" || thrown === null || depth > 3) return 0;
  return PAYLOADS.reduce((sum, key) => sum + weighThrown(read(thrown, key), depth + 1), 0);
}

function read(from: unknown, key: string | symbol): unknown {
  try {
    return held(from, key as symbol);
  } catch {
    return undefined;
  }
}

function scalars(from: object): Record<string, unknown> {
  let own: string[] = [];
  try {
    // Listing a buffer's keys would make a string for each of its bytes.
    const isIndexed = Array.isArray(from) || ArrayBuffer.isView(from) || from instanceof String;
    if (!isIndexed) own = Object.keys(from).slice(0, MAX_PROPERTIES);
  } catch {
    // A proxy that won't list its keys has only the known ones.
  }
  const found: Record<string, unknown> = Object.create(null);
  for (const key of [...KNOWN_PROPERTIES, ...own]) {
    const value = key === "message" || key === "stack" ? undefined : read(from, key);
    if (typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
      found[key.toWellFormed()] = value;
  }
  return found;
}

function cut(json: unknown, depth: number): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (depth > MAX_DETAILS_DEPTH) return "[Too deep]";
  if (Array.isArray(json)) return json.map((item) => cut(item, depth + 1));
  return Object.fromEntries(Object.entries(json).map(([key, field]) => [key, cut(field, depth + 1)]));
}
