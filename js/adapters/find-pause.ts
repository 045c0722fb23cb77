// Picks the pause that a resumed call belongs to, by whatever its framework has kept.

import { awaitsDecision } from "../runtime/status.js";
import type { CallResult } from "../runtime/types.js";
import type { Candidate, Pause, Pauses } from "./pauses.js";

export interface PauseQuery {
  /** The token that the pause was bound to from the start, if the conversation still has it. */
  readonly token?: string | undefined;
  /** A token that the framework made afterwards. Without one, the position is used. */
  readonly laterToken?: string | undefined;
  readonly position?: string | undefined;
  /** Toolbay's id, if this process remembers it. */
  readonly id?: string | undefined;
  /** Whether the call is being answered or run, which binds its pause. */
  readonly binds?: boolean;
  /** Whether the answer counts as a decision. Any undecided one of several equal calls will then do. */
  readonly decides?: boolean;
  /** Whether only this position will do. */
  readonly isExact?: boolean;
}

interface CallLookup {
  readonly hasSession: boolean;
  get(id: string): Promise<CallResult | undefined>;
}

/** Gives `undefined` if the match is ambiguous, so that no conversation gets the approval of another that is alike. */
export async function findPause(pauses: Pauses, query: PauseQuery, lookup: CallLookup): Promise<Pause | undefined> {
  const { token, laterToken, position, id, binds } = query;
  const own = token === undefined ? undefined : await pauses.bound(token);
  if (own) {
    if (binds) await pauses.close(own);
    return own;
  }
  for (;;) {
    // Open pauses are read first, so that one which another worker is binding shows in one read or the other.
    const open = (await pauses.open()).filter((pause) => (id ?? pause.id) === pause.id);
    const legacy = (token ?? id) === undefined ? await pauses.legacy() : [];
    let candidates = open.filter((pause) => (position ?? pause.position) === pause.position);
    const binding = laterToken ?? position;
    const bound = binding === undefined ? undefined : await pauses.bound(binding);
    if (bound && (laterToken !== undefined || candidates.length === 0)) {
      return (id ?? bound.id) === bound.id ? bound : undefined;
    }
    if (candidates.length === 0) candidates = legacy;
    // The app may have changed the conversation since.
    if (candidates.length === 0 && !query.isExact && open.length === 1) candidates = open;
    if (candidates.length === 0) return laterToken === undefined && !query.isExact ? pauses.onlyBound() : undefined;
    const chosen = await choose(candidates, query, lookup);
    if (!chosen || !binds || binding === undefined || (await pauses.bind(chosen, binding))) return chosen;
  }
}

async function choose(candidates: Candidate[], query: PauseQuery, lookup: CallLookup): Promise<Candidate | undefined> {
  if (candidates.length === 1) return candidates[0];
  if (lookup.hasSession) return candidates.reduce((a, b) => (Number(b.at) > Number(a.at) ? b : a));
  const calls = await Promise.all(candidates.map(({ id }) => lookup.get(id)));
  const undecided = candidates.filter((_, at) => calls[at] && awaitsDecision(calls[at]));
  if (undecided.length === 0) return calls.every((call) => call?.status === "pending") ? candidates[0] : undefined;
  return query.decides || (query.position === undefined && undecided.length === 1) ? undecided[0] : undefined;
}
