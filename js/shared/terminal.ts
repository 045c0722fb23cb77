// Formats text for a terminal. What a model or a tool wrote is escaped, so that the terminal can't act on it.

import { stringifyExactly } from "./exact-json.js";
import { escaped } from "./text.js";

/** Control characters, and those that reorder or break lines. */
const UNSAFE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** Escapes all but newlines and tabs. The escapes are JSON's, so JSON stays the same JSON. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) =>
    character === "\n" || character === "\t" ? character : escaped(character),
  );
}

/** Escapes newlines too, for text that must not forge a line of its own. */
export function oneLine(text: string): string {
  return text.replace(UNSAFE, escaped);
}

/** Characters that a terminal acts on, or draws as nothing. A line break in JSON text is only ever layout. */
const UNSEEN = /(?!\n)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** JSON in which every character can be seen. */
export function visibleJson(value: unknown, indent?: number): string {
  return stringifyExactly(value, indent).replace(UNSEEN, escaped);
}

/** A name for a column: quoted unless it is plain, so that it can't pass for several cells, and cut if it is long. */
export function cell(text: string | undefined): string {
  if (text === undefined) return "-";
  return /^[\w.:@/+-]{1,128}$/.test(text) ? text : preview(text, 60);
}

/** JSON on one line, which says so if it had to be cut. */
export function preview(value: unknown, length = 120): string {
  const json = visibleJson(value);
  return json.length <= length ? json : `${json.slice(0, length).toWellFormed()}… (${json.length - length} more)`;
}

export function time(unixMs: number): string {
  const date = new Date(unixMs);
  return Number.isNaN(date.getTime()) ? "never" : date.toISOString().replace(/\.\d+/, "");
}

/** Writes one line to standard error, which is where all but a command's answer goes. */
export function log(line: string): void {
  process.stderr.write(`toolbay: ${oneLine(line)}\n`);
}

/** Lines up cells in columns. */
export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(oneLine));
  const widths: number[] = [];
  for (const row of cells)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}
