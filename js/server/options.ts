import type { Agent } from "../agent/agent.js";
import { agentInternalsOf } from "../agent/internals.js";
import { messageOf, ToolbayError } from "../define/errors.js";
import type { Rule } from "../define/fields.js";
import { BOOLEAN, checkOptions, FUNCTION, PASSED_ON, type Rules, ZERO_OR_MORE } from "../define/option-rules.js";
import { native } from "../native/index.js";
import { internalsOf } from "../runtime/internals.js";
import type { Runtime } from "../runtime/types.js";
import { warn } from "../shared/warn.js";

/** The bounds of one server. `Infinity` lifts any but `leaseMs`. */
export interface ApiLimits {
  /** The size of a request's body. 1 MiB. */
  readonly bodyBytes?: number | undefined;
  /** How many requests one key may make in a second. It may save up two seconds' worth. 500. */
  readonly requestsPerSecond?: number | undefined;
  /** How many streams one key may have open. 100. */
  readonly streams?: number | undefined;
  /** The size of one tenant's waiting calls, past which it can park no more. Each counts as 1 KiB and its arguments. 32 MiB. */
  readonly waitingBytes?: number | undefined;
  /** How many of one tenant's runs may be queued or running, past which it can add no more. 1,000. */
  readonly queuedRuns?: number | undefined;
  /** How many runs this process works on at once, and how many approved calls besides theirs. 16. */
  readonly runs?: number | undefined;
  /** How long a run or an `Idempotency-Key` stays taken by a process that has died. 15 s. */
  readonly leaseMs?: number | undefined;
}

export interface ApiHandlerOptions {
  readonly limits?: ApiLimits | undefined;
  /** Leaves runs to `toolbay worker`, which needs a PostgreSQL store. By default the handler works on them itself. */
  readonly workers?: boolean | undefined;
  /** Whether `GET /v1/calls` also has the plain calls that the app makes itself. `false` makes every call quicker. */
  readonly appCalls?: boolean | undefined;
  /** Receives the failures that clients are not told of in full. By default they are process warnings. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

export const LIMITS = {
  bodyBytes: 1024 * 1024,
  requestsPerSecond: 500,
  streams: 100,
  waitingBytes: 32 * 1024 * 1024,
  queuedRuns: 1000,
  runs: 16,
  leaseMs: 15_000,
};
/** How long work in progress gets when a server or a worker stops. */
export const GRACE_MS = 25_000;
const OPTIONS: Rules = { limits: PASSED_ON, workers: BOOLEAN, appCalls: BOOLEAN, onError: FUNCTION };
export const CLOSE_OPTIONS: Rules = {
  graceMs: ZERO_OR_MORE,
};
const LIMIT: Rule = [(value) => typeof value === "number" && value >= 1, "a number, 1 or more"];
const LIMIT_RULES: Rules = Object.fromEntries(Object.keys(LIMITS).map((name) => [name, LIMIT]));
const LONGEST_LEASE_MS = 3_600_000;

export function readOptions(served: unknown, options: ApiHandlerOptions) {
  const refuse = (problem: string) => new ToolbayError("invalid_argument", `createApiHandler: ${problem}`);
  const agent = agentInternalsOf(served);
  const runtime = agent ? (served as Agent).runtime : served;
  const internals = internalsOf(runtime);
  if (!internals) throw refuse("pass a runtime or an Agent.");
  checkOptions("createApiHandler", options, OPTIONS);
  checkOptions("createApiHandler: limits", options.limits ?? {}, LIMIT_RULES);
  const {
    workers = false,
    appCalls = true,
    onError = (error: unknown) => warn("TOOLBAY_SERVER", messageOf(error)),
  } = options;
  if (workers && !isPostgres(internals.settings.store)) {
    throw refuse("workers needs a runtime whose store is a postgres:// URL.");
  }
  const limits = { ...LIMITS };
  for (const [name, value] of Object.entries(options.limits ?? {})) {
    if (value !== undefined) limits[name as keyof typeof LIMITS] = Math.floor(value);
  }
  if (limits.leaseMs > LONGEST_LEASE_MS) throw refuse("limits.leaseMs must be an hour or less.");
  return { runtime: runtime as Runtime, internals, agent, workers, appCalls, limits, onError };
}

export function isPostgres(store: unknown): store is string {
  return typeof store === "string" && JSON.parse(native().engine.locateStore(store)).kind === "postgres";
}
