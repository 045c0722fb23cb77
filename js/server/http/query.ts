// Reads a request's query. A parameter that would be ignored is refused, as it may have been meant to narrow a list.

import type { ApiKey } from "../auth/keys.js";
import type { Owner } from "../calls/key-calls.js";
import { isName, NAME_RULE, unknownName } from "./body.js";
import { Refusal } from "./errors.js";
import type { Route } from "./routes/route.js";

export const FILTERS = { userId: "Only this user's calls.", sessionId: "Only this session's calls." } as const;

/** The calls that a list or a stream is to hold: those that its key reaches, and that its query asks for. */
export interface Filter {
  readonly tenantId: string;
  readonly userId?: string;
  readonly sessionId?: string;
}

export function matches({ userId, sessionId }: Filter, call: Owner): boolean {
  return (userId ?? call.userId) === call.userId && (sessionId ?? call.sessionId) === call.sessionId;
}

export function readQuery(route: Route, { url }: Request, key: ApiKey): { limit: number; filter: Filter } {
  const given = url.includes("?") ? parametersOf(route, new URL(url).searchParams) : {};
  const { userId = key.userId, sessionId } = given;
  if (userId !== (key.userId ?? userId)) {
    throw new Refusal("forbidden", "This key reaches only its own user's calls. Leave userId out.");
  }
  const filter = { tenantId: key.tenantId, ...(userId && { userId }), ...(sessionId && { sessionId }) };
  return { limit: limitOf(route, given.limit), filter };
}

function parametersOf(route: Route, query: URLSearchParams): Partial<Record<string, string>> {
  const refuse = (problem: string): Refusal => new Refusal("invalid_argument", problem);
  const { limit, filtered } = route.method === "GET" ? route : { limit: undefined, filtered: false };
  const known = [...(limit ? ["limit"] : []), ...(filtered ? Object.keys(FILTERS) : [])];
  const given: Record<string, string> = {};
  for (const [name, value] of query) {
    if (name === "tenantId") throw refuse("tenantId comes from the API key. Leave it out of the query.");
    if (!known.includes(name)) throw unknownName("parameter", name, known);
    if (name in given) throw refuse(`${name} is given twice.`);
    if (name in FILTERS && !isName(value)) throw refuse(`${name} must be ${NAME_RULE}.`);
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
