// The filters of `calls.list` as text, which is how a query and a command line give them.

import type { ListCallsOptions } from "../../runtime/call-list.js";
import { STATUSES } from "../../runtime/status.js";
import { isName, KINDS, NAME_RULE } from "../http/body.js";

interface TextFilter {
  readonly description: string;
  readonly schema: object;
  readonly rule: string;
  /** `undefined` if the text breaks the rule. */
  read(text: string): unknown;
}

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;

function readTime(text: string): number | undefined {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  const day = ISO_TIME.exec(text)?.[1];
  // `Date` takes February 30 for a day in March.
  const isReal = day !== undefined && new Date(day).toJSON()?.startsWith(day) && !Number.isNaN(Date.parse(text));
  return isReal ? Date.parse(text) : undefined;
}

function name(description: string): TextFilter {
  return { description, schema: KINDS.name.schema, rule: NAME_RULE, read: (text) => (isName(text) ? text : undefined) };
}

function anyText(description: string): TextFilter {
  const schema = { type: "string", minLength: 1 };
  return { description, schema, rule: "some text", read: (text) => text || undefined };
}

function time(description: string): TextFilter {
  const rule = "Unix milliseconds, a date such as 2026-01-31, or a time such as 2026-01-31T09:00Z";
  return { description: `${description} It is ${rule}.`, schema: { type: "string" }, rule, read: readTime };
}

function oneOf(description: string, values: readonly (string | true)[]): TextFilter {
  const rule = values.length > 1 ? `one of ${values.join(", ")}` : String(values);
  const schema = { type: typeof values[0], enum: values };
  return { description, schema, rule, read: (text) => values.find((value) => String(value) === text) };
}

export const OWNER_FILTERS = {
  userId: name("Only this user's calls."),
  sessionId: name("Only this session's calls."),
};

export const CALL_FILTERS = {
  ...OWNER_FILTERS,
  runId: name("Only this run's calls."),
  parentId: name("Only the calls that this script made."),
  name: name("Only this tool's calls."),
  status: oneOf("Only calls with this status.", STATUSES),
  decided: oneOf("Only calls that have a decision.", [true]),
  decidedBy: anyText("Only the calls that this approver decided."),
  since: time("Only calls made at this time or later."),
  until: time("Only calls made before this time."),
  text: anyText("Only calls with this in a key or value of their arguments or their edit, in any letter case."),
  order: oneOf("Which calls come first.", ["newest", "oldest"]),
  cursor: anyText("That of the page before."),
} satisfies Record<Exclude<keyof ListCallsOptions, "tenantId" | "allTenants" | "limit">, TextFilter>;

export type FilterName = keyof typeof CALL_FILTERS;
export type CallFilters = Pick<ListCallsOptions, FilterName>;

/** Reads those that `textOf` has. `refuse` makes the error for one that breaks its rule. */
export function readFilters(
  textOf: (name: FilterName) => string | undefined,
  refuse: (name: FilterName, rule: string) => Error,
): CallFilters {
  const filters: Record<string, unknown> = {};
  for (const [name, { rule, read }] of Object.entries(CALL_FILTERS) as [FilterName, TextFilter][]) {
    const text = textOf(name);
    if (text === undefined) continue;
    filters[name] = read(text);
    if (filters[name] === undefined) throw refuse(name, rule);
  }
  return filters;
}
