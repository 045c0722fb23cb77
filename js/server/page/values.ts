// JSON values: as a table with a row for each leaf, as one line, and as text to edit.

import { button, type Child, element } from "./dom.js";
import { count, escapeUnseen, line, passage, removeFold } from "./text.js";

/** A page of rows ends at whichever of these comes first. */
const PAGE_ROWS = 60;
const PAGE_CHARS = 10_000;
const PREVIEW_CHARS = 120;
/** Deep indentation can multiply a text's size, so one over this gets none. */
const INDENTED_CHARS = 50_000;

type Leaf = readonly [path: string, value: unknown];

const isBranch = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** A key that could pass for a path is quoted. */
function pathTo(parent: string, key: string): string {
  if (!/^[\p{L}_$][\p{L}\p{N}_$-]*$/u.test(key)) return `${parent}[${JSON.stringify(key)}]`;
  return parent ? `${parent}.${key}` : key;
}

function* childrenOf([path, value]: Leaf): Generator<Leaf> {
  if (Array.isArray(value)) for (const [index, item] of value.entries()) yield [`${path}[${index}]`, item];
  else if (isBranch(value)) for (const key of Object.keys(value)) yield [pathTo(path, key), value[key]];
}

/** An empty array or object is a leaf too. */
function* leavesOf(value: unknown): Generator<Leaf> {
  const open: Iterator<Leaf>[] = [[["", value] as const].values()];
  while (open.length > 0) {
    let next = open.at(-1)?.next();
    if (!next || next.done) open.pop();
    while (next && !next.done) {
      const children = childrenOf(next.value);
      const first = children.next();
      if (first.done) yield next.value;
      else open.push(children);
      next = first;
    }
  }
}

function countLeaves(value: unknown): number {
  let leaves = 0;
  for (const rest = [value]; rest.length > 0; ) {
    const next = rest.pop();
    const children = isBranch(next) ? Object.values(next) : [];
    if (children.length === 0) leaves++;
    for (const child of children) rest.push(child);
  }
  return leaves;
}

/** JSON's shortest spelling of an integer past 2^53 may end in zeros where the number itself doesn't. */
function exactOf(value: unknown): Child {
  if (typeof value !== "number" || !Number.isInteger(value) || Number.isSafeInteger(value)) return undefined;
  const digits = BigInt(value).toString();
  return digits !== String(value) && element("span", { class: "quiet" }, ` (exactly ${digits})`);
}

function cellOf(value: unknown): HTMLElement {
  if (typeof value === "string") return element("dd", { class: "string" }, passage(value));
  return element("dd", { class: "literal" }, JSON.stringify(value), exactOf(value));
}

export function table(value: unknown): HTMLElement {
  if (isBranch(value) && !Array.isArray(value) && Object.keys(value).length === 0) {
    return element("p", { class: "quiet" }, "None");
  }
  const [leaves, rows] = [leavesOf(value), element("dl")];
  const more = button("", unfold, "fold");
  const whole = element("div", { class: "values" }, rows, more);
  let left = countLeaves(value);
  function unfold(): void {
    for (let [shown, chars] = [0, 0]; left > 0 && shown < PAGE_ROWS && chars < PAGE_CHARS; shown++, left--) {
      const [path, leaf] = leaves.next().value as Leaf;
      const row = element("div", {}, element("dt", {}, passage(path || "value")), cellOf(leaf));
      chars += row.textContent?.length ?? 0;
      rows.append(row);
    }
    more.textContent = `Show more (${count(left, "value")} folded)`;
    if (left === 0) removeFold(more, whole);
  }
  unfold();
  return whole;
}

export function preview(value: unknown): HTMLElement {
  let text = "";
  for (const [path, leaf] of isBranch(value) ? leavesOf(value) : []) {
    if (text.length > PREVIEW_CHARS || !path) break;
    const short = typeof leaf === "string" ? leaf.slice(0, PREVIEW_CHARS) : leaf;
    text += `${text && ", "}${path}: ${JSON.stringify(short)}`;
  }
  return line(text, PREVIEW_CHARS);
}

export function editable(value: unknown): string {
  const compact = JSON.stringify(value);
  return escapeUnseen(compact.length > INDENTED_CHARS ? compact : JSON.stringify(value, null, 2));
}
