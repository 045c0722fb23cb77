// Looking calls up: what `calls.list` takes and gives.

import type { Rule } from "../define/fields.js";
import { BOOLEAN, COUNT, checkOptions, PASSED_ON, type Rules } from "../define/option-rules.js";
import { STATUSES } from "./status.js";
import type { Access, CallError, Decision, Status, ToolCall } from "./types.js";

/** What lists and `tool_result` events tell of a call, besides its result. Times are Unix milliseconds. */
export interface CallDetails extends Omit<ToolCall, "trust"> {
  /** An approver's arguments, which run in place of `input`. */
  readonly editedInput?: unknown;
  readonly createdAt: number;
  /** How long it took to get its result, without the wait for its own approval. Absent if it was held and never ran. */
  readonly durationMs?: number;
}

/** A call as it is listed. */
export interface ListedCall extends ToolCall, CallDetails {
  readonly callId?: string;
  readonly status: Status;
  readonly updatedAt: number;
  /** When it is denied, while it has yet to start. */
  readonly expiresAt?: number;
  readonly repairs: readonly { readonly path: string; readonly kind: string }[];
  readonly decision?: Decision;
  /** Why the runtime that was to run it refused an approver's edit, and parked it again. */
  readonly editRefusal?: string;
  /** Who replaced the status `unknown`. */
  readonly resolution?: { readonly by: string | null; readonly at: number };
  /** The calls that a script waits for. */
  readonly waitingFor?: readonly string[];
  readonly content: string;
  readonly error?: CallError;
}

/** Which calls to list. Each filter that is given must match. */
export interface ListCallsOptions extends Access {
  /** The script that made them. */
  readonly parentId?: string | undefined;
  /** The tool. */
  readonly name?: string | undefined;
  readonly status?: Status | undefined;
  /** Only those that have a `decision`. */
  readonly decided?: true | undefined;
  /** Their `decision.by`. */
  readonly decidedBy?: string | undefined;
  /** Made at this time or later. A number is Unix milliseconds. */
  readonly since?: number | Date | undefined;
  /** Made before this time. */
  readonly until?: number | Date | undefined;
  /** Within a key or value of `input` or `editedInput`, in any letter case. It has no wildcards. */
  readonly text?: string | undefined;
  /** Which come first. `"newest"` by default. */
  readonly order?: "newest" | "oldest" | undefined;
  /** 100 by default. A page also ends at 10,000 calls, or with the call that brings it to 8 MiB. */
  readonly limit?: number | undefined;
  /** That of the page before. Give the same filters and order with it. */
  readonly cursor?: string | undefined;
}

export interface CallPage {
  readonly calls: ListedCall[];
  /** There if more calls follow. */
  readonly cursor?: string;
}

const TEXT: Rule = [(value) => typeof value === "string" && value.isWellFormed(), "a well-formed string"];
const TIME: Rule = [
  (value) => (typeof value === "number" || value instanceof Date) && !Number.isNaN(Number(value)),
  "a Date, or Unix milliseconds",
];
const ACCESS = { tenantId: PASSED_ON, allTenants: BOOLEAN, userId: PASSED_ON, sessionId: PASSED_ON, runId: PASSED_ON };
const FILTERS: Rules = {
  parentId: TEXT,
  name: TEXT,
  status: [(value) => STATUSES.includes(value as Status), `one of ${STATUSES.join(", ")}`],
  decided: [(value) => value === true, "true"],
  decidedBy: TEXT,
  since: TIME,
  until: TIME,
  text: TEXT,
  order: [(value) => value === "newest" || value === "oldest", '"newest" or "oldest"'],
  limit: COUNT,
  cursor: TEXT,
};

export const LIST_FILTERS: readonly string[] = Object.keys(FILTERS);

/** The filters, for the core's `ListRequest`. */
export function readListOptions(options: ListCallsOptions = {}): object {
  checkOptions("calls.list", options, { ...ACCESS, ...FILTERS });
  const whole = (number: number): number => Math.min(Math.max(Math.ceil(number), 0), Number.MAX_SAFE_INTEGER);
  const given = Object.entries(options).filter(([key, value]) => key in FILTERS && value !== undefined);
  const isNumeric = (value: unknown): boolean => typeof value === "number" || value instanceof Date;
  return Object.fromEntries(given.map(([key, value]) => [key, isNumeric(value) ? whole(Number(value)) : value]));
}

/** Follows the cursor from page to page, until `limit` calls have been given, or all of them. */
export async function* pagesOf(
  list: (options: ListCallsOptions) => Promise<CallPage>,
  options: ListCallsOptions,
): AsyncGenerator<CallPage> {
  let { limit = Infinity, cursor } = options;
  do {
    const page = await list({ ...options, limit: Math.min(limit, 1000), cursor });
    yield page;
    [limit, cursor] = [limit - page.calls.length, page.cursor];
  } while (cursor !== undefined && limit > 0);
}
