// What a route is. The router, the OpenAPI document and the checks of keys and bodies all read the same list.

import type { AgentInternals } from "../../agent/internals.js";
import type { RuntimeInternals } from "../../internals.js";
import type { Report } from "../../runs/pace.js";
import type { Runs } from "../../runs/runs.js";
import type { Place } from "../../runs/stored.js";
import type { Runtime } from "../../runtime-types.js";
import type { Backlog } from "../backlog.js";
import type { Body, Fields } from "../body.js";
import { Refusal } from "../errors.js";
import type { Feed } from "../feed.js";
import type { Attempt, Reply } from "../idempotency.js";
import type { ApiKey, Scope } from "../keys.js";
import type { SchemaName } from "../schemas.js";
import type { Streams } from "../streams.js";
import type { Timeline } from "../timeline.js";

export interface Services {
  readonly runtime: Runtime;
  readonly inside: RuntimeInternals;
  readonly agent: AgentInternals | undefined;
  readonly runs: Runs;
  readonly backlog: Backlog;
  readonly timeline: Timeline;
  readonly feed: Feed;
  readonly streams: Streams;
  readonly report: Report;
  /** Sets going whatever waited for a call that has been decided or called off. */
  follow(call: Place): Promise<void>;
}

export interface Asked {
  readonly request: Request;
  readonly key: ApiKey;
  /** The id in the path, if it has one. */
  readonly id: string;
}

interface Described {
  readonly operationId: string;
  readonly path: string;
  readonly summary: string;
  /** The key needs one of these. Absent means any key. */
  readonly scopes?: readonly Scope[];
  readonly answer: SchemaName;
}

export interface GetRoute extends Described {
  readonly method: "GET";
  /** The default and the most of its `limit` parameter. */
  readonly limit?: readonly [usual: number, most: number];
  readonly stream?: "live" | "resumable";
  handle(asked: Asked & { readonly limit: number }, services: Services): Promise<Reply | Response>;
}

export interface PostRoute<Of extends Fields = Fields> extends Described {
  readonly method: "POST";
  readonly fields: Of;
  readonly status?: 202;
  /** `attempt` is there if the request has an `Idempotency-Key`. */
  handle(asked: Asked & { readonly body: Body<Of>; readonly attempt?: Attempt }, services: Services): Promise<Reply>;
}

export type Route = GetRoute | PostRoute;

export function get(route: Omit<GetRoute, "method">): Route {
  return { ...route, method: "GET" };
}

export function post<const Of extends Fields>(route: Omit<PostRoute<Of>, "method">): Route {
  return { ...route, method: "POST" } as Route;
}

export function limitOf({ limit }: GetRoute, given: string | undefined): number {
  const [usual = 0, most = 0] = limit ?? [];
  if (given === undefined || !limit) return usual;
  if (/^[1-9]\d*$/.test(given) && Number(given) <= most) return Number(given);
  throw new Refusal("invalid_argument", `limit must be a whole number from 1 to ${most}.`);
}

export const IDENTITY_FIELDS = {
  sessionId: { kind: "name", description: "The conversation, which carries trust and lets a repeat find its call." },
  userId: { kind: "name", description: "Whom it is for. The key needs the scope users." },
} as const;
