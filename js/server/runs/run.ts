// A queued run, and the documents that it is kept in. They are written together, so they always agree.

import { readState } from "../../agent/progress.js";
import type { AgentState, StopReason } from "../../agent/types.js";
import type { Usage } from "../../define/context.js";
import { isObject } from "../../define/fields.js";
import type { DocumentRevision, Documents } from "../../runtime/internals.js";
import type { Status } from "../../runtime/types.js";
import { DAY_MS } from "../../shared/timers.js";
import { Collection, isListOf, isText, isTextOrAbsent, type Shape, type TenantKey } from "../collection.js";

/** How long an event or a request to cancel is kept. */
export const KEEP_MS = 30 * DAY_MS;

export const RUN_STATUSES = ["queued", "running", "waiting", "done", "failed", "cancelled"] as const;

export type RunStatus = (typeof RUN_STATUSES)[number];

export interface RunCall {
  readonly id: string;
  readonly callId?: string | undefined;
  readonly name: string;
  readonly status: Status;
  /** The script that made it. Only a script's calls that waited for approval are listed. */
  readonly parentId?: string | undefined;
  readonly waitingFor?: readonly string[] | undefined;
}

/** A call of the turn under way that may have started, and so must never be made again. */
export interface StartedCall {
  readonly id: string;
  readonly name: string;
  readonly result?: { readonly callId: string | undefined; readonly status: Status; readonly content: string };
}

export interface Run {
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  /** The API key that queued it, if that key lists only its own calls. */
  readonly keyId?: string | undefined;
  readonly status: RunStatus;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly text?: string | undefined;
  readonly usage?: Usage | undefined;
  readonly stopReason?: StopReason | undefined;
  readonly error?: { readonly code: string; readonly message: string } | undefined;
  readonly calls: readonly RunCall[];
  readonly started: readonly StartedCall[];
  /** How many events it has. */
  readonly events: number;
  /** Only in runs that an earlier release wrote. */
  readonly stamp?: string;
}

export interface RunEvent {
  readonly type: string;
  readonly [field: string]: unknown;
}

export function hasEnded({ status }: Run): boolean {
  return status === "done" || status === "failed" || status === "cancelled";
}

/** What a client is shown of a run. */
export function publicRun({ tenantId, id }: TenantKey, run: Run): object {
  const { started: _started, events: _events, stamp: _stamp, keyId: _keyId, ...fields } = run;
  return { id, tenantId, ...fields };
}

/** The last event of a run that has ended. */
export function doneEvent(key: TenantKey, run: Run): RunEvent {
  return { type: "done", run: { ...publicRun(key, run), waiting: [] } };
}

const isCall = (call: unknown): boolean => isObject(call) && isText(call.id) && isText(call.name);

const isRun: Shape = ({ status, calls, started, events, userId, sessionId, keyId }) =>
  RUN_STATUSES.includes(status as RunStatus) &&
  isListOf(calls, isCall) &&
  isListOf(started, isCall) &&
  Number.isSafeInteger(events) &&
  [userId, sessionId, keyId].every(isTextOrAbsent);

const isCheckpoint: Shape = ({ state }) => {
  try {
    readState(state);
    return true;
  } catch {
    return false;
  }
};

/** The type is written into a stream unescaped, so it must be a plain word. */
const isEvent: Shape = ({ event }) =>
  isObject(event) && isText(event.type) && /^\w+$/.test(event.type) && Number.isSafeInteger(event.seq);

const eventId = (runId: string, seq: number): string => `${runId}:${String(seq).padStart(12, "0")}`;

export class RunStore {
  readonly documents: Documents;
  readonly runs: Collection<Run>;
  /** The agent's last checkpoint. */
  readonly states: Collection<{ state: AgentState }>;
  /** One for each run that hasn't ended. The core keeps it up to date. */
  readonly open: Collection<object>;
  /** One for each run that a worker has. The core keeps it too. */
  readonly claims: Collection<object>;
  /** Requests to cancel. They are kept apart, since a write to the run would end its worker's lease. */
  readonly cancels: Collection<object>;
  readonly #events: Collection<{ event: RunEvent & { seq: number } }>;

  constructor(documents: Documents) {
    this.documents = documents;
    this.runs = new Collection(documents, "runs", isRun);
    this.states = new Collection(documents, "run-states", isCheckpoint);
    this.open = new Collection(documents, "open-runs");
    this.claims = new Collection(documents, "run-claims");
    this.cancels = new Collection(documents, "run-cancels");
    this.#events = new Collection(documents, "run-events", isEvent);
  }

  /** Does nothing if the run is there already. */
  async create(key: TenantKey, owner: Pick<Run, "userId" | "sessionId" | "keyId">, state: AgentState): Promise<Run> {
    const now = Date.now();
    const run: Run = { ...owner, status: "queued", createdAt: now, updatedAt: now, calls: [], started: [], events: 1 };
    const saved = await this.documents.save([
      this.runs.put(key, run, { expect: null }),
      this.states.put(key, { state }),
      this.open.put(key, { waitingFor: [], since: now }),
      this.putEvent(key, 0, { type: "status", status: "queued" }),
    ]);
    return saved === undefined ? ((await this.runs.load(key))?.value ?? run) : run;
  }

  putEvent({ tenantId, id }: TenantKey, seq: number, event: RunEvent): DocumentRevision {
    return this.#events.put({ tenantId, id: eventId(id, seq) }, { event: { ...event, seq } }, { keepMs: KEEP_MS });
  }

  async eventsAfter({ tenantId, id }: TenantKey, seq: number, limit: number): Promise<(RunEvent & { seq: number })[]> {
    const after = seq < 0 ? undefined : eventId(id, seq);
    const found = await this.#events.select({ tenantId, prefix: `${id}:`, after, limit });
    return found.filter((row) => row.id === eventId(id, row.value.event.seq)).map(({ value }) => value.event);
  }
}
