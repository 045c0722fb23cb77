// A list's rows, which keep their places while someone is pointing at them.

import { useRef } from "preact/hooks";
import type { Call } from "../data/calls.js";
import type { Row } from "./rows.js";

interface Options {
  /** Rows start afresh when this changes. */
  readonly key: string;
  readonly isOldestFirst: boolean;
  /** While this holds, no row goes, and new ones only come at the end. */
  readonly isHeld: boolean;
  /** Calls whose rows stay after they have left the list. */
  readonly inUse: readonly (string | undefined)[];
}

export function useRows(calls: readonly Call[], { key, isOldestFirst, isHeld, inUse }: Options): readonly Row[] {
  const last = useRef({ key, rows: [] as readonly Row[] });
  const before = last.current.key === key ? last.current.rows : [];
  const [listed, known] = [new Map(calls.map((call) => [call.id, call])), new Set(before.map(({ call }) => call.id))];
  const kept = before
    .map(({ call }) => ({ call: listed.get(call.id) ?? call, isGone: !listed.has(call.id) }))
    .filter(({ call, isGone }) => !isGone || isHeld || inUse.includes(call.id));
  const lastKnown = isHeld && !isOldestFirst ? calls.findLastIndex(({ id }) => known.has(id)) : -1;
  const added = calls.filter(({ id }, place) => !known.has(id) && place > lastKnown);
  const rows = [...kept, ...added.map((call) => ({ call, isGone: false }))];
  if (!isHeld) {
    const places = new Map(calls.map(({ id }, place) => [id, place]));
    const byTime = (a: Call, b: Call): number => (a.createdAt - b.createdAt) * (isOldestFirst ? 1 : -1);
    rows.sort(({ call: a }, { call: b }) => byTime(a, b) || (places.get(a.id) ?? -1) - (places.get(b.id) ?? -1));
  }
  last.current = { key, rows };
  return rows;
}
