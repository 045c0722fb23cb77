// Writes a value in one of OpenAPI's parameter styles.

import { isObject } from "../define/fields.js";
import type { Json } from "../schemas/extensions.js";

export interface Style {
  readonly style: string;
  readonly explode: boolean;
}

type Pair = [name: string, text: string];
type Encode = (text: string) => string;

const DELIMITERS = new Map([
  ["spaceDelimited", "%20"],
  ["pipeDelimited", "%7C"],
]);

export function styleOf({ style, explode }: Json, place: string): Style {
  const name = typeof style === "string" ? style : place === "path" || place === "header" ? "simple" : "form";
  return { style: name, explode: typeof explode === "boolean" ? explode : name === "form" };
}

/** No style but `deepObject` has a form for what is nested, so that is written as JSON. */
export function textOf(value: unknown): string {
  return typeof value === "string" ? value : value === null ? "" : JSON.stringify(value);
}

function itemsOf(value: unknown, explode: boolean, encode: Encode): string[] {
  if (!isObject(value)) return (Array.isArray(value) ? value : [value]).map((item) => encode(textOf(item)));
  const pairs = Object.entries(value).map(([key, field]) => [encode(key), encode(textOf(field))]);
  return explode ? pairs.map((pair) => pair.join("=")) : pairs.flat();
}

/** For a path, a header or a cookie. */
export function toText(name: string, value: unknown, { style, explode }: Style, encode: Encode): string {
  const items = itemsOf(value, explode, encode);
  if (style === "label") return `.${items.join(explode ? "." : ",")}`;
  if (style !== "matrix") return items.join(",");
  const start = explode && isObject(value) ? ";" : `;${encode(name)}=`;
  return start + items.join(explode ? start : ",");
}

/** For a query or a form. Each text is percent-encoded, and each name is not. */
export function toPairs(name: string, value: unknown, { style, explode }: Style): Pair[] {
  if (style === "deepObject") return deepPairs(name, value);
  const pair = (key: string, item: unknown): Pair => [key, encodeURIComponent(textOf(item))];
  if (explode) {
    const fields = isObject(value) ? Object.entries(value) : [[name, value] as const];
    return fields.flatMap(([key, field]) => (Array.isArray(field) ? field : [field]).map((item) => pair(key, item)));
  }
  return [[name, itemsOf(value, false, encodeURIComponent).join(DELIMITERS.get(style) ?? ",")]];
}

function deepPairs(name: string, value: unknown): Pair[] {
  if (typeof value !== "object" || value === null) return [[name, encodeURIComponent(textOf(value))]];
  return Object.entries(value).flatMap(([key, inner]) => deepPairs(`${name}[${key}]`, inner));
}

export function joinPairs(pairs: readonly Pair[]): string {
  return pairs.map(([name, text]) => `${encodeURIComponent(name)}=${text}`).join("&");
}
