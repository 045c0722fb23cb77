// JSON values: as a table with a row for each leaf, as what an edit changed, as one line, and as text to edit.

import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { changesOf, isBranch, leavesOf, roundedOf } from "../data/json.js";
import { useKeptFocus } from "./focus.js";
import { escapeUnseen, Fold, Line, Passage } from "./text.js";

const PAGE_ROWS = 60;
const PREVIEW_CHARS = 120;
/** Deep indentation can multiply a text's size, so one over this gets none. */
const INDENTED_CHARS = 50_000;

function Value({ value }: { value: unknown }) {
  if (typeof value === "string") {
    return (
      <span class="string">
        <Passage text={value} />
      </span>
    );
  }
  const rounded = roundedOf(value);
  return (
    <span class="literal">
      {JSON.stringify(value)}
      {rounded && <span class="quiet"> (a JavaScript tool reads {rounded})</span>}
    </span>
  );
}

function Table<Row>(props: { rows: readonly Row[]; draw(row: Row): [path: string, cell: ComponentChildren] }) {
  const { rows, draw } = props;
  const [shown, setShown] = useState(PAGE_ROWS);
  const ref = useKeptFocus();
  if (rows.length === 0) return <p class="quiet">None</p>;
  return (
    <div class="values" ref={ref}>
      <dl>
        {rows
          .slice(0, shown)
          .map(draw)
          .map(([path, cell]) => (
            <div key={path}>
              <dt>
                <Passage text={path || "value"} />
              </dt>
              <dd>{cell}</dd>
            </div>
          ))}
      </dl>
      <Fold left={rows.length - shown} noun="value" onClick={() => setShown(shown + PAGE_ROWS)} />
    </div>
  );
}

export function Values({ value }: { value: unknown }) {
  const leaves = useMemo(() => [...leavesOf(value)], [value]);
  return <Table rows={leaves} draw={([path, leaf]) => [path, <Value value={leaf} />]} />;
}

/** With `typed`, a value that isn't in it is marked as a default. */
export function Changes({ before, after, typed }: { before: unknown; after: unknown; typed?: unknown }) {
  const changes = useMemo(() => changesOf(before, after), [before, after]);
  const own = useMemo(() => new Map(leavesOf(typed ?? after)), [typed, after]);
  return (
    <Table
      rows={changes}
      draw={({ path, before, after }) => [
        path,
        <span class="change">
          {before !== undefined && (
            <del>
              <span class="spoken">from </span>
              <Value value={before} />
            </del>
          )}
          {after !== undefined && (
            <ins>
              <span class="spoken"> to </span>
              <Value value={after} />
            </ins>
          )}
          {after === undefined && <span class="label plain">Removed</span>}
          {after !== undefined && !own.has(path) && <span class="label warn">Default</span>}
        </span>,
      ]}
    />
  );
}

export function Preview({ value }: { value: unknown }) {
  let text = "";
  for (const [path, leaf] of isBranch(value) ? leavesOf(value) : []) {
    if (text.length > PREVIEW_CHARS || !path) break;
    const short = typeof leaf === "string" ? leaf.slice(0, PREVIEW_CHARS) : leaf;
    text += `${text && ", "}${path}: ${JSON.stringify(short)}`;
  }
  return (
    <span class="preview">
      <Line text={text} chars={PREVIEW_CHARS} />
    </span>
  );
}

export function editable(value: unknown): string {
  const compact = JSON.stringify(value);
  return escapeUnseen(compact.length > INDENTED_CHARS ? compact : JSON.stringify(value, null, 2));
}
