// The HTTP API as a Fetch handler, with the work that goes on between its requests.

import { setMaxListeners } from "node:events";
import type { Agent } from "../agent/agent.js";
import { checkOptions } from "../define/option-rules.js";
import type { CallRecord } from "../runtime/internals.js";
import type { Runtime } from "../runtime/types.js";
import { deferred } from "../shared/deferred.js";
import { ifNotFound } from "../shared/errors.js";
import { repeat, waitAtMost } from "../shared/timers.js";
import { safeOnError } from "../shared/warn.js";
import { Authenticator } from "./auth/authenticate.js";
import { type ApiKeys, keysOf } from "./auth/keys.js";
import { Backlog } from "./calls/backlog.js";
import { recordOf } from "./calls/records.js";
import { Resumer } from "./calls/resumer.js";
import { summaryOf, Timeline } from "./calls/timeline.js";
import type { TenantKey } from "./collection.js";
import { Feed } from "./events/feed.js";
import { failure, Refusal } from "./http/errors.js";
import { Idempotency } from "./http/idempotency.js";
import { createRouter } from "./http/router.js";
import { Streams } from "./http/streams.js";
import { type ApiHandlerOptions, CLOSE_OPTIONS, GRACE_MS, readOptions } from "./options.js";
import { PostgresQueue } from "./runs/postgres-queue.js";
import { LocalQueue } from "./runs/queue.js";
import { Runs } from "./runs/runs.js";

const EVERYONE = { allTenants: true };
const SWEEP_MS = 1000;
const READY_RETRY_MS = 15_000;
const STREAM_CHECK_MS = 500;

export interface ApiHandler {
  /** Serves a request. It never rejects. */
  readonly fetch: (request: Request) => Promise<Response>;
  readonly keys: ApiKeys;
  /** Refuses new requests, ends streams, and gives the work in progress `graceMs` (25 s). The runtime stays open. */
  close(options?: { readonly graceMs?: number | undefined }): Promise<void>;
}

/** Serves a runtime, or an agent and its runs. Until `close`, it also resumes approved calls. */
export function createApiHandler(served: Runtime<unknown> | Agent, options: ApiHandlerOptions = {}): ApiHandler {
  const { runtime, internals, agent, queue, appCalls, limits, onError } = readOptions(served, options);
  const report = safeOnError(onError);
  const keys = keysOf(runtime);
  const authenticator = new Authenticator(keys, limits.requestsPerSecond);
  const streams = new Streams(authenticator, limits.streams);
  const backlog = new Backlog(limits);
  const timeline = new Timeline(runtime, internals);
  const stopWatching = appCalls ? timeline.watch() : () => {};
  const feed = new Feed(runtime, internals, timeline, report);
  const resumer = new Resumer(runtime, internals, limits.runs, report);
  const runs = new Runs({
    runtime,
    internals,
    queue: queue === undefined ? new LocalQueue() : new PostgresQueue(queue, report),
    leaseMs: limits.leaseMs,
    report,
    onCall: (call) => timeline.add(call),
  });
  if (agent && queue === undefined) runs.work(agent, limits.runs);
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);

  async function afterDecision(callKey: TenantKey): Promise<void> {
    try {
      const call = await recordOf(internals, callKey);
      if (!call) return;
      feed.announce(summaryOf(call));
      const run = call.runId === undefined ? undefined : { tenantId: call.tenantId, id: call.runId };
      // A run's call is started by the run's worker.
      if (run && (await runs.store.open.load(run))) runs.wake(run);
      else if (call.status === "pending") resumer.resume(call);
      else if (call.parentId !== undefined)
        for (const script of await scriptsOfNoRun([call.parentId])) resumer.resume(script);
    } catch (error) {
      // The decision stands, and a sweep will find it.
      report(error);
    }
  }

  /** A run's script is continued by the run's worker. */
  async function scriptsOfNoRun(ids: readonly string[]): Promise<CallRecord[]> {
    const scripts: CallRecord[] = [];
    for (const id of ids) {
      const script = await internals.calls.record(id, EVERYONE).catch(ifNotFound);
      const run = script?.runId === undefined ? undefined : { tenantId: script.tenantId, id: script.runId };
      if (script && !(run && (await runs.store.open.load(run)))) scripts.push(script);
    }
    return scripts;
  }

  async function sweep(): Promise<void> {
    authenticator.prune();
    const { approved } = await backlog.recount(() => runs.sweep());
    const ids = internals.settings.scripts ? await internals.calls.continuableScripts(EVERYONE) : [];
    const scripts = await scriptsOfNoRun(ids);
    if (!signal.aborted) resumer.resumeAll([...approved, ...scripts]);
  }

  /** The route needs no key, so concurrent requests share one read. */
  let probe: Promise<unknown> | undefined;
  function checkHealth(): Promise<unknown> {
    probe ??= internals.documents.load({ collection: "health", tenantId: "-", id: "-" }).finally(() => {
      probe = undefined;
    });
    return probe;
  }

  const router = createRouter({
    services: { runtime, internals, agent, runs, backlog, timeline, feed, streams, report, afterDecision },
    authenticator,
    idempotency: new Idempotency(internals.documents, limits.leaseMs, report),
    bodyBytes: limits.bodyBytes,
    checkHealth,
  });
  // This starts the core's recovery. It is tried until it has worked, as the store may be unavailable at first.
  const readying = new AbortController();
  signal.addEventListener("abort", () => readying.abort());
  void repeat(READY_RETRY_MS, readying.signal, report, () => runtime.ready().then(() => readying.abort()));
  const loops = Promise.all([
    repeat(SWEEP_MS, signal, report, sweep),
    repeat(SWEEP_MS, signal, report, () => feed.poll()),
    repeat(STREAM_CHECK_MS, signal, report, () => streams.checkOpen()),
  ]);

  let serving = 0;
  const idle = deferred();
  let closed: Promise<void> | undefined;

  async function drain(graceMs: number): Promise<void> {
    closing.abort();
    streams.close();
    stopWatching();
    if (serving === 0) idle.resolve();
    const served = Promise.all([loops, idle.promise, resumer.close()]);
    await Promise.all([waitAtMost(graceMs, served), runs.close(graceMs)]);
  }

  return {
    async fetch(request) {
      if (signal.aborted) return failure(new Refusal("closed"), report);
      serving++;
      try {
        return await router.fetch(request);
      } catch (error) {
        return failure(error, report);
      } finally {
        if (--serving === 0 && signal.aborted) idle.resolve();
      }
    },
    keys: { create: keys.create.bind(keys), list: keys.list.bind(keys), revoke: keys.revoke.bind(keys) },
    async close(options = {}) {
      checkOptions("close", options, CLOSE_OPTIONS);
      closed ??= drain(options.graceMs ?? GRACE_MS);
      return closed;
    },
  };
}
