// What the page shows is all in its URL's fragment, which survives signing in and never reaches a server's log.

import { useEffect, useState } from "preact/hooks";

const VIEWS = ["waiting", "history", "allowed"] as const;
const FILTERS = [
  "text",
  "name",
  "userId",
  "sessionId",
  "runId",
  "status",
  "decided",
  "decidedBy",
  "from",
  "to",
] as const;
/** The most calls that are decided together. */
export const MOST_TOGETHER = 50;

export type View = (typeof VIEWS)[number];
export type Filter = (typeof FILTERS)[number];
export type Filters = Readonly<Partial<Record<Filter, string>>>;

export interface Address {
  readonly view: View;
  readonly filters: Filters;
  /** The calls that are open: one, or several to decide together. */
  readonly calls: readonly string[];
}

export function currentAddress(): Address {
  const [, name, query] = /^#\/(\w+)\??(.*)/.exec(location.hash) ?? [];
  const parameters = new URLSearchParams(query);
  const filters = FILTERS.map((filter) => [filter, parameters.get(filter)]).filter(([, value]) => value);
  // An id becomes part of a request's path.
  const calls = new Set(parameters.getAll("call").filter((id) => /^[\w-]+$/.test(id)));
  return {
    view: VIEWS.find((view) => view === name) ?? "waiting",
    filters: Object.fromEntries(filters),
    calls: [...calls].slice(0, MOST_TOGETHER),
  };
}

/** The link to where the page is, with these changes. */
export function linkTo(changes: Partial<Address>): string {
  const { view, filters, calls } = { ...currentAddress(), ...changes };
  const given = Object.entries(filters).filter(([, value]) => value);
  const query = String(new URLSearchParams([...given, ...calls.map((id) => ["call", id])]));
  return `#/${view}${query && `?${query}`}`;
}

/** Goes there without a new entry in the browser's history. */
export function replaceAddress(changes: Partial<Address>): void {
  history.replaceState(null, "", linkTo(changes));
  dispatchEvent(new Event("hashchange"));
}

export function useAddress(): Address {
  const [address, setAddress] = useState(currentAddress);
  useEffect(() => {
    const follow = (): void => setAddress(currentAddress());
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}

/** Filters as the API takes them. `from` and `to` are whole days where the reader is. */
export function queryOf({ from, to, ...filters }: Filters): Record<string, string | number | undefined> {
  const until = new Date(`${to}T00:00`);
  return { ...filters, since: from && Date.parse(`${from}T00:00`), until: to && until.setDate(until.getDate() + 1) };
}
