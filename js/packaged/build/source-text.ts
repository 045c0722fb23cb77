// Escapes a tool's text, so that it can't become code in a generated file.

import { escaped } from "../../shared/text.js";

/** What would break a line, reorder it, or end the script of a page that inlines the code. */
const UNSAFE = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]|<(?=[/!])/g;

/** JSON as a JavaScript expression. A BigInt is written as a string, as it is on the wire. */
export function literal(value: unknown, indent = 0): string {
  return JSON.stringify(value, (_key, field) => (typeof field === "bigint" ? String(field) : field), indent)
    .replace(UNSAFE, escaped)
    .replace(/^( *)"__proto__":/gm, '$1["__proto__"]:');
}

export function indented(text: string): string {
  return text.replace(/^(?=.)/gm, "  ");
}
