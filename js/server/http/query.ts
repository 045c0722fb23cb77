// Reads a request's query. A parameter that would be ignored is refused, as it may have been meant to narrow a list.

import type { ApiKey } from "../auth/keys.js";
import { CALL_FILTERS, type CallFilters, OWNER_FILTERS, readFilters } from "../calls/filters.js";
import { unknownName } from "./body.js";
import { Refusal } from "./errors.js";
import type { Route } from "./routes/route.js";

/** The parameters that narrow a route's answer. */
export function filtersOf(route: Route): Partial<typeof CALL_FILTERS> {
  const filtered = route.method === "GET" && route.filtered;
  return filtered === "calls" ? CALL_FILTERS : filtered ? OWNER_FILTERS : {};
}

/** The calls that a list or a stream is to hold: those that its key reaches, and that its query asks for. */
export interface Filter {
  readonly tenantId: string;
  readonly userId?: string;
  readonly sessionId?: string;
}

export function matches({ userId, sessionId }: Filter, call: Pick<CallFilters, "userId" | "sessionId">): boolean {
  return (userId ?? call.userId) === call.userId && (sessionId ?? call.sessionId) === call.sessionId;
}

export interface Query {
  readonly limit: number;
  readonly filter: Filter & CallFilters;
}

export function readQuery(route: Route, { url }: Request, { tenantId, userId }: ApiKey): Query {
  const given = url.includes("?") ? parametersOf(route, new URL(url).searchParams) : undefined;
  const asked =
    given &&
    readFilters(
      (name) => given[name],
      (name, rule) => refuse(`${name} must be ${rule}.`),
    );
  if (userId !== undefined && userId !== (asked?.userId ?? userId)) {
    throw new Refusal("forbidden", "This key reaches only its own user's calls. Leave userId out.");
  }
  const filter = { ...asked, tenantId, ...(userId && { userId }) } as Query["filter"];
  return { limit: limitOf(route, given?.limit), filter };
}

function refuse(problem: string): Refusal {
  return new Refusal("invalid_argument", problem);
}

function parametersOf(route: Route, query: URLSearchParams): Partial<Record<string, string>> {
  const known = [...(route.method === "GET" && route.limit ? ["limit"] : []), ...Object.keys(filtersOf(route))];
  const given: Record<string, string> = {};
  for (const [name, value] of query) {
    if (name === "tenantId") throw refuse("tenantId comes from the API key. Leave it out of the query.");
    if (!known.includes(name)) throw unknownName("parameter", name, known);
    if (name in given) throw refuse(`${name} is given twice.`);
    given[name] = value;
  }
  return given;
}

function limitOf(route: Route, given: string | undefined): number {
  const [usual = 0, most = 0] = (route.method === "GET" && route.limit) || [];
  if (given === undefined) return usual;
  if (/^[1-9]\d*$/.test(given) && Number(given) <= most) return Number(given);
  throw new Refusal("invalid_argument", `limit must be a whole number from 1 to ${most}.`);
}
