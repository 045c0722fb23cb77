import type { AgentInternals } from "../../../agent/internals.js";
import { messageOf } from "../../../define/errors.js";
import type { CallRecord } from "../../../runtime/internals.js";
import type { CallResult } from "../../../runtime/types.js";
import { codeOf, ifUnavailable } from "../../../shared/errors.js";
import { stringifyExactly } from "../../../shared/exact-json.js";
import { newId } from "../../../shared/ids.js";
import { sleep } from "../../../shared/timers.js";
import { listsOwnOnly, reaches, userOf } from "../../auth/authenticate.js";
import { publicError, recordOf } from "../../calls/records.js";
import { summaryOf } from "../../calls/timeline.js";
import { isText, type TenantKey } from "../../collection.js";
import { doneEvent, hasEnded, publicRun, type Run, type RunEvent } from "../../runs/run.js";
import type { Runs } from "../../runs/runs.js";
import { notFound, Refusal } from "../errors.js";
import type { Attempt, Reply } from "../idempotency.js";
import { type Frame, lastEventId } from "../streams.js";
import { APPROVE_FIELDS, DENY_FIELDS, decide, type Verdict } from "./approvals.js";
import { get, IDENTITY_FIELDS, type Incoming, post, type Route, type Services } from "./route.js";

const POLL_MS = 200;
const POLLS_PER_CHECK = 5;
const EVENTS_AT_ONCE = 50;
const CALL_FIELD = {
  callId: { kind: "name", description: "The id or callId of the call. It is needed where another may be meant." },
} as const;

interface Found {
  readonly runKey: TenantKey;
  readonly run: Run;
}

function agentOf({ agent }: Services): AgentInternals {
  if (agent) return agent;
  const advice = "Export an Agent from the module, or an AI SDK model as `model` beside its tools.";
  throw new Refusal("no_model", `This server has no model, so it has no runs. ${advice}`);
}

async function findRun({ key, id }: Incoming, services: Services): Promise<Found> {
  agentOf(services);
  const runKey = { tenantId: key.tenantId, id };
  const run = (await services.runs.store.runs.load(runKey))?.value;
  if (!run || !reaches(key, run)) throw notFound("run");
  return { runKey, run };
}

async function replyOf({ runKey, run }: Found, { runs }: Services): Promise<Reply> {
  const waiting = hasEnded(run) ? [] : (await runs.undecided(runKey, run)).map(summaryOf);
  const status = run.status === "waiting" && waiting.length === 0 ? "queued" : run.status;
  return { body: { ...publicRun(runKey, run), status, waiting } };
}

/** Our id of the call that a decision is about. */
async function callOf(
  { runKey, run }: Found,
  named: string | undefined,
  { runs, internals }: Services,
): Promise<string> {
  const waiting = await runs.undecided(runKey, run);
  if (named !== undefined) {
    const calls = [...waiting, ...run.calls];
    // The model chooses each callId, and so could give a new call the id of one that a person has looked at.
    const call = calls.find(({ id }) => id === named) ?? calls.find(({ callId }) => callId === named);
    if (!call) throw new Refusal("not_found", "This run has no such call. Its `waiting` lists those to decide.");
    return call.id;
  }
  const [only] = waiting;
  if (!only) throw new Refusal("conflict", "No call of this run is waiting for a decision.");
  // In the middle of a turn, another of its calls may be about to wait.
  if (waiting.length > 1 || run.started.length > 1) {
    throw new Refusal("invalid_argument", "More than one call of this run waits. Name one as callId.");
  }
  const earlier = run.calls.filter(({ id }) => id !== only.id).map(({ id }) => recordOf(internals, { ...runKey, id }));
  if ((await Promise.all(earlier)).some((record) => record && wasSettled(record))) {
    const problem = "A call of this run has been settled, so the one that waits may not be the one that you saw.";
    throw new Refusal("invalid_argument", `${problem} Name it as callId.`);
  }
  return only.id;
}

/** Whether a call once waited for a person and no longer does. One that `onApproval` decided never waited. */
function wasSettled({ decision, status }: CallRecord): boolean {
  return decision ? decision.by !== "onApproval" : status === "denied" || status === "cancelled";
}

async function decideRun(
  incoming: Incoming & { readonly attempt?: Attempt },
  named: string | undefined,
  verdict: Verdict,
  services: Services,
): Promise<Reply> {
  const { runKey, run } = await findRun(incoming, services);
  // By now another call may wait, which a repeat of this request must not decide.
  const id = incoming.attempt?.earlier ?? (await callOf({ runKey, run }, named, services));
  await decide({ ...incoming, id }, verdict, services);
  // The run may have joined another run's call, whose record doesn't name this run.
  services.runs.wake(runKey);
  return replyOf(await findRun(incoming, services), services);
}

async function* framesOf(runs: Runs, runKey: TenantKey, after: number, signal: AbortSignal): AsyncGenerator<Frame> {
  const { store } = runs;
  let changed: Promise<void> | undefined;
  for (let [last, idlePolls] = [after, 0]; !signal.aborted; ) {
    // The run is read before its events, so an event that it counts but that isn't found is damaged or expired.
    const isCheckDue = idlePolls % POLLS_PER_CHECK === POLLS_PER_CHECK - 1;
    changed ??= runs.changed(runKey, signal).then(() => (changed = undefined));
    const run = isCheckDue ? (await store.runs.load(runKey).catch(ifUnavailable))?.value : undefined;
    const events = await store.eventsAfter(runKey, last, EVENTS_AT_ONCE).catch(ifUnavailable);
    for (const event of events ?? []) {
      yield frameOf(event);
      if (event.type === "done") return;
      last = event.seq;
    }
    if (run && events?.length === 0) {
      last = Math.max(last, Math.min(last + EVENTS_AT_ONCE, run.events - 1));
      if (hasEnded(run) && last === run.events - 1) return yield frameOf({ ...doneEvent(runKey, run), seq: last });
    }
    idlePolls = events?.length ? 0 : idlePolls + 1;
    // A run that no worker has may wait for days.
    if (run && run.status !== "running" && !hasEnded(run) && events?.length === 0 && last === run.events - 1)
      await changed;
    else if ((events?.length ?? 0) < EVENTS_AT_ONCE) await sleep(POLL_MS, signal);
  }
}

function frameOf(event: RunEvent & { seq: number }): Frame {
  // Errors are masked again here, since a secret may have become known after the event was stored.
  const { error, content } = event as Partial<Pick<CallResult, "error" | "content">>;
  const sent = isText(error?.message) && isText(content) ? { ...event, error: publicError({ error, content }) } : event;
  return { id: event.seq, type: event.type, json: stringifyExactly(sent) };
}

export const RUN_ROUTES: readonly Route[] = [
  post({
    operationId: "createRun",
    path: "/v1/runs",
    summary: "Queue a run, in which the agent works on a prompt",
    scopes: ["call"],
    fields: {
      prompt: { kind: "text", required: true, description: "What the user says." },
      skills: { kind: "names", description: "The active skills." },
      ...IDENTITY_FIELDS,
    },
    status: 202,
    answer: "Run",
    async handle({ key, body: { prompt, skills, sessionId, ...body }, attempt }, services) {
      const [agent, owner] = [agentOf(services), { userId: userOf(key, body.userId), sessionId }];
      const runKey = { tenantId: key.tenantId, id: attempt?.earlier ?? newId("run") };
      if (prompt === "") throw new Refusal("invalid_argument", "prompt is empty.");
      const refusal = services.backlog.runRefusal(key.tenantId);
      if (refusal && attempt?.earlier === undefined) throw refusal;
      let state: ReturnType<AgentInternals["begin"]>;
      try {
        state = agent.begin(prompt, { ...owner, tenantId: key.tenantId, runId: runKey.id, skills });
      } catch (error) {
        throw codeOf(error) === "not_found" ? new Refusal("invalid_argument", messageOf(error)) : error;
      }
      const settle = services.backlog.reserveRun(key.tenantId);
      let run: Run | undefined;
      try {
        await attempt?.starting(runKey.id);
        run = await services.runs.store.create(
          runKey,
          { ...owner, keyId: listsOwnOnly(key) ? key.id : undefined },
          state,
        );
      } finally {
        settle(run !== undefined);
      }
      services.runs.wake(runKey);
      return { ...(await replyOf({ runKey, run }, services)), status: 202 };
    },
  }),
  get({
    operationId: "getRun",
    path: "/v1/runs/:id",
    summary: "Get a run",
    answer: "Run",
    handle: async (incoming, services) => replyOf(await findRun(incoming, services), services),
  }),
  get({
    operationId: "streamRunEvents",
    path: "/v1/runs/:id/events",
    summary: "A run's events, from the first to its end",
    stream: "resumable",
    answer: "RunEvent",
    async handle(incoming, services) {
      const [{ runKey, run }, after] = [await findRun(incoming, services), lastEventId(incoming.request)];
      // This is what stops an EventSource from connecting again.
      if (hasEnded(run) && after >= run.events - 1) return new Response(null, { status: 204 });
      if (after >= run.events) throw new Refusal("invalid_argument", "Last-Event-ID is past this run's last event.");
      return services.streams.open(incoming.request, incoming.key, (signal) =>
        framesOf(services.runs, runKey, after, signal),
      );
    },
  }),
  post({
    operationId: "approveRun",
    path: "/v1/runs/:id/approve",
    summary: "Approve a call that a run waits for",
    scopes: ["approve"],
    fields: { ...CALL_FIELD, ...APPROVE_FIELDS },
    answer: "Run",
    handle(incoming, services) {
      const { callId, input, remember } = incoming.body;
      return decideRun(incoming, callId, { approved: true, input, remember }, services);
    },
  }),
  post({
    operationId: "denyRun",
    path: "/v1/runs/:id/deny",
    summary: "Deny a call that a run waits for",
    scopes: ["approve"],
    fields: { ...CALL_FIELD, ...DENY_FIELDS },
    answer: "Run",
    handle: (incoming, services) =>
      decideRun(incoming, incoming.body.callId, { approved: false, reason: incoming.body.reason }, services),
  }),
  post({
    operationId: "cancelRun",
    path: "/v1/runs/:id/cancel",
    summary: "Cancel a run and its calls",
    scopes: ["call", "approve"],
    fields: {},
    answer: "Run",
    async handle(incoming, services) {
      const { runKey, run } = await findRun(incoming, services);
      if (!hasEnded(run)) await services.runs.cancel(runKey);
      return replyOf(await findRun(incoming, services), services);
    },
  }),
];
