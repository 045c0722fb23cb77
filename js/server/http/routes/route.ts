// What a route is. The router, the OpenAPI document and the checks of keys and bodies all read the same list.

import type { AgentInternals } from "../../../agent/internals.js";
import type { RuntimeInternals } from "../../../runtime/internals.js";
import type { Runtime } from "../../../runtime/types.js";
import type { Report } from "../../../shared/errors.js";
import type { ApiKey, Scope } from "../../auth/keys.js";
import type { Backlog } from "../../calls/backlog.js";
import type { Timeline } from "../../calls/timeline.js";
import type { TenantKey } from "../../collection.js";
import type { Feed } from "../../events/feed.js";
import type { Runs } from "../../runs/runs.js";
import type { Body, Fields } from "../body.js";
import type { Attempt, Reply } from "../idempotency.js";
import type { SchemaName } from "../openapi-schemas.js";
import type { Query } from "../query.js";
import type { Streams } from "../streams.js";

export interface Services {
  readonly runtime: Runtime;
  readonly internals: RuntimeInternals;
  readonly agent: AgentInternals | undefined;
  readonly runs: Runs;
  readonly backlog: Backlog;
  readonly timeline: Timeline;
  readonly feed: Feed;
  readonly streams: Streams;
  readonly report: Report;
  /** Resumes whatever waited for a call that has been decided or cancelled. */
  afterDecision(call: TenantKey): Promise<void>;
}

export interface Incoming {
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
  /** The default and the maximum of its `limit` parameter. */
  readonly limit?: readonly [usual: number, most: number];
  /** Whether it takes `userId` and `sessionId`, or all the filters of `calls.list`. */
  readonly filtered?: true | "calls";
  readonly stream?: "live" | "resumable";
  handle(incoming: Incoming & Query, services: Services): Promise<Reply | Response>;
}

export interface PostRoute<Of extends Fields = Fields> extends Described {
  readonly method: "POST";
  readonly fields: Of;
  readonly status?: 202;
  /** `attempt` is there if the request has an `Idempotency-Key`. */
  handle(
    incoming: Incoming & { readonly body: Body<Of>; readonly attempt?: Attempt },
    services: Services,
  ): Promise<Reply>;
  /** What a repeat of the request gets in place of the stored `answer`, if that is out of date. */
  update?(incoming: Incoming & { readonly answer: string }, services: Services): Promise<Reply | undefined>;
}

export type Route = GetRoute | PostRoute;

export function get(route: Omit<GetRoute, "method">): Route {
  return { ...route, method: "GET" };
}

export function post<const Of extends Fields>(route: Omit<PostRoute<Of>, "method">): Route {
  return { ...route, method: "POST" } as Route;
}

export const IDENTITY_FIELDS = {
  sessionId: { kind: "name", description: "The conversation, which carries trust and lets a repeat find its call." },
  userId: { kind: "name", description: "Whom it is for. The key needs the scope users." },
} as const;
